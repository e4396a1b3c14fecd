//! What an object's charge depends on, beside the object and the quota.

use std::borrow::Cow;

use super::DeviceClasses;
use super::footprint::Traits;
use crate::{Cost, KubernetesVersion, Nodes, ResourceList};

/// The facts about a cluster that a charge depends on. Every function that works out a charge takes
/// this context, so a new such fact is added here and nowhere else.
#[derive(Clone, Debug, Default)]
pub struct ChargeContext {
    /// The version of Kubernetes whose rules apply.
    pub version: KubernetesVersion,
    /// The nodes' labels, which decide whether a bound pod is in a node pool.
    pub nodes: Nodes,
    /// The DeviceClasses, which decide under which extended resource a claim is charged.
    pub device_classes: DeviceClasses,
}

impl ChargeContext {
    /// The context of a cluster whose nodes and classes are not known.
    pub fn new(version: KubernetesVersion) -> Self {
        Self {
            version,
            ..Self::default()
        }
    }

    /// Everything that an object is charged in this cluster, under canonical names.
    pub fn amounts<'c>(&self, cost: &'c Cost) -> Cow<'c, ResourceList> {
        let mut amounts = Cow::Borrowed(&cost.amounts);
        if let Traits::Devices { prepaid, .. } = &cost.traits
            && self.version.charges_devices_as_requests()
        {
            let requests = self.device_classes.requests_of(cost);
            amounts.to_mut().add(&requests.beyond(prepaid));
        }
        amounts
    }
}
