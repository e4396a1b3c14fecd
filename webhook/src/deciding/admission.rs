//! The decision on one write: evaluators first, then the ledger.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kquota_controller::{Cache, Handle, Listener, Notice, Observation, Reason};
use kquota_evaluators::{Demand, Refusal, Uid, demands};
use kquota_ledger::{Charge, Delay, Event, Holdup, Outcome, Request};
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout_at};

use super::events::Recorder;
use super::explain;
use super::metrics::Metrics;
use super::resource_quotas::ResourceQuotas;
use super::review::{Answer, Delayed, Remarks, Write};
use crate::driver::Gate;

/// The most requests being decided at once.
const MAX_DECIDING: usize = 1024;
/// How often a request looks again at a cache that is not ready for it.
const POLL: Duration = Duration::from_millis(20);
/// How long it does so.
const CACHE_WAIT: Duration = Duration::from_secs(1);
/// A cache that has not been ready for this long is not about to be.
const CATCHING_UP: Duration = Duration::from_secs(3);

/// The webhook without its socket: [`Admission::router`] answers reviews, and it hears the controller as a [`Listener`].
pub struct Admission {
    pub(crate) handle: Handle,
    pub(crate) gate: Arc<Gate>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) resource_quotas: ResourceQuotas,
    recorder: Recorder,
    deciding: Semaphore,
}

/// How the API server has called.
#[derive(Clone, Copy)]
pub struct Call {
    pub deadline: Instant,
    /// Whether it would admit the request without an answer. Then so does a replica that cannot decide.
    pub fails_open: bool,
}

/// What the cache alone says about a write.
enum Step {
    /// The cache cannot say, for this reason.
    Behind {
        reason: String,
        is_catching_up: bool,
    },
    FetchNamespace,
    Answer(Answer),
    Reserve(Plan),
}

#[derive(Default)]
struct Plan {
    /// The quotas of the namespace when this was worked out.
    quotas: Vec<Uid>,
    claims: Vec<Charge>,
    /// Whether the cache shows room for every claim.
    fits: bool,
    remarks: Remarks,
    /// The Warn and Audit quotas that it exceeds.
    violated: Vec<(Uid, Refusal)>,
}

impl Admission {
    /// Must be called within a tokio runtime.
    pub fn new(handle: Handle, registry: &mut Registry) -> Arc<Self> {
        let metrics = Metrics::register(handle.clone(), registry);
        Arc::new(Self {
            gate: Gate::new(handle.clone(), metrics.clone()),
            metrics,
            resource_quotas: ResourceQuotas::default(),
            recorder: Recorder::new(handle.clone()),
            deciding: Semaphore::new(MAX_DECIDING),
            handle,
        })
    }

    pub(crate) async fn decide(&self, write: Write, call: Call) -> Answer {
        let permit = self.deciding.try_acquire();
        let cache_deadline = call.deadline.min(Instant::now() + CACHE_WAIT);
        loop {
            let step = self.evaluate(&self.handle.read(), &write);
            let (reason, is_catching_up) = match step {
                Step::Answer(answer) => return answer,
                Step::Behind { .. } if call.fails_open => return Answer::Allowed(Remarks::default()),
                Step::FetchNamespace if call.fails_open && permit.is_err() => {
                    return Answer::Allowed(Remarks::default());
                }
                _ if permit.is_err() => {
                    return delayed(&write, Delay::Overloaded, "too many requests are waiting", true);
                }
                Step::Behind { reason, is_catching_up } => (reason, is_catching_up),
                Step::FetchNamespace => {
                    let namespace = write.object.namespace.as_str();
                    match timeout_at(call.deadline.into(), self.handle.fetch_namespace(namespace)).await {
                        Ok(Ok(true)) if self.handle.read().knows_namespace(namespace) => continue,
                        Ok(Ok(false)) => return Answer::Refused(format!("namespace {namespace:?} does not exist")),
                        _ if call.fails_open => return Answer::Allowed(Remarks::default()),
                        _ => (format!("namespace {namespace:?} cannot be read"), true),
                    }
                }
                Step::Reserve(plan) => match self.reserve(&write, plan, call).await {
                    Some(answer) => return answer,
                    None if Instant::now() < call.deadline => continue,
                    None => ("its quotas are changing".into(), true),
                },
            };
            if !is_catching_up || Instant::now() + POLL >= cache_deadline {
                return delayed(&write, Delay::Behind, &reason, is_catching_up);
            }
            sleep(POLL).await;
        }
    }

    fn evaluate(&self, cache: &Cache, write: &Write) -> Step {
        let (kind, namespace) = (&write.object.kind, &write.object.namespace);
        if cache.is_exempt(namespace) {
            return Step::Answer(Answer::Allowed(Remarks::default()));
        }
        if let Some(reason) = cache.unready() {
            return Step::Behind { reason, is_catching_up: cache.unchanged_for(None) < CATCHING_UP };
        }
        if !cache.knows_namespace(namespace) {
            return Step::FetchNamespace;
        }
        let quotas = cache.quotas_of(namespace);
        let tracked =
            quotas.iter().filter_map(|uid| cache.quota(uid).map(|tracked| ((uid, tracked), &**tracked.quota())));
        let demands = demands(tracked, &write.new, write.old.as_ref().map(|(old, _)| old));

        match (cache.observation(kind), demands.iter().find(|demand| demand.quota.fails_closed())) {
            (Observation::Synced, _) => {}
            (Observation::Unwatched(Reason::NotCountable), _) | (_, None) => {
                return Step::Answer(Answer::Allowed(Remarks::default()));
            }
            (Observation::Denied(reason), Some(demand)) => {
                let names: Vec<_> = demand.amount.names().map(ToString::to_string).collect();
                let (quota, names) = (&demand.quota.name().name, names.join(","));
                let reason = format!("status unknown for quota: {quota}, resources: {names}: {reason}");
                if !write.dry_run {
                    self.recorder.refused(demand.key.0, demand.quota.name(), write, &reason);
                }
                return Step::Answer(Answer::Refused(kind.forbidden(&write.object.name, reason)));
            }
            (Observation::Syncing(reason) | Observation::Unwatched(reason), Some(_)) => {
                let is_catching_up = *reason != Reason::NotServed && cache.unchanged_for(Some(kind)) < CATCHING_UP;
                return Step::Behind { reason: format!("{kind} are not counted yet: {reason}"), is_catching_up };
            }
        }
        // An excess is the ledger's to confirm, since this cache may be behind. A dry run has no ledger to ask.
        let refusal = Demand::first_refusal(&demands, |(_, tracked)| tracked.used());
        if let Some((demand, refusal)) = &refusal
            && (write.dry_run || matches!(refusal, Refusal::MustSpecify { .. }))
        {
            return Step::Answer(self.refuse(cache, write, demand.key.0, refusal));
        }
        let mut plan = Plan { quotas: quotas.to_vec(), fits: refusal.is_none(), ..Plan::default() };
        for demand in demands {
            let (uid, tracked) = demand.key;
            let verdict = demand.verdict(tracked.used());
            plan.remarks.warnings.extend(verdict.warning().map(Into::into));
            plan.remarks.audit.extend(verdict.audit_note().map(Into::into));
            plan.violated.extend(verdict.waived().map(|refusal| (uid.clone(), refusal.clone())));
            if demand.is_enforced() && !write.dry_run && !demand.amount.is_empty() {
                plan.claims.push(Charge { quota: uid.clone(), epoch: tracked.epoch(), amount: demand.amount });
            }
        }
        if plan.claims.is_empty() { Step::Answer(self.admit(cache, write, plan)) } else { Step::Reserve(plan) }
    }

    /// `None` if the quotas changed in the meantime.
    async fn reserve(&self, write: &Write, mut plan: Plan, call: Call) -> Option<Answer> {
        // If kquota's own quota refuses too, that is the answer, as it comes first in admission.
        if plan.fits
            && let Some(refusal) = self.resource_quotas.refusal(self.handle.api(), write, call.deadline).await
        {
            return Some(Answer::Refused(write.object.kind.forbidden(&write.object.name, refusal)));
        }
        let request = Request {
            object: write.object.clone(),
            uid: write.uid.clone(),
            replaces: write.old.as_ref().map(|(_, version)| *version),
            claims: std::mem::take(&mut plan.claims),
            deadline: call.deadline,
        };
        let (outcome, holdup) = self.gate.ask(request, write.workload.clone()).await;
        if plan.fits && outcome != Outcome::Admitted {
            self.resource_quotas.withdraw(write);
        }
        let cache = self.handle.read();
        match outcome {
            Outcome::Admitted if cache.quotas_of(&write.object.namespace) == plan.quotas => {
                Some(self.admit(&cache, write, plan))
            }
            Outcome::Admitted | Outcome::Outdated => None,
            Outcome::Refused(quota, refusal) => Some(self.refuse(&cache, write, &quota, &refusal)),
            // A ledger that stays out of reach is an outage, which such a quota has chosen not to be closed by.
            Outcome::Delayed(..) if call.fails_open && holdup == Some(Holdup::StillBehind) => {
                Some(self.admit(&cache, write, plan))
            }
            Outcome::Delayed(uid, delay) => {
                let quota = cache.quota(&uid)?.quota().name();
                if let Some(Holdup::Held { holders, .. }) = &holdup {
                    for holder in holders {
                        self.recorder.room_held(&uid, quota, holder);
                    }
                }
                let reason = explain::delay(delay, holdup.as_ref(), &write.object.namespace);
                Some(delayed(write, delay, &format!("quota {}: {reason}", quota.name), holdup.is_none()))
            }
        }
    }

    fn admit(&self, cache: &Cache, write: &Write, plan: Plan) -> Answer {
        if !write.dry_run {
            for (quota, refusal) in plan.violated {
                let Some(tracked) = cache.quota(&quota) else { continue };
                self.recorder.would_refuse(&quota, tracked.quota().name(), write, &refusal);
                self.metrics.count_violation(quota);
            }
        }
        Answer::Allowed(plan.remarks)
    }

    fn refuse(&self, cache: &Cache, write: &Write, quota: &Uid, refusal: &Refusal) -> Answer {
        if let Some(tracked) = cache.quota(quota).filter(|_| !write.dry_run) {
            self.metrics.count_violation(quota.clone());
            self.recorder.refused(quota, tracked.quota().name(), write, refusal);
        }
        Answer::Refused(write.object.kind.forbidden(&write.object.name, refusal))
    }
}

impl Listener for Admission {
    fn notice(&self, notice: Notice) {
        self.gate.tell(match notice {
            Notice::Object { key, uid, version } => Event::Observed { object: key, uid, version },
            Notice::Resynced => Event::Resynced,
            Notice::Policy(quota) => {
                self.metrics.forget_if_deleted(&quota);
                Event::PolicyChanged(quota)
            }
        });
    }
}

fn delayed(write: &Write, delay: Delay, reason: &str, clears_soon: bool) -> Answer {
    let (kind, name) = (&write.object.kind, &write.object.name);
    let later = if clears_soon { "" } else { " later" };
    let message = format!("{kind} {name:?} cannot be admitted yet: {reason}; try again{later}");
    Answer::Delayed(Delayed { message, clears_soon, replica_is_behind: delay == Delay::Behind })
}
