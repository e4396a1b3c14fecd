//! Each workload's rollout, in the room that the others leave.
//!
//! Each is taken alone, with the others at rest. But one that the input shrinks frees its room only
//! if its own rollout can finish, so two cannot each count on the other going first.

use std::collections::{BTreeMap, HashMap};

use kquota_evaluators::{MemberHeadroom, ResourceList};
use kquota_workloads::{Diagnosis, RolloutOutcome, WorkloadUsage};
use rayon::prelude::*;

use super::needs::{Holder, Needs};
use crate::finding::Position;
use crate::simulate::{QuotaId, QuotaUsage};

/// How one workload's rollout goes under the quotas.
pub(super) type RolloutDiagnosis<'a> = Diagnosis<&'a QuotaUsage<'a>>;

struct Rolling<'a> {
    /// What the workload takes of each quota that is considered.
    usages: Vec<(&'a QuotaUsage<'a>, WorkloadUsage)>,
    /// Where its member stands at rest, in each quota that has shares.
    headrooms: BTreeMap<QuotaId, MemberHeadroom<'a>>,
    /// Whether it holds room that it frees only by finishing, which it is not yet known to do.
    is_holding_more: bool,
    may_surge: bool,
}

/// For each quota, what is held beyond the steady state by rollouts that are not known to finish.
type Held = HashMap<QuotaId, ResourceList>;

/// The workloads whose rollouts do not simply fit, `among` some of the quotas.
pub(super) fn diagnoses<'a>(
    needs: &Needs<'a>,
    among: fn(&QuotaUsage<'a>) -> bool,
) -> HashMap<Position, RolloutDiagnosis<'a>> {
    let rolling = |holder: &Holder| {
        Some((
            holder.expansion.position,
            Rolling::of(needs, holder, among)?,
        ))
    };
    let mut workloads: BTreeMap<_, _> = needs.objects.par_iter().filter_map(rolling).collect();

    let mut held = Held::new();
    let mut shrinking: Vec<_> = workloads
        .values_mut()
        .filter(|workload| workload.is_holding_more)
        .collect();
    for (usage, charge) in shrinking.iter().flat_map(|workload| &workload.usages) {
        held.entry(usage.id).or_default().add(&charge.freed());
    }
    // Each that can finish may make room for another.
    loop {
        let before = shrinking.len();
        shrinking.retain_mut(|workload| !workload.try_to_finish(&mut held));
        if shrinking.len() == before {
            break;
        }
    }

    let all = workloads
        .par_iter()
        .map(|(position, workload)| (*position, workload.diagnosis(&held)));
    all.filter(|(_, diagnosis)| diagnosis.outcome != RolloutOutcome::Fits)
        .collect()
}

impl<'a> Rolling<'a> {
    fn of(needs: &Needs<'a>, holder: &Holder, among: fn(&QuotaUsage<'a>) -> bool) -> Option<Self> {
        let Holder {
            expansion, record, ..
        } = *holder;
        let pods = expansion.pods.as_ref()?;
        let refusing = needs
            .quotas
            .asked(expansion.namespace(), holder.labels())
            .filter(|usage| among(usage) && holder.concerns(usage));
        let usages: Vec<_> = refusing
            .map(|usage| {
                (
                    usage,
                    WorkloadUsage::new(usage.quota, &usage.context, pods, &record.owned),
                )
            })
            .collect();
        let is_holding_more = usages.iter().any(|(_, charge)| !charge.freed().is_empty());
        let quotas = needs.quotas;
        let namespace = expansion.namespace();
        // Only floors and draining grants make a quota's room other than what its limits say.
        let wholes = usages.iter().map(|(usage, _)| usage).filter(|usage| {
            usage.member.is_none()
                && (usage.quota.shares().is_some() || !usage.quota.draining().is_empty())
        });
        let headroom = |whole| {
            let before = quotas.headroom_if(whole, namespace, |id| &quotas[id].before);
            let headroom = quotas.headroom(whole, namespace);
            (
                whole,
                headroom.for_replacement(&before.draining_for_forecast()),
            )
        };
        Some(Self {
            headrooms: wholes.map(|usage| headroom(usage.id)).collect(),
            usages,
            is_holding_more,
            may_surge: expansion.manifest.may_surge(),
        })
    }

    /// Unless it is stuck, frees its room. Returns whether it did.
    fn try_to_finish(&mut self, held: &mut Held) -> bool {
        if self.diagnosis(held).outcome == RolloutOutcome::Stuck {
            return false;
        }
        for (usage, charge) in &self.usages {
            held.entry(usage.id).or_default().subtract(&charge.freed());
        }
        self.is_holding_more = false;
        true
    }

    fn diagnosis(&self, held: &Held) -> RolloutDiagnosis<'a> {
        Diagnosis::new(self.usages.iter().filter_map(|(usage, charge)| {
            let others = self.used_by_others(usage, charge, held);
            let headroom = self.headrooms.get(&usage.id);
            let surge = headroom.map_or_else(
                || usage.quota.surge().clone(),
                MemberHeadroom::surge_for_forecast,
            );
            let surge = (self.may_surge && usage.is_cluster_quota()).then_some(&surge);
            Some((
                *usage,
                charge.obstacle(usage.hard(), headroom, &others, surge)?,
            ))
        }))
    }

    fn used_by_others(
        &self,
        usage: &QuotaUsage,
        charge: &WorkloadUsage,
        held: &Held,
    ) -> ResourceList {
        let mut used = usage.used.clone();
        if let Some(held) = held.get(&usage.id) {
            used.add(held);
        }
        let mut others = used.beyond(charge.at_rest());
        if self.is_holding_more {
            others.subtract(&charge.freed());
        }
        others
    }
}
