//! What a ClusterQuota would lack for the release, under some limits.

use std::collections::BTreeMap;

use kquota_evaluators::{Headroom, Member, Quota, ResourceList};

use super::needs::Needs;
use crate::Level;
use crate::simulate::QuotaUsage;

/// By how much the limits would have to be raised.
#[derive(Default)]
pub(super) struct Lack<'a> {
    pub hard: ResourceList,
    pub caps: BTreeMap<&'a Member, ResourceList>,
}

/// What the release asks of one ClusterQuota.
pub(super) struct Request<'a> {
    needs: &'a Needs<'a>,
    whole: &'a QuotaUsage<'a>,
    level: Level,
    /// The quota or the parts that the release is charged to, each with those charges.
    charged: Vec<(&'a QuotaUsage<'a>, ResourceList)>,
}

impl Lack<'_> {
    /// Raises each amount to at least that of `other`, less what is `spared`.
    pub(super) fn raise_to(&mut self, other: Self, spared: &ResourceList) {
        self.hard.raise_to(&other.hard.beyond(spared));
        for (member, cap) in other.caps {
            let cap = cap.beyond(spared);
            if !cap.is_empty() {
                self.caps.entry(member).or_default().raise_to(&cap);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.hard.is_empty() && self.caps.is_empty()
    }

    /// The most that any of the limits lacks.
    pub(super) fn most(&self) -> ResourceList {
        let mut most = self.hard.clone();
        for cap in self.caps.values() {
            most.raise_to(cap);
        }
        most
    }
}

impl<'a> Request<'a> {
    pub(super) fn new(needs: &'a Needs<'a>, whole: &'a QuotaUsage<'a>, level: Level) -> Self {
        let quotas = needs.quotas;
        let mut charged = BTreeMap::<_, ResourceList>::new();
        for holder in needs.objects.iter().filter(|it| !it.is_bystander()) {
            let namespace = holder.expansion.namespace();
            if !quotas.is_covered_by(namespace, whole.id) {
                continue;
            }
            let usage = quotas.part_for(whole.id, namespace).unwrap_or(whole);
            let charge = charged.entry(usage.id).or_default();
            charge.add(&holder.charge_of(usage));
            // A workload that is scaled to nothing still needs room at a higher level.
            let needed = &needs.of(usage.id).needed;
            charge.add(&needed.at(level).beyond(needed.at(Level::Steady)));
        }
        Self {
            needs,
            whole,
            level,
            charged: Vec::from_iter(charged.into_iter().map(|(id, it)| (&quotas[id], it))),
        }
    }

    /// What this version of the quota lacks. A resource that the release uses none of does not hold
    /// it up, and neither does `hard` within a floor.
    pub(super) fn lack_under(&self, limits: &Quota) -> Lack<'a> {
        let Self { needs, whole, .. } = *self;
        let needed = |id| needs.of(id).needed.at(self.level);
        let idle = needs.quotas.idle_floors_in(whole, limits, needed);
        let used = needs.of(whole.id).used.at(self.level);
        let lacking =
            |limits, total: &ResourceList| Headroom::new(limits, total).overdrawn().beyond(limits);
        let beside_floors = lacking(limits.hard(), &used.plus(&idle));
        let within_floors = lacking(limits.hard(), &used.beyond(limits.ended_grants()));

        let mut lack = Lack::default();
        for (usage, charge) in &self.charged {
            let beyond_floor = needed(usage.id).beyond(usage.floor_in(limits));
            lack.hard.raise_to(&within_floors.only_in(charge));
            lack.hard
                .raise_to(&beside_floors.only_in(&beyond_floor).only_in(charge));
            if let Some(member) = &usage.member {
                let cap = lacking(usage.hard_in(limits), needed(usage.id)).only_in(charge);
                lack.caps.extend((!cap.is_empty()).then_some((member, cap)));
            }
        }
        lack
    }
}
