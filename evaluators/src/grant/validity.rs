//! Which of a quota's grants are valid.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use crate::{Grant, Headroom, Member, Quota, ResourceList, ResourceName};

/// The most bytes of JSON that a quota's grants may take together. Its status must stay within the
/// limit of etcd.
pub(super) const MOST_BYTES: usize = 32 << 10;

/// Why a grant is not in force, and will not be.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InvalidGrant {
    /// Its spec cannot be read.
    #[error("{0}")]
    Spec(String),
    /// Its quota does not exist, or is invalid itself.
    #[error("spec.quota: no valid ClusterQuota is named {0}")]
    UnknownQuota(String),
    /// It names a resource that its quota does not.
    #[error("{field}: the quota has no limit on {name}{}", use_instead(.known_as.as_ref()))]
    UnknownResource {
        /// The list that has the name.
        field: &'static str,
        /// The name.
        name: ResourceName,
        /// The quota's own name for the same resource.
        known_as: Option<ResourceName>,
    },
    /// It names a member of a quota without shares.
    #[error("spec.member: the quota has no shares, and so no members")]
    NoShares,
    /// Its end had passed when it was made.
    #[error("spec.notAfter: {0} had passed already")]
    AlreadyEnded(Timestamp),
    /// At some time in its term, the floors would not fit.
    #[error("spec.member.floor: the floors would sum to {floors}, above {hard}{}; add to spec.hard too", from(*.at))]
    FloorsAboveHard {
        /// The sum of the floors.
        floors: ResourceList,
        /// The limits then in force.
        hard: ResourceList,
        /// When, unless it is so from the start.
        at: Option<Timestamp>,
    },
    /// At some time in its term, its member could not reach its floor.
    #[error("spec.member.floor: the floor would be {floor}, above the cap of {cap}{}; add to spec.member.hard too", from(*.at))]
    FloorAboveCap {
        /// The member's floor.
        floor: ResourceList,
        /// The member's cap.
        cap: ResourceList,
        /// When, unless it is so from the start.
        at: Option<Timestamp>,
    },
    /// The quota's record is full.
    #[error("the quota's grants would pass {} KiB together; delete some", MOST_BYTES >> 10)]
    TooMany,
}

fn use_instead(name: Option<&ResourceName>) -> String {
    name.map_or(String::new(), |name| format!("; use {name}"))
}

fn from(time: Option<Timestamp>) -> String {
    time.map_or(String::new(), |time| format!(", from {time}"))
}

impl InvalidGrant {
    /// The cause as one CamelCase word, which programs may rely on.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Spec(_) => "InvalidSpec",
            Self::UnknownQuota(_) => "UnknownQuota",
            Self::UnknownResource { .. } => "UnknownResource",
            Self::NoShares => "NoShares",
            Self::AlreadyEnded(_) => "AlreadyEnded",
            Self::FloorsAboveHard { .. } => "FloorsAboveHard",
            Self::FloorAboveCap { .. } => "FloorAboveCap",
            Self::TooMany => "TooManyGrants",
        }
    }
}

/// The valid grants of one quota, from some time on.
pub struct Schedule<'a> {
    quota: &'a Quota,
    from: Timestamp,
    valid: Vec<&'a Grant>,
}

/// What some grants add to `hard`, to all floors, and to one member's floor and cap.
#[derive(Default)]
struct Sums {
    hard: ResourceList,
    floors: ResourceList,
    floor: ResourceList,
    cap: ResourceList,
}

impl Sums {
    fn change(&mut self, grant: &Grant, member: &Member, by: fn(&mut ResourceList, &ResourceList)) {
        by(&mut self.hard, &grant.hard);
        by(&mut self.floors, grant.floor());
        if grant.member_name() == Some(member) {
            by(&mut self.floor, grant.floor());
            by(&mut self.cap, grant.cap());
        }
    }
}

impl<'a> Schedule<'a> {
    /// Judges grants that have not ended by the time `from`: those that are `recorded` as valid, and
    /// some `new` ones. The results are in that order. Where two cannot both be valid, the earlier is.
    pub fn judge(
        quota: &'a Quota,
        recorded: &[&'a Grant],
        new: &[&'a Grant],
        from: Timestamp,
    ) -> Vec<Result<(), InvalidGrant>> {
        let mut schedule = Self {
            quota: quota.without_grants(),
            from,
            valid: Vec::new(),
        };
        let grants = [recorded, new].concat();
        let mut results: Vec<_> = grants.iter().map(|it| schedule.check_names(it)).collect();
        limit_size(&grants, &mut results);

        let mut with_floors = Vec::new();
        for (index, &grant) in grants.iter().enumerate() {
            match results[index] {
                Ok(()) if grant.floor().is_empty() => schedule.valid.push(grant),
                Ok(()) => with_floors.push((index, grant)),
                Err(_) => {}
            }
        }
        // A floor may rest on what a later grant adds, so floors are first tried together.
        let of_recorded = with_floors.partition_point(|(index, _)| *index < recorded.len());
        for count in [with_floors.len(), of_recorded] {
            let together = with_floors[..count].iter().map(|(_, grant)| *grant);
            if schedule.add(&Vec::from_iter(together)).is_ok() {
                with_floors.drain(..count);
                break;
            }
        }
        for (index, grant) in with_floors {
            results[index] = schedule.add(&[grant]);
        }
        results
    }

    /// Adds all of these grants if their floors fit, and otherwise none.
    fn add(&mut self, grants: &[&'a Grant]) -> Result<(), InvalidGrant> {
        let earlier = self.valid.len();
        self.valid.extend(grants);
        let result = grants.iter().try_for_each(|it| self.check_floors(it));
        if result.is_err() {
            self.valid.truncate(earlier);
        }
        result
    }

    fn check_names(&self, grant: &Grant) -> Result<(), InvalidGrant> {
        if grant.member.is_some() && self.quota.shares().is_none() {
            return Err(InvalidGrant::NoShares);
        }
        let in_hard: Vec<_> = self.quota.hard().names().collect();
        let mut limited = in_hard.clone();
        limited.extend(self.quota.limits().iter().map(|limit| &limit.name));
        let lists = [
            ("spec.hard", &grant.hard, &in_hard),
            ("spec.member.floor", grant.floor(), &in_hard),
            ("spec.member.hard", grant.cap(), &limited),
        ];
        for (field, amounts, known) in lists {
            if let Some(name) = amounts.names().find(|name| !known.contains(name)) {
                let same = known.iter().find(|it| it.canonical() == name.canonical());
                return Err(InvalidGrant::UnknownResource {
                    field,
                    name: name.clone(),
                    known_as: same.copied().cloned(),
                });
            }
        }
        Ok(())
    }

    /// Tests the floors at the start of the grant's term, and whenever another begins or ends in it.
    fn check_floors(&self, grant: &Grant) -> Result<(), InvalidGrant> {
        let (Some(shares), Some(member)) = (self.quota.shares(), grant.member_name()) else {
            return Ok(());
        };
        let start = grant.begins().max(self.from);
        // For each time, the grants that begin and those that end.
        let mut changes = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for other in self.valid.iter().filter(|other| other.ends() > start) {
            let begins = other.begins().max(start);
            changes.entry(begins).or_default().0.push(*other);
            changes.entry(other.ends()).or_default().1.push(*other);
        }

        let mut sums = Sums::default();
        for (&time, (beginning, ending)) in changes.range(..grant.ends()) {
            for other in beginning {
                sums.change(other, member, ResourceList::add);
            }
            for other in ending {
                sums.change(other, member, ResourceList::subtract);
            }
            let at = (time > start).then_some(time);

            let hard = self.quota.hard().plus(&sums.hard);
            let floors = shares.floors().plus(&sums.floors).only_in(grant.floor());
            let floors = Headroom::new(&hard, &floors).overdrawn();
            if !floors.is_empty() {
                let hard = hard.only_in(&floors);
                return Err(InvalidGrant::FloorsAboveHard { floors, hard, at });
            }

            let cap = shares.cap(member);
            let cap = cap.plus(&sums.cap.only_in(cap));
            let floor = shares
                .floor(member)
                .plus(&sums.floor)
                .only_in(grant.floor());
            let (floor, cap) = above_cap(&floor, &cap);
            // A tenant's view does not have another member's cap.
            if !floor.is_empty() && *member != Member::other() {
                return Err(InvalidGrant::FloorAboveCap { floor, cap, at });
            }
        }
        Ok(())
    }
}

/// The entries of a floor that are above the cap under any name of their resource, and those of the cap.
fn above_cap(floor: &ResourceList, cap: &ResourceList) -> (ResourceList, ResourceList) {
    let mut above = (ResourceList::default(), ResourceList::default());
    for (name, amount) in floor.iter() {
        for (capped, limit) in cap.iter() {
            if capped.canonical() == name.canonical() && amount > limit {
                above.0.set(name, amount);
                above.1.set(capped, limit);
            }
        }
    }
    above
}

/// Refuses the grants that the record has no room for. Only an owner can add to `hard`, and a lead
/// must not crowd that out.
fn limit_size(grants: &[&Grant], results: &mut [Result<(), InvalidGrant>]) {
    let mut all: Vec<_> = grants
        .iter()
        .zip(results)
        .filter(|(_, result)| result.is_ok())
        .collect();
    all.sort_by_key(|(grant, _)| grant.hard.is_empty());
    let mut bytes = 0;
    for (grant, result) in all {
        bytes += size_of_json(grant);
        if bytes > MOST_BYTES {
            *result = Err(InvalidGrant::TooMany);
        }
    }
}

pub(super) fn size_of_json(grant: &Grant) -> usize {
    serde_json::to_vec(grant).map_or(MOST_BYTES, |json| json.len())
}
