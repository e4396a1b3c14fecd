//! Drives the ledger's state machine: feeds it events and the time, and carries out its actions.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kquota_controller::Handle;
use kquota_evaluators::{Epoch, GroupResource, ObjectKey, Uid, Version};
use kquota_ledger::{
    Action, Desk, Event, Failure, LedgerSpec, Outcome, Request, StoredLedger, Ticket,
};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::metrics::Metrics;
use super::store;
use super::view::CacheView;
use crate::admission::resource_quotas::ResourceQuotas;

/// Reads of expired reservations can come by the thousand, and none is urgent.
const PROBES_AT_ONCE: usize = 8;
/// An older failure no longer explains why a request waits.
const RECENT: Duration = Duration::from_secs(10);

pub(crate) struct LedgerDriver {
    pub(super) handle: Handle,
    resource_quotas: Arc<ResourceQuotas>,
    pub(super) metrics: Metrics,
    /// Always locked before the cache.
    state: Mutex<State>,
    tick_sooner: Notify,
    probes: Semaphore,
    /// Why the latest ledger write failed, and when, unless it succeeded.
    write_fault: Mutex<Option<(String, Instant)>>,
    /// The quotas whose ledgers have failed a call, and are yet to be tried.
    pub(super) failed: Mutex<BTreeSet<Uid>>,
    /// The state machine waits for the result of every call, so it cannot go on after one that
    /// panicked.
    pub call_died: CancellationToken,
}

struct State {
    desk: Desk,
    next_ticket: u64,
    answers: HashMap<Ticket, oneshot::Sender<Outcome>>,
    /// The pause that the ticker is in.
    ticking: Option<Duration>,
}

impl LedgerDriver {
    pub(crate) fn new(
        handle: Handle,
        resource_quotas: Arc<ResourceQuotas>,
        registry: &mut Registry,
    ) -> Arc<Self> {
        let metrics = Metrics::register(handle.clone(), registry);
        let desk = Desk::new(handle.settings().replica.clone());
        let state = Mutex::new(State {
            desk,
            next_ticket: 0,
            answers: HashMap::new(),
            ticking: None,
        });
        let probes = Semaphore::new(PROBES_AT_ONCE);
        Arc::new(Self {
            handle,
            resource_quotas,
            failed: Mutex::default(),
            metrics,
            state,
            tick_sooner: Notify::new(),
            probes,
            write_fault: Mutex::default(),
            call_died: CancellationToken::new(),
        })
    }

    pub(crate) async fn ask(self: &Arc<Self>, request: Request) -> Outcome {
        let (sender, answer) = oneshot::channel();
        {
            let mut state = self.state.lock();
            state.next_ticket += 1;
            let ticket = Ticket(state.next_ticket);
            state.answers.insert(ticket, sender);
            self.step(&mut state, Event::Request(ticket, request));
        }
        answer.await.unwrap_or(Outcome::Outdated)
    }

    pub(crate) fn tell(self: &Arc<Self>, event: Event) {
        self.step(&mut self.state.lock(), event);
    }

    /// Takes in what is stored beside a ledger, and returns the ledger for the event that shows it.
    pub(crate) fn learn(&self, quota: &Uid, version: Version, spec: &LedgerSpec) -> StoredLedger {
        self.state.lock().desk.learn_spec(quota, version, spec);
        StoredLedger {
            version,
            ledger: spec.ledger().clone(),
        }
    }

    /// Why ledgers cannot be written just now. The state machine knows only that they cannot.
    pub(crate) fn write_fault(&self) -> Option<String> {
        let (reason, failed) = self.write_fault.lock().clone()?;
        (failed.elapsed() < RECENT).then_some(reason)
    }

    pub(crate) async fn keep_time(self: Arc<Self>) -> Infallible {
        loop {
            let pause = {
                let mut state = self.state.lock();
                state.ticking = state.desk.tick_interval();
                state.ticking.unwrap_or(Duration::MAX)
            };
            if timeout(pause, self.tick_sooner.notified()).await.is_err() {
                self.tell(Event::Tick);
            }
        }
    }

    /// Waits until all that this replica admitted is settled, and its holds are given back.
    pub(crate) async fn drained(&self) {
        while !self.state.lock().desk.is_drained() {
            sleep(Duration::from_millis(10)).await;
        }
    }

    fn step(self: &Arc<Self>, state: &mut State, event: Event) {
        let actions = {
            let cache = self.handle.read();
            let view = CacheView(&cache, &self.resource_quotas);
            state.desk.handle(event, Instant::now(), &view)
        };
        for action in actions {
            match action {
                Action::Answer(ticket, outcome) => {
                    if let Some(sender) = state.answers.remove(&ticket) {
                        // The request's connection may have gone.
                        let _ = sender.send(outcome);
                    }
                }
                Action::Write {
                    quota,
                    base,
                    ledger,
                } => {
                    let spec = state
                        .desk
                        .spec_to_write(&quota)
                        .cloned()
                        .unwrap_or_else(|| ledger.into());
                    self.call(self.clone().write(quota, base, spec));
                }
                Action::Read(quota) => self.call(self.clone().read(quota)),
                Action::Seed { quota, kind, since } => {
                    if state.desk.needs_fresh_list(&quota, &kind) {
                        self.call(self.clone().seed_afresh(quota, kind, since));
                    } else {
                        self.call(self.clone().seed(quota, kind));
                    }
                }
                Action::Probe(quota, object) => self.call(self.clone().probe(quota, object)),
                Action::Audit(quota, kind, seen) => {
                    self.call(self.clone().audit(quota, kind, seen));
                }
                Action::StartOver => self.handle.api().note_versions_went_back("a ledger"),
            }
        }
        let interval = state.desk.tick_interval();
        if interval.unwrap_or(Duration::MAX) < state.ticking.unwrap_or(Duration::MAX) {
            state.ticking = interval;
            self.tick_sooner.notify_one();
        }
    }

    fn call(self: &Arc<Self>, call: impl Future<Output = Event> + Send + 'static) {
        let driver = self.clone();
        tokio::spawn(async move {
            let unless_it_returns = driver.call_died.clone().drop_guard();
            driver.tell(call.await);
            unless_it_returns.disarm();
        });
    }

    async fn read(self: Arc<Self>, quota: Uid) -> Event {
        let read = store::read(&self.handle, &quota).await;
        if read.is_err() {
            self.failed.lock().insert(quota.clone());
        }
        let result = outcome("read a ledger", read).await;
        let result = result
            .map(|found| found.map(|(version, ledger)| self.learn(&quota, version, &ledger.spec)));
        Event::Read(quota, result)
    }

    async fn write(self: Arc<Self>, quota: Uid, base: Option<Version>, spec: LedgerSpec) -> Event {
        let written = store::write(&self.handle, &quota, base, spec).await;
        let fault = written.as_ref().err().filter(|error| !error.is_conflict());
        *self.write_fault.lock() = fault.map(|error| (error.to_string(), Instant::now()));
        if fault.is_some() {
            self.failed.lock().insert(quota.clone());
        }
        let result = outcome("write a ledger", written).await;
        let result = result.and_then(|version| version.ok_or(Failure::Unknown));
        self.metrics.count_write(result.err());
        Event::Written(quota, result)
    }

    async fn seed(self: Arc<Self>, quota: Uid, kind: GroupResource) -> Event {
        let listed = self.handle.listed_version(&quota, &kind).await;
        Event::Seeded(quota, kind, outcome("list a quota's objects", listed).await)
    }

    async fn seed_afresh(
        self: Arc<Self>,
        quota: Uid,
        kind: GroupResource,
        since: Option<Epoch>,
    ) -> Event {
        let listed = self.handle.highest_version(&quota, &kind, since).await;
        Event::Seeded(quota, kind, outcome("list a quota's objects", listed).await)
    }

    async fn audit(self: Arc<Self>, quota: Uid, kind: GroupResource, seen: Version) -> Event {
        let result = outcome("audit a ledger", self.handle.audit(&kind, seen).await).await;
        if let Ok(Some(_)) = result {
            tracing::warn!(ledger = quota.as_str(), %kind, "a ledger has seen a version that the \
                cluster has not reached; correcting it");
        }
        Event::Audited(quota, kind, result)
    }

    async fn probe(self: Arc<Self>, quota: Uid, object: ObjectKey) -> Event {
        let _permit = self.probes.acquire().await;
        let result = outcome(
            "look for an admitted object",
            self.handle.probe(&object).await,
        )
        .await;
        Event::Probed(quota, object, result)
    }
}

/// The state machine tries again once it hears of a failure, so it hears only after the API
/// server's Retry-After.
async fn outcome<T>(what: &str, result: Result<T, kquota_client::Error>) -> Result<T, Failure> {
    let error = match result {
        Ok(value) => return Ok(value),
        Err(error) if error.is_conflict() => return Err(Failure::Conflict),
        Err(error) => error,
    };
    tracing::warn!(%error, "cannot {what}");
    sleep(error.retry_after().unwrap_or_default()).await;
    Err(Failure::Unknown)
}
