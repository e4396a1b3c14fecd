//! The record of a quota's grants, and how it follows the QuotaGrants, the time and the usage.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::validity::{MOST_BYTES, size_of_json};
use crate::{
    Grant, GrantPhase, GrantUsage, InvalidGrant, Member, Quota, RecordedGrant, ResourceList, Rule,
    Schedule, Uid, whole_seconds,
};

/// How long a grant stays in the record once it has ended. An object can be stored for 40 s after it
/// was admitted, and may then take usage above the limits.
const LINGERING: SignedDuration = SignedDuration::from_secs(60);

/// A QuotaGrant whose spec can be read.
#[derive(Clone, Debug)]
pub struct StoredGrant {
    /// Its spec.
    pub grant: Grant,
    /// Its `metadata.uid`.
    pub uid: Uid,
    /// Its `metadata.generation`.
    pub generation: i64,
    /// Its `metadata.creationTimestamp`.
    pub created: Timestamp,
    /// Whether it is being deleted, or its status says that this generation has ended.
    pub has_ended: bool,
}

impl RecordedGrant {
    /// Whether it is from the QuotaGrant as that is now.
    fn is_from(&self, stored: &StoredGrant) -> bool {
        self.uid == stored.uid && self.generation == stored.generation
    }

    /// The time to judge it by. A replica whose clock is behind must not undo what another has done.
    fn clock(&self, now: Timestamp) -> Timestamp {
        if !Rule::GrantsKeepTheirTime.applies() {
            return now;
        }
        now.max(self.since.0)
    }

    fn in_phase(&self, phase: GrantPhase, now: Timestamp) -> Self {
        let mut entry = self.clone();
        if phase != self.phase {
            entry.phase = phase;
            entry.since = Time(whole_seconds(self.clock(now)));
        }
        entry
    }
}

/// A quota's record, with all that its next version depends on.
pub struct GrantRecord<'a> {
    /// The quota, with or without grants.
    pub quota: &'a Quota,
    /// The record that is stored.
    pub entries: &'a [RecordedGrant],
    /// The quota's usage.
    pub usage: &'a GrantUsage,
    /// The time by this replica's clock.
    pub now: Timestamp,
}

impl GrantRecord<'_> {
    /// The record once its own grants have begun and ended as their times say. It needs no QuotaGrant.
    pub fn advance(&self) -> Vec<RecordedGrant> {
        let mut next = Vec::new();
        for entry in self.entries {
            let phase = entry.grant.phase_at(entry.clock(self.now));
            match (entry.phase, phase) {
                // It has never been in force, so it has nothing to drain.
                (GrantPhase::Pending, GrantPhase::Ended) => {}
                // Whether usage is above the limits is for `follow` to find out.
                (GrantPhase::Active, GrantPhase::Ended) => {
                    next.push(entry.in_phase(GrantPhase::Draining, self.now));
                }
                (GrantPhase::Pending, phase) => next.push(entry.in_phase(phase, self.now)),
                _ => next.push(entry.clone()),
            }
        }
        let (mut next, mut over): (Vec<_>, Vec<_>) =
            next.into_iter().partition(|it| it.phase.is_scheduled());
        self.hand_over(&mut over, &next);
        next.extend(over);
        next.sort_by(|a, b| order(a).cmp(&order(b)));
        next
    }

    /// The record for these QuotaGrants, which are all that name the quota, and those that are invalid.
    pub fn follow(
        &self,
        stored: &[&StoredGrant],
    ) -> (Vec<RecordedGrant>, BTreeMap<Uid, InvalidGrant>) {
        let mut invalid = BTreeMap::new();
        let mut unended = Vec::new();
        for &stored in stored {
            if stored.grant.ends() <= stored.created {
                let why = InvalidGrant::AlreadyEnded(stored.grant.ends());
                invalid.insert(stored.uid.clone(), why);
            } else if self.scheduled(stored).is_some() {
                unended.push(stored);
            }
        }
        // No grant makes one invalid that is in the record already, or that is older.
        unended.sort_by_key(|stored| (stored.created, &stored.grant.name));
        let (recorded, new): (Vec<_>, Vec<_>) = unended.into_iter().partition(|stored| {
            let mut entries = self.entries.iter();
            entries.any(|entry| entry.phase.is_scheduled() && entry.is_from(stored))
        });
        let grants = [&recorded, &new].map(|all| Vec::from_iter(all.iter().map(|it| &it.grant)));
        let results = Schedule::judge(self.quota, &grants[0], &grants[1], self.now);

        let mut next = Vec::new();
        for (stored, result) in recorded.into_iter().chain(new).zip(results) {
            match result {
                Ok(()) => next.extend(self.scheduled(stored)),
                Err(why) => _ = invalid.insert(stored.uid.clone(), why),
            }
        }
        next.extend(self.ended_beside(&next));
        next.sort_by(|a, b| order(a).cmp(&order(b)));
        (next, invalid)
    }

    /// The entry of a grant that has not ended.
    fn scheduled(&self, stored: &StoredGrant) -> Option<RecordedGrant> {
        let earlier = self.entries.iter().find(|entry| entry.is_from(stored));
        let now = earlier.map_or(self.now, |entry| entry.clock(self.now));
        let phase = stored.grant.phase_at(now);
        if stored.has_ended || !phase.is_scheduled() {
            return None;
        }
        let new = || RecordedGrant {
            grant: stored.grant.clone(),
            uid: stored.uid.clone(),
            generation: stored.generation,
            phase,
            since: Time(whole_seconds(now)),
            excess: None,
        };
        let unchanged = earlier.filter(|entry| entry.phase == phase);
        Some(unchanged.map_or_else(new, Clone::clone))
    }

    /// The entries of the grants that have been in force, and are not among those `scheduled`.
    fn ended_beside(&self, scheduled: &[RecordedGrant]) -> Vec<RecordedGrant> {
        let limits = self.quota.with_record(scheduled);
        let goes_on = |entry: &RecordedGrant| {
            entry.phase == GrantPhase::Active
                && scheduled.iter().any(|it| order(it) == order(entry))
        };
        let mut over = self.entries.to_vec();
        over.retain(|entry| entry.phase != GrantPhase::Pending && !goes_on(entry));
        self.hand_over(&mut over, scheduled);

        // A grant that has ended drains again only for usage that no other grant accounts for.
        let active = scheduled.iter().filter(|it| it.phase == GrantPhase::Active);
        let unended = active.chain(over.iter().filter(|it| it.phase != GrantPhase::Ended));
        let with_unended = self
            .quota
            .with_grants(unended.map(|it| (&it.grant, GrantPhase::Active)));
        let drain = |entry: &RecordedGrant| match entry.phase {
            GrantPhase::Ended => self.drain(entry, &with_unended),
            _ => self.drain(entry, &limits),
        };
        let mut ended: Vec<_> = over.iter().filter_map(drain).collect();
        self.lower_excess(&mut ended, &limits);
        // Only `hard` serves anyone while it drains, so those grants stay if there are too many.
        ended.sort_by_key(|entry| entry.grant.hard.is_empty());
        let mut bytes = 0;
        ended.retain(|entry| {
            bytes += size_of_json(&entry.grant);
            bytes <= MOST_BYTES
        });
        ended
    }

    /// Never over: a grant that is extended or edited takes over from its entries that are `over`, and
    /// only the rest drains. Otherwise each edit would lend the same room once more.
    fn hand_over(&self, over: &mut Vec<RecordedGrant>, scheduled: &[RecordedGrant]) {
        let was_active = |entry: &RecordedGrant| {
            let mut earlier = self.entries.iter();
            earlier.any(|it| it.phase == GrantPhase::Active && order(it) == order(entry))
        };
        for begun in scheduled
            .iter()
            .filter(|it| it.phase == GrantPhase::Active && !was_active(it))
        {
            let mut hard = begun.grant.hard.clone();
            let mut cap = begun.grant.cap().clone();
            for RecordedGrant { grant, .. } in over.iter_mut().filter(|it| it.uid == begun.uid) {
                cancel_out(&mut grant.hard, &mut hard);
                // The member stays, since it decides which tenants are told the grant's name.
                if let Some(member) = &mut grant.member {
                    member.floor = ResourceList::default();
                    if begun.grant.member_name() == Some(&member.name) {
                        cancel_out(&mut member.hard, &mut cap);
                    }
                }
            }
        }
        over.retain(|it| !it.grant.hard.is_empty() || !it.grant.cap().is_empty());
    }

    /// Lowers what draining grants leave to the floors, as usage falls. Otherwise a lead could fill an
    /// ended grant again, by moving floors from member to member.
    fn lower_excess(&self, ended: &mut [RecordedGrant], limits: &Quota) {
        let mut unassigned = self.usage.excess(limits);
        for entry in ended {
            let is_settled = entry.phase == GrantPhase::Draining
                && self.now.duration_since(entry.since.0) >= LINGERING
                && self.usage.knows(&entry.grant);
            if is_settled && Rule::DrainedRoomIsGone.applies() {
                let earlier = entry.excess.as_ref().unwrap_or(&entry.grant.hard);
                let excess = earlier.within(&unassigned);
                unassigned.subtract(&excess);
                entry.excess = Some(excess);
            }
        }
    }

    /// The next entry of a grant that is no longer in force. `None` once it can be forgotten.
    fn drain(&self, entry: &RecordedGrant, limits: &Quota) -> Option<RecordedGrant> {
        // Unknown usage is not zero.
        let is_above = self.usage.is_above(limits, &entry.grant);
        if is_above.unwrap_or(entry.phase != GrantPhase::Ended) {
            return Some(entry.in_phase(GrantPhase::Draining, self.now));
        }
        let ended = entry.in_phase(GrantPhase::Ended, self.now);
        (self.now.duration_since(ended.since.0) < LINGERING).then_some(ended)
    }
}

/// Never over: whether room that was tested against the floors under one `record` is still tested
/// under the `next`. That needs the same floors, and no less room for them.
pub fn keeps_floors(record: &[RecordedGrant], next: &[RecordedGrant]) -> bool {
    let (floors, room) = floors_and_their_room(record);
    let (next_floors, next_room) = floors_and_their_room(next);
    floors == next_floors && next_room.covers(&room) && Rule::OtherGrantsLeaveRoomTested.applies()
}

/// What a record adds to each member's floor, and to the total that floors may reach.
fn floors_and_their_room(
    record: &[RecordedGrant],
) -> (BTreeMap<&Member, ResourceList>, ResourceList) {
    let mut floors = BTreeMap::<_, ResourceList>::new();
    let mut room = ResourceList::default();
    for RecordedGrant { grant, phase, .. } in record {
        if *phase != GrantPhase::Pending {
            room.add(&grant.hard);
        }
        if let Some(member) = grant.member_name()
            && *phase == GrantPhase::Active
            && !grant.floor().is_empty()
        {
            floors.entry(member).or_default().add(grant.floor());
        }
    }
    (floors, room)
}

/// Takes from both lists what they have in common.
fn cancel_out(one: &mut ResourceList, other: &mut ResourceList) {
    let common = one.within(other);
    one.subtract(&common);
    other.subtract(&common);
}

fn order(entry: &RecordedGrant) -> (&str, &Uid, i64) {
    (&entry.grant.name, &entry.uid, entry.generation)
}
