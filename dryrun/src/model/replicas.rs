//! Makes a workload's pods as its controller would.
//!
//! One replica is tried for real. Usage only grows, so the next ones go the same way for as long as
//! all that it made fits again, and those are charged in one step. The time taken does not depend
//! on the number of replicas.

use std::ops::Range;
use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource};

use super::expansion::OrdinalClaim;
use super::node_group::NodeGroup;
use super::{Applied, Cluster, Pods, Record};

/// The largest batch in which a Parallel StatefulSet starts pods.
const MAX_BATCH: u64 = 500;

/// What came of trying one replica's own claims.
struct ClaimsTried<'p> {
    made: Vec<(&'p str, Arc<Footprint>)>,
    /// Whether the replica now has them all.
    are_complete: bool,
    /// The next ordinal for which other claims exist than for this one.
    alike_until: u64,
}

impl Cluster<'_> {
    /// `indices` count from the workload's first replica.
    pub(super) fn create_replicas(
        &mut self,
        pods: &Pods,
        mut indices: Range<u64>,
        record: &mut Record,
        applied: &mut Applied,
    ) {
        let namespace = applied.expansion.namespace();
        while let Some(index) = indices.next() {
            let ordinal = pods.workload.first_ordinal() + index;
            let claims = self.try_claims(&pods.ordinal_claims, ordinal, applied);
            let pod = if claims.are_complete {
                self.create(&GroupResource::PODS, &pods.pod, applied)
            } else {
                None
            };

            let mut count = 1;
            if let Some(pod) = &pod {
                let objects: Vec<_> = claims
                    .made
                    .iter()
                    .map(|(_, claim)| &**claim)
                    .chain([&**pod])
                    .collect();
                let more_alike =
                    (claims.alike_until - ordinal - 1).min(indices.end - indices.start);
                count += self.repeat(namespace, &objects, more_alike);
                record.add_pods(pods.template, pod, count);
                indices.start = index + count;
            } else if pods.workload.starts_in_parallel() {
                indices.end = indices.end.min(end_of_batch(index));
            } else {
                indices.end = index;
            }
            for (prefix, claim) in claims.made {
                self.claims
                    .insert(namespace, prefix, ordinal..ordinal + count, &claim);
                record.lasting.add(&claim, count);
            }
        }
    }

    /// Makes a DaemonSet's pod for each node that has none. A refusal in one pool keeps no other node waiting.
    pub(super) fn create_on_nodes(
        &mut self,
        pods: &Pods,
        groups: &[NodeGroup],
        record: &mut Record,
        applied: &mut Applied,
    ) {
        for group in groups {
            let batches = record.pods().filter(|batch| group.has(&batch.object));
            let running: u64 = batches.map(|batch| batch.count).sum();
            let wanted = record
                .replicas
                .unwrap_or(0)
                .saturating_sub(record.running());
            let missing = group.size().saturating_sub(running).min(wanted);
            let on_these = pods.all_like(pods.template, group.pod.clone());
            self.create_replicas(&on_these, 0..missing, record, applied);
        }
    }

    /// Every missing claim is tried, and stays even if another of them, or the pod, is refused.
    fn try_claims<'p>(
        &mut self,
        claims: &'p [OrdinalClaim],
        ordinal: u64,
        applied: &mut Applied,
    ) -> ClaimsTried<'p> {
        let mut tried = ClaimsTried {
            made: Vec::new(),
            are_complete: true,
            alike_until: u64::MAX,
        };
        for OrdinalClaim { prefix, claim } in claims {
            let (existing, until) = self
                .claims
                .get(applied.expansion.namespace(), prefix, ordinal);
            tried.alike_until = tried.alike_until.min(until);
            if existing.is_some() {
                continue;
            }
            match self.create(&GroupResource::VOLUME_CLAIMS, claim, applied) {
                Some(claim) => tried.made.push((prefix, claim)),
                None => tried.are_complete = false,
            }
        }
        tried
    }

    /// For so many new pods. Each controller gives up on a pod at the first of its claims that is
    /// refused.
    pub(super) fn create_pod_claims(
        &mut self,
        pods: u64,
        record: &mut Record,
        applied: &mut Applied,
    ) {
        let expansion = applied.expansion;
        let volumes = (GroupResource::VOLUME_CLAIMS, &expansion.pod_claims.volumes);
        let devices = (
            GroupResource::RESOURCE_CLAIMS,
            &expansion.pod_claims.devices,
        );
        for (kind, claims) in [volumes, devices] {
            let mut left = pods;
            while left > 0 {
                let made: Vec<_> = claims
                    .iter()
                    .map_while(|claim| self.create(&kind, claim, applied))
                    .collect();
                let objects: Vec<_> = made.iter().map(Arc::as_ref).collect();
                let count = 1 + self.repeat(expansion.namespace(), &objects, left - 1);
                for claim in made {
                    record.pod_claims.push(claim, count);
                }
                left -= count;
            }
        }
    }

    /// Charges `objects` as many more times as they fit, up to `most`, and returns how many.
    pub(super) fn repeat(&mut self, namespace: &str, objects: &[&Footprint], most: u64) -> u64 {
        if most == 0 {
            return 0;
        }
        let count = self.quotas.room_for(namespace, objects).min(most);
        if count > 0 {
            for object in objects {
                self.quotas.charge(namespace, object, count);
            }
        }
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
