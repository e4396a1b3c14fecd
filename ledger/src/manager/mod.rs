//! One replica's side of the protocol: takes in each event, and finds the quotas that it concerns.

mod queues;
mod quota;
mod serving;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use kquota_evaluators::{ObjectKey, Uid, Version};
use smol_str::SmolStr;

use crate::protocol::cache::Cache;
use crate::protocol::message::{Action, Event};
use crate::protocol::pending::EventId;
use crate::protocol::state::LedgerState;
use queues::Queues;
use quota::QuotaState;

/// How often a tick is due while any request waits.
const TICK: Duration = Duration::from_millis(25);
/// The quotas that no request waits for get a tick only this often.
const SWEEP: Duration = Duration::from_millis(250);
const IDLE_TICK: Duration = Duration::from_millis(500);

/// One replica's side of the protocol, for all quotas.
#[derive(Default)]
pub struct ReservationManager {
    replica: String,
    /// The serial of this replica's last ledger write.
    serial: u64,
    is_stopping: bool,
    quotas: HashMap<Uid, QuotaState>,
    queues: Queues,
    next_sweep: Option<Instant>,
    last_event: EventId,
    /// The shortest pause between writes that has kept a request waiting since the last tick.
    write_pause: Option<Duration>,
    /// The quotas that have something to do when time passes.
    active: BTreeSet<Uid>,
    /// The active quotas that need every tick, and not only the sweeps.
    urgent: BTreeSet<Uid>,
    /// The quotas that may have reservations in each namespace, even one that has left them since.
    reserved_in: HashMap<SmolStr, BTreeSet<Uid>>,
}

/// The work that follows from one event. The time and the cache stay the same during it.
struct EventContext<'c, C> {
    id: EventId,
    now: Instant,
    cache: &'c C,
    /// The quotas that have yet to be advanced.
    due: BTreeSet<Uid>,
    actions: Vec<Action>,
}

impl ReservationManager {
    /// `replica` must differ from the name of every other process, past or present.
    pub fn new(replica: String) -> Self {
        Self {
            replica,
            ..Self::default()
        }
    }

    /// How soon the next [`Event::Tick`] is due; `None` if nothing depends on time.
    pub fn tick_interval(&self) -> Option<Duration> {
        if !self.queues.is_empty() || !self.urgent.is_empty() {
            return Some(self.write_pause.map_or(TICK, |pause| pause.min(TICK)));
        }
        (!self.active.is_empty()).then_some(IDLE_TICK)
    }

    /// Whether this replica holds no room, and no request waits.
    pub fn is_drained(&self) -> bool {
        let mut active = self.active.iter().filter_map(|uid| self.quotas.get(uid));
        self.queues.is_empty() && !active.any(|state| state.ledger.holds_room(&self.replica))
    }

    /// Takes in one event. Returns all that must be done because of it, or because time has passed.
    pub fn handle(&mut self, event: Event, now: Instant, cache: &impl Cache) -> Vec<Action> {
        self.last_event.0 += 1;
        let mut context = EventContext {
            id: self.last_event,
            now,
            cache,
            due: BTreeSet::new(),
            actions: Vec::new(),
        };
        self.record(event, &mut context);
        self.advance_due(&mut context);
        context.actions
    }

    /// Notes what happened, and which quotas that concerns.
    fn record(&mut self, event: Event, context: &mut EventContext<impl Cache>) {
        let now = context.now;
        match event {
            Event::Request(id, request) => self.enqueue(id, request, context),
            Event::Observed {
                object,
                uid,
                version,
            } => self.observe(&object, &uid, version, context),
            Event::Resynced => {
                for quota in &self.active {
                    if let Some(state) = self.quotas.get_mut(quota) {
                        state.ledger.settle_from(context.cache, now);
                    }
                }
                self.wake_all(context);
            }
            Event::Tick => self.tick(context),
            Event::Stop => {
                self.is_stopping = true;
                self.wake_all(context);
            }
            Event::QuotaChanged(quota) => {
                context.due.insert(quota);
            }
            Event::LedgerChanged(quota, stored) => {
                self.wake(quota, context).on_ledger_changed(stored, now);
            }
            Event::LedgerRead(quota, result) => {
                if self
                    .wake_queue(quota, context)
                    .on_ledger_read(result, now)
                    .is_err()
                {
                    context.actions.push(Action::StartOver);
                }
            }
            Event::LedgerWritten(quota, result) => self
                .wake_queue(quota, context)
                .on_ledger_written(result, now),
            Event::Listed(quota, resource, result) => self
                .wake_queue(quota, context)
                .on_listed(&resource, result, now),
            Event::ObjectRead(quota, object, result) => self
                .wake(quota, context)
                .on_object_read(&object, result, now),
            Event::SeenChecked(quota, resource, result) => self
                .wake_queue(quota, context)
                .on_seen_checked(&resource, result, now),
        }
    }

    fn observe(
        &mut self,
        object: &ObjectKey,
        uid: &Uid,
        version: Version,
        context: &mut EventContext<impl Cache>,
    ) {
        let EventContext { now, cache, .. } = *context;
        for quota in self
            .reserved_in
            .get(&object.namespace)
            .into_iter()
            .flatten()
        {
            let state = self.quotas.get_mut(quota);
            if state.is_some_and(|state| state.ledger.settle(object, uid, version, now)) {
                context.due.insert(quota.clone());
            }
        }
        let covering = cache.quotas_of(&object.namespace);
        for quota in covering {
            if let Some(state) = self.quotas.get_mut(quota)
                && let Some(cached) = cache.enforced(quota)
            {
                state.throttle.note_usage(cached.used(), now);
            }
        }
        // The change may have freed room, or be the last one that the cache had to catch up with.
        for quota in self.queues.quotas() {
            let state = self.quotas.get(quota);
            let required = state.and_then(|it| it.ledger.required_version(&object.resource));
            if required == Some(version) || covering.contains(quota) {
                context.due.insert(quota.clone());
            }
        }
    }

    fn tick(&mut self, context: &mut EventContext<impl Cache>) {
        self.write_pause = None;
        context.due.extend(self.urgent.iter().cloned());
        context.due.extend(self.queues.quotas().cloned());
        if self.next_sweep.is_none_or(|next| context.now >= next) {
            self.next_sweep = Some(context.now + SWEEP);
            self.forget_settled_namespaces();
            self.wake_all(context);
        }
    }

    fn wake_all(&self, context: &mut EventContext<impl Cache>) {
        context.due.extend(self.active.iter().cloned());
        context.due.extend(self.queues.quotas().cloned());
    }

    fn wake(&mut self, quota: Uid, context: &mut EventContext<impl Cache>) -> &mut LedgerState {
        context.due.insert(quota.clone());
        &mut self.quotas.entry(quota).or_default().ledger
    }

    /// Wakes a quota even if its queue is resting, for a reply that the queue waits for.
    fn wake_queue(
        &mut self,
        quota: Uid,
        context: &mut EventContext<impl Cache>,
    ) -> &mut LedgerState {
        self.queues.end_rest(&quota);
        self.wake(quota, context)
    }

    fn forget_settled_namespaces(&mut self) {
        self.reserved_in.retain(|namespace, quotas| {
            quotas.retain(|quota| {
                let state = self.quotas.get(quota);
                state.is_some_and(|state| state.ledger.reservations().len_in(namespace) > 0)
            });
            !quotas.is_empty()
        });
    }
}
