//! Nodes, whose labels decide which pools a bound pod is charged to.

use std::collections::HashSet;

use kquota_evaluators::{GroupResource, Labels, NodePool, Nodes, ObjectKey, Uid};
use smol_str::SmolStr;

use super::node_cache::NodeCache;
use super::tracked::Usage;
use super::{Cache, Object};

impl Cache {
    pub(crate) fn needs_nodes(&self) -> bool {
        self.quotas().any(|quota| quota.node_pool().is_some())
    }

    /// The names of the nodes that exist.
    pub(crate) fn node_names(&self) -> Vec<SmolStr> {
        self.present_nodes().map(|(name, _)| name.clone()).collect()
    }

    /// How many nodes a pool has.
    pub(crate) fn size_of(&self, pool: &NodePool) -> usize {
        let present = self.present_nodes();
        present.filter(|(_, labels)| pool.contains(labels)).count()
    }

    fn present_nodes(&self) -> impl Iterator<Item = (&SmolStr, &Labels)> {
        let known = self.context.nodes.iter();
        known.filter(|(name, _)| !self.nodes.departed.contains(*name))
    }

    /// The nodes that something was scheduled on, and that the watch has not shown. Either it is
    /// behind, or they were deleted before it began.
    pub(crate) fn missing_nodes(&self) -> Vec<SmolStr> {
        let known = &self.context.nodes;
        let is_unknown = |name: &str| known.labels_of(name).is_none() && !known.is_gone(name);
        let mut missing = Vec::new();
        for name in self.nodes.named().filter(|name| is_unknown(name)) {
            let keys = self.nodes.objects_naming(name);
            let mut objects = keys.filter_map(|key| self.object(&key));
            if objects.any(|it| it.placement.scheduled_on() == Some(name)) {
                missing.push(name.clone());
            }
        }
        missing.sort();
        missing.dedup();
        missing
    }

    pub(crate) fn start_following_nodes(&mut self) {
        self.start_lookup(GroupResource::NODES);
        for (resource, objects) in &self.resources {
            for (key, object) in objects.iter(resource) {
                self.nodes.index(&key, object);
            }
        }
    }

    pub(crate) fn stop_following_nodes(&mut self) {
        self.stop_lookup(&GroupResource::NODES);
        // A quota with a pool may have arrived since that was decided, and counted by these labels.
        for name in Vec::from_iter(self.nodes.named().cloned()) {
            self.change_node(&name, |nodes| nodes.remove(&name));
        }
        self.nodes = NodeCache::default();
        self.context.nodes = Nodes::default();
    }

    pub(crate) fn put_node(&mut self, name: &SmolStr, labels: Labels) {
        let has_returned = self.nodes.departed.remove(name);
        // Most events are of this sort: a kubelet reporting its node's status.
        if !has_returned && self.context.nodes.labels_of(name) == Some(&labels) {
            return;
        }
        self.change_node(name, |nodes| nodes.insert(name, labels));
        self.touch_pools();
    }

    pub(crate) fn remove_node(&mut self, name: &SmolStr) {
        if self.nodes.is_named(name) {
            self.nodes.departed.insert(name.clone());
        } else {
            self.context.nodes.remove(name);
        }
        self.touch_pools();
    }

    /// Notes that a consistent read has not found one of the [`Cache::missing_nodes`].
    pub(crate) fn note_absent_node(&mut self, name: &SmolStr) {
        if self.nodes.is_named(name) {
            self.change_node(name, |nodes| nodes.note_absent(name));
        }
    }

    /// Keeps up with an object that has been stored or removed.
    pub(super) fn follow_placement(
        &mut self,
        key: &ObjectKey,
        old: Option<&Object>,
        new: Option<&Object>,
    ) {
        if !self.lookups.contains_key(&GroupResource::NODES) {
            return;
        }
        let names_until_now = || old.into_iter().flat_map(Object::nodes);
        let has_moved = names_until_now().ne(new.into_iter().flat_map(Object::nodes));
        if !has_moved {
            return;
        }
        for name in names_until_now() {
            self.nodes.unindex(key, name);
        }
        if let Some(new) = new {
            self.nodes.index(key, new);
        }
        for name in names_until_now() {
            self.nodes.forget_if_unnamed(name, &mut self.context.nodes);
        }
    }

    /// Moves each pool's totals by what a change to one node does to the objects that name it.
    fn change_node(&mut self, name: &SmolStr, change: impl FnOnce(&mut Nodes)) {
        let charged = self.usage_naming(name);
        change(&mut self.context.nodes);
        let mut raised = HashSet::new();
        for (uid, namespace, object, before) in charged {
            let Some(tracked) = self.tracked.get_mut(&uid) else {
                continue;
            };
            let after = object.usage(tracked.quota(), &self.context);
            if before == after {
                continue;
            }
            if !before.used.covers(&after.used) {
                raised.insert(uid.clone());
            }
            let (before, after) = (Some((&object, before)), Some((&object, after)));
            tracked.change_object(&namespace, before, after, &mut self.workloads);
            self.changes.status.push(uid);
        }
        for uid in raised {
            self.start_epoch(&uid);
        }
    }

    /// Each object that names a node, with each pool of its namespace and what it uses of that.
    fn usage_naming(&self, node: &SmolStr) -> Vec<(Uid, SmolStr, Object, Usage)> {
        let mut charged = Vec::new();
        for key in self.nodes.objects_naming(node) {
            let Some(object) = self.object(&key) else {
                continue;
            };
            let covering = self.quotas_of(&key.namespace).iter();
            let quotas = covering.filter_map(|uid| Some((uid, self.quota(uid)?.quota())));
            for (uid, quota) in quotas.filter(|(_, quota)| quota.node_pool().is_some()) {
                let usage = object.usage(quota, &self.context);
                charged.push((uid.clone(), key.namespace.clone(), object.clone(), usage));
            }
        }
        charged
    }

    /// Queues the quotas that have a node pool, since their status gives its size.
    fn touch_pools(&mut self) {
        let all = self.tracked.iter();
        let pools = all.filter(|(_, tracked)| tracked.quota().node_pool().is_some());
        let uids = pools.map(|(uid, _)| uid.clone());
        self.changes.status.extend(uids);
    }
}
