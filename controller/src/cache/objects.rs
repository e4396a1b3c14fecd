//! Counted objects. A change to one moves each matching total by the difference from its previous
//! charge.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kquota_client::Served;
use kquota_evaluators::{GroupResource, ObjectKey, PodNetwork, Quota, Uid, Version};
use smol_str::SmolStr;

use super::tracked::Usage;
use super::{Cache, Object, SyncState};

impl Cache {
    /// The UID and version of the object stored under a key.
    pub fn stored(&self, key: &ObjectKey) -> Option<(&Uid, Version)> {
        self.object(key).map(|object| (&object.uid, object.version))
    }

    pub(super) fn object(&self, key: &ObjectKey) -> Option<&Object> {
        self.entry(key).map(|(_, object)| object)
    }

    /// An object with the cache's own copy of its name, which costs nothing to clone.
    pub(crate) fn entry(&self, key: &ObjectKey) -> Option<(&SmolStr, &Object)> {
        let (name, object) = self
            .resources
            .get(&key.resource)?
            .by_namespace
            .get(&key.namespace)?
            .get_key_value(&key.name)?;
        Some((name, object))
    }

    pub(crate) fn served(&self, resource: &GroupResource) -> Option<&Served> {
        self.resources.get(resource)?.served.as_ref()
    }

    pub(crate) fn namespaces_with(&self, resource: &GroupResource) -> Vec<SmolStr> {
        self.resources
            .get(resource)
            .into_iter()
            .flat_map(|objects| objects.by_namespace.keys().cloned())
            .collect()
    }

    pub(super) fn keys_of(&self, resource: &GroupResource) -> Vec<ObjectKey> {
        let objects = self.resources.get(resource).into_iter();
        let all = objects.flat_map(|objects| objects.iter(resource));
        all.map(|(key, _)| key).collect()
    }

    pub(crate) fn names_in(
        &self,
        resource: &GroupResource,
        namespace: &str,
    ) -> impl Iterator<Item = &SmolStr> {
        self.resources
            .get(resource)
            .and_then(|objects| objects.by_namespace.get(namespace))
            .into_iter()
            .flat_map(HashMap::keys)
    }

    pub(crate) fn serve(&mut self, served: Served) {
        let objects = self.resources.entry(served.resource.clone()).or_default();
        let has_other_version = objects
            .served
            .as_ref()
            .is_none_or(|it| it.version != served.version);
        self.changes.requirements |= has_other_version;
        objects.served = Some(served);
    }

    pub(crate) fn advance(&mut self, resource: &GroupResource, version: Version) {
        if let Some(objects) = self.resources.get_mut(resource) {
            objects.watch.advance(version);
        }
    }

    pub(crate) fn observe(&mut self, resource: &GroupResource, sync_state: SyncState) {
        if self
            .resources
            .entry(resource.clone())
            .or_default()
            .watch
            .observe(resource, sync_state)
        {
            self.changes.requirements = true;
            self.touch_all();
        }
    }

    /// Notes that the cache has all that a list of a kind has shown.
    pub(crate) fn finish_list(&mut self, resource: &GroupResource, version: Version) {
        let had_pods = self.has_listed_pods();
        self.advance(resource, version);
        self.observe(resource, SyncState::Synced);
        if !had_pods {
            self.presume_all_baselines();
        }
    }

    pub(super) fn has_listed_pods(&self) -> bool {
        let pods = self.resources.get(&GroupResource::PODS);
        pods.is_some_and(|pods| pods.watch.was_listed())
    }

    /// Stores an object, or removes it.
    pub(crate) fn put(&mut self, key: &ObjectKey, new: Option<Object>) {
        let affected = self.index_dependent(key, new.as_ref());
        match new {
            Some(new) => self.store_with_payer(key, new),
            None => self.store(key, None),
        }
        for key in affected {
            if let Some(dependent) = self.object(&key).cloned() {
                self.store_with_payer(&key, dependent);
            }
        }
    }

    /// Stores or removes one object, and moves the totals. No other object is touched.
    pub(super) fn store(&mut self, key: &ObjectKey, new: Option<Object>) {
        let Some(objects) = self.resources.get_mut(&key.resource) else {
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
        if let Some(kept) = old.as_ref().and_then(|old| old.kept_fields.as_ref()) {
            objects.trimmed.remove(&key.namespace, kept);
        }
        if let Some(kept) = new.as_ref().and_then(|new| new.kept_fields.as_ref()) {
            objects.trimmed.add(&key.namespace, kept);
            // A quota that needs more fields may have come since the object was trimmed.
            self.changes.requirements |= *kept != self.kept_fields;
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
            && old.revision == new.revision
            && old.is_being_deleted == new.is_being_deleted
        {
            return;
        }
        for uid in self.covering.get(namespace).into_iter().flatten() {
            let Some(tracked) = self.tracked.get_mut(uid) else {
                continue;
            };
            let usage = |object: &Object| object.usage(tracked.quota(), &self.context);
            let before = old.map(|old| (old, usage(old)));
            let after = new.map(|new| (new, usage(new)));
            if tracked.change_object(namespace, before, after, &mut self.workloads) {
                self.changes.status.push(uid.clone());
            }
        }
    }

    /// Drops a kind that no quota limits any more.
    pub(crate) fn forget(&mut self, resource: &GroupResource) {
        // A quota that names the kind again may have arrived since that was decided, and counted
        // these objects.
        for key in self.keys_of(resource) {
            self.put(&key, None);
        }
        self.resources.remove(resource);
    }

    /// Makes the changes that only time brings.
    pub(crate) fn pass_time(&mut self, now: Timestamp) {
        let was_adopting = self.workloads.is_adopting();
        self.workloads.now = now;
        // No other replica has corrected the presumed baselines, so they can be published.
        if was_adopting && !self.workloads.is_adopting() {
            self.touch_all();
        }
        self.release_overdue_pods(now);
        self.review_baselines();
    }

    fn has_overdue_pods(&self, now: Timestamp) -> bool {
        self.graces.first().is_some_and(|(until, ..)| now > *until)
    }

    /// Stops charging the pods whose deletion grace has run out.
    pub(crate) fn release_overdue_pods(&mut self, now: Timestamp) {
        while self.has_overdue_pods(now) {
            let Some((_, namespace, name)) = self.graces.pop_first() else {
                return;
            };
            let key = ObjectKey {
                resource: GroupResource::PODS,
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
        for resource in quota.resources() {
            used.add(&self.count_resource(quota, &resource, namespace));
        }
        used
    }

    pub(super) fn count_resource(
        &self,
        quota: &Quota,
        resource: &GroupResource,
        namespace: &str,
    ) -> Usage {
        let mut used = Usage::default();
        for (object, count) in self.alike_objects(quota, resource, namespace) {
            let one = object.usage(quota, &self.context);
            used.add(&Usage {
                used: one.used.times(count),
                may_land: one.may_land.times(count),
            });
        }
        used
    }

    /// One of each set of objects that a quota cannot tell apart, with their number. Requests wait
    /// for a recount, so the pods of a workload, which share their parts, are evaluated once.
    pub(super) fn alike_objects(
        &self,
        quota: &Quota,
        resource: &GroupResource,
        namespace: &str,
    ) -> impl Iterator<Item = (&Object, u64)> + use<'_> {
        let objects = self.resources.get(resource);
        let names = objects.and_then(|objects| objects.by_namespace.get(namespace));
        let mut alike = HashMap::new();
        for object in names.into_iter().flat_map(HashMap::values) {
            let placement = quota.node_pool().map(|_| Arc::as_ptr(&object.placement));
            let labels = quota
                .selects_by_label()
                .then_some(Arc::as_ptr(&object.labels));
            let revision = object.revision.as_ref().map(Arc::as_ptr);
            let parts = (
                Arc::as_ptr(&object.cost),
                labels,
                placement,
                revision,
                object.is_being_deleted,
            );
            alike.entry(parts).or_insert((&**object, 0)).1 += 1;
        }
        alike.into_values()
    }
}
