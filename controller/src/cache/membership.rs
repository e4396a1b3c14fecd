//! Which namespaces belong to which quotas.

use std::collections::{BTreeSet, HashMap};

use kquota_evaluators::{Epoch, GroupResource, Labels, Member, Uid, Version};
use smol_str::SmolStr;

use super::binding::{Binding, Joining};
use super::namespaces::Namespace;
use super::tracked::{CoveredNamespace, TrackedQuota, Usage};
use super::{Arrival, Cache};

impl Cache {
    /// Whether the namespace has been seen. Until it has, its quotas are unknown.
    pub fn knows_namespace(&self, name: &str) -> bool {
        self.namespaces.contains_key(name)
    }

    pub(crate) fn labels_of(&self, namespace: &str) -> Option<&Labels> {
        self.namespaces
            .get(namespace)
            .map(|namespace| &namespace.labels)
    }

    /// Whether a namespace is being deleted, so that nothing can be created in it.
    pub(crate) fn is_terminating(&self, name: &str) -> bool {
        let namespace = self.namespaces.get(name);
        namespace.is_some_and(|namespace| namespace.is_terminating)
    }

    /// Marks a namespace as being deleted, unless a later namespace of that name has been fetched.
    pub(crate) fn mark_terminating(&mut self, name: &str, version: Version) {
        if let Some(namespace) = self.namespaces.get_mut(name)
            && namespace.version == version
        {
            namespace.is_terminating = true;
        }
    }

    /// The names of all namespaces, in alphabetical order.
    pub(crate) fn namespace_names(&self) -> Vec<SmolStr> {
        let mut names: Vec<_> = self.namespaces.keys().cloned().collect();
        names.sort();
        names
    }

    /// The namespaces that a quota covers, in no order.
    pub(crate) fn namespaces_of(&self, quota: &Uid) -> Vec<SmolStr> {
        let namespaces = self
            .quota(quota)
            .into_iter()
            .flat_map(TrackedQuota::namespaces);
        namespaces.map(|(name, _)| name.clone()).collect()
    }

    /// Stores a namespace that was read directly, unless the watch has already got that far.
    pub(crate) fn put_fetched_namespace(
        &mut self,
        name: &SmolStr,
        labels: Labels,
        version: Version,
    ) {
        if self
            .membership_watches
            .get(&GroupResource::NAMESPACES)
            .is_some_and(|watch| watch.version < version)
        {
            self.put_namespace(name, Some(labels), version, Arrival::Fetched);
        }
    }

    /// Stores a namespace as it was at `version`. Without labels, it was deleted.
    pub(crate) fn put_namespace(
        &mut self,
        name: &SmolStr,
        labels: Option<Labels>,
        version: Version,
        arrival: Arrival,
    ) {
        if self
            .namespaces
            .get(name)
            .is_some_and(|known| known.version >= version)
        {
            return;
        }
        let quotas_until_now = self.quotas_of(name).to_vec();
        if self.labels_of(name) != labels.as_ref() {
            // A namespace's labels also decide whether the webhook's selector leaves it out.
            self.changes.status.extend_from_slice(&quotas_until_now);
            // A quota that it joins may need what was dropped of its large objects.
            self.changes.requirements |= self.has_outdated_objects();
        }
        let mut candidates = BTreeSet::from_iter(quotas_until_now);
        if let Some(labels) = &labels {
            candidates.extend(self.selectors.candidates(labels).cloned());
        }
        // Only the watch shows a namespace from its very beginning.
        let is_created = arrival == Arrival::Watched && !self.knows_namespace(name);
        for uid in candidates {
            let Some(tracked) = self.tracked.get(&uid) else {
                continue;
            };
            let quota = tracked.quota();
            let Some(selector) = quota.namespace_selector() else {
                continue;
            };
            let belonged_to = tracked.covered(name).map(|covered| &covered.member);
            let selected = labels.as_ref().filter(|labels| selector.matches(labels));
            let belongs_to = selected.map(|labels| quota.member_of(labels));
            // Never over: while the watch was down, the namespace may have left the quota, gained
            // objects without reservations, and joined again.
            let may_have_rejoined = belongs_to.is_some() && arrival == Arrival::Listed;
            if belongs_to.as_ref() == belonged_to && !may_have_rejoined {
                continue;
            }
            let joining = if is_created && tracked.binding.precedes(version) {
                Joining::Empty
            } else {
                Joining::WithObjects
            };
            self.epoch.0 += 1;
            let baselines = self.save_baselines(&uid, std::slice::from_ref(name));
            self.leave(&uid, name);
            if let Some(member) = belongs_to {
                self.join(&uid, name, member, version, joining);
                self.restore_baselines(&uid, baselines);
            }
            self.changes.epochs.push(uid.clone());
            self.changes.status.push(uid);
        }
        match labels {
            Some(labels) => self
                .namespaces
                .insert(name.clone(), Namespace::new(labels, version)),
            None => self.namespaces.remove(name),
        };
    }

    /// The epoch of the last binding that still lacks a version of namespaces, if any does.
    pub(crate) fn last_undated_binding(&self) -> Option<Epoch> {
        let bindings = self.tracked.values().map(|tracked| tracked.binding);
        let undated = bindings.filter_map(|binding| match binding {
            Binding::Since(epoch) => Some(epoch),
            Binding::Before(_) => None,
        });
        undated.max()
    }

    /// Takes in the version of namespaces, from a consistent read that was sent in `epoch` or later.
    pub(crate) fn date_bindings(&mut self, epoch: Epoch, version: Version) {
        for tracked in self.tracked.values_mut() {
            // Never over: a later binding may be younger than the read.
            if matches!(tracked.binding, Binding::Since(since) if since <= epoch) {
                tracked.binding = Binding::Before(version);
            }
        }
    }

    pub(super) fn join(
        &mut self,
        uid: &Uid,
        namespace: &SmolStr,
        member: Member,
        version: Version,
        joining: Joining,
    ) {
        let Some(quota) = self.tracked.get(uid).map(|tracked| tracked.quota().clone()) else {
            return;
        };
        let used = self.count(&quota, namespace);

        let covering = self.covering.entry(namespace.clone()).or_default();
        let comes_first = |other: &Uid| {
            self.tracked
                .get(other)
                .is_some_and(|other| other.quota().name() < quota.name())
        };
        covering.insert(covering.partition_point(comes_first), uid.clone());

        let Some(tracked) = self.tracked.get_mut(uid) else {
            return;
        };
        tracked.namespaces.insert(
            namespace.clone(),
            Box::new(CoveredNamespace {
                member,
                joined: self.epoch,
                joining,
                usage: Usage::default(),
                baselines: HashMap::new(),
            }),
        );
        tracked.adjust(namespace, &Usage::default(), &used);
        tracked.last_joined = self.epoch;
        tracked.namespaces_version = tracked.namespaces_version.max(version);
        // Never over: room that was found without these objects may not be there beside them.
        if joining == Joining::WithObjects {
            tracked.epoch = self.epoch;
            tracked.relabelled_version = tracked.relabelled_version.max(version);
        }
        self.count_baselines(uid, namespace);
    }

    /// Usage only falls, so the room that has been found is still there, and no epoch starts.
    pub(super) fn leave(&mut self, uid: &Uid, namespace: &SmolStr) {
        self.forget_baselines(uid, namespace);
        let Some(tracked) = self.tracked.get_mut(uid) else {
            return;
        };
        tracked.set_usage(namespace, &Usage::default());
        if tracked.namespaces.remove(namespace).is_none() {
            return;
        }
        if let Some(covering) = self.covering.get_mut(namespace) {
            covering.retain(|other| other != uid);
            if covering.is_empty() {
                self.covering.remove(namespace);
                self.forget_lists_of(namespace);
            }
        }
    }
}
