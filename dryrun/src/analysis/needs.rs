//! What each quota would have to be, at each level, and who needs it.

use std::collections::BTreeMap;

use kquota_evaluators::{Labels, ResourceList, ResourceName};
use kquota_workloads::WorkloadUsage;

use super::results::Needed;
use super::{Run, history};
use crate::Level;
use crate::simulate::{Expansion, QuotaId, QuotaUsage, Quotas, Record, RecordId, Role};

/// The input applied to a cluster whose quotas count and never refuse.
pub(super) struct Needs<'a> {
    /// With all that the input would use.
    pub quotas: &'a Quotas<'a>,
    /// Each object once, with its last manifest in the input, and then the bystanders.
    pub objects: Vec<Holder<'a>>,
    by_quota: BTreeMap<QuotaId, QuotaNeeds<'a>>,
}

/// An object, and what it holds.
#[derive(Clone, Copy)]
pub(super) struct Holder<'a> {
    pub expansion: &'a Expansion<'a>,
    pub record: &'a Record,
    at_peak: Option<&'a Record>,
}

pub(super) struct QuotaNeeds<'a> {
    /// Under every name of the quota that something counts.
    pub needed: Needed,
    /// The same, without the room that is kept for floors.
    pub used: Needed,
    /// What is used at rest, with all the history that piles up.
    pub piled_up: ResourceList,
    /// The surge with which all its workloads can roll out at once.
    pub surge: ResourceList,
    /// How much of the steady level is kept for floors that members do not use.
    pub kept_for_floors: ResourceList,
    /// What each object uses of it. That is worked out only if the quota is too small.
    pub consumers: Vec<(&'a Expansion<'a>, ResourceList)>,
}

/// A quota's needs while they are added up.
struct Tally<'a> {
    usage: &'a QuotaUsage<'a>,
    /// What workloads need beyond their steady state.
    extra: Needed,
    surge: ResourceList,
    history: ResourceList,
    consumers: Option<Vec<(&'a Expansion<'a>, ResourceList)>>,
}

impl<'a> Needs<'a> {
    pub(super) fn new(run: &'a Run<'a>) -> Self {
        let quotas = &run.unlimited.cluster.quotas;
        let objects = holders(run);
        let mut tallies: BTreeMap<_, _> = quotas
            .iter()
            .map(|usage| (usage.id, Tally::new(usage)))
            .collect();
        for holder in &objects {
            for usage in quotas.selecting(holder.expansion.namespace(), holder.labels()) {
                if let Some(tally) = tallies.get_mut(&usage.id)
                    && holder.concerns(usage)
                {
                    tally.add(holder);
                }
            }
        }
        for helm in &run.release.helm {
            for usage in quotas.covering(helm.namespace) {
                if let Some(tally) = tallies.get_mut(&usage.id) {
                    tally
                        .history
                        .add(&usage.charge_of(&helm.secret).times(helm.still_to_come()));
                }
            }
        }
        let by_quota = tallies
            .into_iter()
            .map(|(id, tally)| (id, tally.finish(run)));
        let mut needs = Self {
            quotas,
            objects,
            by_quota: by_quota.collect(),
        };
        for whole in quotas
            .wholes()
            .filter(|usage| usage.quota.shares().is_some())
        {
            needs.add_idle_floors(whole);
        }
        needs
    }

    fn add_idle_floors(&mut self, whole: &QuotaUsage) {
        let at_levels =
            Level::ALL.map(|level| self.idle_floors(whole, |part| part.needed.at(level)));
        let with_history = self.idle_floors(whole, |part| &part.piled_up);
        let Some(needs) = self.by_quota.get_mut(&whole.id) else {
            return;
        };
        needs.piled_up.add(&with_history);
        for (level, idle) in Level::ALL.into_iter().zip(at_levels) {
            needs.needed.at_mut(level).add(&idle);
            if level == Level::Steady {
                needs.kept_for_floors = idle;
            }
        }
    }

    /// What `hard` must have beside the usage, if each part is at this `level`. Members that stay
    /// within their floors need no room for the floors of others.
    fn idle_floors(
        &self,
        whole: &QuotaUsage,
        level: impl for<'n> Fn(&'n QuotaNeeds<'a>) -> &'n ResourceList,
    ) -> ResourceList {
        let used = |part| level(self.of(part));
        let mut beyond_floors = ResourceList::default();
        for part in self.quotas.parts_of(whole) {
            beyond_floors.add(&used(part.id).beyond(part.floor()));
        }
        let mut idle = self.quotas.idle_floors(whole, used);
        idle.retain(|name, _| beyond_floors.get(name).is_some());
        idle
    }

    pub(super) fn of(&self, quota: QuotaId) -> &QuotaNeeds<'a> {
        &self.by_quota[&quota]
    }
}

fn holders<'a>(run: &'a Run<'a>) -> Vec<Holder<'a>> {
    let cluster = &run.unlimited.cluster;
    let applied = run.unlimited.applied.iter();
    let last: BTreeMap<RecordId, _> = applied
        .filter_map(|applied| Some((applied.record?, applied)))
        .collect();
    let own = last.into_iter().map(|(id, applied)| Holder {
        expansion: applied.expansion,
        record: cluster.record(id),
        at_peak: applied.at_peak.as_deref(),
    });
    let bystanders = run.release.bystanders.iter().filter_map(|expansion| {
        let record = cluster.record_of(&expansion.manifest.id)?;
        let holder = Holder {
            expansion,
            record,
            at_peak: None,
        };
        (record.role != Role::Part).then_some(holder)
    });
    own.chain(bystanders).collect()
}

impl Holder<'_> {
    /// Whether it is a live cluster's, and not in the input.
    pub(super) fn is_bystander(&self) -> bool {
        self.expansion.manifest.place.is_none()
    }

    /// Those of all that it holds, or may come to.
    pub(super) fn labels(&self) -> impl Iterator<Item = &Labels> {
        let records = [self.record].into_iter().chain(self.at_peak);
        let held = records.flat_map(Record::labels);
        held.chain(self.expansion.labels())
    }

    /// A bystander is looked at only for the sake of a quota that is surveyed.
    pub(super) fn concerns(&self, usage: &QuotaUsage) -> bool {
        !self.is_bystander() || usage.checks_all_workloads()
    }

    /// What it uses when the quota is at its fullest.
    pub(super) fn charge_of(&self, usage: &QuotaUsage) -> ResourceList {
        let mut charge = self.record.charge_of(usage);
        if let Some(at_peak) = self.at_peak {
            let passing = usage.peak().beyond(&usage.used);
            let mut held = at_peak.charge_of(usage);
            held.retain(|name, _| passing.get(name).is_some());
            charge.raise_to(&held);
        }
        charge
    }
}

impl<'a> Tally<'a> {
    fn new(usage: &'a QuotaUsage<'a>) -> Self {
        let is_short = !usage.headroom(&usage.peak()).overdrawn().is_empty();
        // What floors take is known only once every part has been added up.
        let may_be_short = is_short || usage.quota.shares().is_some();
        Self {
            usage,
            extra: Needed::default(),
            surge: ResourceList::default(),
            history: ResourceList::default(),
            consumers: may_be_short.then(Vec::new),
        }
    }

    fn add(&mut self, holder: &Holder<'a>) {
        let Holder {
            expansion, record, ..
        } = *holder;
        if let Some(consumers) = &mut self.consumers {
            consumers.push((expansion, holder.charge_of(self.usage)));
        }
        // A hook is made anew each time, so it has no rollout and no history.
        if let Some(pods) = &expansion.pods
            && expansion.manifest.delivery.hook.is_none()
        {
            let charge =
                WorkloadUsage::new(self.usage.quota, &self.usage.context, pods, &record.owned);
            let extras = [
                (Level::Rollout, charge.extra_for_rollout()),
                (Level::Autoscaled, charge.extra_when_scaled()),
                (Level::Worst, charge.extra_at_worst()),
            ];
            for (level, extra) in extras {
                self.extra.at_mut(level).add(&extra);
            }
            if expansion.manifest.may_surge() {
                self.surge.add(&charge.surge_for_rollout());
            }
            let mut growth = history::growth(self.usage, expansion, pods, record);
            growth.raise_to(charge.revision());
            self.history.add(&growth);
        }
    }

    fn finish(mut self, run: &Run) -> QuotaNeeds<'a> {
        let usage = self.usage;
        self.add_hooks(run);
        self.extra.at_mut(Level::Worst).add(&self.history);
        // The pods that Jobs go on to make are counted for as long as the Jobs are kept.
        let mut lasting = usage.peak().beyond(&usage.used);
        lasting.retain(|name, _| name.as_str() == "count/pods");
        self.extra.at_mut(Level::Worst).add(&lasting);

        let is_counted = |name: &ResourceName, _| {
            let mut limits = usage.quota.limits().iter();
            limits.any(|it| it.name == *name && run.environment.served().contains(&it.resource))
        };
        let beside_rest = |extra: &ResourceList| {
            let mut total = usage.used.clone();
            total.add(extra);
            total.raise_to(&usage.peak());
            let mut total = limited(usage, &total);
            total.retain(is_counted);
            total
        };
        let mut needed = Needed::default();
        for level in Level::ALL {
            *needed.at_mut(level) = beside_rest(self.extra.at(level));
        }
        QuotaNeeds {
            used: needed.clone(),
            needed,
            piled_up: beside_rest(&self.history),
            surge: self.surge,
            kept_for_floors: ResourceList::default(),
            consumers: self.consumers.unwrap_or_default(),
        }
    }

    /// Those of the next upgrade. The early ones are over before any rollout starts.
    fn add_hooks(&mut self, run: &Run) {
        let Some(next) = &run.unlimited.next_upgrade else {
            return;
        };
        let usage = self.usage;
        let early = next.quotas[usage.id].early_peak.beyond(&usage.used);
        let late = next.quotas[usage.id].late_peak.beyond(&usage.used);
        let rollout = self.extra.at_mut(Level::Rollout);
        rollout.add(&late);
        rollout.raise_to(&early);

        let mut hooks = early;
        hooks.raise_to(&late);
        // The tool deletes a hook just before it makes the next, and a quota takes a moment to see
        // that.
        for hook in &next.hooks {
            let expansion = hook.expansion;
            if next.quotas.is_covered_by(expansion.namespace(), usage.id)
                && let Some(old) = run.unlimited.cluster.record_of(&expansion.manifest.id)
            {
                hooks.add(&old.charge_of(usage));
            }
        }
        self.extra.at_mut(Level::Worst).add(&hooks);
    }
}

/// An amount for each of the quota's names, and for a part each name in its cap too.
fn limited(usage: &QuotaUsage, amounts: &ResourceList) -> ResourceList {
    let mut names = usage.quota.hard().clone();
    names.fill_from(usage.hard());
    names.map(|name, _| amounts.amount(name))
}
