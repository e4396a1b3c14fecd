//! ResourceClaims, whose cost depends on their DeviceClasses and on the pod that they were made for.

use std::sync::Arc;

use kquota_evaluators::cost::DeviceClasses;
use kquota_evaluators::{Cost, GroupResource, Limit, ObjectKey, Payer, Uid};
use smol_str::SmolStr;

use super::{Cache, Object};

const CLAIMS: GroupResource = GroupResource::RESOURCE_CLAIMS;

impl Cache {
    /// What a claim costs if it is stored under this key, with its devices as `requests.`. `None`
    /// for any other kind, and where Kubernetes does not charge those.
    pub fn cost_of_claim(&self, key: &ObjectKey, claim: &Cost) -> Option<Cost> {
        if key.kind != CLAIMS || !self.kubernetes_version().charges_devices_as_requests() {
            return None;
        }
        Some(self.devices.classes.charge(claim, self.payer(key, claim)))
    }

    /// The pod that is charged for a claim's devices already.
    fn payer(&self, key: &ObjectKey, claim: &Cost) -> Option<Payer> {
        let owner = claim.owner()?;
        let pod = self.object(&ObjectKey {
            kind: GroupResource::PODS,
            namespace: key.namespace.clone(),
            name: owner.name.clone(),
        })?;
        // A pod pays for only one claim, or a tenant could have any number for nothing.
        let mut claims = self.claims_for(&key.namespace, &owner.uid);
        let is_first = claims.next().is_none_or(|first| *first == key.name);
        (pod.uid == owner.uid && is_first)
            .then(|| Payer::new(&pod.cost, &pod.labels, &pod.placement))
    }

    fn claims_for(&self, namespace: &SmolStr, pod: &Uid) -> impl Iterator<Item = &SmolStr> {
        let claims = self.devices.by_pod.get(&(namespace.clone(), pod.clone()));
        claims.into_iter().flatten()
    }

    pub(crate) fn needs_device_classes(&self) -> bool {
        let mut limits = self.quotas().flat_map(|quota| quota.limits());
        limits.any(Limit::needs_device_classes)
    }

    pub(crate) fn change_device_classes(&mut self, change: impl FnOnce(&mut DeviceClasses)) {
        let before = self.devices.classes.clone();
        change(&mut self.devices.classes);
        if self.devices.classes == before {
            return;
        }
        self.recharge_all_claims();
        let concerned = self.all_tracked().filter(|(_, tracked)| {
            let mut limits = tracked.quota().limits().iter();
            limits.any(Limit::needs_device_classes)
        });
        for uid in Vec::from_iter(concerned.map(|(uid, _)| uid.clone())) {
            self.start_epoch(&uid);
        }
    }

    pub(super) fn recharge_all_claims(&mut self) {
        for key in self.keys_of(&CLAIMS) {
            self.recharge(&key);
        }
    }

    /// Notes which pod a claim names, before the claim is stored or removed. Returns the claims
    /// whose cost may change by that, or by such a change to a pod.
    pub(super) fn follow_owners(
        &mut self,
        key: &ObjectKey,
        new: Option<&Object>,
    ) -> Vec<ObjectKey> {
        if key.kind != CLAIMS && (key.kind != GroupResource::PODS || self.devices.by_pod.is_empty())
        {
            return Vec::new();
        }
        let pod_of = |object: &Object| match object.cost.owner() {
            Some(owner) => Some(owner.uid.clone()),
            None => (key.kind == GroupResource::PODS).then(|| object.uid.clone()),
        };
        let old_pod = self.object(key).and_then(pod_of);
        let new_pod = new.and_then(pod_of);
        if key.kind == CLAIMS {
            self.devices.index(key, old_pod.as_ref(), new_pod.as_ref());
        }
        let pods = old_pod.iter().chain(&new_pod);
        // Only the claim that is first, and the one that was until now, can be affected.
        let names = pods.flat_map(|pod| self.claims_for(&key.namespace, pod).take(2));
        let claim = |name: &SmolStr| ObjectKey {
            kind: CLAIMS,
            namespace: key.namespace.clone(),
            name: name.clone(),
        };
        names.map(claim).collect()
    }

    pub(super) fn recharge(&mut self, key: &ObjectKey) {
        if let Some(claim) = self.object(key).cloned() {
            let claim = self.charged(key, claim);
            self.store(key, Some(claim));
        }
    }

    /// The object, with [`Cache::cost_of_claim`] if it has one.
    pub(super) fn charged(&self, key: &ObjectKey, mut object: Object) -> Object {
        if let Some(cost) = self.cost_of_claim(key, &object.cost) {
            object.cost = Arc::new(cost);
        }
        object
    }
}
