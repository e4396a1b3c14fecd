//! One look at all waiters: who has no room, and whom to wake.

use std::collections::HashMap;
use std::time::Instant;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kquota_api::WorkloadAmount;
use kquota_evaluators::Uid;

use super::controllers::Short;
use super::needs::{Need, Priority, Promised, with_needs};
use super::waiters::{Waiter, Waiters};
use crate::Handle;
use crate::latest::Waiting;

/// The most wakes in one round.
const MOST_WAKES: usize = 5;
/// The most waiters of one namespace that a round looks at, so that no tenant can make it slow.
const MOST_IN_NAMESPACE: usize = 256;

#[derive(Default)]
pub(super) struct Round {
    pub waiting: Waiting,
    pub to_wake: Vec<Short>,
}

impl Round {
    pub(super) fn new(handle: &Handle, waiters: &mut Waiters, now: Timestamp) -> Self {
        let mut round = Self::default();
        let mut fitting = Vec::new();
        let mut counts = HashMap::<_, usize>::new();
        for (uid, waiter) in &mut waiters.by_uid {
            let count = counts.entry(waiter.short.namespace.clone()).or_default();
            *count += 1;
            if *count > MOST_IN_NAMESPACE {
                continue;
            }
            let look = |waiter: &mut _, needs: &[Need]| round.look_at(waiter, needs, now);
            if let Some(priority) = with_needs(handle, waiter, look)
                && let Some(since) = waiter.since
            {
                fitting.push((waiter.was_woken_in_vain(), priority, since, uid.clone()));
            }
        }
        fitting.sort();
        round.choose(handle, waiters, fitting.into_iter().map(|(.., uid)| uid));
        for workloads in round.waiting.values_mut() {
            merge_revisions(workloads);
        }
        round
    }

    /// Lists a waiter under each quota that has no room for it. Returns its priority if all have.
    fn look_at(&mut self, waiter: &mut Waiter, needs: &[Need], now: Timestamp) -> Option<Priority> {
        waiter.note_quotas(needs.iter().map(|need| need.quota.clone()).collect());
        if needs.iter().all(Need::fits) {
            let priorities = needs.iter().map(Need::priority);
            return Some(priorities.min().unwrap_or(Priority::Growth));
        }
        waiter.note_no_room(now);
        let since = waiter.since?;
        for need in needs.iter().filter(|need| !need.fits()) {
            self.waiting
                .entry(need.quota.name().clone())
                .or_default()
                .push(WorkloadAmount {
                    namespace: waiter.short.namespace.to_string(),
                    workload: waiter.short.workload.to_string(),
                    member: None,
                    amount: need.amount.times(waiter.short.missing),
                    since: Time(since),
                });
        }
        None
    }

    /// Goes through the waiters whose pods fit, in order, and wakes those that also fit beside the
    /// earlier ones.
    fn choose(
        &mut self,
        handle: &Handle,
        waiters: &mut Waiters,
        in_order: impl Iterator<Item = Uid>,
    ) {
        let now = Instant::now();
        let mut promised = Promised::default();
        for uid in in_order {
            let Some(waiter) = waiters.by_uid.get_mut(&uid) else {
                continue;
            };
            let is_due = waiter.is_due(now);
            if !is_due && !waiter.has_head_start(now) {
                continue;
            }
            let take =
                |waiter: &mut Waiter, needs: &[Need]| promised.take(needs, waiter.short.missing);
            if !with_needs(handle, waiter, take) {
                continue;
            }
            if is_due {
                waiter.note_woken(now);
                self.to_wake.push(waiter.short.clone());
            }
            if self.to_wake.len() == MOST_WAKES {
                return;
            }
        }
    }
}

/// Makes one entry of a Deployment's ReplicaSets, and puts the longest waiting first.
fn merge_revisions(workloads: &mut Vec<WorkloadAmount>) {
    workloads.sort_by(|a, b| {
        (&a.namespace, &a.workload, &a.since).cmp(&(&b.namespace, &b.workload, &b.since))
    });
    workloads.dedup_by(|later, first| {
        let is_same = later.namespace == first.namespace && later.workload == first.workload;
        if is_same {
            first.amount.add(&later.amount);
        }
        is_same
    });
    workloads.sort_by_key(|workload| workload.since.0);
}
