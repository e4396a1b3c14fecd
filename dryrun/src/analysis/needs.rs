//! What each quota would have to be, at each level, and who needs it.

use std::collections::BTreeMap;

use kquota_evaluators::{ResourceList, ResourceName};

use super::Run;
use super::results::Needed;
use super::share::Share;
use crate::Level;
use crate::model::{Expansion, QuotaId, QuotaUsage, Quotas, Record, RecordId};

/// The input applied to a cluster whose quotas count and never refuse.
pub(super) struct Needs<'a> {
    /// With all that the input would use.
    pub quotas: &'a Quotas<'a>,
    /// Each object once, with its last manifest in the input.
    pub objects: Vec<(&'a Expansion<'a>, &'a Record)>,
    by_quota: BTreeMap<QuotaId, QuotaNeeds<'a>>,
}

pub(super) struct QuotaNeeds<'a> {
    /// Under every name of the quota that something counts.
    pub needed: Needed,
    /// What each object uses of it. That is worked out only if the quota is too small.
    pub consumers: Vec<(&'a Expansion<'a>, ResourceList)>,
    is_short: bool,
}

impl<'a> Needs<'a> {
    pub(super) fn new(run: &'a Run<'a>) -> Self {
        let cluster = &run.unlimited.cluster;
        let applied = run.unlimited.applied.iter();
        let last: BTreeMap<RecordId, _> = applied
            .filter_map(|applied| Some((applied.record?, applied.expansion)))
            .collect();
        let mut needs = Self {
            quotas: &cluster.quotas,
            objects: last
                .into_iter()
                .map(|(id, expansion)| (expansion, cluster.record(id)))
                .collect(),
            by_quota: cluster
                .quotas
                .iter()
                .map(|usage| (usage.id, QuotaNeeds::at_rest(usage)))
                .collect(),
        };
        for &(expansion, record) in &needs.objects {
            for usage in cluster.quotas.covering(expansion.namespace()) {
                if let Some(quota) = needs.by_quota.get_mut(&usage.id) {
                    quota.add(usage, expansion, record);
                }
            }
        }

        let is_counted = |name: &ResourceName, _| {
            name.counted_from()
                .is_some_and(|kind| run.environment.serves(&kind))
        };
        for quota in needs.by_quota.values_mut() {
            for level in Level::ALL {
                quota.needed.at_mut(level).retain(is_counted);
            }
        }
        needs
    }

    pub(super) fn of(&self, quota: QuotaId) -> &QuotaNeeds<'a> {
        &self.by_quota[&quota]
    }
}

impl<'a> QuotaNeeds<'a> {
    fn at_rest(usage: &QuotaUsage) -> Self {
        let steady = usage.quota.hard().map(|name, _| usage.used.amount(name));
        let is_short = !usage.quota.room(&steady).overdrawn().is_empty();
        Self {
            needed: Needed::flat(steady),
            consumers: Vec::new(),
            is_short,
        }
    }

    fn add(&mut self, usage: &QuotaUsage, expansion: &'a Expansion<'a>, record: &Record) {
        if self.is_short {
            self.consumers.push((expansion, record.share(usage)));
        }
        if let Some(pods) = &expansion.pods {
            Share::new(usage, expansion, pods, record).add_to(&mut self.needed);
        }
    }
}
