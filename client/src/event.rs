//! Records Kubernetes Events.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;

use crate::{ApiServer, Collection};

impl ApiServer {
    /// Records a warning about an object, without waiting for that.
    pub fn record_warning(&self, about: ObjectReference, reason: String, message: String) {
        // The API server keeps the events of a cluster-scoped object in `default`.
        let events = Collection::of::<Event>(about.namespace.as_deref().or(Some("default")));
        let now = Time(Timestamp::now());
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some("kquota-".into()),
                ..ObjectMeta::default()
            },
            involved_object: about,
            type_: Some("Warning".into()),
            reason: Some(reason),
            message: Some(message),
            source: Some(EventSource {
                component: Some("kquota".into()),
                host: None,
            }),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            count: Some(1),
            ..Event::default()
        };
        let api = self.clone();
        tokio::spawn(async move {
            if let Err(error) = api.create(&events, &event).await {
                tracing::warn!(%error, "cannot record an Event");
            }
        });
    }
}
