//! Objects that a pod pays for, such as the ResourceClaim that the scheduler makes for the pod's
//! extended resources. The pod is charged for those devices already, so the claim is not.

use std::sync::Arc;

use kquota_evaluators::{Cost, GroupResource, ObjectKey, Payer, Uid};
use smol_str::SmolStr;

use super::{Cache, Object};

impl Cache {
    /// The cost of an object under this key, linked to the pod that pays for it. `None` if the
    /// object names no pod.
    pub fn with_payer(&self, key: &ObjectKey, cost: &Cost) -> Option<Cost> {
        let owner = cost.owner()?;
        let pod = self.object(&ObjectKey {
            resource: GroupResource::PODS,
            namespace: key.namespace.clone(),
            name: owner.name.clone(),
        });
        // Never over: a pod pays for only one object, or a tenant could have any number for nothing.
        let first = self.dependents_of(&key.namespace, &owner.uid).next();
        let pod = pod.filter(|pod| pod.uid == owner.uid && first.is_none_or(|first| first == key));
        Some(cost.paid_by(pod.map(|pod| Payer::new(&pod.cost, &pod.labels, &pod.placement))))
    }

    fn dependents_of(&self, namespace: &SmolStr, pod: &Uid) -> impl Iterator<Item = &ObjectKey> {
        self.dependents
            .get(&(namespace.clone(), pod.clone()))
            .into_iter()
            .flatten()
    }

    /// Updates the index before an object is stored or removed. Returns the objects whose payer may
    /// change with it.
    pub(super) fn index_dependent(
        &mut self,
        key: &ObjectKey,
        new: Option<&Object>,
    ) -> Vec<ObjectKey> {
        if self.dependents.is_empty() && new.is_none_or(|new| new.cost.owner().is_none()) {
            return Vec::new();
        }
        let is_pod = key.resource == GroupResource::PODS;
        let pod_of = |object: &Object| match object.cost.owner() {
            Some(owner) => Some(owner.uid.clone()),
            None => is_pod.then(|| object.uid.clone()),
        };
        let old_pod = self.object(key).and_then(pod_of);
        let new_pod = new.and_then(pod_of);
        if !is_pod {
            let place = |pod: &Uid| (key.namespace.clone(), pod.clone());
            if let Some(old) = old_pod.as_ref().map(place)
                && let Some(keys) = self.dependents.get_mut(&old)
                && keys.remove(key)
                && keys.is_empty()
            {
                self.dependents.remove(&old);
            }
            if let Some(new) = new_pod.as_ref().map(place) {
                self.dependents.entry(new).or_default().insert(key.clone());
            }
        }
        // Only a pod's first object, and the one that was first until now, can be affected.
        let pods = old_pod.iter().chain(&new_pod);
        let affected = pods.flat_map(|pod| self.dependents_of(&key.namespace, pod).take(2));
        affected.cloned().collect()
    }

    /// Stores an object with the payer that it has now.
    pub(super) fn store_with_payer(&mut self, key: &ObjectKey, mut object: Object) {
        if let Some(cost) = self.with_payer(key, &object.cost) {
            object.cost = Arc::new(cost);
        }
        self.store(key, Some(object));
    }
}
