//! What is kept of DeviceClasses, and an index from each pod to the claims that name it.

use std::collections::{BTreeSet, HashMap};

use kquota_evaluators::cost::DeviceClasses;
use kquota_evaluators::{ObjectKey, Uid};
use smol_str::SmolStr;

#[derive(Default)]
pub(super) struct DeviceCache {
    pub(super) classes: DeviceClasses,
    /// The claims that say that they were made for a pod, by its namespace and its UID.
    pub(super) by_pod: HashMap<(SmolStr, Uid), BTreeSet<SmolStr>>,
}

impl DeviceCache {
    pub(super) fn index(
        &mut self,
        claim: &ObjectKey,
        old_pod: Option<&Uid>,
        new_pod: Option<&Uid>,
    ) {
        let entry = |pod: &Uid| (claim.namespace.clone(), pod.clone());
        if let Some(old) = old_pod.map(entry)
            && let Some(claims) = self.by_pod.get_mut(&old)
        {
            claims.remove(&claim.name);
            if claims.is_empty() {
                self.by_pod.remove(&old);
            }
        }
        if let Some(new) = new_pod.map(entry) {
            let claims = self.by_pod.entry(new).or_default();
            claims.insert(claim.name.clone());
        }
    }
}
