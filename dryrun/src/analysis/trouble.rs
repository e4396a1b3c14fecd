//! Each workload's rollout, in the room that the others leave.
//!
//! Each is taken alone, with the others at rest. But one that the input shrinks frees its room only
//! if its own rollout can finish, so two cannot each count on the other going first.

use std::collections::{BTreeMap, HashMap};

use kquota_evaluators::{ResourceList, Standing};
use kquota_workloads::{RolloutOutcome, Share};
use rayon::prelude::*;

use super::needs::{Holder, Needs};
use crate::finding::Position;
use crate::simulate::{QuotaId, QuotaUsage};

/// A rollout that does not simply fit.
pub(super) struct Trouble<'a> {
    pub outcome: RolloutOutcome,
    /// For each quota in the way, the values with which it would fit.
    pub raise: Vec<(&'a QuotaUsage<'a>, ResourceList)>,
    /// Whether it would fit every quota if it replaced one pod at a time.
    pub fits_without_surge: bool,
}

struct Rolling<'a> {
    /// Its share of each quota that is considered.
    shares: Vec<(&'a QuotaUsage<'a>, Share)>,
    /// Where its member stands at rest, in each quota that has shares.
    standings: BTreeMap<QuotaId, Standing<'a>>,
    /// Whether it holds room that it frees only by finishing, which it is not yet known to do.
    is_holding_more: bool,
}

/// For each quota, what is held beyond the steady state by rollouts that are not known to finish.
type Held = HashMap<QuotaId, ResourceList>;

/// The workloads whose rollouts do not simply fit, `among` some of the quotas.
pub(super) fn troubles<'a>(
    needs: &Needs<'a>,
    among: fn(&QuotaUsage<'a>) -> bool,
) -> HashMap<Position, Trouble<'a>> {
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
    for (usage, share) in shrinking.iter().flat_map(|workload| &workload.shares) {
        held.entry(usage.id).or_default().add(&share.freed());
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
        .map(|(position, workload)| (*position, workload.trouble(&held)));
    all.filter(|(_, trouble)| trouble.outcome != RolloutOutcome::Fits)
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
        let shares: Vec<_> = refusing
            .map(|usage| {
                (
                    usage,
                    Share::new(usage.quota, &usage.nodes, pods, &record.made),
                )
            })
            .collect();
        let is_holding_more = shares.iter().any(|(_, share)| !share.freed().is_empty());
        let divided = shares.iter().filter(|(usage, _)| usage.member.is_some());
        let standing = |whole| (whole, needs.quotas.standing(whole, expansion.namespace()));
        Some(Self {
            standings: divided.map(|(part, _)| standing(part.whole)).collect(),
            shares,
            is_holding_more,
        })
    }

    /// Unless it is stuck, frees its room. Returns whether it did.
    fn try_to_finish(&mut self, held: &mut Held) -> bool {
        if self.trouble(held).outcome == RolloutOutcome::Stuck {
            return false;
        }
        for (usage, share) in &self.shares {
            held.entry(usage.id).or_default().subtract(&share.freed());
        }
        self.is_holding_more = false;
        true
    }

    fn trouble(&self, held: &Held) -> Trouble<'a> {
        let mut trouble = Trouble {
            outcome: RolloutOutcome::Fits,
            raise: Vec::new(),
            fits_without_surge: true,
        };
        for (usage, share) in &self.shares {
            let others = self.used_by_others(usage, share, held);
            let standing = self.standings.get(&usage.id);
            let Some(obstacle) = share.obstacle(usage.hard(), standing, &others) else {
                continue;
            };
            trouble.outcome = trouble.outcome.max(obstacle.outcome());
            trouble.fits_without_surge &= obstacle.fits_without_surge();
            trouble.raise.push((usage, obstacle.raise_to().clone()));
        }
        trouble
    }

    fn used_by_others(&self, usage: &QuotaUsage, share: &Share, held: &Held) -> ResourceList {
        let mut used = usage.used.clone();
        if let Some(held) = held.get(&usage.id) {
            used.add(held);
        }
        let mut others = used.beyond(share.at_rest());
        if self.is_holding_more {
            others.subtract(&share.freed());
        }
        others
    }
}
