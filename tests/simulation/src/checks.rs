//! What must hold at every step.

use std::collections::BTreeMap;

use kquota_evaluators::ResourceList;

use super::attempt::{Attempt, Commit};
use super::model::{Budget, Object, Time};
use super::world::World;

/// The guarantee's limit on how long after its admission a write can be stored.
const STORABLE: Time = 40_000;

impl World {
    pub(crate) fn fail(&mut self, what: String) {
        self.violation
            .get_or_insert(format!("at {} ms: {what}", self.now));
    }

    /// Promise 6: a request that a replica admitted after it had seen a quota's last change never
    /// takes that quota past `hard`. What it admitted before is the stated exception.
    pub(crate) fn check_limits(&mut self, id: usize) {
        for index in 0..self.state.budgets.len() {
            let attempt = &self.attempts[id];
            let budget = &mut self.state.budgets[index];
            if !budget.quota.is_enforced() {
                continue;
            }
            let old = attempt
                .old
                .as_ref()
                .map(|old| budget.share(old))
                .unwrap_or_default();
            let growth = budget.share(&attempt.object).beyond(&old);
            if !budget.is_known_at(attempt.watched) {
                budget
                    .excused
                    .entry(attempt.object.uid.clone())
                    .or_default()
                    .add(&growth);
                continue;
            }
            let mut allowed = budget.quota.hard().clone();
            for excused in budget.excused.values() {
                allowed.add(excused);
            }
            let used = budget.used.clone();
            if growth
                .names()
                .any(|name| used.amount(name) > allowed.amount(name))
            {
                self.fail(format!(
                    "overrun: request {id} took quota {index} to {used}, past {allowed}"
                ));
            }
        }
    }

    /// The invariant: each admitted request is covered by its replica's hold, or is stored at a
    /// version up to `seen`, or can no longer be stored. Only an admission or a ledger write can
    /// break it.
    pub(crate) fn check_invariant(&mut self) {
        if !self.checks_invariant {
            return;
        }
        for index in 0..self.state.budgets.len() {
            for (replica, need) in self.to_be_covered(&self.state.budgets[index]) {
                let held = held_by(&self.state.budgets[index], replica);
                if !held.covers(&need) {
                    self.fail(format!(
                        "replica {replica} admitted {need} to quota {index}, and holds {held}"
                    ));
                }
            }
        }
    }

    /// By replica. Of requests that cannot be stored together, only the largest counts.
    fn to_be_covered(&self, budget: &Budget) -> BTreeMap<usize, ResourceList> {
        let mut slots = BTreeMap::<_, ResourceList>::new();
        for attempt in self.reserved.iter().map(|id| &self.attempts[*id]) {
            let Some(charge) = attempt
                .charges
                .iter()
                .find(|charge| charge.quota == budget.uid)
            else {
                continue;
            };
            if self.needs_cover(attempt, budget) {
                let slot = (
                    attempt.replica,
                    &attempt.object.key,
                    attempt.old.as_ref().map(|old| old.version),
                );
                slots.entry(slot).or_default().raise_to(&charge.amount);
            }
        }
        let mut needs = BTreeMap::<usize, ResourceList>::new();
        for ((replica, ..), amount) in slots {
            needs.entry(replica).or_default().add(&amount);
        }
        needs
    }

    fn needs_cover(&self, attempt: &Attempt, budget: &Budget) -> bool {
        let Some((_, admitted)) = attempt.outcome else {
            return false;
        };
        let stored = || self.state.objects.get(&attempt.object.key);
        match attempt.committed {
            Some(Commit::Conflict) => false,
            Some(Commit::Stored(version)) => {
                let seen = budget
                    .ledger
                    .as_ref()
                    .and_then(|stored| stored.ledger.seen.get(&attempt.object.key.kind));
                let is_under_seen = seen.is_some_and(|seen| version <= *seen);
                // After a change to the quota or its namespaces, each replica lists for itself.
                !is_under_seen
                    && budget.is_known_at(attempt.watched)
                    && stored().is_some_and(|stored| stored.uid == attempt.object.uid)
            }
            None => {
                let is_superseded =
                    |old: &Object| stored().is_none_or(|stored| stored.version != old.version);
                self.now < admitted + STORABLE && !attempt.old.as_ref().is_some_and(is_superseded)
            }
        }
    }

    /// After a long quiet time, nothing is held, every cache is right, and every request to a live
    /// replica has its answer.
    pub(crate) fn check_at_rest(&mut self) {
        let ledgers = self
            .state
            .budgets
            .iter()
            .filter_map(|budget| budget.ledger.as_ref());
        if let Some(hold) = ledgers.flat_map(|stored| &stored.ledger.holds).next() {
            self.fail(format!("still held: {hold:?}"));
        }
        if let Some(miscount) = self.miscount() {
            self.fail(miscount);
        }
        let mut live = self.replicas.iter().filter(|replica| replica.alive);
        if live.any(|replica| !replica.desk.is_drained() || replica.desk.tick_interval().is_some())
        {
            self.fail("a replica is still busy".into());
        }
        if self
            .attempts
            .iter()
            .any(|attempt| attempt.outcome.is_none() && self.replicas[attempt.replica].alive)
        {
            self.fail("a request was never answered".into());
        }
    }

    fn miscount(&self) -> Option<String> {
        for (index, replica) in self
            .replicas
            .iter()
            .enumerate()
            .filter(|(_, replica)| replica.alive)
        {
            let cache = replica.cache.read();
            for Budget { uid, used, .. } in &self.state.budgets {
                let counted = cache.quota(uid).unwrap().used();
                if !counted.covers(used) || !used.covers(counted) {
                    return Some(format!(
                        "replica {index} counts {counted} in {uid:?}, which has {used}"
                    ));
                }
            }
        }
        None
    }
}

fn held_by(budget: &Budget, replica: usize) -> ResourceList {
    let hold = budget
        .ledger
        .as_ref()
        .and_then(|stored| stored.ledger.holds.get(&replica.to_string()));
    let Some(hold) = hold else {
        return ResourceList::default();
    };
    let mut held = hold.amount.clone();
    for amount in hold.names.values() {
        held.add(amount);
    }
    held
}
