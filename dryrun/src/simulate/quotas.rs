//! The quotas of the model cluster, and their usage.

use std::collections::BTreeSet;
use std::ops::Index;
use std::sync::Arc;

use kquota_evaluators::{
    ChargeContext, Demand, Footprint, Headroom, Labels, Member, Quota, Refusal, ResourceList,
};

use super::coverage::{Coverage, namespaces_of_quotas};
use super::{Environment, Expansion, Grants, QuotaId, QuotaUsage, WrittenQuota};
use crate::input::Phase;

#[derive(Clone)]
pub(crate) struct Quotas<'a> {
    pub(super) all: Vec<QuotaUsage<'a>>,
    pub(super) coverage: Arc<Coverage<'a>>,
    exempt: BTreeSet<&'a str>,
    pub(super) context: Arc<ChargeContext>,
    /// Until then they only count.
    are_enforced: bool,
    /// Whether the hooks are running that come before the quotas which the release brings.
    awaits_release: bool,
}

impl<'a> Index<QuotaId> for Quotas<'a> {
    type Output = QuotaUsage<'a>;

    fn index(&self, id: QuotaId) -> &Self::Output {
        &self.all[id.0]
    }
}

impl<'a> Quotas<'a> {
    /// Those of the environment with their `grants`, and then the `proposed` ones.
    pub(crate) fn new(
        environment: &Environment<'a>,
        grants: &'a Grants,
        proposed: &'a [Quota],
    ) -> Self {
        let mut quotas = Self {
            all: Vec::new(),
            coverage: Arc::default(),
            exempt: environment.exempt.clone(),
            context: environment.charge_context().into(),
            are_enforced: false,
            awaits_release: false,
        };
        let mut coverage = Coverage::default();
        let covered = namespaces_of_quotas(environment);
        for (written, namespaces) in environment.quotas.values().zip(covered) {
            let quota = grants
                .of(written)
                .map_or(&written.body.quota, |it| &it.in_force);
            let whole = quotas.add(quota, Some(*written));
            let shares = quota.shares();
            if let Some(shares) = shares {
                quotas.all[whole.0].idle_elsewhere = shares.floors().clone();
            }
            for namespace in namespaces {
                coverage.add(namespace, whole);
                if let Some(shares) = shares {
                    let member = shares.member_of(&environment.marks_of(namespace).labels);
                    coverage.add(namespace, quotas.add_part(whole, member));
                }
            }
        }
        for quota in proposed {
            let id = quotas.add(quota, None);
            if let Some(namespace) = &quota.name().namespace {
                coverage.add(namespace, id);
            }
        }
        coverage.finish(&quotas.all);
        quotas.coverage = coverage.into();
        quotas
    }

    fn add(&mut self, quota: &'a Quota, written: Option<WrittenQuota<'a>>) -> QuotaId {
        let id = QuotaId(self.all.len());
        self.all
            .push(QuotaUsage::new(id, quota, written, self.context.clone()));
        id
    }

    /// Returns the member's part, which is added unless the quota has it already.
    fn add_part(&mut self, whole: QuotaId, member: Member) -> QuotaId {
        let next = QuotaId(self.all.len());
        let usage = &mut self.all[whole.0];
        let id = *usage.parts.entry(member.clone()).or_insert(next);
        if id == next {
            let mut part = QuotaUsage::new(id, usage.quota, usage.written, self.context.clone());
            part.member = Some(member);
            part.whole = whole;
            usage.idle_elsewhere.subtract(part.floor());
            self.all.push(part);
        }
        id
    }

    pub(crate) fn context(&self) -> &ChargeContext {
        &self.context
    }

    pub(crate) fn enforce(&mut self) {
        self.are_enforced = true;
    }

    /// Says whether the quotas that the release brings are still to come.
    pub(crate) fn await_release(&mut self, awaits: bool) {
        self.awaits_release = awaits;
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &QuotaUsage<'a>> {
        self.all.iter()
    }

    /// Without the members' parts.
    pub(crate) fn wholes(&self) -> impl Iterator<Item = &QuotaUsage<'a>> {
        self.iter().filter(|usage| usage.member.is_none())
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut QuotaUsage<'a>> {
        self.all.iter_mut()
    }

    pub(crate) fn covering(&self, namespace: &str) -> impl Iterator<Item = &QuotaUsage<'a>> {
        self.coverage.of(namespace).iter().map(|id| &self[*id])
    }

    /// Those that cover the namespace, and may count an object that has one of these sets of labels.
    pub(crate) fn selecting<'l>(
        &self,
        namespace: &str,
        labels: impl IntoIterator<Item = &'l Labels>,
    ) -> Vec<&QuotaUsage<'a>> {
        let ids = self.coverage.selecting(namespace, labels);
        ids.into_iter().map(|id| &self[id]).collect()
    }

    pub(crate) fn is_covered_by(&self, namespace: &str, quota: QuotaId) -> bool {
        self.coverage.position(namespace, quota).is_some()
    }

    /// Those that cover any of these objects, and those that are not simply the cluster's.
    pub(crate) fn relevant_to(&self, objects: &[Expansion]) -> BTreeSet<QuotaId> {
        let namespaces: BTreeSet<_> = objects.iter().map(Expansion::namespace).collect();
        let covering = namespaces.into_iter().flat_map(|name| self.covering(name));
        let given = self.iter().filter(|usage| {
            let written = usage.written;
            written.is_none_or(|written| {
                written.checks_all_workloads || written.manifest.place.is_some()
            })
        });
        covering.chain(given).map(|usage| usage.id).collect()
    }

    pub(crate) fn covers(&self, namespace: &str) -> bool {
        !self.coverage.of(namespace).is_empty()
    }

    /// Those of [`Quotas::selecting`] that are asked about the namespace's requests.
    pub(crate) fn asked<'l>(
        &self,
        namespace: &str,
        labels: impl IntoIterator<Item = &'l Labels>,
    ) -> std::vec::IntoIter<&QuotaUsage<'a>> {
        let mut selecting = self.selecting(namespace, labels);
        // Kubernetes' own quota knows no exemptions.
        if self.exempt.contains(namespace) {
            selecting.retain(|usage| !usage.is_cluster_quota());
        }
        selecting.into_iter()
    }

    /// Whether a quota counts the namespace, and is never asked about it.
    pub(crate) fn only_counts(&self, namespace: &str) -> bool {
        self.exempt.contains(namespace)
            && self.covering(namespace).any(QuotaUsage::is_cluster_quota)
    }

    /// Creates an object, or replaces `old` with it.
    pub(crate) fn admit(
        &mut self,
        namespace: &str,
        new: &Footprint,
        old: Option<&Footprint>,
    ) -> Result<(), Refusal> {
        let quotas = self.asked(namespace, [&new.labels]);
        let mut asked = self.demands(quotas, namespace, new, old);
        for demand in &asked {
            let missing = demand.unspecified().cloned();
            self.all[demand.key.0].unspecified.extend(missing);
        }
        self.note_applied(namespace, new);

        asked.retain(|demand| self.refuses(&self[demand.key]));
        if let Some((_, refusal)) =
            Demand::first_refusal(&asked, |it| self.headroom(it.key, namespace))
        {
            return Err(refusal);
        }
        if let Some(old) = old {
            self.release(namespace, old, 1);
        }
        self.charge(namespace, new, 1);
        Ok(())
    }

    /// Whether an enforced quota would refuse the create of this object now.
    pub(crate) fn would_refuse(&self, namespace: &str, object: &Footprint) -> bool {
        let refusing = self
            .asked(namespace, [&object.labels])
            .filter(|it| it.can_refuse());
        let asked = self.demands(refusing, namespace, object, None);
        Demand::first_refusal(&asked, |it| self.headroom(it.key, namespace)).is_some()
    }

    /// How many more times all of `objects` fit together.
    pub(crate) fn room_for(&self, namespace: &str, objects: &[&Footprint]) -> u64 {
        let asked = self.asked(namespace, objects.iter().map(|object| &object.labels));
        let refusing = asked.filter(|usage| self.refuses(usage));
        let wholes = refusing.filter(|usage| usage.member.is_none());
        let times = wholes.map(|usage| {
            let available = self.headroom(usage.id, namespace).available();
            Headroom::new(&available, ResourceList::none())
                .times(&usage.charge_of_all(objects.iter().copied()))
        });
        times.min().unwrap_or(u64::MAX)
    }

    /// What each quota uses now, for [`Quotas::note_peaks`].
    pub(crate) fn usage(&self) -> Vec<ResourceList> {
        self.all.iter().map(|usage| usage.used.clone()).collect()
    }

    /// Only what has grown `since` counts: a quota refuses nothing for what is there already.
    pub(crate) fn note_peaks(&mut self, phase: Phase, since: &[ResourceList]) {
        for (usage, before) in self.all.iter_mut().zip(since) {
            let mut grown = usage.used.clone();
            grown.retain(|name, amount| amount > before.amount(name));
            match phase {
                Phase::Before if self.awaits_release && usage.comes_with_release() => {}
                Phase::Before => usage.early_peak.raise_to(&grown),
                Phase::Main | Phase::After => usage.late_peak.raise_to(&grown),
            }
        }
    }

    pub(crate) fn forget_peaks(&mut self) {
        for usage in &mut self.all {
            usage.early_peak = ResourceList::default();
            usage.late_peak = ResourceList::default();
        }
    }

    pub(crate) fn note_applied(&mut self, namespace: &str, object: &Footprint) {
        self.update(namespace, object, |usage| {
            usage.applied |= usage.quota.matches(&object.cost, &object.labels);
        });
    }

    pub(crate) fn charge(&mut self, namespace: &str, object: &Footprint, count: u64) {
        self.update(namespace, object, |usage| {
            usage.used.add(&usage.charge_of(object).times(count));
            // In-tree quota keeps its total in the object's status, and messages show it as it
            // comes back from there.
            usage.used = usage.used.map(|_, total| total.stored());
        });
    }

    pub(crate) fn release(&mut self, namespace: &str, object: &Footprint, count: u64) {
        self.update(namespace, object, |usage| {
            usage.used.subtract(&usage.charge_of(object).times(count));
        });
    }

    fn refuses(&self, usage: &QuotaUsage) -> bool {
        self.are_enforced
            && usage.can_refuse()
            && !(self.awaits_release && usage.comes_with_release())
    }

    fn update(&mut self, namespace: &str, object: &Footprint, change: impl Fn(&mut QuotaUsage)) {
        for id in self.coverage.selecting(namespace, [&object.labels]) {
            change(&mut self.all[id.0]);
        }
    }
}
