//! The figures of one suggested quota.
//!
//! A member's floor holds what it runs now. `hard` holds all floors, with every autoscaler at its
//! maximum and every ResourceQuota full, and then the spare. So each member can grow that far at once.

use std::collections::BTreeMap;

use kquota_api::MOST_NAMED_MEMBERS;
use kquota_dryrun::SurveyedNamespace;
use kquota_evaluators::{Member, Quantity, ResourceList, Shares, largest_fraction};
use kquota_workloads::Outlook;

use super::round::round_up;

/// The quota for the namespaces that have one value of a label.
pub(super) struct Budget<'a> {
    pub label: &'a str,
    pub value: &'a str,
    pub shares_by: &'a str,
    pub spare: u16,
    pub namespaces: Vec<&'a SurveyedNamespace>,
    pub members: BTreeMap<Member, Share<'a>>,
    pub needs: Needs,
    /// What the rounding of floors adds to the needs.
    pub for_floors: ResourceList,
    /// Empty if nothing is used or allowed.
    pub hard: ResourceList,
    pub surge: ResourceList,
}

/// One member's part.
#[derive(Default)]
pub(super) struct Share<'a> {
    pub namespaces: Vec<&'a SurveyedNamespace>,
    pub needs: Needs,
    pub floor: ResourceList,
}

/// What some namespaces need. The parts add up.
#[derive(Default)]
pub(super) struct Needs {
    pub used: ResourceList,
    pub outlook: Outlook,
    /// What ResourceQuotas allow beyond the rest.
    pub allowed: ResourceList,
}

impl Needs {
    fn add(&mut self, namespace: &SurveyedNamespace) {
        let needed = namespace.used.plus(&namespace.outlook.under_hard());
        self.used.add(&namespace.used);
        self.outlook.add(&namespace.outlook);
        self.allowed.add(&namespace.allowed.beyond(&needed));
    }

    /// What the workloads take while nothing scales or rolls out.
    fn at_rest(&self) -> ResourceList {
        [&self.used, &self.outlook.missing, &self.outlook.cron_jobs]
            .into_iter()
            .sum()
    }

    fn total(&self) -> ResourceList {
        [&self.used, &self.outlook.under_hard(), &self.allowed]
            .into_iter()
            .sum()
    }
}

impl<'a> Budget<'a> {
    pub(super) fn new(
        label: &'a str,
        value: &'a str,
        shares_by: &'a str,
        namespaces: Vec<&'a SurveyedNamespace>,
        spare: u16,
    ) -> Self {
        let shares = Shares::new(shares_by.into(), ResourceList::default(), BTreeMap::new());
        let mut needs = Needs::default();
        let mut members = BTreeMap::<_, Share>::new();
        for namespace in &namespaces {
            let share = members
                .entry(shares.member_of(&namespace.labels))
                .or_default();
            share.namespaces.push(namespace);
            share.needs.add(namespace);
            needs.add(namespace);
        }

        // A quota can name only so many members, so the largest get the floors.
        let total = needs.total();
        let mut largest: Vec<_> = members.values_mut().collect();
        largest.sort_by_cached_key(|it| {
            std::cmp::Reverse(largest_fraction(&it.needs.at_rest(), &total))
        });
        let mut for_floors = ResourceList::default();
        for share in largest.into_iter().take(MOST_NAMED_MEMBERS) {
            share.floor = rounded(&share.needs.at_rest());
            for_floors.add(&share.floor.beyond(&share.needs.total()));
        }

        let with_spare =
            |amount: Quantity| amount.scaled(100.into(), (100 + u64::from(spare)).into());
        let hard = rounded(&total.plus(&for_floors).map(|_, amount| with_spare(amount)));
        Self {
            label,
            value,
            shares_by,
            spare,
            surge: rounded(&needs.outlook.surge.plus(&needs.outlook.stopping)).only_in(&hard),
            hard,
            for_floors,
            needs,
            members,
            namespaces,
        }
    }

    /// The most that a namespace could use, if no other grew.
    pub(super) fn most_for(&self, namespace: &SurveyedNamespace) -> ResourceList {
        let mut taken = ResourceList::default();
        for share in self.members.values() {
            let mut held = share.needs.used.clone();
            if share.namespaces.iter().any(|it| it.name == namespace.name) {
                held.subtract(&namespace.used);
            } else {
                held.raise_to(&share.floor);
            }
            taken.add(&held);
        }
        self.hard.beyond(&taken)
    }
}

/// Without the resources of which there is none: a limit of zero would stop their first user.
fn rounded(amounts: &ResourceList) -> ResourceList {
    let mut rounded = amounts.map(round_up);
    rounded.retain(|_, amount| amount.is_positive());
    rounded
}
