//! What the charge of a pod's devices depends on.

use k8s_openapi::api::resource::v1::DeviceClass;
use kquota_evaluators::cost::DeviceClasses;
use kquota_evaluators::{ChargeContext, Footprint, GroupResource, Labels, Nodes, cost};

use super::Defaults;

impl<'a> Defaults<'a> {
    /// Adds a DeviceClass.
    pub fn add_device_class(&mut self, class: &DeviceClass) {
        self.device_classes.insert(class);
    }

    /// Adds a ResourceClaimTemplate, as the claim that is made from it.
    pub fn add_claim_template(&mut self, namespace: &'a str, name: &'a str, claim: &'a Footprint) {
        self.claim_templates.insert((namespace, name), claim);
    }

    /// The DeviceClasses that have been added.
    pub fn device_classes(&self) -> &DeviceClasses {
        &self.device_classes
    }

    /// The claim that is made from a ResourceClaimTemplate, if that has been added.
    pub fn claim_template(&self, namespace: &str, name: &str) -> Option<&'a Footprint> {
        self.claim_templates.get(&(namespace, name)).copied()
    }

    /// What charges depend on in a cluster with these defaults and these nodes.
    pub fn charge_context(&self, nodes: Nodes) -> ChargeContext {
        ChargeContext {
            version: self.version,
            nodes,
            device_classes: self.device_classes.clone(),
        }
    }

    /// The claim that the scheduler makes for the extended resources that a DeviceClass stands
    /// behind.
    pub(crate) fn schedulers_claim(&self, pod: &Footprint) -> Option<Footprint> {
        if !self.version.charges_devices_as_requests() {
            return None;
        }
        let mut claim = cost::counted(GroupResource::RESOURCE_CLAIMS, Labels::default());
        claim.cost = self.device_classes.claim_for(pod)?;
        Some(claim)
    }
}
