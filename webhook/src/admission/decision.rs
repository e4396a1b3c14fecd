//! What is decided about one write, from the cache and the ledger's outcome. Nothing here waits or
//! makes a call.

#![cfg_attr(
    not(feature = "simulation"),
    expect(unreachable_pub, reason = "public for the simulation")
)]

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kquota_controller::{Cache, Observation, Reason, Tracked, Unobserved};
use kquota_evaluators::{
    Denial, Epoch, FailurePolicy, Limit, PlacedDemand, Quota, Refusal, ResourceName, Uid,
};
use kquota_ledger::{Charge, Delay, Holder, Outcome, Request, Withheld};

use super::answer::{Answer, Delayed, Remarks};
use super::asked::{Asked, QuotaDemand, demands_of};
use super::review::Write;
use super::{explain, foresight};
use crate::admission::resource_quotas::ResourceQuotas;

/// A cache that has not been ready for this long is not about to be.
const CATCHING_UP: Duration = Duration::from_secs(3);

/// What the cache alone says about a write.
#[derive(Debug)]
pub enum Step {
    /// It cannot say.
    Behind(Behind),
    /// It has not seen the write's namespace.
    FetchNamespace,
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

/// An answer, and what is to be recorded with it.
#[derive(Debug)]
pub struct Decision {
    /// For the API server.
    pub answer: Answer,
    /// Each with the quota that it concerns.
    pub(super) incidents: Vec<(Uid, Incident)>,
}

/// Something that a quota's owner should hear of.
#[derive(Debug)]
pub(super) enum Incident {
    Refused(Denial),
    /// It refused, since kquota may not list what it counts.
    Uncounted(String),
    /// It is in `Warn` or `Audit` mode, and would have refused.
    Waived(Denial),
    RoomHeld(Holder),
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

    let mut demands = demands_of(cache, write);
    if let Some(step) = unless_synced(cache, write, &mut demands) {
        return step;
    }

    let denial = PlacedDemand::first_denial(&demands, Asked::standing);
    let fits = denial.is_none();
    // An honest refusal: an excess is the ledger's to confirm, since this cache may be behind. A
    // dry run has no ledger to ask.
    if let Some((demand, denial)) = denial
        && (write.dry_run || matches!(denial.refusal(), Refusal::MustSpecify { .. }))
    {
        return Step::Decided(Decision::refused(write, demand.key.uid, denial));
    }

    let if_admitted = Decision::admitted(&demands);
    let charges = charges(&demands);
    // Admit: a dry run reserves nothing.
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

/// Unobserved is not zero: what becomes of a write that concerns some usage which is not known.
/// `None` if it can go on, without its demands on the limits that then admit it.
fn unless_synced(cache: &Cache, write: &Write, demands: &mut Vec<QuotaDemand>) -> Option<Step> {
    let kind = &write.object.kind;
    if *cache.observation(kind) == Observation::Unwatched(Reason::NotCountable) {
        return Some(Step::Decided(Decision::allowed()));
    }
    for uid in cache.quotas_of(&write.object.namespace) {
        let Some(quota) = cache.quota(uid).map(Tracked::quota) else {
            continue;
        };
        let demand = demands.iter().find(|demand| demand.key.uid == uid);
        let limits = || limits_concerned(quota, write, demand);
        let mut not_in_force = Vec::new();
        for limit in limits() {
            let Some(unobserved) = cache.unobserved(quota, limit) else {
                continue;
            };
            if quota.fails_closed() && !cache.awaits_right(uid, limit) {
                return Some(fail_closed(write, uid, quota, limits(), &unobserved));
            }
            not_in_force.push(limit.name.clone());
        }
        if !not_in_force.is_empty() {
            waive(demands, uid, &not_in_force);
        }
    }
    None
}

fn fail_closed<'q>(
    write: &Write,
    uid: &Uid,
    quota: &Quota,
    limits: impl Iterator<Item = &'q Limit>,
    unobserved: &Unobserved,
) -> Step {
    let Unobserved {
        kind,
        reason,
        since,
        ..
    } = unobserved;
    if let Reason::Forbidden(_) = reason {
        let names = limits.map(|limit| &limit.name).collect();
        return Step::Decided(Decision::uncounted(write, uid, quota, names, reason));
    }
    Step::Behind(Behind {
        reason: format!("{kind} are not counted yet: {reason}"),
        is_catching_up: **reason != Reason::NotServed && *since < CATCHING_UP,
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
        !demand.amount.is_empty()
    });
}

/// The limits whose usage must be known to answer a write.
fn limits_concerned<'q>(
    quota: &'q Quota,
    write: &'q Write,
    demand: Option<&'q QuotaDemand>,
) -> impl Iterator<Item = &'q Limit> {
    quota.limits().iter().filter(move |limit| {
        let is_asked_for = demand.is_some_and(|demand| demand.amount.get(&limit.name).is_some());
        // Never over: while its classes are not known, a claim only seems to ask for nothing.
        let may_be_asked_for = limit.needs_device_classes()
            && limit.kind == write.object.kind
            && quota.matches(&write.new.cost, &write.new.labels);
        is_asked_for || may_be_asked_for
    })
}

/// The quotas of a namespace, each with its epoch if it is enforced.
fn quotas_now(cache: &Cache, namespace: &str) -> Vec<(Uid, Option<Epoch>)> {
    let with_epoch = |uid: &Uid| {
        let enforced = cache
            .quota(uid)
            .filter(|tracked| tracked.quota().is_enforced());
        (uid.clone(), enforced.map(Tracked::epoch))
    };
    cache.quotas_of(namespace).iter().map(with_epoch).collect()
}

/// Reserve: what the write adds to each quota that can refuse it.
fn charges(demands: &[QuotaDemand]) -> Vec<Charge> {
    let mut charges = Vec::new();
    for demand in demands {
        let Asked { uid, tracked, .. } = demand.key;
        if demand.is_enforced() && !demand.amount.is_empty() {
            charges.push(Charge {
                quota: uid.clone(),
                epoch: tracked.epoch(),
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
        let in_tree = foreseen.map(|quotas| foresight::charges(quotas, write));
        Request {
            object: write.object.clone(),
            uid: write.uid.clone(),
            replaces: write.old.as_ref().map(|(_, version)| *version),
            claims: self.charges.clone(),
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
            Outcome::Refused(quota, refusal) => Self::refused(cache, write, &quota, refusal),
            Outcome::Withheld(quota, withheld) => {
                Some(Decision::withheld(write, &quota, &withheld))
            }
            // With `failurePolicy: Ignore`, admit the request if the ledger stays unreachable.
            Outcome::Delayed(_, Delay::StillBehind) if on_failure == FailurePolicy::Ignore => {
                Some(self.if_admitted)
            }
            Outcome::Delayed(quota, delay) => Decision::delayed(cache, write, &quota, delay),
        }
    }

    /// An [`Outcome`] has only Kubernetes' words, so a quota with shares or a node pool is asked
    /// again for the rest. `None` if room has come free since.
    fn refused(cache: &Cache, write: &Write, uid: &Uid, refusal: Refusal) -> Option<Decision> {
        let says_more = |quota: &Quota| quota.shares().is_some() || quota.node_pool().is_some();
        if !cache.quota(uid).is_some_and(|it| says_more(it.quota())) {
            return Some(Decision::refused(write, uid, refusal.into()));
        }
        let demands = demands_of(cache, write);
        let demand = demands.iter().find(|demand| demand.key.uid == uid)?;
        let denial = demand.denial(&demand.key.standing())?;
        Some(Decision::refused(write, uid, denial))
    }

    /// Grow: all or none. A quota that came to cover the write while it waited, or to deny, was not
    /// asked for room.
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

impl Behind {
    /// The answer once the write can wait no longer.
    pub(super) fn answer(&self, write: &Write) -> Answer {
        Answer::Delayed(Delayed::new(write, Delay::Behind, &self.reason))
    }
}

impl Decision {
    fn allowed() -> Self {
        Self {
            answer: Answer::allowed(),
            incidents: Vec::new(),
        }
    }

    /// With all that the quotas have to say of it.
    fn admitted(demands: &[QuotaDemand]) -> Self {
        let mut remarks = Remarks::default();
        let mut incidents = Vec::new();
        for demand in demands {
            let verdict = demand.verdict_at(&demand.key.standing());
            remarks.warnings.extend(verdict.warning().map(Into::into));
            remarks.audit.extend(verdict.audit_note().map(Into::into));
            if let Some(denial) = verdict.waived_denial() {
                incidents.push((demand.key.uid.clone(), Incident::Waived(denial.clone())));
            }
        }
        Self {
            answer: Answer::Allowed(remarks),
            incidents,
        }
    }

    fn refused(write: &Write, quota: &Uid, denial: Denial) -> Self {
        Self {
            answer: Answer::forbidden(write, &denial),
            incidents: vec![(quota.clone(), Incident::Refused(denial))],
        }
    }

    fn uncounted(
        write: &Write,
        uid: &Uid,
        quota: &Quota,
        names: BTreeSet<&ResourceName>,
        reason: &Reason,
    ) -> Self {
        let quota = &quota.name().name;
        let names: Vec<_> = names.into_iter().map(ResourceName::as_str).collect();
        let reason = format!(
            "status unknown for quota: {quota}, resources: {}: {reason}",
            names.join(",")
        );
        Self {
            answer: Answer::forbidden(write, &reason),
            incidents: vec![(uid.clone(), Incident::Uncounted(reason))],
        }
    }

    /// A 403 in Kubernetes' words, on which CI systems wait and try again.
    fn withheld(write: &Write, quota: &Uid, Withheld { denial, cause }: &Withheld) -> Self {
        let explained = explain::cause(cause, &write.object.namespace);
        let room_held = |holder: &Holder| (quota.clone(), Incident::RoomHeld(holder.clone()));
        Self {
            answer: Answer::forbidden(write, format_args!("{denial}; {explained}")),
            incidents: cause.workloads().iter().map(room_held).collect(),
        }
    }

    /// `None` if the quota is gone.
    fn delayed(cache: &Cache, write: &Write, quota: &Uid, delay: Delay) -> Option<Self> {
        let name = &cache.quota(quota)?.quota().name().name;
        let reason = format!("quota {name}: {}", explain::delay(delay));
        Some(Self {
            answer: Answer::Delayed(Delayed::new(write, delay, &reason)),
            incidents: Vec::new(),
        })
    }
}

#[cfg(test)]
mod tests;
