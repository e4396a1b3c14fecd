//! Takes one write to its answer: waits for the cache, asks the ledger, and records what was
//! decided.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kquota_client::ApiServer;
use kquota_controller::{Handle, Listener, Notice};
use kquota_evaluators::{FailurePolicy, Refusal, Version};
use kquota_ledger::{Outcome, RetryReason};
use prometheus_client::registry::Registry;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout_at};

use super::answer::{Answer, Delayed};
use super::decided::{Decision, Incident};
use super::decision::{Behind, Pending, Step, evaluate};
use super::events::Recorder;
use super::metrics::Metrics;
use super::repeats::Repeats;
use super::review::Write;
use super::scale::{self, Scaled};
use super::violations::Violations;
use super::{explain, in_tree};
use crate::admission::ledger::LedgerDriver;
use crate::admission::ledger::cache::event_of;

/// The most requests being decided at once. The ledger lets one quota have half of them.
const MAX_DECIDING: usize = 2048;
/// How often a request looks again at a cache that is not ready for it.
const POLL: Duration = Duration::from_millis(20);
/// How long a controller's request does so.
const CACHE_WAIT: Duration = Duration::from_secs(1);
/// The longest that a controller's request waits for room, since its worker serves nobody else
/// meanwhile. The answer follows within 3 s.
const CONTROLLERS_WAIT: Duration = Duration::from_millis(2_900);

/// The webhook without its socket: [`Admission::router`] answers reviews, and it hears the
/// controller as a [`Listener`].
pub struct Admission {
    pub(crate) handle: Handle,
    pub(crate) driver: Arc<LedgerDriver>,
    pub(super) metrics: Metrics,
    violations: Violations,
    recorder: Recorder,
    repeats: Repeats,
    /// The client for the objects that are being scaled.
    reader: ApiServer,
    deciding: Semaphore,
}

/// How the API server has called.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub deadline: Instant,
    /// What the API server would do without an answer. A replica that cannot decide does the same.
    pub on_failure: FailurePolicy,
}

impl Call {
    pub(super) fn fails_open(self) -> bool {
        self.on_failure == FailurePolicy::Ignore
    }
}

/// What comes of one try at a write.
enum Try {
    Answered(Answer),
    /// The cache has changed, and is worth another look at once.
    Again,
    Behind(Behind),
}

impl Admission {
    /// Must be called within a tokio runtime.
    pub fn new(handle: Handle, registry: &mut Registry) -> Arc<Self> {
        Arc::new(Self {
            metrics: Metrics::register(registry),
            violations: Violations::register(handle.clone(), registry),
            driver: LedgerDriver::new(handle.clone(), registry),
            recorder: Recorder::new(handle.clone()),
            repeats: Repeats::new(handle.clone()),
            reader: handle.api().limited(scale::LIMITS),
            deciding: Semaphore::new(MAX_DECIDING),
            handle,
        })
    }

    /// Ends waits, and renews and gives back room, as time passes. It must run beside the routes.
    pub async fn keep_time(self: Arc<Self>) -> Infallible {
        self.driver.clone().keep_time().await
    }

    pub(super) async fn decide(&self, mut write: Write, mut call: Call) -> Answer {
        let permit = self.deciding.try_acquire();
        let mut cache_deadline = call.deadline;
        if write.sender.is_controller() {
            call.deadline = call.deadline.min(Instant::now() + CONTROLLERS_WAIT);
            cache_deadline = call.deadline.min(Instant::now() + CACHE_WAIT);
        }
        loop {
            let step = evaluate(&self.handle.read(), &write);
            let tried = match step {
                Step::Decided(decision) => return self.record(&write, decision),
                Step::Behind(_) if call.fails_open() => return Answer::allowed(),
                Step::FetchNamespace | Step::ReadScaled(..)
                    if call.fails_open() && permit.is_err() =>
                {
                    return Answer::allowed();
                }
                // All else has to wait for something.
                _ if permit.is_err() => {
                    let reason = explain::delay(RetryReason::Overloaded);
                    return Answer::Delayed(Delayed::new(&write, RetryReason::Overloaded, reason));
                }
                Step::Behind(behind) => Try::Behind(behind),
                Step::FetchNamespace => self.fetch_namespace(&write.object.namespace, call).await,
                Step::ReadScaled(replicas, on_failure) => {
                    self.read_scaled(&mut write, replicas, on_failure, call)
                        .await
                }
                Step::Reserve(pending) => self.reserve(&write, pending, call).await,
            };
            match tried {
                Try::Answered(answer) => return answer,
                Try::Again => {}
                Try::Behind(behind)
                    if behind.is_catching_up && Instant::now() + POLL < cache_deadline =>
                {
                    sleep(POLL).await;
                }
                Try::Behind(behind) => return behind.answer(&write),
            }
        }
    }

    async fn fetch_namespace(&self, namespace: &str, call: Call) -> Try {
        match timeout_at(call.deadline.into(), self.handle.fetch_namespace(namespace)).await {
            Ok(Ok(true)) if self.handle.read().knows_namespace(namespace) => Try::Again,
            Ok(Ok(false)) => Try::Answered(Answer::Refused(format!(
                "namespace {namespace:?} does not exist"
            ))),
            _ if call.fails_open() => Try::Answered(Answer::allowed()),
            _ => Try::Behind(Behind {
                reason: format!("namespace {namespace:?} cannot be read"),
                is_catching_up: true,
            }),
        }
    }

    async fn read_scaled(
        &self,
        write: &mut Write,
        replicas: u64,
        on_failure: FailurePolicy,
        call: Call,
    ) -> Try {
        let (version, terms) = {
            let cache = self.handle.read();
            (
                cache.context().version,
                cache.field_terms(&write.object.resource),
            )
        };
        let read = scale::read(&self.reader, write, replicas, &terms, version);
        let failure = match timeout_at(call.deadline.into(), read).await {
            Ok(Ok(Scaled::Read)) => return Try::Again,
            Ok(Ok(Scaled::Superseded)) => return Try::Answered(Answer::allowed()),
            _ if call.fails_open() || on_failure == FailurePolicy::Ignore => {
                return Try::Answered(Answer::allowed());
            }
            Ok(Ok(Scaled::UnknownField)) => {
                let reason = "a Meter reads this kind at a version that has no scale; update the object itself";
                return Try::Answered(Answer::forbidden(write, reason));
            }
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        Try::Behind(Behind {
            reason: format!("the object cannot be read: {failure}"),
            is_catching_up: false,
        })
    }

    async fn reserve(&self, write: &Write, pending: Pending, call: Call) -> Try {
        if self.repeats.is_repeat(write, call.deadline).await {
            return Try::Answered(Answer::already_exists(write));
        }
        let outcome = match self.ask(write, &pending, call).await {
            Ok(outcome) => outcome,
            Err(refusal) => return Try::Answered(Answer::forbidden(write, refusal)),
        };
        if let (Outcome::Superseded, Some((_, base))) = (&outcome, &write.old) {
            return self.confirm_superseded(write, *base, call).await;
        }
        let decision = pending.conclude(&self.handle.read(), write, outcome, call.on_failure);
        match decision {
            Some(decision) => {
                let answer = self.record(write, decision);
                Try::Answered(self.name_write_fault(write, answer))
            }
            None if Instant::now() < call.deadline => Try::Again,
            None => Try::Behind(Behind {
                reason: "its quotas are changing".into(),
                is_catching_up: true,
            }),
        }
    }

    /// The ledger's outcome, or the refusal that a ResourceQuota is about to give.
    async fn ask(&self, write: &Write, pending: &Pending, call: Call) -> Result<Outcome, Refusal> {
        // If kquota's own quota refuses too, that is the answer, as it comes first in admission.
        if !(pending.fits && in_tree::seems_refused(self.handle.resource_quotas(), write)) {
            let request =
                pending.request(write, Some(self.handle.resource_quotas()), call.deadline);
            let outcome = self.driver.ask(request).await;
            if outcome != Outcome::FullInTree {
                return Ok(outcome);
            }
        }
        let read = in_tree::confirmed_refusal(&self.handle, write);
        if let Ok(Some(refusal)) = timeout_at(call.deadline.into(), read).await {
            return Err(refusal);
        }
        // Kubernetes goes by the status, which has room after all.
        let request = pending.request(write, None, call.deadline);
        Ok(self.driver.ask(request).await)
    }

    /// Never over: an update of a version that has been replaced needs no room, because its write
    /// must fail. The API server will ask again with the current object. But after a restore of
    /// etcd the cache knows versions that never came to be, so only a consistent read tells.
    async fn confirm_superseded(&self, write: &Write, base: Version, call: Call) -> Try {
        let read = timeout_at(call.deadline.into(), self.handle.read_object(&write.object));
        let reason = match read.await {
            Ok(Ok(Some((_, stored)))) if stored == base => {
                let resource = write.object.resource.to_string();
                self.handle.api().note_versions_went_back(&resource);
                "resource versions have gone back"
            }
            Ok(Ok(_)) => return Try::Answered(Answer::allowed()),
            _ if call.fails_open() => return Try::Answered(Answer::allowed()),
            _ => "the object cannot be read",
        };
        Try::Behind(Behind {
            reason: reason.into(),
            is_catching_up: false,
        })
    }

    /// A replica that cannot write its ledger looks to the protocol like one that is behind.
    fn name_write_fault(&self, write: &Write, answer: Answer) -> Answer {
        if let Answer::Delayed(delayed) = &answer
            && delayed.replica_is_behind
            && let Some(fault) = self.driver.write_fault()
        {
            let reason = format!("kquota cannot write its ledger: {fault}");
            return Answer::Delayed(Delayed::new(write, RetryReason::Behind, &reason));
        }
        answer
    }

    /// Turns a decision's incidents into Events and metrics, of which a dry run leaves none.
    fn record(&self, write: &Write, Decision { answer, incidents }: Decision) -> Answer {
        if write.dry_run {
            return answer;
        }
        for (uid, incident) in incidents {
            let cache = self.handle.read();
            let Some(tracked) = cache.quota(&uid) else {
                continue;
            };
            let quota = tracked.quota().name();
            match &incident {
                Incident::Refused(refusal) => self.recorder.refused(&uid, quota, write, refusal),
                Incident::Uncounted(reason) => self.recorder.refused(&uid, quota, write, reason),
                Incident::Waived(refusal) => {
                    self.recorder.would_refuse(&uid, quota, write, refusal);
                }
                Incident::RoomHeld(holder) => self.recorder.room_held(&uid, quota, holder),
            }
            if matches!(incident, Incident::Refused(_) | Incident::Waived(_)) {
                let member = tracked.member_of(&write.object.namespace);
                self.violations.count(uid, member);
            }
        }
        answer
    }
}

impl Listener for Admission {
    fn notice(&self, notice: Notice) {
        if let Notice::QuotaChanged(quota) = &notice {
            self.violations.forget_if_deleted(quota);
        }
        self.driver.tell(event_of(notice));
    }
}
