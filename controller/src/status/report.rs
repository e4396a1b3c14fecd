//! Works out a quota's status from the cache.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use kquota_api::{NamespaceUsage, PoolStatus, Status, StoredQuota, WorkloadAmount};
use kquota_evaluators::{
    GroupResource, Limit, Quota, QuotaKind, ResourceList, ResourceName, Shares, largest_fraction,
};
use serde::Serialize;

use super::meters::Record;
use super::problems::{left_out, mistakes, usage};
use super::{conditions, members, workloads};
use crate::cache::CoveredNamespace;
use crate::problem::Problem;
use crate::{Cache, LedgerHealth, QuotaStatus, Role, SyncProblem, TrackedQuota};

/// 5,000 namespaces would pass etcd's limit on the size of an object.
const LISTED_NAMESPACES: usize = 100;
/// The most bytes of JSON in each list. With many limits, even 100 entries could pass that limit.
const NAMESPACES_SIZE: usize = 128 << 10;
const MEMBERS_SIZE: usize = 256 << 10;
const WORKLOADS_SIZE: usize = 32 << 10;
const BASELINES_SIZE: usize = 256 << 10;
pub(crate) const LISTED_WORKLOADS: usize = 100;

pub(crate) fn status_of(
    cache: &Cache,
    object: &StoredQuota,
    role: Role,
    now: Timestamp,
) -> QuotaStatus {
    let tracked = cache.quota(&object.uid);
    let mut status = Status::default();
    let mut problems = Vec::new();
    if let Some(LedgerHealth::Unwritable(error)) = cache.ledger_health(&object.uid) {
        let message = format!("kquota cannot write the quota's ledger: {error}");
        problems.push(Problem::unenforced(LedgerHealth::REASON, message));
    }
    if tracked.is_none()
        && let Err(error) = object.to_quota(cache.context().version)
    {
        problems.push(Problem::uncounted("InvalidSpec", error.to_string()));
    }
    let mut record = None;
    if let Some(tracked) = tracked {
        if object.name.kind == QuotaKind::ClusterQuota {
            let record = record.insert(Record::of(cache, object, tracked.quota()));
            problems.append(&mut record.problems);
        }
        let is_changing =
            |name: &ResourceName| record.as_ref().is_some_and(|it| it.is_changing(name));
        status.hard = tracked.quota().hard().clone();
        let names = tracked.quota().limits().iter().map(|limit| &limit.name);
        for name in BTreeSet::from_iter(names.filter(|name| !is_changing(name))) {
            match usage(cache, &object.uid, tracked, name) {
                Ok(used) => status.used.set(name, used),
                Err(problem) => problems.push(problem),
            }
        }
        problems.extend(left_out(cache, tracked));
        problems.extend(first_lists(cache, object));
        problems.extend(mistakes(tracked.quota()));
    }
    let mut waiting = Vec::new();
    // A ResourceQuota's status has only `hard` and `used`.
    if object.name.kind == QuotaKind::ClusterQuota {
        status.observed_generation = object.generation;
        status.grants.clone_from(&object.status.grants);
        status.grants_revision = object.status.grants_revision;
        status.floors_revision = object.status.floors_revision;
        status.meters.clone_from(&object.status.meters);
        status.meters_revision = object.status.meters_revision;
        status.exempt_namespaces = cache.exempt().to_vec();
        status.fullest = fullest(&status);
        if let Some(tracked) = tracked {
            status.granted = tracked.quota().granted();
            status.watched_kinds = watched_kinds(tracked.quota(), &object.status, &status.used);
            status.namespace_count = tracked.namespace_count().try_into().ok();
            status.namespaces = largest_namespaces(tracked, &status.used);
            status.node_pool = pool_status(cache, tracked, &status.used);
            waiting = workloads::waiting(cache, tracked, object);
            status.kept = workloads::kept(tracked, &status.used);
            status.surging = first_workloads(&workloads::surging(tracked, &object.status));
            status.waiting = first_workloads(&waiting);
            status.baselines = within(
                BASELINES_SIZE,
                workloads::baselines(cache, object).into_iter(),
            );
            if let Some(shares) = tracked.quota().shares() {
                add_members(&mut status, tracked, shares);
            }
        }
        // Replicas whose watches on Meters differ would undo each other's record.
        if let (Some(record), Role::Leader) = (record, role) {
            record.write_to(&mut status, object);
        }
        status.conditions = conditions::of(cache, &status, &problems, object, now);
    }
    QuotaStatus {
        name: object.name.clone(),
        status,
        problems,
        waiting,
    }
}

/// The stored status, no longer ready, while a watch on namespaces or quotas is failing. `None`
/// while they are only being listed, as at every start.
pub(crate) fn while_unsynced(
    cache: &Cache,
    object: &StoredQuota,
    now: Timestamp,
) -> Option<QuotaStatus> {
    let mut unsynced = cache.unsynced_membership();
    let (resource, reason) = unsynced.find(|(_, reason)| **reason != SyncProblem::Listing)?;
    let problems = vec![Problem::uncounted(
        reason.name(),
        format!("{resource}: {reason}"),
    )];
    let mut status = object.status.clone();
    if object.name.kind == QuotaKind::ClusterQuota {
        status.conditions = conditions::of(cache, &status, &problems, object, now);
    }
    let name = object.name.clone();
    Some(QuotaStatus {
        name,
        waiting: status.waiting.clone(),
        status,
        problems,
    })
}

/// The kinds of the limits that are counted now, or that the stored status says have been.
fn watched_kinds(
    quota: &Quota,
    stored: &Status,
    counted: &ResourceList,
) -> BTreeSet<GroupResource> {
    let has_been_counted = |limit: &&Limit| {
        let has_usage = |usage: &ResourceList| usage.get(&limit.name).is_some();
        has_usage(counted)
            || has_usage(&stored.used)
            || stored.watched_kinds.contains(&limit.resource)
    };
    let limits = quota.limits().iter().filter(has_been_counted);
    limits.map(|limit| limit.resource.clone()).collect()
}

/// The long lists that a quota waits for to become ready. Those for namespaces that join or grow
/// later do not make it unready again.
fn first_lists(cache: &Cache, object: &StoredQuota) -> Vec<Problem> {
    if conditions::is_ready(object) {
        return Vec::new();
    }
    let problem = |resource| {
        let message = format!("{resource} are being listed in the quota's namespaces");
        Problem::unenforced(SyncProblem::Listing.name(), message)
    };
    let resources = cache.long_lists_of(&object.uid).into_keys();
    resources.map(problem).collect()
}

/// `None` without a pool, and while nothing is counted, which may be for want of the nodes.
fn pool_status(
    cache: &Cache,
    tracked: &TrackedQuota,
    counted: &ResourceList,
) -> Option<PoolStatus> {
    let pool = tracked.quota().node_pool()?;
    if counted.is_empty() {
        return None;
    }
    let may_land = tracked.may_land();
    Some(PoolStatus {
        node_count: cache.size_of(pool).try_into().unwrap_or(u32::MAX),
        bound: counted.map(|name, used| used - may_land.amount(name)),
        may_land: counted.map(|name, _| may_land.amount(name)),
    })
}

fn fullest(Status { used, hard, .. }: &Status) -> Option<String> {
    let part = |name: &ResourceName, amount| {
        largest_fraction(&ResourceList::from_iter([(name.clone(), amount)]), hard)
    };
    let (name, amount) = used
        .iter()
        .filter(|(name, _)| hard.get(name).is_some())
        .min_by_key(|(name, amount)| Reverse(part(name, *amount)))?;
    Some(format!("{name}: {amount}/{}", hard.amount(name)))
}

fn largest_namespaces(tracked: &TrackedQuota, counted: &ResourceList) -> Vec<NamespaceUsage> {
    let hard = tracked.quota().hard();
    let mut ranked: Vec<_> = tracked
        .namespaces()
        .map(|(name, CoveredNamespace { member, usage, .. })| {
            let used = &usage.used;
            let cap = tracked.quota().cap_of(member);
            let part = largest_fraction(used, hard).max(largest_fraction(used, cap));
            (Reverse(part), name, used)
        })
        .collect();
    ranked.sort_unstable_by_key(|(part, name, _)| (*part, *name));
    let largest = ranked.into_iter().take(LISTED_NAMESPACES);
    let entries = largest.map(|(_, name, used)| NamespaceUsage {
        name: name.to_string(),
        used: counted.map(|name, _| used.amount(name)),
    });
    within(NAMESPACES_SIZE, entries)
}

fn first_workloads(all: &[WorkloadAmount]) -> Vec<WorkloadAmount> {
    within(WORKLOADS_SIZE, all.iter().take(LISTED_WORKLOADS).cloned())
}

/// So many of the first entries as fit in `size`.
fn within<T: Serialize>(mut size: usize, entries: impl Iterator<Item = T>) -> Vec<T> {
    let fitting = entries.map_while(|entry| {
        size = size.checked_sub(serde_json::to_vec(&entry).ok()?.len() + 1)?;
        Some(entry)
    });
    fitting.collect()
}

fn add_members(status: &mut Status, tracked: &TrackedQuota, shares: &Shares) {
    let counted = &status.used;
    let ranked = members::ranked(tracked, shares);
    status.member_count = ranked.len().try_into().ok();
    let entry = |member| members::status_of(tracked, shares, member, counted);
    status.members = within(MEMBERS_SIZE, ranked.into_iter().map(entry));
    status.idle_floors = tracked.members().idle_floors().clone();
    status
        .idle_floors
        .retain(|name, _| counted.get(name).is_some());
}

#[cfg(test)]
mod tests {
    use kquota_evaluators::Version;
    use serde_json::{Map, json};

    use super::*;
    use crate::Replay;

    #[test]
    fn a_status_stays_well_within_the_limit_of_etcd_at_5000_members_and_256_limits() {
        let resource = |index| format!("requests.{}.example/gpu-{index}", "x".repeat(63));
        let hard: Map<_, _> = (0..256)
            .map(|index| (resource(index), json!("123456789")))
            .collect();
        let object = |name: &str| {
            let labels = json!({"kubernetes.io/metadata.name": name});
            json!({"metadata": {"name": name, "uid": name, "resourceVersion": "1", "labels": labels}})
        };
        let namespaces: Vec<_> = (0..5_000)
            .map(|index| object(&format!("n{index}")))
            .collect();
        let mut quota = object("q");
        let floor = json!({"floor": {resource(0): "1"}});
        let shares = json!({"default": {"hard": hard}, "members": {"n4999": floor}});
        quota["spec"] = json!({"namespaceSelector": {}, "hard": hard, "shares": shares});

        let mut replay = Replay::default();
        replay.list(&GroupResource::NAMESPACES, &namespaces, Version(1));
        replay.list(&GroupResource::CLUSTER_QUOTAS, &[quota], Version(1));
        replay.list(&GroupResource::PODS, &[], Version(1));
        let cache = replay.read();
        let object = cache.quota_object(&"q".into()).unwrap();
        let QuotaStatus { status, .. } =
            status_of(&cache, object, Role::Leader, Timestamp::UNIX_EPOCH);

        assert_eq!(status.member_count, Some(5_000));
        assert_eq!(
            status.members[0].name, "n4999",
            "a member with a floor comes first"
        );
        assert_eq!(status.members[0].available.names().count(), 256);
        assert!(!status.namespaces.is_empty());
        let size = json!(status).to_string().len();
        assert!(size < 512 << 10, "{size} bytes");
    }
}
