//! What must hold at every step.

use std::collections::BTreeMap;

use kquota_evaluators::{GrantPhase, Quantity, ResourceList, ResourceName};

use super::attempt::{Attempt, Commit};
use super::model::{Excused, ModelQuota, Time};
use super::object::Object;
use super::shares::Team;
use super::world::World;

/// The guarantee's limit on how long after its admission a write can be stored.
const STORABLE: Time = 40_000;

impl World {
    pub(crate) fn fail(&mut self, what: String) {
        self.violation
            .get_or_insert(format!("at {} ms: {what}", self.now));
    }

    /// Promises 6 and 9: a request that a replica admitted after it had seen a quota's last change
    /// never takes that quota past `hard`, nor its member past its cap or into another's floor.
    /// What it admitted before is the stated exception.
    pub(crate) fn check_limits(&mut self, id: usize) {
        for index in 0..self.state.quotas.len() {
            let attempt = &self.attempts[id];
            let quota = &mut self.state.quotas[index];
            if !quota.quota.is_enforced() {
                continue;
            }
            let old = attempt
                .old
                .as_ref()
                .map(|old| quota.charge_of(old))
                .unwrap_or_default();
            let growth = quota.charge_of(&attempt.object).beyond(&old);
            if attempt.was_misled || !quota.is_known_at(attempt.watched) {
                let reserved = attempt
                    .charge_to(&quota.uid)
                    .unwrap_or(ResourceList::none());
                let excused = quota.excused.entry(attempt.object.uid.clone()).or_default();
                excused.all.add(&growth);
                excused.unreserved.add(&growth.beyond(reserved));
                continue;
            }
            let team = self.state.team_of(&attempt.object.key.namespace);
            let usage = self.state.usage_by_team(index);
            // Replacements can be stored between a pod's admission and its commit. Where controllers
            // send those, `check_rival` tests growth.
            let has_replacements = attempt.object.workload.is_some() || self.has_rival();
            if let Some(what) = broken_rule(
                &self.state.quotas[index],
                &usage,
                team,
                &growth,
                has_replacements,
            ) {
                self.fail(format!("request {id} in quota {index}: {what}"));
            }
        }
    }

    /// Whether stored objects leave no room for a request in some quota.
    pub(crate) fn is_full_for(&self, object: &Object) -> bool {
        let team = self.state.team_of(&object.key.namespace);
        self.state.quotas.iter().enumerate().any(|(index, quota)| {
            let growth = quota.charge_of(object);
            let mut usage = self.state.usage_by_team(index);
            usage[team as usize].add(&growth);
            let nothing = Excused::default();
            growth
                .names()
                .any(|name| broken_by(quota, &usage, team, name, &nothing, false).is_some())
        })
    }

    /// The invariant: each admitted request is covered by its replica's hold, or is stored at a
    /// version up to `seen`, or can no longer be stored. Only an admission or a ledger write can
    /// break it.
    pub(crate) fn check_invariant(&mut self) {
        if !self.checks_invariant {
            return;
        }
        for index in 0..self.state.quotas.len() {
            for (replica, need) in self.to_be_covered(&self.state.quotas[index]) {
                let held = held_by(&self.state.quotas[index], replica);
                if !held.covers(&need) {
                    self.fail(format!(
                        "replica {replica} admitted {need} to quota {index}, and holds {held}"
                    ));
                }
            }
        }
    }

    /// By replica. Of requests that cannot be stored together, only the largest counts.
    fn to_be_covered(&self, quota: &ModelQuota) -> BTreeMap<usize, ResourceList> {
        let mut slots = BTreeMap::<_, ResourceList>::new();
        for attempt in self.reserved.iter().map(|id| &self.attempts[*id]) {
            let Some(charge) = attempt.charge_to(&quota.uid) else {
                continue;
            };
            if self.needs_cover(attempt, quota) {
                let slot = (
                    attempt.replica,
                    &attempt.object.key,
                    attempt.old.as_ref().map(|old| old.version),
                );
                slots.entry(slot).or_default().raise_to(charge);
            }
        }
        let mut needs = BTreeMap::<usize, ResourceList>::new();
        for ((replica, ..), amount) in slots {
            needs.entry(replica).or_default().add(&amount);
        }
        needs
    }

    fn needs_cover(&self, attempt: &Attempt, quota: &ModelQuota) -> bool {
        let Some((_, admitted)) = attempt.outcome else {
            return false;
        };
        let stored = || self.state.objects.get(&attempt.object.key);
        match attempt.committed {
            Some(Commit::Failed) => false,
            Some(Commit::Stored(version)) => {
                let seen = quota
                    .ledger
                    .as_ref()
                    .and_then(|stored| stored.ledger.seen.get(&attempt.object.key.resource));
                let is_under_seen = seen.is_some_and(|seen| version <= *seen);
                // After a change to what the quota counts, each replica lists for itself.
                !is_under_seen
                    && quota.is_shape_known_at(attempt.watched)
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
            .quotas
            .iter()
            .filter_map(|quota| quota.ledger.as_ref());
        if let Some(hold) = ledgers.flat_map(|stored| &stored.ledger.holds).next() {
            self.fail(format!("still held: {hold:?}"));
        }
        if let Some(miscount) = self.miscount() {
            self.fail(miscount);
        }
        let mut live = self.replicas.iter().filter(|replica| replica.alive);
        if live.any(|replica| {
            !replica.manager.is_drained() || replica.manager.tick_interval().is_some()
        }) {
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
            for (
                quota,
                ModelQuota {
                    uid, used, spec, ..
                },
            ) in self.state.quotas.iter().enumerate()
            {
                let tracked = cache.quota(uid).unwrap();
                let by_team = self.state.usage_by_team(quota);
                let mut totals = vec![(tracked.used(), used)];
                if spec.shares.is_some() {
                    let counted = Team::ALL.map(|team| tracked.members().of(&team.member()));
                    totals.extend(counted.into_iter().zip(&by_team));
                }
                for (counted, used) in totals {
                    if !counted.covers(used) || !used.covers(counted) {
                        return Some(format!(
                            "replica {index} counts {counted} in {uid:?}, which has {used}"
                        ));
                    }
                }
            }
        }
        None
    }
}

fn broken_rule(
    quota: &ModelQuota,
    usage: &[ResourceList; 3],
    team: Team,
    growth: &ResourceList,
    has_replacements: bool,
) -> Option<String> {
    let mut excused = Excused::default();
    for Excused { all, unreserved } in quota.excused.values() {
        excused.all.add(all);
        excused.unreserved.add(unreserved);
    }
    growth.names().find_map(|name| {
        let rule = broken_by(quota, usage, team, name, &excused, has_replacements)?;
        let used = usage.each_ref().map(|used| used.amount(name).to_string());
        let grants = Vec::from_iter(
            quota
                .grants()
                .iter()
                .map(|it| format!("{} {}", it.phase, it.grant.hard)),
        );
        Some(format!(
            "{rule}: {team:?} took {name} to {used:?}, with {} and grants {grants:?}",
            quota.quota.hard()
        ))
    })
}

/// The design's three rules, written apart from the code that keeps them. They are the ceilings,
/// which include the surge and the grants.
fn broken_by(
    quota: &ModelQuota,
    usage: &[ResourceList; 3],
    team: Team,
    name: &ResourceName,
    excused: &Excused,
    has_replacements: bool,
) -> Option<&'static str> {
    let shares = quota.in_force().shares.unwrap_or_default();
    let used = |team: Team| usage[team as usize].amount(name);
    let floor = |team: Team| shares.floor(team, name);
    let sum = |each: [Quantity; 3]| each[0] + each[1] + each[2];
    let surge = quota.quota.surge().amount(name);
    let granted = quota.granted(name, GrantPhase::Active);
    let hard = quota.quota.hard().amount(name) + granted + surge + excused.unreserved.amount(name);
    let draining = quota.granted(name, GrantPhase::Draining);
    let ended = quota.granted(name, GrantPhase::Ended);

    if sum(Team::ALL.map(used)) > hard + draining + ended {
        return Some("overrun");
    }
    let cap = shares.cap(team, name);
    if cap.is_some_and(|cap| used(team) > cap + surge + excused.all.amount(name)) {
        return Some("cap passed");
    }
    let is_past_floor = used(team) > floor(team) + excused.unreserved.amount(name);
    let committed = sum(Team::ALL.map(|team| used(team).max(floor(team))));
    // Only replacements may use what is draining.
    let ceiling = if has_replacements {
        hard + draining
    } else {
        hard
    };
    (is_past_floor && committed > ceiling).then_some("floor taken")
}

fn held_by(quota: &ModelQuota, replica: usize) -> ResourceList {
    let hold = quota
        .ledger
        .as_ref()
        .and_then(|stored| stored.ledger.holds.get(&replica.to_string()));
    hold.map(|hold| hold.amount.clone()).unwrap_or_default()
}
