//! Which namespaces belong to which quotas.

use kquota_evaluators::{Epoch, GroupResource, Labels, ResourceList, Uid, Version};
use smol_str::SmolStr;

use super::namespaces::Namespace;
use super::tracked::Member;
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

    /// In alphabetical order.
    pub(crate) fn namespace_names(&self) -> Vec<SmolStr> {
        let mut names: Vec<_> = self.namespaces.keys().cloned().collect();
        names.sort();
        names
    }

    /// The namespaces that have joined a quota since an epoch; all of its namespaces for `None`.
    pub(crate) fn joined_after(&self, quota: &Uid, epoch: Option<Epoch>) -> Vec<SmolStr> {
        let Some(tracked) = self.tracked.get(quota) else {
            return Vec::new();
        };
        let joined = tracked
            .members
            .iter()
            .filter(|(_, member)| epoch.is_none_or(|epoch| member.joined > epoch));
        joined.map(|(name, _)| name.clone()).collect()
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
            self.put_namespace(name, Some(labels), version, Arrival::Watched);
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
            // Its labels also decide whether the webhook's selector leaves it out.
            self.changes.status.extend_from_slice(&quotas_until_now);
        }
        let mut candidates = labels
            .as_ref()
            .map(|labels| self.selectors.candidates(labels))
            .unwrap_or_default();
        candidates.extend(quotas_until_now);
        for uid in candidates {
            let Some(tracked) = self.tracked.get(&uid) else {
                continue;
            };
            let Some(selector) = tracked.quota().namespace_selector() else {
                continue;
            };
            let belonged = tracked.members.contains_key(name);
            let belongs = labels
                .as_ref()
                .is_some_and(|labels| selector.matches(labels));
            // Seed: in a gap it may have left, gained objects without reservations, and joined
            // again.
            let may_have_rejoined = belongs && arrival == Arrival::Listed;
            if belongs == belonged && !may_have_rejoined {
                continue;
            }
            self.epoch.0 += 1;
            self.leave(&uid, name);
            if belongs {
                self.join(&uid, name, version);
            }
            self.changes.epochs.push(uid.clone());
            self.changes.status.push(uid);
        }
        match labels {
            Some(labels) => self
                .namespaces
                .insert(name.clone(), Namespace { labels, version }),
            None => self.namespaces.remove(name),
        };
    }

    pub(super) fn join(&mut self, uid: &Uid, namespace: &SmolStr, version: Version) {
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
        tracked.members.insert(
            namespace.clone(),
            Member {
                joined: self.epoch,
                used: ResourceList::default(),
            },
        );
        tracked.adjust(namespace, &ResourceList::default(), &used);
        tracked.epoch = self.epoch;
        tracked.namespaces_version = tracked.namespaces_version.max(version);
    }

    pub(super) fn leave(&mut self, uid: &Uid, namespace: &SmolStr) {
        let Some(tracked) = self.tracked.get_mut(uid) else {
            return;
        };
        let Some(member) = tracked.members.remove(namespace) else {
            return;
        };
        tracked.adjust(namespace, &member.used, &ResourceList::default());
        tracked.epoch = self.epoch;
        if let Some(covering) = self.covering.get_mut(namespace) {
            covering.retain(|other| other != uid);
            if covering.is_empty() {
                self.covering.remove(namespace);
            }
        }
    }
}
