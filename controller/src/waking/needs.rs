//! What one missing pod needs of each quota of its namespace, and whether that is there.

use std::collections::BTreeMap;
use std::sync::Arc;

use kquota_evaluators::{Member, MemberHeadroom, Quota, QuotaName, Replacement, ResourceList};

use super::failure::Failure;
use super::waiters::Waiter;
use crate::workload_kind::WorkloadKind;
use crate::{Cache, Handle, InTreeQuota};

/// Who is woken first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    Replacement,
    WithinFloor,
    Growth,
}

/// What one pod needs of one quota.
pub(super) struct Need<'a> {
    pub quota: &'a Arc<Quota>,
    pub amount: ResourceList,
    member: &'a Member,
    headroom: MemberHeadroom<'a>,
    replacement: Replacement,
}

/// Looks at the needs of a waiter's next pod, in the quotas that could refuse it. The cache is held
/// for only one waiter, since watches wait meanwhile.
pub(super) fn with_needs<T>(
    handle: &Handle,
    waiter: &mut Waiter,
    look: impl FnOnce(&mut Waiter, &[Need]) -> T,
) -> T {
    let in_tree = handle
        .resource_quotas()
        .of(&waiter.short.namespace)
        .unwrap_or_default();
    let cache = handle.read();
    let needs = Need::all(&cache, &in_tree, waiter);
    look(waiter, &needs)
}

impl<'a> Need<'a> {
    fn all(cache: &'a Cache, in_tree: &'a [InTreeQuota], waiter: &Waiter) -> Vec<Self> {
        let namespace = &waiter.short.namespace;
        let mut needs = Vec::new();
        for InTreeQuota { quota, used, .. } in in_tree {
            needs.push(Self {
                quota,
                amount: amount(cache, quota, waiter),
                member: Member::unlabelled(),
                headroom: MemberHeadroom::of(quota, used),
                replacement: Replacement::default(),
            });
        }
        let is_intercepted = cache.interception().is_some() && !cache.is_exempt(namespace);
        let covering = cache
            .quotas_of(namespace)
            .iter()
            .filter_map(|uid| cache.quota(uid));
        for tracked in covering.filter(|it| is_intercepted && it.quota().is_enforced()) {
            let quota = tracked.quota();
            let member = tracked.member_of(namespace);
            let amount = amount(cache, quota, waiter);
            // A template does not say its revision, so the pod is taken to be the first of a new one.
            let replacement =
                tracked.replacement(namespace, &waiter.short.workload, "next", &amount);
            needs.push(Self {
                quota,
                amount,
                member,
                headroom: tracked.occupancy().headroom(quota, member, &replacement),
                replacement,
            });
        }
        needs.retain(|need| !need.amount.is_empty());
        needs
    }

    pub(super) fn fits(&self) -> bool {
        self.headroom.refusal(&self.amount).is_none()
    }

    pub(super) fn priority(&self) -> Priority {
        let mut amounts = self.amount.iter();
        let Replacement {
            fits_in_kept,
            surge,
            draining,
            ..
        } = &self.replacement;
        if *fits_in_kept || !surge.is_empty() || !draining.is_empty() {
            Priority::Replacement
        } else if amounts.any(|(name, amount)| amount <= self.headroom.left_of_floor(name)) {
            Priority::WithinFloor
        } else {
            Priority::Growth
        }
    }
}

/// What the template is charged, or what the quota's last refusal named if that is more.
fn amount(cache: &Cache, quota: &Quota, waiter: &Waiter) -> ResourceList {
    let mut amount = ResourceList::default();
    // A DaemonSet's template does not say on which node the missing pod would be.
    if waiter.short.kind != WorkloadKind::DaemonSet || quota.node_pool().is_none() {
        amount = quota.charge_of(&waiter.short.pod, cache.context());
    }
    if let Some(Failure::NoRoom {
        quota: name,
        requested,
    }) = &waiter.failure
        && quota.name().name == *name
    {
        amount.raise_to(requested);
    }
    amount.retain(|name, amount| {
        amount.is_positive() && quota.limits().iter().any(|it| it.name == *name)
    });
    amount
}

/// The room that workloads which have just been woken are about to take.
#[derive(Default)]
pub(super) struct Promised {
    by_quota: BTreeMap<QuotaName, ResourceList>,
    by_member: BTreeMap<(QuotaName, Member), ResourceList>,
}

impl Promised {
    /// What is left for a need beside the promised room.
    fn headroom<'a>(&self, need: &Need<'a>) -> MemberHeadroom<'a> {
        let all = self.by_quota.get(need.quota.name());
        let own = self
            .by_member
            .get(&(need.quota.name().clone(), need.member.clone()));
        let none = ResourceList::none();
        need.headroom
            .clone()
            .beside(all.unwrap_or(none), own.unwrap_or(none))
    }

    /// Promises the room for so many pods, if one of them fits. Returns whether it does.
    pub(super) fn take(&mut self, needs: &[Need], pods: u64) -> bool {
        if !needs.iter().all(|need| self.leaves_room_for(need)) {
            return false;
        }
        for need in needs {
            self.add(need, pods);
        }
        true
    }

    fn leaves_room_for(&self, need: &Need) -> bool {
        need.replacement.fits_in_kept || self.headroom(need).refusal(&need.amount).is_none()
    }

    /// Promises the room for so many pods, or all that is left. Kept room is promised already.
    fn add(&mut self, need: &Need, pods: u64) {
        let amount = need
            .amount
            .times(pods)
            .within(&self.headroom(need).available());
        let amount = amount.beyond(&need.replacement.kept);
        self.by_quota
            .entry(need.quota.name().clone())
            .or_default()
            .add(&amount);
        let key = (need.quota.name().clone(), need.member.clone());
        self.by_member.entry(key).or_default().add(&amount);
    }
}
