//! Quotas and their running totals.

use std::collections::BTreeSet;
use std::sync::Arc;

use kquota_api::StoredQuota;
use kquota_evaluators::{GroupResource, Member, Quota, QuotaKind, Rule, Uid, Version};

use super::binding::Joining;
use super::{Arrival, Cache, TrackedQuota};

impl Cache {
    /// The quota of this UID, with its usage.
    pub fn quota(&self, uid: &Uid) -> Option<&TrackedQuota> {
        self.tracked.get(uid)
    }

    /// Every valid quota, in no order.
    pub fn quotas(&self) -> impl Iterator<Item = &Arc<Quota>> {
        self.tracked.values().map(TrackedQuota::quota)
    }

    pub(crate) fn all_tracked(&self) -> impl Iterator<Item = (&Uid, &TrackedQuota)> {
        self.tracked.iter()
    }

    /// The quotas that cover a namespace, in the order in which refusals are reported.
    pub fn quotas_of(&self, namespace: &str) -> &[Uid] {
        self.covering.get(namespace).map_or(&[], Vec::as_slice)
    }

    /// Every kind whose objects must be kept; `None` until the quotas are known.
    pub(crate) fn resources_to_watch(&self) -> Option<BTreeSet<GroupResource>> {
        let limited = self.quotas().flat_map(|quota| quota.resources());
        let resources = limited.chain(self.needs_pod_addresses.then_some(GroupResource::PODS));
        self.unready().is_none().then(|| resources.collect())
    }

    pub(crate) fn quota_object(&self, uid: &Uid) -> Option<&StoredQuota> {
        self.quotas.get(uid)
    }

    /// The quotas of one kind, in the order of their UIDs.
    pub(crate) fn quotas_of_kind(&self, kind: QuotaKind) -> Vec<Uid> {
        let of_resource = self
            .quotas
            .values()
            .filter(|object| object.name.kind == kind);
        let mut uids: Vec<_> = of_resource.map(|object| object.uid.clone()).collect();
        uids.sort();
        uids
    }

    pub(crate) fn put_quota(&mut self, new: StoredQuota, arrival: Arrival) {
        let uid = new.uid.clone();
        let is_unchanged = self.quotas.get(&uid).is_some_and(|old| {
            has_kept_its_spec(old, &new, arrival)
                && has_kept_its_grants(old, &new)
                && has_kept_its_meters(old, &new)
        });
        if !is_unchanged && !self.change_amounts(&new, arrival) {
            self.recount(&new);
        }
        // An edit makes the published baselines void, so they must be published anew.
        if !is_unchanged && let Some(tracked) = self.tracked.get_mut(&uid) {
            tracked.baselines_moved = self.workloads.now;
            tracked.review_floors(self.workloads.now);
        }
        let old_resources = self.quotas.get(&uid).map(|old| &old.status.watched_kinds);
        self.changes.requirements |= old_resources != Some(&new.status.watched_kinds);
        self.changes.status.push(uid.clone());
        let has_other_record = self
            .quotas
            .get(&uid)
            .is_some_and(|old| old.status.meters != new.status.meters);
        let has_meters = has_record_of_meters(&new);
        let old = self.quotas.insert(uid.clone(), new);
        if (!is_unchanged || has_other_record)
            && (has_meters || old.as_ref().is_some_and(has_record_of_meters))
        {
            self.gather_field_terms();
        }
        let earlier = old.as_ref().map(StoredQuota::published_baselines);
        self.adopt_published_baselines(&uid, earlier.unwrap_or_default());
    }

    pub(crate) fn remove_quota(&mut self, uid: &Uid) {
        let old = self.quotas.remove(uid);
        self.untrack(uid);
        if old.as_ref().is_some_and(has_record_of_meters) {
            self.gather_field_terms();
        }
        self.note_new_spec(uid);
        self.changes.status.push(uid.clone());
    }

    /// Never over: in a new epoch this replica spends none of the room that it has prefetched.
    /// Call this when the limits change, or when usage has risen without a reservation.
    pub(super) fn start_epoch(&mut self, uid: &Uid) {
        if let Some(tracked) = self.tracked.get_mut(uid) {
            self.epoch.0 += 1;
            tracked.epoch = self.epoch;
            self.changes.epochs.push(uid.clone());
        }
    }

    /// Takes in a change of only the grants, or the amounts in `hard`, and returns whether it was one.
    /// The same objects are counted and reserved for as before, so the totals and the lists still hold.
    fn change_amounts(&mut self, new: &StoredQuota, arrival: Arrival) -> bool {
        let uid = &new.uid;
        let Some(old) = self.quotas.get(uid) else {
            return false;
        };
        // Never over: a spec that this replica has missed may have let objects in without
        // reservations.
        let next_generation = old.generation.and_then(|old| old.checked_add(1));
        let is_next = arrival == Arrival::Watched
            || next_generation.is_some_and(|next| new.generation == Some(next))
            || has_kept_its_spec(old, new, arrival);
        let quota = new.to_quota(self.context.version);
        let (Ok(quota), Some(tracked)) = (quota, self.tracked.get_mut(uid)) else {
            return false;
        };
        if !is_next
            || !has_kept_its_meters(old, new)
            || !quota.is_like_but_for_hard(tracked.quota())
        {
            return false;
        }
        tracked.edit(quota.into(), new);
        self.start_epoch(uid);
        true
    }

    pub(super) fn recount(&mut self, object: &StoredQuota) {
        let baselines = self.save_baselines(&object.uid, &self.namespaces_of(&object.uid));
        self.untrack(&object.uid);
        match object.to_quota(self.context.version) {
            Ok(quota) => self.track(object, quota.into()),
            Err(_) => {
                tracing::warn!(quota = %object.name, "the quota is invalid, and is not enforced");
            }
        }
        self.restore_baselines(&object.uid, baselines);
        self.note_new_spec(&object.uid);
    }

    fn note_new_spec(&mut self, uid: &Uid) {
        self.changes.epochs.push(uid.clone());
        self.changes.requirements = true;
    }

    /// Counts a quota from scratch, in a new epoch.
    fn track(&mut self, object: &StoredQuota, quota: Arc<Quota>) {
        let uid = &object.uid;

        self.epoch.0 += 1;
        self.tracked.insert(
            uid.clone(),
            TrackedQuota::new(quota.clone(), object, self.epoch),
        );
        Arc::make_mut(&mut self.kept_fields).keep_for(&quota);
        self.follow_rules(uid);
        if let Some(namespace) = &quota.name().namespace {
            let member = Member::unlabelled().clone();
            self.join(uid, namespace, member, Version(0), Joining::WithObjects);
        }
        if let Some(selector) = quota.namespace_selector() {
            self.selectors.insert(selector, uid);
            let matching = self
                .namespaces
                .iter()
                .filter(|(_, namespace)| selector.matches(&namespace.labels));
            let matching: Vec<_> = matching
                .map(|(name, namespace)| {
                    let member = quota.member_of(&namespace.labels);
                    (name.clone(), member, namespace.version)
                })
                .collect();
            for (name, member, version) in matching {
                self.join(uid, &name, member, version, Joining::WithObjects);
            }
        }
    }

    fn untrack(&mut self, uid: &Uid) {
        for namespace in self.namespaces_of(uid) {
            self.leave(uid, &namespace);
        }
        let Some(tracked) = self.tracked.remove(uid) else {
            return;
        };
        if let Some(selector) = tracked.quota().namespace_selector() {
            self.selectors.remove(selector, uid);
        }
    }
}

/// Never over: if a quota had another spec in between, objects may have been stored without
/// reservations.
fn has_kept_its_spec(old: &StoredQuota, new: &StoredQuota, arrival: Arrival) -> bool {
    // A generation shows every change, but a ResourceQuota has none. After a gap, any new version
    // may hide one.
    let may_hide_a_change =
        arrival == Arrival::Listed && new.generation.is_none() && old.version != new.version;
    old.spec == new.spec && old.generation == new.generation && !may_hide_a_change
}

fn has_kept_its_grants(old: &StoredQuota, new: &StoredQuota) -> bool {
    old.status.floors_revision == new.status.floors_revision
        && old.status.grants == new.status.grants
}

/// Never over: if a Meter had other terms in between, objects may have been stored without
/// reservations. The revision shows that too.
fn has_kept_its_meters(old: &StoredQuota, new: &StoredQuota) -> bool {
    old.status.meters_revision == new.status.meters_revision || !Rule::MetersBindLikeEdits.applies()
}

fn has_record_of_meters(quota: &StoredQuota) -> bool {
    !quota.status.meters.is_empty()
}
