//! What status says of workloads: the room that is kept for them, and who surges or waits.

use std::cmp::Reverse;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use kquota_api::{Status, StoredQuota, WorkloadAmount, WorkloadBaseline};
use kquota_evaluators::{ResourceList, whole_seconds};

use crate::{Cache, TrackedQuota};

/// The room that is kept, of the resources that are `counted`. In a quota that is over its limit,
/// workloads can have lost more than there is to keep.
pub(super) fn kept(tracked: &TrackedQuota, counted: &ResourceList) -> ResourceList {
    let quota = tracked.quota();
    let occupancy = tracked.occupancy();
    let ceiling = quota.hard().plus(&occupancy.floor_allowance(quota));
    let free = ceiling.beyond(tracked.used());
    let mut kept = occupancy.kept().map(|name, kept| match ceiling.get(name) {
        Some(_) => kept.min(free.amount(name)),
        None => kept,
    });
    kept.retain(|name, amount| amount.is_positive() && counted.get(name).is_some());
    kept
}

/// The workloads that are using the surge. A rollout that has free room enough is not.
pub(super) fn surging(tracked: &TrackedQuota, stored: &Status) -> Vec<WorkloadAmount> {
    let mut surging = Vec::new();
    for replacing in tracked.replacing() {
        let mut amount = replacing.baseline.surging();
        amount.retain(|name, _| tracked.quota().surge().amount(name).is_positive());
        if let Some(since) = replacing.surging_since
            && !tracked.overdraft(replacing.namespace, &amount).is_empty()
        {
            surging.push(WorkloadAmount {
                namespace: replacing.namespace.to_string(),
                workload: replacing.workload.to_string(),
                member: None,
                amount,
                since: Time(since),
            });
        }
    }
    with_members(tracked, continuing(surging, &stored.surging))
}

pub(super) fn waiting(
    cache: &Cache,
    tracked: &TrackedQuota,
    object: &StoredQuota,
) -> Vec<WorkloadAmount> {
    let stored = &object.status.waiting;
    let Some(all) = cache.waiting() else {
        return stored.clone();
    };
    let waiting = all.get(&object.name).cloned().unwrap_or_default();
    with_members(tracked, continuing(waiting, stored))
}

fn with_members(tracked: &TrackedQuota, mut entries: Vec<WorkloadAmount>) -> Vec<WorkloadAmount> {
    if tracked.quota().shares().is_some() {
        for entry in &mut entries {
            entry.member = Some(tracked.member_of(&entry.namespace).to_string());
        }
    }
    entries
}

/// The baselines to publish, those with kept room first.
pub(super) fn baselines(cache: &Cache, object: &StoredQuota) -> Vec<WorkloadBaseline> {
    let mut baselines = cache.baselines_to_publish(object);
    baselines.sort_by_key(|baseline| Reverse(baseline.kept_until.is_some()));

    // Replicas' clocks differ by a moment, which is not worth a write.
    for baseline in &mut baselines {
        let stored = find(&object.status, baseline).filter(|it| it.amount == baseline.amount);
        let stored = stored.and_then(|it| it.kept_until.as_ref());
        if let Some(until) = &mut baseline.kept_until {
            until.0 = whole_seconds(until.0);
            if let Some(stored) =
                stored.filter(|it| it.0.duration_since(until.0).abs().as_secs() < 5)
            {
                until.clone_from(stored);
            }
        }
    }
    baselines
}

fn find<'s>(status: &'s Status, like: &WorkloadBaseline) -> Option<&'s WorkloadBaseline> {
    let mut baselines = status.baselines.iter();
    baselines.find(|it| it.namespace == like.namespace && it.workload == like.workload)
}

/// The entries, oldest first. One that the stored status has already keeps its time, so that a new
/// leader does not start it anew.
fn continuing(mut entries: Vec<WorkloadAmount>, stored: &[WorkloadAmount]) -> Vec<WorkloadAmount> {
    for entry in &mut entries {
        let is_same =
            |it: &&WorkloadAmount| it.namespace == entry.namespace && it.workload == entry.workload;
        entry.since = match stored.iter().find(is_same) {
            Some(stored) => stored.since.clone(),
            None => Time(whole_seconds(entry.since.0)),
        };
    }
    entries.sort_by_key(|entry| entry.since.0);
    entries
}
