//! One replica's side of the protocol: what it is told, and which of its accounts that concerns.

mod serving;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use kquota_evaluators::{GroupResource, ObjectKey, Uid, Version};
use smol_str::SmolStr;

use crate::pass::{Pass, PassId};
use crate::protocol::Account;
use crate::queues::Queues;
use crate::waiter::Waiter;
use crate::{Action, Event, LedgerSpec, View};

/// How often time is looked at while any request waits.
const TICK: Duration = Duration::from_millis(25);
/// The accounts that none waits for get a tick only this often.
const SWEEP: Duration = Duration::from_millis(250);

/// One replica's side of the protocol.
pub struct Desk {
    replica: String,
    serial: u64,
    stopping: bool,
    accounts: HashMap<Uid, Account>,
    queues: Queues,
    next_sweep: Option<Instant>,
    last_pass: PassId,
    /// The shortest rest of a writer that has kept a request waiting since the last tick.
    rest: Option<Duration>,
    /// Accounts that have something to do when time passes.
    active: BTreeSet<Uid>,
    /// Those of them that other replicas' requests may be waiting for.
    awaited: BTreeSet<Uid>,
    /// The accounts that may have reservations in each namespace. It may have left their quotas
    /// since.
    reserved_in: HashMap<SmolStr, BTreeSet<Uid>>,
}

impl Desk {
    /// `replica` must differ from that of every other process, past or present.
    pub fn new(replica: String) -> Self {
        Self {
            replica,
            serial: 0,
            stopping: false,
            accounts: HashMap::new(),
            queues: Queues::default(),
            next_sweep: None,
            last_pass: PassId::default(),
            rest: None,
            active: BTreeSet::new(),
            awaited: BTreeSet::new(),
            reserved_in: HashMap::new(),
        }
    }

    /// How soon the next [`Event::Tick`] is due; `None` if nothing depends on time.
    pub fn tick_interval(&self) -> Option<Duration> {
        if !self.queues.is_empty() || !self.awaited.is_empty() {
            return Some(self.rest.map_or(TICK, |rest| rest.min(TICK)));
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
        self.queues.is_empty() && !self.active.iter().any(holding)
    }

    /// Takes in one event, and returns all that must be done because of it, or because time has
    /// passed.
    pub fn handle(&mut self, event: Event, now: Instant, view: &impl View) -> Vec<Action> {
        let mut pass = self.begin(now, view);
        self.record(event, &mut pass);
        self.run(pass)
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

    /// Notes what happened, and which accounts that concerns.
    fn record(&mut self, event: Event, pass: &mut Pass<impl View>) {
        let now = pass.now;
        match event {
            Event::Request(ticket, request) => {
                self.enqueue(ticket, Waiter::new(request, now), pass);
            }
            Event::Observed {
                object,
                uid,
                version,
            } => self.observe(&object, &uid, version, pass),
            Event::Resynced => {
                for quota in &self.active {
                    if let Some(account) = self.accounts.get_mut(quota) {
                        account.settle_from(pass.view, now);
                    }
                }
                self.wake_all(pass);
            }
            Event::Tick => self.tick(pass),
            Event::Stop => {
                self.stopping = true;
                self.wake_all(pass);
            }
            Event::PolicyChanged(quota) => {
                pass.due.insert(quota);
            }
            Event::LedgerChanged(quota, stored) => {
                self.wake(quota, pass).ledger_changed(stored, now);
            }
            Event::Read(quota, result) => {
                if self.reply_to(quota, pass).read(result, now).is_err() {
                    pass.actions.push(Action::StartOver);
                }
            }
            Event::Written(quota, result) => self.reply_to(quota, pass).written(result, now),
            Event::Seeded(quota, kind, result) => {
                self.reply_to(quota, pass).seeded(&kind, result, now);
            }
            Event::Probed(quota, object, result) => {
                self.wake(quota, pass).probed(&object, result, now);
            }
            Event::Audited(quota, kind, result) => {
                self.reply_to(quota, pass).audited(&kind, result, now);
            }
        }
    }

    fn observe(
        &mut self,
        object: &ObjectKey,
        uid: &Uid,
        version: Version,
        pass: &mut Pass<impl View>,
    ) {
        let reserving = self.reserved_in.get(&object.namespace);
        for quota in reserving.into_iter().flatten() {
            let account = self.accounts.get_mut(quota);
            if account.is_some_and(|account| account.settle(object, uid, version, pass.now)) {
                pass.due.insert(quota.clone());
            }
        }
        let covering = pass.view.quotas_of(&object.namespace);
        for quota in covering {
            if let Some(account) = self.accounts.get_mut(quota)
                && let Some(cached) = pass.view.policy(quota)
            {
                account.note_usage(cached.used, pass.now);
            }
        }
        // The change may have freed room, or be the last that a cache had to catch up with.
        for quota in self.queues.quotas() {
            let awaited = self.accounts.get(quota);
            let awaited = awaited.and_then(|account| account.required_version(&object.kind));
            if awaited == Some(version) || covering.contains(quota) {
                pass.due.insert(quota.clone());
            }
        }
    }

    fn tick(&mut self, pass: &mut Pass<impl View>) {
        self.rest = None;
        pass.due.extend(self.awaited.iter().cloned());
        pass.due.extend(self.queues.quotas().cloned());
        if self.next_sweep.is_none_or(|next| pass.now >= next) {
            self.next_sweep = Some(pass.now + SWEEP);
            self.forget_settled_namespaces();
            self.wake_all(pass);
        }
    }

    fn wake_all(&self, pass: &mut Pass<impl View>) {
        pass.due.extend(self.active.iter().cloned());
        pass.due.extend(self.queues.quotas().cloned());
    }

    fn wake(&mut self, quota: Uid, pass: &mut Pass<impl View>) -> &mut Account {
        pass.due.insert(quota.clone());
        self.accounts.entry(quota).or_default()
    }

    /// For the reply to a call that the quota's queue waits for.
    fn reply_to(&mut self, quota: Uid, pass: &mut Pass<impl View>) -> &mut Account {
        self.queues.end_rest(&quota);
        self.wake(quota, pass)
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
}
