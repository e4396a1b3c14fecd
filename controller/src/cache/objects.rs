//! Counted objects. A change to one moves each matching total by the difference from its previous
//! charge.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kquota_client::Served;
use kquota_evaluators::{GroupResource, ObjectKey, PodNetwork, Quota, Uid, Version};
use smol_str::SmolStr;

use super::tracked::Usage;
use super::{Cache, Object, Observation};

impl Cache {
    /// The UID and version of the object stored under a key.
    pub fn stored(&self, key: &ObjectKey) -> Option<(&Uid, Version)> {
        self.object(key).map(|object| (&object.uid, object.version))
    }

    pub(super) fn object(&self, key: &ObjectKey) -> Option<&Object> {
        self.entry(key).map(|(_, object)| object)
    }

    /// With the cache's own copy of the name, which costs nothing to clone.
    pub(crate) fn entry(&self, key: &ObjectKey) -> Option<(&SmolStr, &Object)> {
        let (name, object) = self
            .kinds
            .get(&key.kind)?
            .by_namespace
            .get(&key.namespace)?
            .get_key_value(&key.name)?;
        Some((name, object))
    }

    pub(crate) fn served(&self, kind: &GroupResource) -> Option<&Served> {
        self.kinds.get(kind)?.served.as_ref()
    }

    pub(crate) fn namespaces_with(&self, kind: &GroupResource) -> Vec<SmolStr> {
        self.kinds
            .get(kind)
            .into_iter()
            .flat_map(|objects| objects.by_namespace.keys().cloned())
            .collect()
    }

    pub(super) fn keys_of(&self, kind: &GroupResource) -> Vec<ObjectKey> {
        let objects = self.kinds.get(kind).into_iter();
        let all = objects.flat_map(|objects| objects.iter(kind));
        all.map(|(key, _)| key).collect()
    }

    pub(crate) fn names_in(
        &self,
        kind: &GroupResource,
        namespace: &str,
    ) -> impl Iterator<Item = &SmolStr> {
        self.kinds
            .get(kind)
            .and_then(|objects| objects.by_namespace.get(namespace))
            .into_iter()
            .flat_map(HashMap::keys)
    }

    pub(crate) fn serve(&mut self, served: Served) {
        let objects = self.kinds.entry(served.kind.clone()).or_default();
        objects.served = Some(served);
    }

    pub(crate) fn advance(&mut self, kind: &GroupResource, version: Version) {
        if let Some(objects) = self.kinds.get_mut(kind) {
            objects.watch.advance(version);
        }
    }

    pub(crate) fn observe(&mut self, kind: &GroupResource, observation: Observation) {
        if self
            .kinds
            .entry(kind.clone())
            .or_default()
            .watch
            .observe(kind, observation)
        {
            self.changes.interests = true;
            self.touch_all();
        }
    }

    /// Stores an object, or removes it.
    pub(crate) fn put(&mut self, key: &ObjectKey, new: Option<Object>) {
        let affected_claims = self.follow_owners(key, new.as_ref());
        let new = new.map(|new| self.charged(key, new));
        self.store(key, new);
        for claim in affected_claims {
            self.recharge(&claim);
        }
    }

    /// The same, for an object whose cost is settled, and on which no other's depends.
    pub(super) fn store(&mut self, key: &ObjectKey, new: Option<Object>) {
        let Some(objects) = self.kinds.get_mut(&key.kind) else {
            return;
        };
        let names = objects
            .by_namespace
            .entry(key.namespace.clone())
            .or_default();
        let old = match new.clone() {
            Some(new) => names.insert(key.name.clone(), new.into()).map(|old| *old),
            None => names.remove(&key.name).map(|old| *old),
        };
        if names.is_empty() {
            objects.by_namespace.remove(&key.namespace);
        }
        if let Some(kept) = old.as_ref().and_then(|old| old.abridgement.as_ref()) {
            objects.abridged.remove(&key.namespace, kept);
        }
        if let Some(kept) = new.as_ref().and_then(|new| new.abridgement.as_ref()) {
            objects.abridged.add(&key.namespace, kept);
            // A quota may have come since the object was abridged.
            self.changes.interests |= *kept != self.abridgement;
        }

        let detached = &PodNetwork::Detached;
        let old_network = old.as_ref().map_or(detached, |old| &old.network);
        let new_network = new.as_ref().map_or(detached, |new| &new.network);
        self.follow_addresses(&key.namespace, old_network, new_network);

        if let Some(&until) = old.as_ref().and_then(|old| old.charged_until.as_deref()) {
            self.graces
                .remove(&(until, key.namespace.clone(), key.name.clone()));
        }
        if let Some(&until) = new.as_ref().and_then(|new| new.charged_until.as_deref()) {
            self.graces
                .insert((until, key.namespace.clone(), key.name.clone()));
        }
        self.move_totals(&key.namespace, old.as_ref(), new.as_ref());
        // Only now may a deleted node be forgotten, since the old charge went by its labels.
        self.follow_placement(key, old.as_ref(), new.as_ref());
    }

    fn move_totals(&mut self, namespace: &str, old: Option<&Object>, new: Option<&Object>) {
        // Most events are of this sort: a kubelet reporting a pod's status.
        if let (Some(old), Some(new)) = (old, new)
            && old.cost == new.cost
            && old.labels == new.labels
            && old.placement == new.placement
        {
            return;
        }
        for uid in self.covering.get(namespace).into_iter().flatten() {
            let Some(tracked) = self.tracked.get_mut(uid) else {
                continue;
            };
            let usage = |object: &Object| object.usage(tracked.quota(), &self.nodes.known);
            let before = old.map(usage).unwrap_or_default();
            let after = new.map(usage).unwrap_or_default();
            if before != after {
                tracked.adjust(namespace, &before, &after);
                self.changes.status.push(uid.clone());
            }
        }
    }

    /// Drops a kind that no quota limits any more.
    pub(crate) fn forget(&mut self, kind: &GroupResource) {
        // A quota that names the kind again may have arrived since that was decided, and counted
        // these objects.
        for key in self.keys_of(kind) {
            self.put(&key, None);
        }
        self.kinds.remove(kind);
    }

    pub(crate) fn has_overdue_pods(&self, now: Timestamp) -> bool {
        self.graces.first().is_some_and(|(until, ..)| now > *until)
    }

    /// Stops charging the pods whose deletion grace has run out.
    pub(crate) fn release_overdue_pods(&mut self, now: Timestamp) {
        while self.has_overdue_pods(now) {
            let Some((_, namespace, name)) = self.graces.pop_first() else {
                return;
            };
            let key = ObjectKey {
                kind: GroupResource::PODS,
                namespace,
                name,
            };
            if let Some(pod) = self.object(&key).cloned() {
                self.put(
                    &key,
                    Some(Object {
                        cost: Arc::new(pod.cost.finished()),
                        charged_until: None,
                        ..pod
                    }),
                );
            }
        }
    }

    /// Counts one namespace from scratch.
    pub(super) fn count(&self, quota: &Quota, namespace: &str) -> Usage {
        let mut used = Usage::default();
        for kind in quota.kinds() {
            used.add(&self.count_kind(quota, &kind, namespace));
        }
        used
    }

    pub(super) fn count_kind(&self, quota: &Quota, kind: &GroupResource, namespace: &str) -> Usage {
        let objects = self.kinds.get(kind);
        let names = objects.and_then(|objects| objects.by_namespace.get(namespace));
        // Requests wait for this. The pods of a workload share their parts, and are evaluated once.
        let mut alike = HashMap::new();
        for object in names.into_iter().flat_map(HashMap::values) {
            let placement = quota.node_pool().map(|_| Arc::as_ptr(&object.placement));
            let labels = quota
                .selects_by_label()
                .then_some(Arc::as_ptr(&object.labels));
            let parts = (Arc::as_ptr(&object.cost), labels, placement);
            alike.entry(parts).or_insert((object, 0)).1 += 1;
        }
        let mut used = Usage::default();
        for (object, count) in alike.into_values() {
            let one = object.usage(quota, self.nodes());
            used.add(&Usage {
                used: one.used.times(count),
                may_land: one.may_land.times(count),
            });
        }
        used
    }
}
