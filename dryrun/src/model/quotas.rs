//! The quotas of the model cluster, and their usage.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;

use kquota_evaluators::{
    Demand, Footprint, Quota, QuotaKind, Refusal, ResourceList, ResourceName, demands,
};

use super::{Environment, Expansion, WrittenQuota};
use crate::input::Phase;

/// One of [`Quotas`], and the same quota in any clone of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QuotaId(usize);

#[derive(Clone)]
pub(crate) struct QuotaUsage<'a> {
    pub id: QuotaId,
    pub quota: &'a Quota,
    /// `None` for one that is only proposed. That counts, and never refuses.
    pub written: Option<WrittenQuota<'a>>,
    pub used: ResourceList,
    /// What was used before the input.
    pub before: ResourceList,
    /// The most that the hooks before the ordinary objects took it to.
    pub early_peak: ResourceList,
    /// The most that anything later took it to on the way, which may be more than stays `used`.
    pub late_peak: ResourceList,
    /// Whether it counted anything of the input.
    pub applied: bool,
    /// The resources that some pod of the input left out, although this quota demands them.
    pub unspecified: BTreeSet<ResourceName>,
}

#[derive(Clone)]
pub(crate) struct Quotas<'a> {
    all: Vec<QuotaUsage<'a>>,
    /// In the order in which refusals are reported.
    by_namespace: HashMap<&'a str, Vec<QuotaId>>,
    exempt: BTreeSet<&'a str>,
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

impl QuotaUsage<'_> {
    /// Whether it is real, and denies what does not fit.
    pub(crate) fn can_refuse(&self) -> bool {
        self.written.is_some() && self.quota.is_enforced()
    }

    /// The least `hard` with which nothing is refused on the way.
    pub(crate) fn peak(&self) -> ResourceList {
        let mut peak = self.used.clone();
        peak.raise_to(&self.early_peak);
        peak.raise_to(&self.late_peak);
        peak
    }

    /// Whether it does not exist until the release's ordinary objects are applied.
    fn comes_with_release(&self) -> bool {
        self.written.is_some_and(|written| {
            written.earlier.is_none() && written.manifest.delivery.follows_early_hooks()
        })
    }

    /// Its kind, namespace and name.
    pub(crate) fn name(&self) -> String {
        match self.written {
            Some(written) => written.manifest.id.to_string(),
            None => self.quota.name().to_string(),
        }
    }

    /// Whether the input changes it in a live cluster.
    pub(crate) fn is_changed(&self) -> bool {
        self.written.is_some_and(|written| written.is_changed)
    }

    /// Whether kquota enforces it, and neither Kubernetes nor OpenShift.
    pub(crate) fn is_cluster_quota(&self) -> bool {
        let is_foreign = self
            .written
            .is_some_and(|written| written.body.foreign.is_some());
        self.quota.name().kind == QuotaKind::ClusterQuota && !is_foreign
    }

    /// What so many objects together use of it.
    pub(crate) fn share<'o>(
        &self,
        objects: impl IntoIterator<Item = &'o Footprint>,
    ) -> ResourceList {
        let mut total = ResourceList::default();
        for object in objects {
            total.add(&self.share_of(object));
        }
        total
    }

    pub(crate) fn share_of(&self, object: &Footprint) -> ResourceList {
        self.quota.share(&object.cost, &object.labels)
    }
}

impl<'a> Quotas<'a> {
    /// Those of the environment, and then the `proposed` ones.
    pub(crate) fn new(environment: &Environment<'a>, proposed: &'a [Quota]) -> Self {
        let mut quotas = Self {
            all: Vec::new(),
            by_namespace: HashMap::new(),
            exempt: environment.exempt.clone(),
            are_enforced: false,
            awaits_release: false,
        };
        let namespaces: Vec<_> = environment
            .namespaces
            .keys()
            .map(|name| (*name, environment.marks_of(name)))
            .collect();
        for written in environment.quotas.values() {
            let covered = match &written.manifest.id.namespace {
                Some(namespace) => vec![namespace.as_str()],
                None => {
                    let all = namespaces.iter();
                    let selected = all.filter(|(name, marks)| written.body.covers(name, marks));
                    selected.map(|(name, _)| *name).collect()
                }
            };
            quotas.add(&written.body.quota, Some(*written), &covered);
        }
        for quota in proposed {
            quotas.add(quota, None, quota.name().namespace.as_deref().as_slice());
        }
        for covering in quotas.by_namespace.values_mut() {
            covering.sort_by_key(|id| quotas.all[id.0].quota.name());
        }
        quotas
    }

    fn add(&mut self, quota: &'a Quota, written: Option<WrittenQuota<'a>>, namespaces: &[&'a str]) {
        let id = QuotaId(self.all.len());
        self.all.push(QuotaUsage {
            id,
            quota,
            written,
            used: ResourceList::default(),
            before: ResourceList::default(),
            early_peak: ResourceList::default(),
            late_peak: ResourceList::default(),
            applied: false,
            unspecified: BTreeSet::new(),
        });
        for namespace in namespaces {
            self.by_namespace.entry(namespace).or_default().push(id);
        }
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

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut QuotaUsage<'a>> {
        self.all.iter_mut()
    }

    pub(crate) fn covering(&self, namespace: &str) -> impl Iterator<Item = &QuotaUsage<'a>> {
        self.by_namespace
            .get(namespace)
            .into_iter()
            .flatten()
            .map(|id| &self[*id])
    }

    /// Those that cover any of these objects, and those that are not simply the cluster's.
    pub(crate) fn relevant_to(&self, objects: &[Expansion]) -> BTreeSet<QuotaId> {
        let namespaces: BTreeSet<_> = objects.iter().map(Expansion::namespace).collect();
        let covering = namespaces.into_iter().flat_map(|name| self.covering(name));
        let given = self.iter().filter(|usage| {
            let written = usage.written;
            written.is_none_or(|written| written.is_changed || written.manifest.place.is_some())
        });
        covering.chain(given).map(|usage| usage.id).collect()
    }

    pub(crate) fn covers(&self, namespace: &str) -> bool {
        self.by_namespace.contains_key(namespace)
    }

    /// The quotas that are asked about a namespace's requests. Kubernetes' own quota knows no
    /// exemptions.
    pub(crate) fn asked(&self, namespace: &str) -> impl Iterator<Item = &QuotaUsage<'a>> {
        let is_exempt = self.exempt.contains(namespace);
        self.covering(namespace)
            .filter(move |usage| !is_exempt || !usage.is_cluster_quota())
    }

    /// Whether a quota counts the namespace, and is never asked about it.
    pub(crate) fn only_counts(&self, namespace: &str) -> bool {
        self.asked(namespace).count() < self.covering(namespace).count()
    }

    /// Creates an object, or replaces `old` with it.
    pub(crate) fn admit(
        &mut self,
        namespace: &str,
        new: &Footprint,
        old: Option<&Footprint>,
    ) -> Result<(), Refusal> {
        let mut asked = demands(
            self.asked(namespace).map(|usage| (usage.id, usage.quota)),
            new,
            old,
        );
        for demand in &asked {
            if let Some(Refusal::MustSpecify { missing, .. }) = &demand.unspecified {
                self.all[demand.key.0]
                    .unspecified
                    .extend(missing.iter().map(|(name, _)| name.clone()));
            }
        }
        self.note_applied(namespace, new);

        asked.retain(|demand| self.refuses(&self[demand.key]));
        if let Some((_, refusal)) = Demand::first_refusal(&asked, |id| &self[*id].used) {
            return Err(refusal);
        }
        if let Some(old) = old {
            self.release(namespace, old, 1);
        }
        self.charge(namespace, new, 1);
        Ok(())
    }

    /// How many more times all of `objects` fit together.
    pub(crate) fn room_for(&self, namespace: &str, objects: &[&Footprint]) -> u64 {
        let refusing = self.asked(namespace).filter(|usage| self.refuses(usage));
        let times = refusing.map(|usage| {
            usage
                .quota
                .room(&usage.used)
                .times(&usage.share(objects.iter().copied()))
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
        self.update(namespace, |usage| {
            usage.applied |= usage.quota.matches(&object.cost, &object.labels);
        });
    }

    pub(crate) fn charge(&mut self, namespace: &str, object: &Footprint, count: u64) {
        self.update(namespace, |usage| {
            usage.used.add(&usage.share_of(object).times(count));
            // In-tree quota keeps its total in the object's status, and messages show it as it
            // comes back from there.
            usage.used = usage.used.map(|_, total| total.stored());
        });
    }

    pub(crate) fn release(&mut self, namespace: &str, object: &Footprint, count: u64) {
        self.update(namespace, |usage| {
            usage.used.subtract(&usage.share_of(object).times(count));
        });
    }

    fn refuses(&self, usage: &QuotaUsage) -> bool {
        self.are_enforced
            && usage.can_refuse()
            && !(self.awaits_release && usage.comes_with_release())
    }

    fn update(&mut self, namespace: &str, mut change: impl FnMut(&mut QuotaUsage)) {
        for id in self.by_namespace.get(namespace).into_iter().flatten() {
            change(&mut self.all[id.0]);
        }
    }
}
