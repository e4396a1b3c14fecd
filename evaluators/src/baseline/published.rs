//! How replicas come to the same baseline. A replica that starts has not seen which pods went, and
//! one that lists again has missed the order in which they came and went.

use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Baseline, Pods};
use crate::{Quota, ResourceList};

/// What another replica must be told to take a baseline over.
#[derive(Clone, Debug, PartialEq)]
pub struct PublishedBaseline {
    /// The baseline.
    pub amount: ResourceList,
    /// The price of a missing pod.
    pub pod: ResourceList,
    /// When the last of its kept room lapses, if it has any.
    pub kept_until: Option<Timestamp>,
    /// The state of the workload that it is for.
    pub observed: ObservedWorkload,
}

/// A workload as one replica's watches showed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObservedWorkload {
    /// How many pods it asked for.
    #[schemars(extend("format" = "int64"))]
    pub desired: u64,
    /// Its pods that had neither ended nor begun to be deleted.
    pub live: Pods,
}

impl Baseline {
    /// Works the baseline out from the stored pods alone. That misses a pod that has gone, and takes
    /// one that is leaving for not yet replaced.
    pub fn presume(&mut self, now: Timestamp) {
        self.amount = self.charged();
        self.is_presumed = true;
        self.settle(now);
    }

    /// Whether the baseline is only presumed. It stays so until the workload is whole, or a baseline
    /// is adopted that was published for the workload as it is.
    pub fn is_presumed(&self) -> bool {
        self.is_presumed
    }

    /// Whether any replica would presume this baseline: no pod is missing, and it covers as many pods
    /// as the workload asks for.
    pub fn is_evident(&self) -> bool {
        let presumed = self.live.largest(self.live.wanted(self.desired));
        self.live.count() >= self.desired && self.amount.covers(&presumed)
    }

    /// The workload as this replica sees it.
    pub fn observed(&self) -> ObservedWorkload {
        ObservedWorkload {
            desired: self.desired,
            live: Pods {
                count: self.live.count(),
                amount: self.live.amount(),
            },
        }
    }

    /// What another replica must be told to take this baseline over.
    pub fn published(&self) -> PublishedBaseline {
        PublishedBaseline {
            amount: self.amount.clone(),
            pod: self.largest_gone.clone(),
            kept_until: self.lapses.last(),
            observed: self.observed(),
        }
    }

    /// Takes over another replica's baseline, which was counted under the limits of `quota`.
    pub fn adopt(&mut self, published: &PublishedBaseline, quota: &Quota, now: Timestamp) {
        // One that is for another state of the workload may be outdated, so a later one is awaited.
        self.is_presumed &= published.observed != self.observed();
        self.take_over(published, quota, now);
    }

    /// Takes over what this replica had before it counted the pods anew, under the limits of `quota`.
    pub fn restore(&mut self, earlier: &Self, quota: &Quota, now: Timestamp) {
        self.is_presumed = earlier.is_presumed;
        let mut published = earlier.published();
        // An amount that was charged by a Meter's earlier terms means nothing now.
        for amounts in [&mut published.amount, &mut published.pod] {
            amounts.retain(|name, _| quota.charges_pods_under(name));
        }
        self.take_over(&published, quota, now);
    }

    fn take_over(&mut self, published: &PublishedBaseline, quota: &Quota, now: Timestamp) {
        let kept = self.kept();
        // The published amount says nothing of a resource that its quota did not limit.
        self.amount
            .retain(|name, _| !quota.charges_pods_under(name));
        self.amount.add(&published.amount);
        self.largest_gone.raise_to(&published.pod);
        // Room lapses a moment sooner on some replicas, and must not then lapse a second time here.
        self.lapses.take_oldest(kept.beyond(&self.kept()));
        if let Some(until) = published.kept_until {
            self.lapses.follow_until(&self.kept(), until);
        }
        self.settle(now);
    }
}
