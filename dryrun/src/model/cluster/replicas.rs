//! Makes a workload's pods as its controller would.
//!
//! One replica is tried for real. Usage only grows, so the next ones go the same way for as long as all that it made
//! fits again, and those are charged in one step. The time taken does not depend on the number of replicas.

use std::ops::Range;
use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource};

use super::record::{Record, add};
use super::{Applied, Cluster};
use crate::model::plan::{Plan, Pods};
use crate::model::workload::Controller;

/// The largest batch in which a Parallel StatefulSet starts pods.
const MAX_BATCH: u64 = 500;

impl Cluster<'_> {
    pub(super) fn create_replicas(
        &mut self,
        plan: &Plan,
        pods: &Pods,
        mut indices: Range<u64>,
        record: &mut Record,
        applied: &mut Applied,
    ) {
        let namespace = plan.manifest.id.namespace();
        let (parallel, first_ordinal) = match pods.workload.controller {
            Controller::StatefulSet { parallel, first_ordinal, .. } => (parallel, first_ordinal),
            _ => (false, 0),
        };
        while let Some(index) = indices.next() {
            let (ordinal, mut alike_until) = (first_ordinal + index, first_ordinal + indices.end);
            // Every missing claim is tried, and stays even if another of them, or the pod, is refused.
            let (mut made, mut complete) = (Vec::new(), true);
            for (prefix, candidate) in &pods.claims {
                let (existing, until) = self.claims.get(namespace, prefix, ordinal);
                alike_until = alike_until.min(until);
                if existing.is_none() {
                    let claim = self.create(plan, &GroupResource::VOLUME_CLAIMS, candidate, applied);
                    complete &= claim.is_some();
                    made.extend(claim.map(|claim| (prefix, claim)));
                }
            }
            let pod = complete.then(|| self.create(plan, &GroupResource::PODS, &pods.pod, applied)).flatten();
            let mut count = 1;
            if let Some(pod) = &pod {
                let objects: Vec<_> = made.iter().map(|(_, claim)| claim).chain([pod]).collect();
                count += self.repeat(namespace, &objects, alike_until - ordinal - 1);
                add(record.revision(pods.template), pod, count);
                indices.start = index + count;
            } else {
                indices.end = indices.end.min(if parallel { end_of_batch(index) } else { index });
            }
            for (prefix, claim) in made {
                self.claims.insert(namespace, prefix, ordinal..ordinal + count, &claim);
                add(&mut record.lasting, &claim, count);
            }
        }
    }

    pub(super) fn create_followers(&mut self, plan: &Plan, pods: u64, record: &mut Record, applied: &mut Applied) {
        for (kind, list) in [GroupResource::VOLUME_CLAIMS, GroupResource::RESOURCE_CLAIMS].iter().zip(&plan.followers) {
            let mut left = pods;
            while left > 0 {
                let made: Vec<_> =
                    list.iter().map_while(|candidate| self.create(plan, kind, candidate, applied)).collect();
                let count = 1 + self.repeat(plan.manifest.id.namespace(), &Vec::from_iter(&made), left - 1);
                record.followers.extend(made.into_iter().map(|object| (object, count)));
                left -= count;
            }
        }
    }

    /// Charges `objects` as many more times as they fit, up to `most`, and returns how many.
    fn repeat(&mut self, namespace: &str, objects: &[&Arc<Footprint>], most: u64) -> u64 {
        let objects: Vec<&Footprint> = objects.iter().map(|object| &***object).collect();
        let count = if most == 0 { 0 } else { self.books.room_for(namespace, &objects).min(most) };
        objects.iter().filter(|_| count > 0).for_each(|object| self.books.charge(namespace, object, count));
        count
    }
}

/// Batches double in size, and the one in which a pod is refused is still tried to its end.
fn end_of_batch(index: u64) -> u64 {
    let doubling = MAX_BATCH.next_power_of_two() - 1;
    match index.checked_sub(doubling) {
        None => (index + 2).next_power_of_two() - 1,
        Some(beyond) => doubling + (beyond / MAX_BATCH + 1) * MAX_BATCH,
    }
}
