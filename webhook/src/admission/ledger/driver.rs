//! Drives the ledger's state machine: feeds it events and the time, and carries out its actions.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kquota_api::Ledger;
use kquota_controller::Handle;
use kquota_evaluators::{GroupResource, ObjectKey, Uid, Version};
use kquota_ledger::{
    Action, Event, Failure, ListScope, Outcome, Request, RequestId, ReservationManager,
};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::cache::ReplicaCache;
use super::metrics::Metrics;
use super::store;

/// Reads of expired reservations can come by the thousand, and none is urgent.
const OBJECT_READS_AT_ONCE: usize = 8;
/// An older failure no longer explains why a request waits.
const RECENT: Duration = Duration::from_secs(10);

pub(crate) struct LedgerDriver {
    pub(super) handle: Handle,
    pub(super) metrics: Metrics,
    /// Always locked before the cache.
    state: Mutex<State>,
    tick_sooner: Notify,
    object_reads: Semaphore,
    /// Why the latest ledger write failed, and when, unless it succeeded.
    write_fault: Mutex<Option<(String, Instant)>>,
    /// The quotas whose ledgers have failed a call, and are yet to be tried.
    pub(super) failed: Mutex<BTreeSet<Uid>>,
    /// The state machine waits for the result of every call, so it cannot go on after one that
    /// panicked.
    pub call_died: CancellationToken,
}

struct State {
    manager: ReservationManager,
    next_id: u64,
    answers: HashMap<RequestId, oneshot::Sender<Outcome>>,
    /// The pause that the ticker is in.
    ticking: Option<Duration>,
}

impl LedgerDriver {
    pub(crate) fn new(handle: Handle, registry: &mut Registry) -> Arc<Self> {
        let metrics = Metrics::register(handle.clone(), registry);
        let manager = ReservationManager::new(handle.settings().replica.clone());
        let state = Mutex::new(State {
            manager,
            next_id: 0,
            answers: HashMap::new(),
            ticking: None,
        });
        let object_reads = Semaphore::new(OBJECT_READS_AT_ONCE);
        Arc::new(Self {
            handle,
            failed: Mutex::default(),
            metrics,
            state,
            tick_sooner: Notify::new(),
            object_reads,
            write_fault: Mutex::default(),
            call_died: CancellationToken::new(),
        })
    }

    pub(crate) async fn ask(self: &Arc<Self>, request: Request) -> Outcome {
        let (sender, answer) = oneshot::channel();
        {
            let mut state = self.state.lock();
            state.next_id += 1;
            let id = RequestId(state.next_id);
            state.answers.insert(id, sender);
            self.step(&mut state, Event::Request(id, request));
        }
        answer.await.unwrap_or(Outcome::Outdated)
    }

    pub(crate) fn tell(self: &Arc<Self>, event: Event) {
        self.step(&mut self.state.lock(), event);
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
                state.ticking = state.manager.tick_interval();
                state.ticking.unwrap_or(Duration::MAX)
            };
            if timeout(pause, self.tick_sooner.notified()).await.is_err() {
                self.tell(Event::Tick);
            }
        }
    }

    /// Waits until all that this replica admitted is settled, and its holds are given back.
    pub(crate) async fn drained(&self) {
        while !self.state.lock().manager.is_drained() {
            sleep(Duration::from_millis(10)).await;
        }
    }

    fn step(self: &Arc<Self>, state: &mut State, event: Event) {
        let actions = {
            let cache = self.handle.read();
            let cache = ReplicaCache(&cache, self.handle.resource_quotas());
            state.manager.handle(event, Instant::now(), &cache)
        };
        for action in actions {
            match action {
                Action::Answer(id, outcome) => {
                    if let Some(sender) = state.answers.remove(&id) {
                        // The request's connection may have gone.
                        let _ = sender.send(outcome);
                    }
                }
                Action::WriteLedger {
                    quota,
                    base,
                    ledger,
                } => self.call(self.clone().write(quota, base, ledger)),
                Action::ReadLedger(quota) => self.call(self.clone().read(quota)),
                Action::List(quota, resource, scope) => {
                    self.call(self.clone().list(quota, resource, scope));
                }
                Action::ReadObject(quota, object) => {
                    self.call(self.clone().read_object(quota, object));
                }
                Action::CheckSeen(quota, resource, seen) => {
                    self.call(self.clone().check_seen(quota, resource, seen));
                }
                Action::StartOver => self.handle.api().note_versions_went_back("a ledger"),
            }
        }
        let interval = state.manager.tick_interval();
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
        Event::LedgerRead(quota, outcome("read a ledger", read).await)
    }

    async fn write(self: Arc<Self>, quota: Uid, base: Option<Version>, ledger: Ledger) -> Event {
        let written = store::write(&self.handle, &quota, base, ledger).await;
        let fault = written.as_ref().err().filter(|error| !error.is_conflict());
        *self.write_fault.lock() = fault.map(|error| (error.to_string(), Instant::now()));
        if fault.is_some() {
            self.failed.lock().insert(quota.clone());
        }
        let result = outcome("write a ledger", written).await;
        let result = result.and_then(|version| version.ok_or(Failure::Unknown));
        self.metrics.count_write(result.err());
        Event::LedgerWritten(quota, result)
    }

    async fn list(self: Arc<Self>, quota: Uid, resource: GroupResource, scope: ListScope) -> Event {
        let listed = match scope {
            ListScope::Unlisted => self.handle.list_new_namespaces(&quota, &resource).await,
            ListScope::All => self.handle.list_all_namespaces(&quota, &resource).await,
        };
        Event::Listed(
            quota,
            resource,
            outcome("list a quota's objects", listed).await,
        )
    }

    async fn check_seen(
        self: Arc<Self>,
        quota: Uid,
        resource: GroupResource,
        seen: Version,
    ) -> Event {
        let result = outcome(
            "check a ledger's versions",
            self.handle.check_seen(&resource, seen).await,
        )
        .await;
        if let Ok(Some(_)) = result {
            tracing::warn!(ledger = %quota, %resource, "a ledger has seen a version that the \
                cluster has not reached; correcting it");
        }
        Event::SeenChecked(quota, resource, result)
    }

    async fn read_object(self: Arc<Self>, quota: Uid, object: ObjectKey) -> Event {
        let _permit = self.object_reads.acquire().await;
        let result = outcome(
            "look for an admitted object",
            self.handle.read_object(&object).await,
        )
        .await;
        Event::ObjectRead(quota, object, result)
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
