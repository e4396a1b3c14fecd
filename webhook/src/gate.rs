//! Drives the ledger's state machine: feeds it events and the time, and carries out its actions.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kquota_controller::{Cache, Handle, api};
use kquota_evaluators::{Enforcement, GroupResource, ObjectKey, Uid, Version};
use kquota_ledger::{Action, Desk, Event, Failure, Outcome, Policy, Request, Ticket, View};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use crate::ledgers;
use crate::metrics::Metrics;

/// Reads of expired reservations can come by the thousand, and none is urgent.
const PROBES_AT_ONCE: usize = 8;

pub struct Gate {
    handle: Handle,
    metrics: Arc<Metrics>,
    /// Always locked before the cache.
    state: Mutex<State>,
    tick_sooner: Notify,
    probes: Semaphore,
}

struct State {
    desk: Desk,
    next_ticket: u64,
    answers: HashMap<Ticket, oneshot::Sender<Outcome>>,
    /// The pause that the ticker is in.
    ticking: Option<Duration>,
}

impl Gate {
    pub fn new(handle: Handle, metrics: Arc<Metrics>) -> Arc<Self> {
        let desk = Desk::new(handle.settings().replica.clone());
        let state = Mutex::new(State { desk, next_ticket: 0, answers: HashMap::new(), ticking: None });
        Arc::new(Self { handle, metrics, state, tick_sooner: Notify::new(), probes: Semaphore::new(PROBES_AT_ONCE) })
    }

    pub async fn ask(self: &Arc<Self>, request: Request) -> Outcome {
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

    pub fn tell(self: &Arc<Self>, event: Event) {
        self.step(&mut self.state.lock(), event);
    }

    pub async fn keep_time(self: Arc<Self>) -> Infallible {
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
    pub async fn drained(&self) {
        while !self.state.lock().desk.is_drained() {
            sleep(Duration::from_millis(10)).await;
        }
    }

    fn step(self: &Arc<Self>, state: &mut State, event: Event) {
        let actions = {
            let cache = self.handle.read();
            state.desk.handle(event, Instant::now(), &CacheView(&cache))
        };
        for action in actions {
            match action {
                Action::Answer(ticket, outcome) => _ = state.answers.remove(&ticket).map(|sender| sender.send(outcome)),
                call => _ = tokio::spawn(self.clone().call(call)),
            }
        }
        let interval = state.desk.tick_interval();
        if interval.unwrap_or(Duration::MAX) < state.ticking.unwrap_or(Duration::MAX) {
            state.ticking = interval;
            self.tick_sooner.notify_one();
        }
    }

    async fn call(self: Arc<Self>, action: Action) {
        let handle = &self.handle;
        self.tell(match action {
            Action::Answer(..) => return,
            Action::Read(quota) => {
                let result = ledgers::read(handle, &quota).await.map_err(failure("read a ledger"));
                Event::Read(quota, result)
            }
            Action::Write { quota, base, ledger } => {
                let result = ledgers::write(handle, &quota, base, &ledger).await.map_err(failure("write a ledger"));
                let result = result.and_then(|version| version.ok_or(Failure::Unknown));
                self.metrics.count_write(result.err());
                Event::Written(quota, result)
            }
            Action::Seed { quota, kind, since } => {
                let result =
                    handle.highest_version(&quota, &kind, since).await.map_err(failure("list a quota's objects"));
                Event::Seeded(quota, kind, result)
            }
            Action::Probe(quota, object) => {
                let _permit = self.probes.acquire().await;
                let result = handle.probe(&object).await.map_err(failure("look for an admitted object"));
                Event::Probed(quota, object, result)
            }
        });
    }
}

fn failure(what: &'static str) -> impl Fn(api::Error) -> Failure {
    move |error| {
        if error.code() == Some(409) {
            return Failure::Conflict;
        }
        tracing::warn!(%error, "cannot {what}");
        Failure::Unknown
    }
}

struct CacheView<'a>(&'a Cache);

impl View for CacheView<'_> {
    fn policy(&self, quota: &Uid) -> Option<Policy<'_>> {
        let tracked = self.0.quota(quota).filter(|tracked| tracked.quota().enforcement() == Enforcement::Deny)?;
        Some(Policy {
            quota: tracked.quota(),
            used: tracked.used(),
            epoch: tracked.epoch(),
            quota_version: tracked.quota_version(),
            namespaces_version: tracked.namespaces_version(),
            shared: tracked.namespace_count() > 1,
        })
    }

    fn quotas_of(&self, namespace: &str) -> &[Uid] {
        self.0.quotas_of(namespace)
    }

    fn progress(&self, kind: &GroupResource) -> Option<Version> {
        self.0.progress(kind)
    }

    fn stored(&self, object: &ObjectKey) -> Option<(&Uid, Version)> {
        self.0.stored(object)
    }
}
