//! What must hold at every step.

use std::collections::BTreeMap;

use kquota_evaluators::ResourceList;
use kquota_ledger::Outcome;

use super::world::{Attempt, Time, World};

/// The guarantee's limit on how long after its admission a write can be stored.
const STORABLE: Time = 40_000;

impl World {
    pub fn fail(&mut self, what: String) {
        self.violation.get_or_insert(format!("at {} ms: {what}", self.now));
    }

    /// Promise 6: a request admitted under the present policy never takes a quota past `hard`. What replicas
    /// admitted before they saw the policy is the stated exception.
    pub fn check_limits(&mut self, id: usize) {
        for index in 0..self.state.budgets.len() {
            let (attempt, budget) = (&self.attempts[id], &self.state.budgets[index]);
            if !budget.is_enforced() {
                continue;
            }
            let old = attempt.old.as_ref().map(|old| budget.share(old)).unwrap_or_default();
            let growth = budget.share(&attempt.object).beyond(&old);
            if attempt.stamps[index] != budget.stamp {
                self.excused[index].entry(attempt.object.uid.clone()).or_default().add(&growth);
                continue;
            }
            let mut allowed = budget.quota.hard().clone();
            self.excused[index].values().for_each(|excused| allowed.add(excused));
            let used = &self.state.used[index];
            if growth.names().any(|name| used.amount(name) > allowed.amount(name)) {
                self.fail(format!("overrun: request {id} took quota {index} to {used}, past {allowed}"));
            }
        }
    }

    /// The invariant: each admitted request is covered by its replica's hold, or is stored at a version up to
    /// `seen`, or can no longer be stored. Only an admission or a ledger write can break it.
    pub fn check_coverage(&mut self) {
        for index in (0..self.state.budgets.len()).filter(|_| self.checks_coverage) {
            let mut slots = BTreeMap::<_, ResourceList>::new();
            for attempt in self.attempts.iter().filter(|attempt| self.needs_cover(attempt, index)) {
                let slot = (attempt.replica, &attempt.object.key, attempt.old.as_ref().map(|old| old.version));
                let claims = attempt.claims.iter().filter(|claim| claim.quota == self.state.budgets[index].uid);
                claims.for_each(|claim| slots.entry(slot).or_default().raise_to(&claim.amount));
            }
            let mut needs = BTreeMap::<usize, ResourceList>::new();
            slots.iter().for_each(|((replica, ..), amount)| needs.entry(*replica).or_default().add(amount));
            for (replica, need) in needs {
                let hold =
                    self.ledgers[index].as_ref().and_then(|stored| stored.ledger.holds.get(&replica.to_string()));
                let mut held = ResourceList::default();
                hold.iter()
                    .flat_map(|hold| hold.names.values().chain([&hold.amount]))
                    .for_each(|amount| held.add(amount));
                if !held.covers(&need) {
                    self.violation.get_or_insert(format!(
                        "at {} ms: replica {replica} admitted {need} to quota {index}, and holds {held}",
                        self.now
                    ));
                }
            }
        }
    }

    fn needs_cover(&self, attempt: &Attempt, index: usize) -> bool {
        let Some((Outcome::Admitted, admitted)) = attempt.outcome else { return false };
        let stored = || self.state.objects.get(&attempt.object.key);
        match attempt.committed {
            Some(Err(())) => false,
            Some(Ok(version)) => {
                let seen =
                    self.ledgers[index].as_ref().and_then(|stored| stored.ledger.seen.get(&attempt.object.key.kind));
                // Under a later policy, each replica lists for itself.
                seen < Some(&version)
                    && attempt.stamps[index] == self.state.budgets[index].stamp
                    && stored().is_some_and(|stored| stored.uid == attempt.object.uid)
            }
            None => {
                self.now < admitted + STORABLE
                    && attempt
                        .old
                        .as_ref()
                        .is_none_or(|old| stored().is_some_and(|stored| stored.version == old.version))
            }
        }
    }

    /// After a long quiet time, nothing is held and every request to a live replica has its answer.
    pub fn check_at_rest(&mut self) {
        if let Some(stored) = self.ledgers.iter().flatten().find(|stored| !stored.ledger.holds.is_empty()) {
            self.fail(format!("still held: {:?}", stored.ledger.holds));
        }
        let mut live = self.replicas.iter().filter(|replica| replica.alive);
        if live.any(|replica| !replica.desk.is_drained() || replica.desk.tick_interval().is_some()) {
            self.fail("a replica is still busy".into());
        }
        if self.attempts.iter().any(|attempt| attempt.outcome.is_none() && self.replicas[attempt.replica].alive) {
            self.fail("a request was never answered".into());
        }
    }
}
