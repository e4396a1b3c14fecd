//! The decision on one write: evaluators first, then the ledger.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kquota_controller::{Cache, Handle, Listener, Notice, Observation, Reason};
use kquota_evaluators::{Demand, Enforcement, Refusal, Uid, demands};
use kquota_ledger::{Claim, Delay, Event, Outcome, Request};
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;

use crate::events::Recorder;
use crate::gate::Gate;
use crate::metrics::Metrics;
use crate::review::{Answer, Remarks, Write};

/// The most requests being decided at once.
const MAX_DECIDING: usize = 1024;
/// How often a request looks again at a cache that is not ready for it.
const POLL: Duration = Duration::from_millis(20);

/// The webhook without its socket: [`Admission::router`] answers reviews, and it hears the controller as a [`Listener`].
pub struct Admission {
    handle: Handle,
    pub(crate) gate: Arc<Gate>,
    pub(crate) metrics: Arc<Metrics>,
    recorder: Recorder,
    deciding: Semaphore,
}

/// What the cache alone says about a write.
enum Step {
    Wait(String),
    FetchNamespace,
    Answer(Answer),
    Reserve(Plan),
}

#[derive(Default)]
struct Plan {
    /// The quotas of the namespace when this was worked out.
    quotas: Vec<Uid>,
    claims: Vec<Claim>,
    remarks: Remarks,
    /// The Warn and Audit quotas that it exceeds.
    violated: Vec<Uid>,
}

impl Admission {
    /// Must be called within a tokio runtime.
    pub fn new(handle: Handle, registry: &mut Registry) -> Arc<Self> {
        let metrics = Metrics::register(handle.clone(), registry);
        let (gate, recorder) = (Gate::new(handle.clone(), metrics.clone()), Recorder::new(handle.clone()));
        Arc::new(Self { handle, gate, metrics, recorder, deciding: Semaphore::new(MAX_DECIDING) })
    }

    pub(crate) async fn decide(&self, write: Write, deadline: Instant) -> Answer {
        let namespace = write.object.namespace.as_str();
        if crate::rules::exempt_namespaces(self.handle.settings()).contains(&namespace) {
            return Answer::Allowed(Remarks::default());
        }
        let Ok(_permit) = self.deciding.try_acquire() else {
            return try_again(&write, "too many requests are waiting");
        };
        loop {
            let step = self.evaluate(&self.handle.read(), &write);
            let reason = match step {
                Step::Answer(answer) => return answer,
                Step::Wait(reason) => reason,
                Step::FetchNamespace => {
                    match tokio::time::timeout_at(deadline.into(), self.handle.fetch_namespace(namespace)).await {
                        Ok(Ok(true)) if self.handle.read().knows_namespace(namespace) => continue,
                        Ok(Ok(false)) => return Answer::Refused(format!("namespace {namespace:?} does not exist")),
                        _ => format!("namespace {namespace:?} cannot be read"),
                    }
                }
                Step::Reserve(plan) => match self.reserve(&write, plan, deadline).await {
                    Some(answer) => return answer,
                    None if Instant::now() < deadline => continue,
                    None => "its quotas are changing".into(),
                },
            };
            if Instant::now() + POLL >= deadline {
                return try_again(&write, &reason);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn evaluate(&self, cache: &Cache, write: &Write) -> Step {
        if let Some(reason) = cache.unready() {
            return Step::Wait(reason);
        }
        let (kind, namespace) = (&write.object.kind, &write.object.namespace);
        if !cache.knows_namespace(namespace) {
            return Step::FetchNamespace;
        }
        let quotas = cache.quotas_of(namespace);
        let tracked =
            quotas.iter().filter_map(|uid| cache.quota(uid).map(|tracked| ((uid, tracked), &**tracked.quota())));
        let demands = demands(tracked, &write.new, write.old.as_ref().map(|(old, _)| old));
        let mut plan = Plan { quotas: quotas.to_vec(), ..Plan::default() };

        match (cache.observation(kind), demands.iter().find(|demand| demand.is_enforced())) {
            (Observation::Synced, _) => {}
            (Observation::Unwatched(Reason::NotCountable), _) | (_, None) => return Step::Reserve(plan),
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
                return Step::Wait(format!("{kind} are not counted yet: {reason}"));
            }
        }
        // An excess is the ledger's to confirm, since this cache may be behind. A dry run has no ledger to ask.
        if let Some((demand, refusal)) = Demand::first_refusal(&demands, |(_, tracked)| tracked.used())
            && (write.dry_run || matches!(refusal, Refusal::MustSpecify { .. }))
        {
            return Step::Answer(self.refuse(cache, write, demand.key.0, &refusal));
        }
        for demand in demands {
            let (uid, tracked) = demand.key;
            match (demand.quota.enforcement(), demand.refusal(tracked.used())) {
                (Enforcement::Warn, Some(refusal)) => plan.remarks.warnings.push(refusal.to_string()),
                (Enforcement::Audit, Some(refusal)) => plan.remarks.audit.push(refusal.to_string()),
                _ => plan.remarks.warnings.extend(demand.near_limit(tracked.used())),
            }
            if !demand.is_enforced() {
                plan.violated.extend(demand.refusal(tracked.used()).map(|_| uid.clone()));
            } else if !write.dry_run && !demand.amount.is_empty() {
                plan.claims.push(Claim { quota: uid.clone(), epoch: tracked.epoch(), amount: demand.amount });
            }
        }
        Step::Reserve(plan)
    }

    /// `None` if the quotas changed in the meantime.
    async fn reserve(&self, write: &Write, plan: Plan, deadline: Instant) -> Option<Answer> {
        if !plan.claims.is_empty() {
            let replaces = write.old.as_ref().map(|(_, version)| *version);
            let request = Request {
                object: write.object.clone(),
                uid: write.uid.clone(),
                replaces,
                claims: plan.claims,
                deadline,
            };
            let outcome = self.gate.ask(request).await;
            let cache = self.handle.read();
            match outcome {
                Outcome::Admitted if cache.quotas_of(&write.object.namespace) == plan.quotas => {}
                Outcome::Admitted | Outcome::Outdated => return None,
                Outcome::Refused(quota, refusal) => return Some(self.refuse(&cache, write, &quota, &refusal)),
                Outcome::Delayed(quota, delay) => {
                    let name = &cache.quota(&quota)?.quota().name().name;
                    return Some(try_again(write, &format!("quota {name}: {}", explain(delay))));
                }
            }
        }
        if !write.dry_run {
            plan.violated.into_iter().for_each(|quota| self.metrics.count_violation(quota));
        }
        Some(Answer::Allowed(plan.remarks))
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

fn explain(delay: Delay) -> &'static str {
    match delay {
        Delay::InFlight => "its free room is reserved for requests that are not stored yet",
        Delay::Behind => "kquota's view of its usage is behind",
        Delay::Unfair => "this namespace holds its share of the free room for objects that were never stored",
        Delay::Overloaded => "too many requests are waiting",
    }
}

fn try_again(write: &Write, reason: &str) -> Answer {
    Answer::TryAgain(format!(
        "{} {:?} cannot be admitted yet: {reason}; try again",
        write.object.kind, write.object.name
    ))
}
