//! What only some workloads' pods depend on: the nodes, and what describes devices.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::api::resource::v1::DeviceClass;
use k8s_openapi::jiff::Timestamp;
use kquota_client::Collection;
use kquota_evaluators::stored::{Meta, evaluate_on};
use kquota_evaluators::{Footprint, GroupResource, KubernetesVersion, Labels, Nodes};
use kquota_workloads::{Controller, Defaults};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::change::Change;
use super::in_force::InForce;
use super::reader::{Reader, Unknown};

const CLAIM_TEMPLATES: GroupResource =
    GroupResource::from_static("resourceclaimtemplates.resource.k8s.io");

#[derive(Clone, Default)]
pub(super) struct Surroundings {
    /// All the cluster's, if they have been read.
    pub nodes: Option<Arc<[Node]>>,
    /// By name, each as the claim that is made from it.
    claim_templates: Vec<(String, Footprint)>,
    device_classes: Option<Vec<DeviceClass>>,
}

#[derive(Deserialize)]
pub(super) struct Node {
    metadata: Meta,
    #[serde(default)]
    spec: NodeSpec,
}

#[derive(Default, Deserialize)]
struct NodeSpec {
    #[serde(default)]
    taints: Vec<Taint>,
}

impl Node {
    pub(super) async fn all(reader: &Reader) -> Result<Vec<Self>, Unknown> {
        let mut nodes = Vec::new();
        let take = |raw: &RawValue| {
            nodes.push(serde_json::from_str(raw.get())?);
            Ok(())
        };
        let from = Collection::new(&Nodes::KIND, "v1", None);
        reader.each(from, take).await?;
        Ok(nodes)
    }

    pub(super) fn by_name(nodes: &[Self]) -> Nodes {
        let mut known = Nodes::default();
        for (name, labels, _) in nodes.iter().map(Self::parts) {
            known.insert(name, labels.clone());
        }
        known
    }

    pub(super) fn parts(&self) -> (&str, &Labels, &[Taint]) {
        let Meta { name, labels, .. } = &self.metadata;
        (name, labels, &self.spec.taints)
    }
}

impl Surroundings {
    /// Reads what matters to this change under these quotas, and has not been read yet.
    pub(super) async fn complete(
        &mut self,
        reader: &Reader,
        change: &Change,
        in_force: &InForce,
        version: KubernetesVersion,
    ) -> Result<(), Unknown> {
        if in_force.budgets.is_empty() {
            return Ok(());
        }
        self.read_nodes(reader, change).await?;
        if self.claim_templates.is_empty() {
            self.claim_templates = claim_templates(reader, change, version).await?;
        }
        let mut limits = (in_force.budgets.iter()).flat_map(|budget| budget.quota.limits());
        let needs_classes = limits.any(|limit| limit.kind == GroupResource::RESOURCE_CLAIMS);
        if needs_classes && version.charges_devices_as_requests() && self.device_classes.is_none() {
            self.device_classes = Some(device_classes(reader).await?);
        }
        Ok(())
    }

    /// Only for a DaemonSet, and only once.
    pub(super) async fn read_nodes(
        &mut self,
        reader: &Reader,
        change: &Change,
    ) -> Result<(), Unknown> {
        if change.new.controller() == Controller::DaemonSet && self.nodes.is_none() {
            self.nodes = Some(Node::all(reader).await?.into());
        }
        Ok(())
    }

    pub(super) fn add_to<'a>(&'a self, defaults: &mut Defaults<'a>, namespace: &'a str) {
        for (name, claim) in &self.claim_templates {
            defaults.add_claim_template(namespace, name, claim);
        }
        for class in self.device_classes.iter().flatten() {
            defaults.add_device_class(class);
        }
    }
}

async fn claim_templates(
    reader: &Reader,
    change: &Change,
    version: KubernetesVersion,
) -> Result<Vec<(String, Footprint)>, Unknown> {
    let mut claims = Vec::new();
    let names = change.new.template().device_claims();
    if names.is_empty() {
        return Ok(claims);
    }
    let Some(served) = reader.discover(&CLAIM_TEMPLATES).await? else {
        return Ok(claims);
    };
    let templates = served.collection(Some(&change.namespace));
    for name in names {
        if let Some(template) = reader.get(&templates, name).await? {
            // A template's spec has the metadata and the spec of a claim.
            let claim = to_raw_value(&template["spec"])?;
            let kind = GroupResource::RESOURCE_CLAIMS;
            let (_, claim) = evaluate_on(version, &kind, &claim, Timestamp::now())?;
            claims.push((name.clone(), claim));
        }
    }
    Ok(claims)
}

pub(super) async fn device_classes(reader: &Reader) -> Result<Vec<DeviceClass>, Unknown> {
    let mut classes = Vec::new();
    let take = |raw: &RawValue| {
        classes.push(serde_json::from_str(raw.get())?);
        Ok(())
    };
    reader
        .each(Collection::of::<DeviceClass>(None), take)
        .await?;
    Ok(classes)
}
