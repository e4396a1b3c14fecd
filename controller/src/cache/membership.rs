//! Which namespaces belong to which quotas.

use kquota_evaluators::{GroupResource, Labels, ResourceList, Uid, Version};
use smol_str::SmolStr;

use super::Cache;
use super::namespaces::Namespace;
use super::tracked::Member;

impl Cache {
    pub fn knows_namespace(&self, name: &str) -> bool {
        self.namespaces.contains_key(name)
    }

    pub(crate) fn labels_of(&self, namespace: &str) -> Option<&Labels> {
        self.namespaces.get(namespace).map(|namespace| &namespace.labels)
    }

    pub(crate) fn namespace_names(&self) -> impl Iterator<Item = &SmolStr> {
        self.namespaces.keys()
    }

    /// Stores a namespace that was read directly, unless the watch has already got that far.
    pub(crate) fn put_fetched_namespace(&mut self, name: &SmolStr, labels: Labels, version: Version) {
        if self.policy_watches.get(&GroupResource::NAMESPACES).is_some_and(|watch| watch.version < version) {
            self.put_namespace(name, Some(labels), version, false);
        }
    }

    /// Stores a namespace as it was at `version`, or removes it. With `after_gap`, it may have left a quota and
    /// joined again unseen.
    pub(crate) fn put_namespace(&mut self, name: &SmolStr, labels: Option<Labels>, version: Version, after_gap: bool) {
        if self.namespaces.get(name).is_some_and(|known| known.version >= version) {
            return;
        }
        if self.labels_of(name) != labels.as_ref() {
            // Its labels also decide whether the webhook's selector leaves it out.
            self.changes.status.extend(self.covering.get(name).into_iter().flatten().cloned());
        }
        let mut candidates = labels.as_ref().map(|labels| self.selectors.candidates(labels)).unwrap_or_default();
        candidates.extend(self.quotas_of(name).iter().cloned());
        for uid in candidates {
            let Some(tracked) = self.tracked.get(&uid) else { continue };
            let Some(selector) = tracked.quota().namespace_selector() else { continue };
            let belongs = labels.as_ref().is_some_and(|labels| selector.matches(labels));
            if belongs == tracked.members.contains_key(name) && !(belongs && after_gap) {
                continue;
            }
            self.epoch.0 += 1;
            self.leave(&uid, name);
            if belongs {
                self.join(&uid, name, version);
            }
            self.changes.policy.push(uid.clone());
            self.changes.status.push(uid);
        }
        match labels {
            Some(labels) => self.namespaces.insert(name.clone(), Namespace { labels, version }),
            None => self.namespaces.remove(name),
        };
    }

    pub(super) fn join(&mut self, uid: &Uid, namespace: &SmolStr, version: Version) {
        let Some(quota) = self.tracked.get(uid).map(|tracked| tracked.quota().clone()) else { return };
        let used = self.count(&quota, namespace);
        let covering = self.covering.entry(namespace.clone()).or_default();
        let before = |other: &Uid| self.tracked.get(other).is_some_and(|other| other.quota().name() < quota.name());
        covering.insert(covering.partition_point(before), uid.clone());
        if let Some(tracked) = self.tracked.get_mut(uid) {
            tracked.members.insert(namespace.clone(), Member { joined: self.epoch, used: ResourceList::default() });
            tracked.adjust(namespace, &ResourceList::default(), &used);
            (tracked.epoch, tracked.namespaces_version) = (self.epoch, tracked.namespaces_version.max(version));
        }
    }

    pub(super) fn leave(&mut self, uid: &Uid, namespace: &SmolStr) {
        let Some(tracked) = self.tracked.get_mut(uid) else { return };
        let Some(member) = tracked.members.remove(namespace) else { return };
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
