//! One replica's requests, and their way through the accounts of their quotas.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use kquota_evaluators::{Refusal, Uid};

use crate::account::{Account, Context, Turn};
use crate::{Action, Claim, Delay, Event, Outcome, Request, Ticket, View};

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
}

struct Waiter {
    request: Request,
    /// Indices of the claims in UID order. Every replica takes quotas in that order, so none waits in a circle.
    order: Vec<usize>,
    /// For each claim taken so far, until when it may be admitted.
    taken: Vec<Instant>,
    delay: Delay,
}

impl Waiter {
    fn next_claim(&self) -> Option<&Claim> {
        self.request.claims.get(*self.order.get(self.taken.len())?)
    }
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
        let holding = |quota| self.accounts.get(quota).is_some_and(|account| account.holds_room(&self.replica));
        self.waiting.is_empty() && !self.active.iter().any(holding)
    }

    pub fn handle(&mut self, event: Event, now: Instant, view: &impl View) -> Vec<Action> {
        let mut actions = Vec::new();
        let mut due = self.record(event, now, view, &mut actions);
        loop {
            let mut queues = self.review_waiters(now, view, &mut due, &mut actions);
            due.extend(queues.keys().cloned());
            let mut moved = false;
            for quota in std::mem::take(&mut due) {
                moved |= self.advance(&quota, &queues.remove(&quota).unwrap_or_default(), now, view, &mut actions);
            }
            if !moved {
                return actions;
            }
        }
    }

    /// Notes what happened, and returns the accounts that it concerns.
    fn record(&mut self, event: Event, now: Instant, view: &impl View, actions: &mut Vec<Action>) -> BTreeSet<Uid> {
        match event {
            Event::Request(ticket, request) => {
                match request.claims.first() {
                    Some(claim) if self.waiting.len() >= MAX_WAITING => {
                        actions.push(Action::Answer(ticket, Outcome::Delayed(claim.quota.clone(), Delay::Overloaded)));
                    }
                    _ => self.enqueue(ticket, request, now),
                }
                BTreeSet::new()
            }
            Event::Observed { object, uid, version } => {
                let settles = |quota: &&Uid| {
                    self.accounts.get_mut(quota).is_some_and(|account| account.settle(&object, &uid, version))
                };
                view.quotas_of(&object.namespace).iter().filter(settles).cloned().collect()
            }
            Event::Resynced => {
                for quota in &self.active {
                    self.accounts.get_mut(quota).into_iter().for_each(|account| account.settle_from(view));
                }
                self.active.clone()
            }
            Event::Tick => self.active.clone(),
            Event::Stop => {
                self.stopping = true;
                self.active.clone()
            }
            Event::PolicyChanged(quota) => BTreeSet::from([quota]),
            Event::LedgerChanged(quota, stored) => self.update(quota, |account| account.ledger_changed(stored, now)),
            Event::Read(quota, result) => self.update(quota, |account| account.read(result, now)),
            Event::Written(quota, result) => self.update(quota, |account| account.written(result, now)),
            Event::Seeded(quota, kind, result) => self.update(quota, |account| account.seeded(&kind, result, now)),
            Event::Probed(quota, object, result) => self.update(quota, |account| account.probed(&object, result, now)),
        }
    }

    fn update(&mut self, quota: Uid, change: impl FnOnce(&mut Account)) -> BTreeSet<Uid> {
        change(self.accounts.entry(quota.clone()).or_default());
        BTreeSet::from([quota])
    }

    fn enqueue(&mut self, ticket: Ticket, request: Request, now: Instant) {
        for claim in &request.claims {
            self.accounts.entry(claim.quota.clone()).or_default().note_request(&claim.amount, now);
            self.active.insert(claim.quota.clone());
        }
        let mut order: Vec<_> = (0..request.claims.len()).collect();
        order.sort_by_key(|index| &request.claims[*index].quota);
        self.waiting.insert(ticket, Waiter { request, order, taken: Vec::new(), delay: Delay::Behind });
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
        let accounts = &mut self.accounts;
        self.waiting.retain(|ticket, waiter| {
            let mut release = |waiter: &Waiter, admitted: Option<Instant>, accounts: &mut HashMap<Uid, Account>| {
                for claim in &waiter.request.claims {
                    if let Some(account) = accounts.get_mut(&claim.quota) {
                        account.conclude(*ticket, &waiter.request, admitted);
                        due.insert(claim.quota.clone());
                    }
                }
            };
            if waiter.taken.iter().any(|until| now >= *until) {
                release(waiter, None, accounts);
                waiter.taken.clear();
            }
            match judge(waiter, accounts, now, view) {
                Judgement::Answer(outcome) => {
                    release(waiter, (outcome == Outcome::Admitted).then_some(now), accounts);
                    actions.push(Action::Answer(*ticket, outcome));
                    return false;
                }
                Judgement::Take(quota) => queues.entry(quota).or_default().push(*ticket),
                Judgement::Wait => waiter.delay = Delay::Behind,
            }
            true
        });
        queues
    }

    /// Lets an account serve its queue and talk to the API server. Returns whether any request moved on.
    fn advance(
        &mut self,
        quota: &Uid,
        queue: &[Ticket],
        now: Instant,
        view: &impl View,
        actions: &mut Vec<Action>,
    ) -> bool {
        let Some(account) = self.accounts.get_mut(quota) else { return false };
        let queue: Vec<_> = (queue.iter())
            .filter_map(|ticket| {
                let waiter = self.waiting.get(ticket)?;
                Some((*ticket, &waiter.request, waiter.next_claim()?))
            })
            .collect();
        let policy = view.policy(quota);
        let context = Context { quota, replica: &self.replica, stopping: self.stopping, now, view, policy };
        let turns = account.advance(&context, &queue, &mut self.serial, actions);
        if account.is_active() {
            self.active.insert(quota.clone());
        } else {
            self.active.remove(quota);
            if policy.is_none() && !account.has_ledger() {
                self.accounts.remove(quota);
            }
        }
        let mut moved = false;
        for (ticket, turn) in turns {
            let Some(waiter) = self.waiting.get_mut(&ticket) else { continue };
            match turn {
                Turn::Taken { until } => waiter.taken.push(until),
                Turn::Waiting(delay) => waiter.delay = delay,
                Turn::TurnedAway(delay) => (waiter.delay, waiter.request.deadline) = (delay, now),
            }
            moved |= !matches!(turn, Turn::Waiting(_));
        }
        moved
    }
}

enum Judgement {
    Answer(Outcome),
    Take(Uid),
    /// It does not fit, by a cache that is known to be behind.
    Wait,
}

fn judge(waiter: &Waiter, accounts: &HashMap<Uid, Account>, now: Instant, view: &impl View) -> Judgement {
    let request = &waiter.request;
    let mut exceeded = None;
    for claim in &request.claims {
        let Some(policy) = view.policy(&claim.quota).filter(|policy| policy.epoch == claim.epoch) else {
            return Judgement::Answer(Outcome::Outdated);
        };
        let refusal = || Some((claim, policy, Refusal::exceeding(policy.quota, policy.used, &claim.amount)?));
        exceeded = exceeded.or_else(refusal);
    }
    // The write behind such an update must fail, and the API server will ask again with the current object.
    if request.replaces.is_some_and(|base| crate::account::superseded(view, &request.object, base)) {
        return Judgement::Answer(Outcome::Admitted);
    }
    let Some(next) = waiter.next_claim() else { return Judgement::Answer(Outcome::Admitted) };
    let fits = exceeded.is_none();
    if let Some((claim, policy, refusal)) = exceeded
        && accounts.get(&claim.quota).is_none_or(|account| account.caught_up(view, &policy, &request.object.kind))
    {
        return Judgement::Answer(Outcome::Refused(claim.quota.clone(), refusal));
    }
    if now >= request.deadline {
        return Judgement::Answer(Outcome::Delayed(next.quota.clone(), waiter.delay));
    }
    if fits { Judgement::Take(next.quota.clone()) } else { Judgement::Wait }
}
