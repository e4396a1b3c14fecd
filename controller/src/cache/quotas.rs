//! Quotas and their running totals.

use std::collections::BTreeMap;
use std::sync::Arc;

use kquota_client::QuotaObject;
use kquota_evaluators::{GroupResource, Quota, QuotaKind, Uid, Version};

use super::{Cache, Tracked};
use crate::Interest;

impl Cache {
    pub fn quota(&self, uid: &Uid) -> Option<&Tracked> {
        self.tracked.get(uid)
    }

    /// Every valid quota, in no order.
    pub fn quotas(&self) -> impl Iterator<Item = &Arc<Quota>> {
        self.tracked.values().map(Tracked::quota)
    }

    /// The quotas that cover a namespace, in the order in which refusals are reported.
    pub fn quotas_of(&self, namespace: &str) -> &[Uid] {
        self.covering.get(namespace).map_or(&[], Vec::as_slice)
    }

    /// Every kind that some quota limits; `None` until the quotas are known.
    pub fn interests(&self) -> Option<BTreeMap<GroupResource, Interest>> {
        let mut interests = BTreeMap::new();
        for Tracked { quota, .. } in self.tracked.values() {
            for kind in quota.kinds() {
                let interest = interests.entry(kind).or_insert(Interest::Spec);
                *interest = Interest::of(quota).max(*interest);
            }
        }
        self.unready().is_none().then_some(interests)
    }

    pub(crate) fn quota_object(&self, uid: &Uid) -> Option<&QuotaObject> {
        self.quotas.get(uid)
    }

    pub(crate) fn quotas_of_kind(&self, kind: QuotaKind) -> impl Iterator<Item = &Uid> {
        self.quotas.iter().filter(move |(_, object)| object.name().kind == kind).map(|(uid, _)| uid)
    }

    /// Stores a quota, or removes it.
    pub(crate) fn put_quota(&mut self, uid: &Uid, new: Option<QuotaObject>, after_gap: bool) {
        let old = self.quotas.remove(uid);
        let unchanged = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| {
            let gap = after_gap && new.generation().is_none() && old.version() != new.version();
            old.spec() == new.spec() && old.generation() == new.generation() && !gap
        });
        if !unchanged {
            self.untrack(uid);
            if let Some(new) = &new
                && let Ok(quota) = new.spec()
            {
                self.track(uid, quota.clone(), new.version());
            }
            self.changes.policy.push(uid.clone());
            self.changes.interests = true;
        }
        self.quotas.extend(new.map(|new| (uid.clone(), new)));
        self.changes.status.push(uid.clone());
    }

    fn track(&mut self, uid: &Uid, quota: Arc<Quota>, quota_version: Version) {
        self.epoch.0 += 1;
        let (used, members, namespaces_version) = Default::default();
        let tracked =
            Tracked { quota: quota.clone(), used, members, epoch: self.epoch, quota_version, namespaces_version };
        self.tracked.insert(uid.clone(), tracked);
        let covered: Vec<_> = match quota.namespace_selector() {
            Some(selector) => {
                self.selectors.insert(selector, uid);
                let matching = self.namespaces.iter().filter(|(_, namespace)| selector.matches(&namespace.labels));
                matching.map(|(name, namespace)| (name.clone(), namespace.version)).collect()
            }
            None => quota.name().namespace.iter().map(|name| (name.clone(), Version(0))).collect(),
        };
        covered.iter().for_each(|(name, version)| self.join(uid, name, *version));
    }

    fn untrack(&mut self, uid: &Uid) {
        let Some(tracked) = self.tracked.get(uid) else { return };
        tracked.quota.namespace_selector().into_iter().for_each(|selector| self.selectors.remove(selector, uid));
        tracked.joined_after(None).iter().for_each(|namespace| self.leave(uid, namespace));
        self.tracked.remove(uid);
    }
}
