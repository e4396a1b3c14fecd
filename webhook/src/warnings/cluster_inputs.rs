//! What only some workloads' pods depend on: the nodes, and what describes devices.

use std::sync::Arc;

use k8s_openapi::api::resource::v1::DeviceClass;
use k8s_openapi::jiff::Timestamp;
use kquota_client::{ApiServer, Node};
use kquota_evaluators::stored::evaluate;
use kquota_evaluators::{Footprint, GroupResource, KubernetesVersion};
use kquota_workloads::{Controller, Defaults};
use serde_json::value::to_raw_value;

use super::change::Change;
use super::policies::NamespacePolicies;
use super::reads::Unknown;

const CLAIM_TEMPLATES: GroupResource =
    GroupResource::from_static("resourceclaimtemplates.resource.k8s.io");

#[derive(Clone, Default)]
pub(super) struct ClusterInputs {
    /// All the cluster's, if they have been read.
    pub nodes: Option<Arc<[Node]>>,
    /// The claim that is made from each template, by the template's name.
    claim_templates: Vec<(String, Footprint)>,
    device_classes: Option<Vec<DeviceClass>>,
}

impl ClusterInputs {
    /// Reads what matters to this change under these quotas, and has not been read yet.
    pub(super) async fn complete(
        &mut self,
        api: &ApiServer,
        change: &Change,
        policies: &NamespacePolicies,
        version: KubernetesVersion,
    ) -> Result<(), Unknown> {
        if policies.quotas.is_empty() {
            return Ok(());
        }
        self.read_nodes(api, change).await?;
        if self.claim_templates.is_empty() {
            self.claim_templates = claim_templates(api, change, version).await?;
        }
        let mut limits = (policies.quotas.iter()).flat_map(|usage| usage.quota.limits());
        let needs_classes = limits.any(|limit| limit.resource == GroupResource::RESOURCE_CLAIMS);
        if needs_classes && version.charges_devices_as_requests() && self.device_classes.is_none() {
            self.device_classes = Some(api.device_classes().await?);
        }
        Ok(())
    }

    /// Reads the nodes if the workload is a DaemonSet, unless they have been read.
    pub(super) async fn read_nodes(
        &mut self,
        api: &ApiServer,
        change: &Change,
    ) -> Result<(), Unknown> {
        if change.new.controller() == Controller::DaemonSet && self.nodes.is_none() {
            self.nodes = Some(api.nodes().await?.into());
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
    api: &ApiServer,
    change: &Change,
    version: KubernetesVersion,
) -> Result<Vec<(String, Footprint)>, Unknown> {
    let mut claims = Vec::new();
    let names = change.new.template().device_claims();
    if names.is_empty() {
        return Ok(claims);
    }
    let Some(served) = api.discover(&CLAIM_TEMPLATES).await? else {
        return Ok(claims);
    };
    let templates = served.collection(Some(&change.namespace));
    for name in names {
        if let Some(template) = api.get::<serde_json::Value>(&templates, name).await? {
            // A template's spec has the metadata and the spec of a claim.
            let claim = to_raw_value(&template["spec"])?;
            let resource = GroupResource::RESOURCE_CLAIMS;
            let (_, claim) = evaluate(version, &resource, &claim, Timestamp::now())?;
            claims.push((name.clone(), claim));
        }
    }
    Ok(claims)
}
