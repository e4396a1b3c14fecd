//! One ValidatingWebhookConfiguration: its latest state, and writes to it.

use std::time::{Duration, Instant};

use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration};
use kquota_client::{ApiServer, Collection, Patch};
use kquota_evaluators::{GroupResource, Version};
use serde_json::json;
use tokio::sync::watch;

use crate::singleton::{Known, lost_race_is_fine};

/// If the same webhooks must be written again within this time, something is undoing the write.
const QUARREL: Duration = Duration::from_secs(5);

pub fn collection() -> Collection {
    let kind = GroupResource::from_static("validatingwebhookconfigurations.admissionregistration.k8s.io");
    Collection::new(&kind, "v1", None)
}

pub struct Configuration {
    pub name: &'static str,
    pub latest: watch::Receiver<Known<ValidatingWebhookConfiguration>>,
    last_write: Option<LastWrite>,
}

struct LastWrite {
    webhooks: Vec<ValidatingWebhook>,
    version: Version,
    at: Instant,
}

/// A configuration's webhooks at one version.
#[derive(Default)]
pub struct Webhooks {
    pub list: Vec<ValidatingWebhook>,
    version: Version,
}

/// What came of a write.
#[derive(PartialEq)]
pub enum Written {
    /// The configuration has those webhooks.
    Done,
    /// Another write came first, or this one was held back.
    Later,
}

impl Configuration {
    pub fn new(name: &'static str, latest: watch::Receiver<Known<ValidatingWebhookConfiguration>>) -> Self {
        Self { name, latest, last_write: None }
    }

    /// Outside the cluster nothing has installed it, so it is created with the `standalone` webhooks.
    pub async fn read(
        &mut self,
        api: &ApiServer,
        standalone: Option<Vec<ValidatingWebhook>>,
    ) -> Result<Webhooks, String> {
        let known = self.latest.borrow_and_update().clone();
        let reason = match (known, standalone) {
            (Known::Present(stored), _) => {
                let version = stored.metadata.resource_version.and_then(|text| text.parse().ok()).unwrap_or_default();
                return Ok(Webhooks { list: stored.webhooks.unwrap_or_default(), version: Version(version) });
            }
            (Known::Unread(reason), _) => reason,
            (Known::Absent, None) => "it does not exist; install manifests/, or pass --advertise-url".into(),
            (Known::Absent, Some(webhooks)) => {
                let object = json!({"metadata": {"name": self.name}, "webhooks": webhooks});
                lost_race_is_fine(api.create(&collection(), &object).await)
                    .err()
                    .unwrap_or("it is being created".into())
            }
        };
        Err(self.problem(reason))
    }

    pub fn problem(&self, reason: impl std::fmt::Display) -> String {
        format!("ValidatingWebhookConfiguration {}: {reason}", self.name)
    }

    /// Whether the watch has yet to show this replica's own last write.
    pub fn is_behind(&self, stored: &Webhooks) -> bool {
        self.last_write.as_ref().is_some_and(|last| stored.version < last.version)
    }

    /// Replaces the webhooks, if they differ and nothing else has changed them.
    pub async fn write(
        &mut self,
        api: &ApiServer,
        stored: &Webhooks,
        webhooks: Vec<ValidatingWebhook>,
    ) -> Result<Written, String> {
        if webhooks == stored.list {
            return Ok(Written::Done);
        }
        if self.last_write.as_ref().is_some_and(|last| last.webhooks == webhooks && last.at.elapsed() < QUARREL) {
            return Ok(Written::Later);
        }
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": stored.version},
            {"op": "add", "path": "/webhooks", "value": webhooks},
        ]);
        match api.patch(&collection(), self.name, Patch::Json, &patch).await {
            Ok(version) => {
                self.last_write = Some(LastWrite { webhooks, version, at: Instant::now() });
                Ok(Written::Done)
            }
            Err(error) if error.code() == Some(409) => Ok(Written::Later),
            Err(error) => Err(self.problem(error)),
        }
    }
}
