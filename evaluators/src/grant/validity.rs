//! Which of a quota's grants are valid.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use crate::{Grant, Headroom, Member, Quota, ResourceList, ResourceName, Shares};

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
    bytes: usize,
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
    /// Judges grants that have not ended by the time `from`, and gives the result for each, in order.
    /// Where two cannot both be valid, the earlier one is.
    pub fn judge(
        quota: &'a Quota,
        grants: &[&'a Grant],
        from: Timestamp,
    ) -> Vec<Result<(), InvalidGrant>> {
        let mut schedule = Self {
            quota: quota.without_grants(),
            from,
            valid: Vec::new(),
            bytes: 0,
        };
        // A floor may rest on what another grant adds, so floors come last. Only an owner can add to
        // `hard`, and a lead must not crowd that out.
        let mut ordered: Vec<_> = grants.iter().enumerate().collect();
        ordered.sort_by_key(|(_, it)| (!it.hard.covers(it.floor()), it.hard.is_empty()));

        let mut results = BTreeMap::new();
        for (index, grant) in ordered {
            results.insert(index, schedule.add(grant));
        }
        results.into_values().collect()
    }

    fn add(&mut self, grant: &'a Grant) -> Result<(), InvalidGrant> {
        self.check_names(grant)?;
        if let Some(member) = &grant.member {
            let shares = self.quota.shares().ok_or(InvalidGrant::NoShares)?;
            self.check_floors(grant, shares, &member.name)?;
        }
        let bytes = self.bytes + size_of_json(grant);
        if bytes > MOST_BYTES {
            return Err(InvalidGrant::TooMany);
        }
        self.bytes = bytes;
        self.valid.push(grant);
        Ok(())
    }

    fn check_names(&self, grant: &Grant) -> Result<(), InvalidGrant> {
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
    fn check_floors(
        &self,
        grant: &Grant,
        shares: &Shares,
        member: &Member,
    ) -> Result<(), InvalidGrant> {
        if grant.floor().is_empty() {
            return Ok(());
        }
        let start = grant.begins().max(self.from);
        // For each time, the grants that begin and those that end.
        let mut changes = BTreeMap::from([(start, (vec![grant], Vec::new()))]);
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
            let floor = shares.floor(member).plus(&sums.floor);
            let floor = Headroom::new(&cap, &floor.only_in(grant.floor())).overdrawn();
            if !floor.is_empty() {
                let cap = cap.only_in(&floor);
                return Err(InvalidGrant::FloorAboveCap { floor, cap, at });
            }
        }
        Ok(())
    }
}

pub(super) fn size_of_json(grant: &Grant) -> usize {
    serde_json::to_vec(grant).map_or(MOST_BYTES, |json| json.len())
}
