//! The claims that controllers create for each pod, and delete with it.

use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource};

use super::{Candidate, Controllers, OwnedObjects};
use crate::{Defaults, Template};

/// The claims that are made for one pod.
#[derive(Clone, Default)]
pub struct PodClaims {
    volumes: Vec<Candidate>,
    devices: Vec<Candidate>,
}

impl PodClaims {
    /// Those of the `pod` that is made from this template.
    pub fn of(namespace: &str, template: &Template, pod: &Candidate, defaults: &Defaults) -> Self {
        let admit = |claim| defaults.admit_claim(namespace, claim).map(Arc::new);
        let schedulers = pod.as_deref().ok();
        let schedulers = schedulers.and_then(|pod| defaults.schedulers_claim(pod));
        // The controller gives up on a pod at the first template that does not exist.
        let devices = template
            .device_claims()
            .iter()
            .map_while(|name| defaults.claim_template(namespace, name))
            .cloned()
            .chain(schedulers);
        Self {
            volumes: template.ephemeral_volumes().iter().map(admit).collect(),
            devices: devices.map(|claim| Ok(claim.into())).collect(),
        }
    }

    /// Those that get as far as quota.
    pub fn objects(&self) -> impl Iterator<Item = &Footprint> {
        self.volumes
            .iter()
            .chain(&self.devices)
            .filter_map(|claim| claim.as_deref().ok())
    }
}

impl Controllers<'_> {
    /// For so many new pods. Each controller gives up on a pod at the first of its claims that is
    /// refused.
    pub fn create_pod_claims(&mut self, claims: &PodClaims, pods: u64, owned: &mut OwnedObjects) {
        let volumes = (GroupResource::VOLUME_CLAIMS, &claims.volumes);
        let devices = (GroupResource::RESOURCE_CLAIMS, &claims.devices);
        for (kind, claims) in [volumes, devices] {
            let mut left = pods;
            while left > 0 {
                let admitted: Vec<_> = claims
                    .iter()
                    .map_while(|claim| self.create(&kind, claim))
                    .collect();
                let objects: Vec<_> = admitted.iter().map(Arc::as_ref).collect();
                let count = 1 + self.repeat(&objects, left - 1);
                for claim in admitted {
                    owned.pod_claims.push(claim, count);
                }
                left -= count;
            }
        }
    }
}
