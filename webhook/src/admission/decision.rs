//! What is decided about one write, from the cache and the ledger's outcome. Nothing here waits or
//! makes a call.

#![cfg_attr(
    not(feature = "simulation"),
    expect(unreachable_pub, reason = "public for the simulation")
)]

use std::time::{Duration, Instant};

use kquota_controller::{Cache, SyncProblem, SyncState, TrackedQuota, Unsynced};
use kquota_evaluators::{
    Demand, Epoch, FailurePolicy, Limit, Quota, Refusal, ResourceName, Rule, Uid,
};
use kquota_ledger::{Charge, Outcome, Request, RetryReason};

use super::answer::{Answer, Delayed};
use super::decided::Decision;
use super::demands::{CoveringQuota, QuotaDemand, demands_of, headroom};
use super::in_tree;
use super::review::Write;
use kquota_controller::ResourceQuotas;

/// A cache that has not been ready for this long is not about to be.
const CATCHING_UP: Duration = Duration::from_secs(3);

/// What the cache alone says about a write.
#[derive(Debug)]
pub enum Step {
    /// The cache cannot say yet.
    Behind(Behind),
    /// The cache has not seen the write's namespace.
    FetchNamespace,
    /// The write scales an object to so many replicas, and a Meter reads that object. The policy says what
    /// becomes of the write if the object cannot be read.
    ReadScaled(u64, FailurePolicy),
    /// No room is needed, or none would help.
    Decided(Decision),
    /// The ledger must be asked for room.
    Reserve(Pending),
}

/// Why a replica cannot decide just now.
#[derive(Debug)]
pub struct Behind {
    pub(super) reason: String,
    /// Whether that should pass in a moment.
    pub(super) is_catching_up: bool,
}

/// A write that will be admitted if the ledger has room for it.
#[derive(Debug)]
pub struct Pending {
    /// The quotas of the namespace when this was worked out.
    quotas: Vec<(Uid, Option<Epoch>)>,
    charges: Vec<Charge>,
    /// Whether the cache shows room for every charge.
    pub(super) fits: bool,
    if_admitted: Decision,
}

/// Takes a write as far as the cache can.
pub fn evaluate(cache: &Cache, write: &Write) -> Step {
    let namespace = &write.object.namespace;
    if cache.is_exempt(namespace) {
        return Step::Decided(Decision::allowed());
    }
    // Never over: until all namespaces and quotas are known, the absence of a quota means nothing.
    if let Some(reason) = cache.unready() {
        let is_catching_up = cache.unchanged_for(None) < CATCHING_UP;
        return Step::Behind(Behind {
            reason,
            is_catching_up,
        });
    }
    if !cache.knows_namespace(namespace) {
        return Step::FetchNamespace;
    }
    if let Some(replicas) = write.scales_to {
        let metering = metering(cache, write);
        return if metering.is_empty() {
            Step::Decided(Decision::allowed())
        } else if metering.iter().any(|quota| quota.fails_closed()) {
            Step::ReadScaled(replicas, FailurePolicy::Fail)
        } else {
            Step::ReadScaled(replicas, FailurePolicy::Ignore)
        };
    }

    let mut demands = demands_of(cache, write);
    if let Some(step) = unless_synced(cache, write, &mut demands) {
        return step;
    }

    let refusal = Demand::first_refusal(&demands, |demand| headroom(demand, write));
    let fits = refusal.is_none();
    // This cache may be behind, so the ledger confirms a lack of room before the write is refused.
    // A dry run does not ask the ledger.
    if let Some((demand, refusal)) = refusal
        && (write.dry_run || !refusal.is_for_lack_of_room())
    {
        return Step::Decided(Decision::refused(write, demand.key.uid, refusal));
    }

    let if_admitted = Decision::admitted(write, &demands);
    let charges = charges(&demands, namespace);
    // A dry run reserves nothing, since it stores nothing.
    if write.dry_run || charges.is_empty() {
        return Step::Decided(if_admitted);
    }

    Step::Reserve(Pending {
        quotas: quotas_now(cache, namespace),
        charges,
        fits,
        if_admitted,
    })
}

/// Handles a write that depends on usage which is not known, and so must not be taken for zero.
/// Returns `None` if the write can go on. Its demands on limits that are not in force are then
/// waived.
fn unless_synced(cache: &Cache, write: &Write, demands: &mut Vec<QuotaDemand>) -> Option<Step> {
    let resource = &write.object.resource;
    if *cache.sync_state(resource) == SyncState::Unwatched(SyncProblem::NotCountable) {
        return Some(Step::Decided(Decision::allowed()));
    }
    for uid in cache.quotas_of(&write.object.namespace) {
        let Some(quota) = cache.quota(uid).map(TrackedQuota::quota) else {
            continue;
        };
        let demand = demands.iter().find(|demand| demand.key.uid == uid);
        let limits = || limits_concerned(quota, write, demand);
        let mut not_in_force = Vec::new();
        for limit in limits() {
            let unsynced = cache.unsynced(quota, limit);
            if unsynced.is_none() && has_read(limit, write) {
                continue;
            }
            if quota.fails_closed() && !cache.is_not_in_force(uid, limit, resource) {
                return Some(match unsynced {
                    Some(unsynced) => fail_closed(write, uid, quota, limits(), &unsynced),
                    // The objects are not kept, so only a new request can be read with the new terms.
                    None => Step::Behind(Behind {
                        reason: format!("{} has just changed", limit.name),
                        is_catching_up: false,
                    }),
                });
            }
            not_in_force.push(limit.name.clone());
        }
        if !not_in_force.is_empty() {
            waive(demands, uid, &not_in_force);
        }
    }
    None
}

/// The quotas of the write's namespace in which a Meter is in force that reads the fields of its kind.
fn metering<'c>(cache: &'c Cache, write: &Write) -> Vec<&'c Quota> {
    let resource = &write.object.resource;
    let if_metering = |uid| {
        let quota = cache.quota(uid)?.quota();
        let mut limits = quota
            .limits_on(resource)
            .filter(|it| it.field_terms().next().is_some());
        limits
            .any(|limit| !cache.is_not_in_force(uid, limit, resource))
            .then_some(&**quota)
    };
    let quotas = cache.quotas_of(&write.object.namespace).iter();
    quotas.filter_map(if_metering).collect()
}

/// Whether the write's objects were read with a limit's terms. A Meter may have changed since.
fn has_read(limit: &Limit, write: &Write) -> bool {
    limit.has_read(&write.new.cost) || !Rule::WaitForFields.applies()
}

fn fail_closed<'q>(
    write: &Write,
    uid: &Uid,
    quota: &Quota,
    limits: impl Iterator<Item = &'q Limit>,
    unsynced: &Unsynced,
) -> Step {
    let Unsynced {
        resource,
        reason,
        since,
        ..
    } = unsynced;
    // A request of a kind that is not served shows that its CRD has just come, and is worth another try.
    let is_gone = *resource != write.object.resource && **reason == SyncProblem::NotServed;
    if is_gone
        || matches!(
            reason,
            SyncProblem::Forbidden(_) | SyncProblem::VersionNotServed
        )
    {
        let names = limits.map(|limit| &limit.name).collect();
        return Step::Decided(Decision::uncounted(write, uid, quota, names, reason));
    }
    Step::Behind(Behind {
        reason: format!("{resource} are not counted yet: {reason}"),
        is_catching_up: **reason != SyncProblem::NotServed && *since < CATCHING_UP,
    })
}

/// Takes these resources out of the demand on one quota, and drops that if nothing is left of it.
fn waive(demands: &mut Vec<QuotaDemand>, quota: &Uid, resources: &[ResourceName]) {
    demands.retain_mut(|demand| {
        if demand.key.uid != quota {
            return true;
        }
        for resource in resources {
            demand.waive(resource);
        }
        !demand.is_empty()
    });
}

/// The limits whose usage must be known to answer a write.
fn limits_concerned<'q>(
    quota: &'q Quota,
    write: &'q Write,
    demand: Option<&'q QuotaDemand>,
) -> impl Iterator<Item = &'q Limit> {
    // Never over: a claim only seems to ask for nothing while its classes are not known, and so does
    // an object that a Meter has not read.
    let may_be_asked_for = move |limit: &Limit| {
        limit.resource == write.object.resource
            && (limit.needs_device_classes() || !has_read(limit, write))
            && quota.matches(&write.new.cost, &write.new.labels)
    };
    quota.limits().iter().filter(move |limit| {
        demand.is_some_and(|demand| demand.concerns(&limit.name)) || may_be_asked_for(limit)
    })
}

/// The quotas of a namespace, each with its epoch if it is enforced.
fn quotas_now(cache: &Cache, namespace: &str) -> Vec<(Uid, Option<Epoch>)> {
    let with_epoch = |uid: &Uid| {
        let enforced = cache
            .quota(uid)
            .filter(|tracked| tracked.quota().is_enforced());
        (uid.clone(), enforced.and_then(|it| it.epoch_in(namespace)))
    };
    cache.quotas_of(namespace).iter().map(with_epoch).collect()
}

/// What the write adds to each quota that can refuse it.
fn charges(demands: &[QuotaDemand], namespace: &str) -> Vec<Charge> {
    let mut charges = Vec::new();
    for demand in demands {
        let CoveringQuota { uid, tracked, .. } = demand.key;
        if demand.is_enforced() && !demand.amount.is_empty() {
            charges.push(Charge {
                quota: uid.clone(),
                epoch: tracked.epoch_in(namespace).unwrap_or_default(),
                amount: demand.amount.clone(),
            });
        }
    }
    charges
}

impl Pending {
    /// What to ask of the ledger. It holds back what the ResourceQuotas in `foreseen` would refuse.
    pub fn request(
        &self,
        write: &Write,
        foreseen: Option<&ResourceQuotas>,
        deadline: Instant,
    ) -> Request {
        let in_tree = foreseen.map(|quotas| in_tree::charges(quotas, write));
        Request {
            object: write.object.clone(),
            uid: write.uid.clone(),
            replaces: write.old.as_ref().map(|(_, version)| *version),
            charges: self.charges.clone(),
            in_tree: in_tree.unwrap_or_default(),
            workload: write.workload.clone(),
            sender: write.sender.clone(),
            deadline,
        }
    }

    /// `None` if the write must be evaluated again: the quotas changed in the meantime, or a read
    /// has not borne out what the cache shows.
    pub fn conclude(
        self,
        cache: &Cache,
        write: &Write,
        outcome: Outcome,
        on_failure: FailurePolicy,
    ) -> Option<Decision> {
        match outcome {
            Outcome::Admitted => self.unless_outdated(cache, write),
            Outcome::Outdated | Outcome::Superseded | Outcome::FullInTree => None,
            Outcome::Refused(quota, refusal) => {
                let refusal = explained(cache, write, &quota, refusal);
                Some(Decision::refused(write, &quota, refusal))
            }
            Outcome::Withheld(quota, refusal, cause) => {
                let refusal = explained(cache, write, &quota, refusal);
                Some(Decision::withheld(write, &quota, &refusal, &cause))
            }
            // With `failurePolicy: Ignore`, admit the request if the ledger stays unreachable.
            Outcome::Delayed(_, RetryReason::StillBehind)
                if on_failure == FailurePolicy::Ignore =>
            {
                Some(self.if_admitted)
            }
            Outcome::Delayed(quota, delay) => Decision::delayed(cache, write, &quota, delay),
        }
    }

    /// Never over: a quota that came to cover the write while it waited, or came to deny, was not
    /// asked for room. The write must then be evaluated again.
    fn unless_outdated(self, cache: &Cache, write: &Write) -> Option<Decision> {
        if quotas_now(cache, &write.object.namespace) == self.quotas {
            return Some(self.if_admitted);
        }
        match evaluate(cache, write) {
            // What changed does not charge this write, so its reservations are all that it needs.
            Step::Reserve(now) if now.charges == self.charges => Some(now.if_admitted),
            _ => None,
        }
    }
}

/// The ledger knows only amounts, and not how a write came by them.
fn explained(cache: &Cache, write: &Write, quota: &Uid, refusal: Refusal) -> Refusal {
    let demands = demands_of(cache, write);
    match demands.iter().find(|demand| demand.key.uid == quota) {
        Some(demand) => demand.explain(refusal),
        None => refusal,
    }
}

impl Behind {
    /// The answer once the write can wait no longer.
    pub(super) fn answer(&self, write: &Write) -> Answer {
        Answer::Delayed(Delayed::new(write, RetryReason::Behind, &self.reason))
    }
}

#[cfg(test)]
mod tests;
