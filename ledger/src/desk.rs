//! One replica's requests, and their way through the accounts of their quotas.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use kquota_evaluators::{GroupResource, Uid, Version};
use smol_str::SmolStr;

use crate::account::{Account, Context, Queued, Turn};
use crate::waiter::{Judgement, Waiter};
use crate::{Action, Delay, Event, Holdup, LedgerSpec, Outcome, Request, Ticket, View, Workload};

/// The most requests that wait at once. More are told to try again.
const MAX_WAITING: usize = 1024;

/// One replica's side of the protocol.
pub struct Desk {
    replica: String,
    serial: u64,
    stopping: bool,
    accounts: HashMap<Uid, Account>,
    waiting: BTreeMap<Ticket, Waiter>,
    /// Accounts that have something to do when time passes.
    active: BTreeSet<Uid>,
    /// The accounts that may have reservations in each namespace. It may have left their quotas
    /// since.
    reserved_in: HashMap<SmolStr, BTreeSet<Uid>>,
    /// For the latest answers.
    holdups: BTreeMap<Ticket, Holdup>,
}

impl Desk {
    /// `replica` must differ from that of every other process, past or present.
    pub fn new(replica: String) -> Self {
        Self {
            replica,
            serial: 0,
            stopping: false,
            accounts: HashMap::new(),
            waiting: BTreeMap::new(),
            active: BTreeSet::new(),
            reserved_in: HashMap::new(),
            holdups: BTreeMap::new(),
        }
    }

    /// How soon the next [`Event::Tick`] is due; `None` if nothing depends on time.
    pub fn tick_interval(&self) -> Option<Duration> {
        if !self.waiting.is_empty() {
            return Some(Duration::from_millis(25));
        }
        (!self.active.is_empty()).then_some(Duration::from_millis(500))
    }

    /// Whether this replica holds nothing and nobody waits for it.
    pub fn is_drained(&self) -> bool {
        let holding = |quota| {
            self.accounts
                .get(quota)
                .is_some_and(|account| account.holds_room(&self.replica))
        };
        self.waiting.is_empty() && !self.active.iter().any(holding)
    }

    /// Takes in one event, and returns all that must be done because of it, or because time has
    /// passed.
    pub fn handle(&mut self, event: Event, now: Instant, view: &impl View) -> Vec<Action> {
        let mut actions = Vec::new();
        let due = self.record(event, now, view, &mut actions);
        self.run(due, now, view, actions)
    }

    /// As [`Event::Request`], which takes each object for a workload of its own.
    pub fn request(
        &mut self,
        ticket: Ticket,
        request: Request,
        workload: Workload,
        now: Instant,
        view: &impl View,
    ) -> Vec<Action> {
        let mut actions = Vec::new();
        self.enqueue(
            ticket,
            Waiter::new(request, workload, now),
            now,
            view,
            &mut actions,
        );
        self.run(BTreeSet::new(), now, view, actions)
    }

    /// For an [`Outcome::Delayed`] among the latest actions: why the delay will last, if it will.
    pub fn take_holdup(&mut self, ticket: Ticket) -> Option<Holdup> {
        self.holdups.remove(&ticket)
    }

    /// For an [`Action::Write`] among the latest actions: its ledger, with what is stored beside
    /// that.
    pub fn spec_to_write(&self, quota: &Uid) -> Option<&LedgerSpec> {
        self.accounts.get(quota)?.spec_in_flight()
    }

    /// For an [`Action::Seed`] among the latest actions: whether it must list anew. If not, any
    /// list of a namespace will do that began after that joined the quota.
    pub fn needs_fresh_list(&self, quota: &Uid, kind: &GroupResource) -> bool {
        let account = self.accounts.get(quota);
        account.is_none_or(|account| account.needs_fresh_list(kind))
    }

    /// Takes in what is stored beside a ledger. Call it before the event that shows the ledger
    /// itself.
    pub fn learn_spec(&mut self, quota: &Uid, version: Version, spec: &LedgerSpec) {
        self.accounts
            .entry(quota.clone())
            .or_default()
            .learn_spec(version, spec);
    }

    /// Advances the accounts that are `due`, and those that requests wait for, until nothing moves.
    fn run(
        &mut self,
        mut due: BTreeSet<Uid>,
        now: Instant,
        view: &impl View,
        mut actions: Vec<Action>,
    ) -> Vec<Action> {
        self.holdups.clear();
        loop {
            let mut queues = self.review_waiters(now, view, &mut due, &mut actions);
            due.extend(queues.keys().cloned());
            let mut moved = false;
            for quota in std::mem::take(&mut due) {
                moved |= self.advance(
                    &quota,
                    &queues.remove(&quota).unwrap_or_default(),
                    now,
                    view,
                    &mut actions,
                );
            }
            if !moved {
                return actions;
            }
        }
    }

    /// Notes what happened, and returns the accounts that it concerns.
    fn record(
        &mut self,
        event: Event,
        now: Instant,
        view: &impl View,
        actions: &mut Vec<Action>,
    ) -> BTreeSet<Uid> {
        match event {
            Event::Request(ticket, request) => {
                let workload =
                    Workload::object(request.object.kind.resource(), &request.object.name);
                self.enqueue(
                    ticket,
                    Waiter::new(request, workload, now),
                    now,
                    view,
                    actions,
                );
                BTreeSet::new()
            }
            Event::Observed {
                object,
                uid,
                version,
            } => {
                let settles = |quota: &&Uid| {
                    self.accounts
                        .get_mut(quota)
                        .is_some_and(|account| account.settle(&object, &uid, version))
                };
                self.reserved_in
                    .get(&object.namespace)
                    .into_iter()
                    .flatten()
                    .filter(settles)
                    .cloned()
                    .collect()
            }
            Event::Resynced => {
                for quota in &self.active {
                    if let Some(account) = self.accounts.get_mut(quota) {
                        account.settle_from(view);
                    }
                }
                self.active.clone()
            }
            Event::Tick => {
                self.forget_settled_namespaces();
                self.active.clone()
            }
            Event::Stop => {
                self.stopping = true;
                self.active.clone()
            }
            Event::PolicyChanged(quota) => BTreeSet::from([quota]),
            Event::LedgerChanged(quota, stored) => {
                self.update(quota, |account| account.ledger_changed(stored, now))
            }
            Event::Read(quota, result) => self.update(quota, |account| account.read(result, now)),
            Event::Written(quota, result) => {
                self.update(quota, |account| account.written(result, now))
            }
            Event::Seeded(quota, kind, result) => {
                self.update(quota, |account| account.seeded(&kind, result, now))
            }
            Event::Probed(quota, object, result) => {
                self.update(quota, |account| account.probed(&object, result, now))
            }
        }
    }

    fn update(&mut self, quota: Uid, change: impl FnOnce(&mut Account)) -> BTreeSet<Uid> {
        change(self.accounts.entry(quota.clone()).or_default());
        BTreeSet::from([quota])
    }

    fn forget_settled_namespaces(&mut self) {
        self.reserved_in.retain(|namespace, quotas| {
            quotas.retain(|quota| {
                self.accounts
                    .get(quota)
                    .is_some_and(|account| account.has_reservations_in(namespace))
            });
            !quotas.is_empty()
        });
    }

    fn enqueue(
        &mut self,
        ticket: Ticket,
        waiter: Waiter,
        now: Instant,
        view: &impl View,
        actions: &mut Vec<Action>,
    ) {
        let request = &waiter.request;
        if let Some(charge) = request.claims.first()
            && self.waiting.len() >= MAX_WAITING
        {
            actions.push(Action::Answer(
                ticket,
                Outcome::Delayed(charge.quota.clone(), Delay::Overloaded),
            ));
            return;
        }
        for charge in &request.claims {
            let member = view.member_of(&charge.quota, &request.object.namespace);
            self.accounts
                .entry(charge.quota.clone())
                .or_default()
                .note_request(member, now);
            self.active.insert(charge.quota.clone());
        }
        self.waiting.insert(ticket, waiter);
    }

    /// Answers every request that can be answered, and sorts the rest by the quota they wait for.
    fn review_waiters(
        &mut self,
        now: Instant,
        view: &impl View,
        due: &mut BTreeSet<Uid>,
        actions: &mut Vec<Action>,
    ) -> BTreeMap<Uid, Vec<Ticket>> {
        let mut queues = BTreeMap::<Uid, Vec<Ticket>>::new();
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|&ticket, waiter| {
            if waiter.has_expired_room(now) {
                self.conclude(ticket, waiter, None, view, due);
                waiter.taken.clear();
            }
            waiter.stop_waiting_if_still_behind(&self.accounts, now);
            match waiter.judge(&self.accounts, now, view) {
                Judgement::Take(quota) => queues.entry(quota).or_default().push(ticket),
                Judgement::Wait => waiter.delay = Delay::Behind,
                Judgement::Answer(outcome) => {
                    let admitted = (outcome == Outcome::Admitted).then_some(now);
                    self.conclude(ticket, waiter, admitted, view, due);
                    self.note_delay(ticket, waiter, &outcome, now);
                    actions.push(Action::Answer(ticket, outcome));
                    return false;
                }
            }
            true
        });
        self.waiting = waiting;
        queues
    }

    /// Keeps the room that a request has taken if it was `admitted`, and otherwise lets go of it.
    fn conclude(
        &mut self,
        ticket: Ticket,
        waiter: &Waiter,
        admitted: Option<Instant>,
        view: &impl View,
        due: &mut BTreeSet<Uid>,
    ) {
        for charge in &waiter.request.claims {
            if let Some(account) = self.accounts.get_mut(&charge.quota) {
                let member = view.member_of(&charge.quota, &waiter.request.object.namespace);
                account.conclude(ticket, &waiter.request, charge, member, admitted);
                due.insert(charge.quota.clone());
            }
        }
    }

    fn note_delay(&mut self, ticket: Ticket, waiter: &mut Waiter, outcome: &Outcome, now: Instant) {
        let Outcome::Delayed(quota, delay) = outcome else {
            return;
        };
        if let Some(holdup) = waiter.holdup.take() {
            self.holdups.insert(ticket, holdup);
        }
        if *delay == Delay::Behind
            && let Some(account) = self.accounts.get_mut(quota)
        {
            account.note_gave_up(&waiter.request.object.kind, now);
        }
    }

    /// Lets an account serve its queue and talk to the API server. Returns whether any request
    /// moved on.
    fn advance(
        &mut self,
        quota: &Uid,
        queue: &[Ticket],
        now: Instant,
        view: &impl View,
        actions: &mut Vec<Action>,
    ) -> bool {
        let Some(account) = self.accounts.get_mut(quota) else {
            return false;
        };
        let queue: Vec<_> = (queue.iter())
            .filter_map(|ticket| {
                let waiter = self.waiting.get(ticket)?;
                let charge = waiter.next_charge()?;
                Some(Queued {
                    ticket: *ticket,
                    request: &waiter.request,
                    charge,
                    member: view.member_of(quota, &waiter.request.object.namespace),
                    workload: &waiter.workload,
                })
            })
            .collect();
        let enforced = view.policy(quota);
        let counted = view.counted(quota);
        let context = Context {
            quota,
            replica: &self.replica,
            stopping: self.stopping,
            now,
            view,
            enforced,
            counted,
            shares: view.shares(quota),
        };
        let turns = account.advance(&context, &queue, &mut self.serial, actions);
        if account.is_active() {
            self.active.insert(quota.clone());
        } else {
            self.active.remove(quota);
            if enforced.is_none() && !account.has_ledger() {
                self.accounts.remove(quota);
            }
        }
        let mut moved = false;
        for (ticket, turn) in turns {
            let Some(waiter) = self.waiting.get_mut(&ticket) else {
                continue;
            };
            moved |= !matches!(turn, Turn::Waiting(_));
            match turn {
                Turn::Taken { until } => {
                    waiter.taken.push(until);
                    self.reserved_in
                        .entry(waiter.request.object.namespace.clone())
                        .or_default()
                        .insert(quota.clone());
                }
                Turn::Waiting(delay) => waiter.delay = delay,
                Turn::TurnedAway(delay, holdup) => waiter.turn_away(delay, holdup, now),
            }
        }
        moved
    }
}
