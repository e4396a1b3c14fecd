//! Each workload's rollout, in the room that the others leave.

use std::collections::BTreeMap;

use kquota_evaluators::{ResourceList, Room};
use rayon::prelude::*;

use super::{Needs, Share};
use crate::model::rollout::{Outcome, Rollout};

/// A rollout that does not simply fit.
pub struct Trouble {
    pub outcome: Outcome,
    /// For each quota in the way, the values with which it would fit.
    pub raise: Vec<(usize, ResourceList)>,
    /// Whether a stuck one would finish with `maxUnavailable: 1`.
    pub one_unavailable_would_do: bool,
}

/// A workload's share of each quota that can refuse it, by the quota's index.
type Shares<'a> = Vec<(usize, Share<'a>)>;

impl Needs<'_> {
    /// The workloads whose rollouts do not simply fit within the first so many quotas, by their place in the input.
    ///
    /// Each is taken alone, with the others at rest. But one that the input shrinks frees its room only if its own
    /// rollout can finish, so two cannot each count on the other going first.
    pub fn troubles(&self, quotas: usize) -> BTreeMap<usize, Trouble> {
        let workloads = self.objects.par_iter().filter_map(|(_, (position, plan, record))| {
            let (pods, covering) = (plan.pods.as_ref()?, self.cluster.books.asked(plan.manifest.id.namespace()));
            let enforced = covering.filter(|(index, book)| *index < quotas && book.quota.is_enforced());
            Some((
                *position,
                enforced.map(|(index, book)| (index, Share::new(book.quota, plan, pods, record))).collect(),
            ))
        });
        let workloads: BTreeMap<usize, Shares> = workloads.collect();
        let mut used: Vec<_> = self.cluster.books.books.iter().map(|book| book.used.clone()).collect();
        let mut waiting: BTreeMap<_, _> =
            workloads.iter().filter(|(_, shares)| shares.iter().any(|(_, share)| !share.freed().is_empty())).collect();
        waiting.values().copied().flatten().for_each(|(index, share)| used[*index].add(&share.freed()));
        loop {
            let before = waiting.len();
            waiting.retain(|_, shares| {
                let stuck = self.trouble(shares, &used, true).outcome == Outcome::Stuck;
                shares.iter().filter(|_| !stuck).for_each(|(index, share)| used[*index].subtract(&share.freed()));
                stuck
            });
            if waiting.len() == before {
                break;
            }
        }
        let troubles = workloads
            .par_iter()
            .map(|(position, shares)| (*position, self.trouble(shares, &used, waiting.contains_key(position))));
        troubles.filter(|(_, trouble)| trouble.outcome != Outcome::Fits).collect()
    }

    /// With `waiting`, `used` still includes the room that this workload would free.
    fn trouble(&self, shares: &Shares, used: &[ResourceList], waiting: bool) -> Trouble {
        let mut trouble = Trouble { outcome: Outcome::Fits, raise: Vec::new(), one_unavailable_would_do: true };
        for (index, share) in shares {
            let (hard, rollout) = (self.cluster.books.books[*index].quota.hard(), &share.rollout);
            let mut others = used[*index].beyond(&share.at_rest);
            if waiting {
                others.subtract(&share.freed());
            }
            let room = Room::new(hard, &others).all_left();
            let has_revision = room.covers(&share.revision) || rollout.replicas == 0;
            let outcome = if has_revision { rollout.outcome(&room) } else { Outcome::Stuck };
            if outcome != Outcome::Fits {
                let mut raise = rollout.peak();
                raise.add(&share.revision);
                let raise = Room::new(hard, &raise.map(|name, peak| others.amount(name) + peak)).overdrawn();
                trouble.raise.push((*index, raise));
                trouble.outcome = trouble.outcome.max(outcome);
                let eased = Rollout { unavailable: 1, ..rollout.clone() };
                trouble.one_unavailable_would_do &=
                    has_revision && rollout.unavailable == 0 && eased.outcome(&room) != Outcome::Stuck;
            }
        }
        trouble
    }
}
