//! Makes a workload's pods as its controller would.
//!
//! One replica is tried for real. Usage only grows, so the next ones go the same way for as long as
//! all that it made fits again, and those are charged in one step. The time taken does not depend
//! on the number of replicas.

use std::ops::Range;
use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource};

use super::batches::count;
use super::daemon_nodes::NodeGroup;
use super::pods::OrdinalClaim;
use super::{Controllers, OwnedObjects, Pods};

/// The largest batch in which a Parallel StatefulSet starts pods.
const MAX_BATCH: u64 = 500;

/// What came of trying one replica's own claims.
struct ClaimsTried<'p> {
    new: Vec<(&'p str, Arc<Footprint>)>,
    /// Whether the replica now has them all.
    are_complete: bool,
    /// The next ordinal for which other claims exist than for this one.
    alike_until: u64,
}

impl Controllers<'_> {
    /// `indices` count from the workload's first replica.
    pub(super) fn create_replicas(
        &mut self,
        pods: &Pods,
        mut indices: Range<u64>,
        owned: &mut OwnedObjects,
    ) {
        while let Some(index) = indices.next() {
            let ordinal = pods.workload.first_ordinal() + index;
            let claims = self.try_claims(&pods.ordinal_claims, ordinal);
            let pod = if claims.are_complete {
                self.create(&GroupResource::PODS, &pods.pod)
            } else {
                None
            };

            let mut count = 1;
            if let Some(pod) = &pod {
                let objects: Vec<_> = claims
                    .new
                    .iter()
                    .map(|(_, claim)| &**claim)
                    .chain([&**pod])
                    .collect();
                let more_alike =
                    (claims.alike_until - ordinal - 1).min(indices.end - indices.start);
                count += self.repeat(&objects, more_alike);
                owned.add_pods(pods.template, pod, count);
                indices.start = index + count;
            } else if pods.workload.starts_in_parallel() {
                indices.end = indices.end.min(end_of_batch(index));
            } else {
                indices.end = index;
            }
            for (prefix, claim) in claims.new {
                self.claims.insert(prefix, ordinal..ordinal + count, &claim);
                owned.lasting.add(&claim, count);
            }
        }
    }

    /// Makes a DaemonSet's pod for each node that has none. A refusal in one pool keeps no other
    /// node waiting.
    pub(super) fn create_on_nodes(
        &mut self,
        pods: &Pods,
        groups: &[NodeGroup],
        owned: &mut OwnedObjects,
    ) {
        for group in groups {
            let batches = owned.pods().filter(|batch| group.has(&batch.object));
            let running = count(batches);
            let wanted = owned.replicas.unwrap_or(0).saturating_sub(owned.running());
            let missing = group.size().saturating_sub(running).min(wanted);
            let on_these = pods.all_like(pods.template, group.pod.clone());
            self.create_replicas(&on_these, 0..missing, owned);
        }
    }

    /// Every missing claim is tried, and stays even if another of them, or the pod, is refused.
    fn try_claims<'p>(&mut self, claims: &'p [OrdinalClaim], ordinal: u64) -> ClaimsTried<'p> {
        let mut tried = ClaimsTried {
            new: Vec::new(),
            are_complete: true,
            alike_until: u64::MAX,
        };
        for OrdinalClaim { prefix, claim } in claims {
            let (existing, until) = self.claims.get(prefix, ordinal);
            tried.alike_until = tried.alike_until.min(until);
            if existing.is_some() {
                continue;
            }
            match self.create(&GroupResource::VOLUME_CLAIMS, claim) {
                Some(claim) => tried.new.push((prefix, claim)),
                None => tried.are_complete = false,
            }
        }
        tried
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
