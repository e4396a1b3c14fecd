//! Records which namespaces have been listed consistently, so that one list serves every quota.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kquota_evaluators::{Epoch, GroupResource, Uid, Version};
use smol_str::SmolStr;

use super::binding::{Binding, Joining};
use super::listed::{ListPlan, are_many};
use super::tracked::Registered;
use super::{Cache, SyncProblem};

/// What a call costs the API server beside its objects, counted in objects.
const CALL_COST: usize = 50;
/// A list that costs more than this is made before any request needs it.
const LONG_LIST: usize = 250;

impl Cache {
    /// The namespaces of a quota that may have objects of a kind from before the quota bound them,
    /// and have not been listed since.
    pub(crate) fn unlisted(&self, quota: &Uid, resource: &GroupResource) -> Vec<SmolStr> {
        let Some(tracked) = self.quota(quota) else {
            return Vec::new();
        };
        // Never over: until the webhook's rule is registered, objects are stored without
        // reservations.
        let registered = match tracked.rules.get(resource) {
            Some(Registered::NotYet) => return self.namespaces_of(quota),
            Some(Registered::Since(epoch)) => *epoch,
            None => Epoch::default(),
        };
        let listed = self.listed.get(resource);
        let mut unlisted = Vec::new();
        for (name, covered) in tracked.namespaces() {
            if covered.joining == Joining::Empty && covered.joined > registered {
                continue;
            }
            let bound = covered.joined.max(registered);
            if !listed.is_some_and(|listed| listed.covers(name, bound)) {
                unlisted.push(name.clone());
            }
        }
        unlisted
    }

    /// Notes which of a quota's rules are absent, and which have just come into force.
    pub(super) fn follow_rules(&mut self, uid: &Uid) {
        let (Some(tracked), Some(interception)) = (self.quota(uid), self.interception()) else {
            return;
        };
        let quota = tracked.quota();
        let mut absent = Vec::new();
        let mut have_come = Vec::new();
        for resource in quota.resources() {
            let was_absent = tracked.rules.get(&resource) == Some(&Registered::NotYet);
            if interception.is_absent(quota, &resource, self.version_to_intercept(&resource)) {
                absent.push((resource, Registered::NotYet));
            } else if was_absent && self.missing_rule(quota, &resource).is_none() {
                have_come.push(resource);
            }
        }
        if let Some(tracked) = self.tracked.get_mut(uid) {
            tracked.rules.extend(absent);
        }
        if have_come.is_empty() {
            return;
        }
        // Never over: the ledger may have had its list already, for a request that another quota's
        // rule brought. A new epoch makes it list again.
        self.start_epoch(uid);
        if let Some(tracked) = self.tracked.get_mut(uid) {
            let since = Registered::Since(self.epoch);
            let rules = have_come.into_iter().map(|resource| (resource, since));
            tracked.rules.extend(rules);
            tracked.binding = Binding::Since(self.epoch);
        }
    }

    /// The highest item version in the lists that cover a kind.
    pub(crate) fn highest_listed(&self, resource: &GroupResource) -> Version {
        let listed = self.listed.get(resource);
        listed.map(|listed| listed.highest).unwrap_or_default()
    }

    /// The cheapest way to list these namespaces.
    pub(crate) fn plan_list(&self, resource: &GroupResource, namespaces: Vec<SmolStr>) -> ListPlan {
        let mut plan = self.plan_list_of_cluster(resource);
        let is_cheaper_at_once = are_many(&namespaces)
            && self.object_count(resource) <= self.cost_of_listing(resource, &namespaces);
        if !is_cheaper_at_once {
            plan.namespaces = Some(namespaces);
        }
        plan
    }

    pub(crate) fn plan_list_of_cluster(&self, resource: &GroupResource) -> ListPlan {
        ListPlan {
            resource: resource.clone(),
            epoch: self.epoch,
            namespaces: None,
        }
    }

    /// Takes in a finished list, with the highest item version that it showed.
    pub(crate) fn note_list(&mut self, plan: ListPlan, highest: Version) {
        let listed = self.listed.entry(plan.resource).or_default();
        listed.highest = listed.highest.max(highest);
        let Some(namespaces) = plan.namespaces else {
            listed.everywhere = listed.everywhere.max(plan.epoch);
            listed.namespaces.retain(|_, began| *began > plan.epoch);
            // This list replaces all earlier ones, whose versions a restore of etcd may have
            // undone.
            if listed.everywhere == plan.epoch && listed.namespaces.is_empty() {
                listed.highest = highest;
            }
            return self.touch_all();
        };
        let mut quotas = BTreeSet::new();
        for name in namespaces {
            // A namespace that no quota covers must be listed again when it joins one.
            let Some(covering) = self.covering.get(&name) else {
                continue;
            };
            quotas.extend(covering);
            let began = listed.namespaces.entry(name).or_default();
            *began = plan.epoch.max(*began);
        }
        self.changes.status.extend(quotas.into_iter().cloned());
    }

    /// Forgets the lists of a namespace that has left its last quota.
    pub(super) fn forget_lists_of(&mut self, namespace: &str) {
        for listed in self.listed.values_mut() {
            listed.namespaces.remove(namespace);
        }
    }

    /// The namespaces that a first request to this quota would have to wait long for, by kind.
    pub(crate) fn long_lists_of(&self, uid: &Uid) -> BTreeMap<GroupResource, Vec<SmolStr>> {
        let mut lists = BTreeMap::new();
        let (Some(tracked), Some(_)) = (self.quota(uid), self.interception()) else {
            return lists;
        };
        let quota = tracked.quota();
        for resource in quota.resources() {
            // A list that is made before the rule is registered would not count.
            let is_binding = quota.is_enforced() && self.missing_rule(quota, &resource).is_none();
            if !is_binding || self.progress(&resource).is_none() {
                continue;
            }
            let unlisted = self.unlisted(uid, &resource);
            if self.cost_of_listing(&resource, &unlisted) > LONG_LIST {
                lists.insert(resource, unlisted);
            }
        }
        lists
    }

    /// The namespaces of [`Cache::long_lists_of`], for all quotas together.
    pub(crate) fn long_lists(&self) -> BTreeMap<GroupResource, BTreeSet<SmolStr>> {
        let mut lists = BTreeMap::<_, BTreeSet<_>>::new();
        for uid in self.tracked.keys() {
            for (resource, namespaces) in self.long_lists_of(uid) {
                lists.entry(resource).or_default().extend(namespaces);
            }
        }
        lists
    }

    /// Has status look again at the quotas that it says are being listed.
    pub(crate) fn touch_syncing(&mut self) {
        for (uid, object) in &self.quotas {
            let mut conditions = object.status.conditions.iter();
            if conditions.any(|condition| condition.reason == SyncProblem::Listing.name()) {
                self.changes.status.push(uid.clone());
            }
        }
    }

    fn cost_of_listing(&self, resource: &GroupResource, namespaces: &[SmolStr]) -> usize {
        let objects = self.resources.get(resource);
        let cost = |name: &SmolStr| {
            let names = objects.and_then(|objects| objects.by_namespace.get(name));
            CALL_COST + names.map_or(0, HashMap::len)
        };
        namespaces.iter().map(cost).sum()
    }

    fn object_count(&self, resource: &GroupResource) -> usize {
        let objects = self.resources.get(resource).into_iter();
        let by_namespace = objects.flat_map(|objects| objects.by_namespace.values());
        by_namespace.map(HashMap::len).sum()
    }
}
