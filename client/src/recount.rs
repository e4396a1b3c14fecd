//! Counts a quota from fresh lists, for a caller whose cache does not have the objects.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::resource::v1::DeviceClass;
use k8s_openapi::jiff::Timestamp;
use kquota_api::MeterObject;
use kquota_evaluators::stored::{Meta, evaluate};
use kquota_evaluators::{
    ChargeContext, Footprint, GroupResource, KubernetesVersion, Limit, Meter, Payer, Quota,
    ResourceList,
};
use kube::ResourceExt;
use serde_json::value::RawValue;

use crate::{ApiServer, Collection, Error, Node, Served};

/// A listed object, and what it adds to a quota's usage.
pub struct Charged {
    /// The object's metadata.
    pub meta: Meta,
    /// The object's charge.
    pub amount: ResourceList,
}

impl ApiServer {
    /// Reads the nodes and the DeviceClasses, if the charges to `quota` depend on them.
    pub async fn charge_context(
        &self,
        quota: &Quota,
        version: KubernetesVersion,
    ) -> Result<ChargeContext, Error> {
        let mut context = ChargeContext::new(version);
        if quota.node_pool().is_some() {
            let labels_only = Node::collection().metadata_only(true);
            context.nodes = Node::by_name(&self.list_all(&labels_only).await?);
        }
        if quota.limits().iter().any(Limit::needs_device_classes) {
            context.device_classes = self.device_classes().await?.iter().collect();
        }
        Ok(context)
    }

    /// How the cluster serves a kind that a quota counts. `None` if it has no such objects in namespaces.
    pub async fn discover_counted(
        &self,
        quota: &Quota,
        resource: &GroupResource,
    ) -> Result<Option<Served>, Error> {
        let found = self.discover_for(resource, &quota.field_terms()).await?;
        Ok(found.map(|(served, _)| served).filter(|it| it.countable))
    }

    /// Lists every valid Meter.
    pub async fn meters(&self) -> Result<Vec<Arc<Meter>>, Error> {
        let stored: Vec<MeterObject> = self.list_all(&Collection::of::<MeterObject>(None)).await?;
        let valid = stored
            .iter()
            .filter_map(|it| it.spec.to_meter(&it.name_any()).ok());
        Ok(valid.map(Arc::new).collect())
    }

    /// Lists every DeviceClass.
    pub async fn device_classes(&self) -> Result<Vec<DeviceClass>, Error> {
        self.list_all(&Collection::of::<DeviceClass>(None)).await
    }

    /// Lists one resource in a namespace, or in all, and gives each object's charge to `take`.
    pub async fn recount(
        &self,
        quota: &Quota,
        served: &Served,
        namespace: Option<&str>,
        context: &ChargeContext,
        mut take: impl FnMut(Charged),
    ) -> Result<(), Error> {
        let version = context.version;
        let mut context = Cow::Borrowed(context);
        let mut charge = |meta, object: Footprint| {
            // A node that a pod is on, and that was not listed, has been deleted.
            if let Some(node) = object.placement.scheduled_on()
                && context.nodes.labels_of(node).is_none()
            {
                context.to_mut().nodes.note_absent(node);
            }
            let amount = quota.charge_of(&object, &context);
            take(Charged { meta, amount });
        };
        let read =
            |resource, raw: &RawValue| evaluate(version, resource, raw, Timestamp::now()).ok();
        let terms = quota
            .field_terms()
            .of_kind(&served.resource, &served.version);

        // A pod can pay for one object that was made for it, so that object waits for its pod.
        let mut by_payer = HashMap::new();
        let on_object = |raw: &RawValue| {
            let Some((meta, object)) = read(&served.resource, raw) else {
                return;
            };
            let object = object.with_readings(terms.read(raw));
            match object.cost.owner() {
                Some(pod) if !by_payer.contains_key(&pod.uid) => {
                    by_payer.insert(pod.uid.clone(), (meta, object));
                }
                _ => charge(meta, object),
            }
        };
        self.list(&served.collection_for(&terms, namespace), on_object)
            .await?;

        if !by_payer.is_empty() {
            let pods = &GroupResource::PODS;
            let on_pod = |raw: &RawValue| {
                if let Some((meta, pod)) = read(pods, raw)
                    && let Some((_, object)) = by_payer.get_mut(&meta.uid)
                {
                    object.cost = object.cost.paid_by(Some(Payer::of(&pod)));
                }
            };
            self.list(&Collection::new(pods, "v1", namespace), on_pod)
                .await?;
        }
        for (meta, object) in by_payer.into_values() {
            charge(meta, object);
        }
        Ok(())
    }
}
