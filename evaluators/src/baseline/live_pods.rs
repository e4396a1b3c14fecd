//! The live pods of one workload, as one quota charges them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{Quantity, ResourceList, ResourceName};

/// A number of pods, and what they are charged together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Pods {
    /// How many pods there are.
    #[schemars(extend("format" = "int64"))]
    pub count: u64,
    /// What they are charged together.
    pub amount: ResourceList,
}

impl Pods {
    /// So many pods that are each charged the same.
    pub fn alike(each: &ResourceList, count: u64) -> Self {
        Self {
            count,
            amount: each.times(count),
        }
    }

    /// Adds other pods to these.
    pub fn add(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.amount.add(&other.amount);
    }

    /// Takes other pods away from these.
    pub fn subtract(&mut self, other: &Self) {
        self.count = self.count.saturating_sub(other.count);
        self.amount.subtract(&other.amount);
    }
}

/// The pods that have neither ended nor begun to be deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct LivePods {
    /// The pods that the quota charges, by revision.
    revisions: Vec<(SmolStr, Pods)>,
    /// How many others there are, such as those outside the quota's node pool.
    uncharged: u64,
}

impl LivePods {
    pub(super) fn add(&mut self, revision: &str, pods: &Pods) {
        if pods.amount.is_empty() {
            self.uncharged += pods.count;
        } else if let Some(own) = self.of_revision(revision) {
            own.add(pods);
        } else {
            // Most workloads have one revision, and there can be very many workloads.
            self.revisions.reserve_exact(1);
            self.revisions.push((revision.into(), pods.clone()));
        }
    }

    pub(super) fn subtract(&mut self, revision: &str, pods: &Pods) {
        if pods.amount.is_empty() {
            self.uncharged = self.uncharged.saturating_sub(pods.count);
        } else if let Some(own) = self.of_revision(revision) {
            own.subtract(pods);
        }
        self.revisions.retain(|(_, pods)| pods.count > 0);
    }

    fn of_revision(&mut self, revision: &str) -> Option<&mut Pods> {
        let mut revisions = self.revisions.iter_mut();
        let (_, pods) = revisions.find(|(name, _)| name == revision)?;
        Some(pods)
    }

    fn charged(&self) -> impl Iterator<Item = &Pods> {
        self.revisions.iter().map(|(_, pods)| pods)
    }

    pub(super) fn count(&self) -> u64 {
        self.charged().map(|pods| pods.count).sum::<u64>() + self.uncharged
    }

    pub(super) fn has_several_revisions(&self) -> bool {
        self.revisions.len() > 1
    }

    pub(super) fn amount(&self) -> ResourceList {
        self.charged().map(|pods| &pods.amount).sum()
    }

    /// How many pods the controller wants. No revision has more than that, which shows a scale-up
    /// that the watch has not shown yet. A DaemonSet even makes a new node's pod before its status
    /// counts that node.
    pub(super) fn wanted(&self, desired: u64) -> u64 {
        let counts = self.charged().map(|pods| pods.count);
        counts.fold(desired, u64::max)
    }

    /// What the pods will be charged once the controller has removed those that it has too many of.
    pub(super) fn at_rest(&self, desired: u64) -> ResourceList {
        self.largest(self.wanted(desired.saturating_sub(self.uncharged)))
    }

    /// For each resource, what the `count` largest pods are charged. Nobody knows yet which pods
    /// will stay, since a rollout can be undone.
    pub(super) fn largest(&self, count: u64) -> ResourceList {
        let all = self.amount();
        if self.count() - self.uncharged <= count {
            return all;
        }
        let mut largest = all.map(|name, _| self.largest_in(name, count));
        largest.retain(|_, amount| amount.is_positive());
        largest
    }

    /// The pods of one revision are taken to be of one size.
    fn largest_in(&self, name: &ResourceName, mut count: u64) -> Quantity {
        let mut revisions: Vec<_> = self.charged().collect();
        let weight = |own: &Pods, other: &Pods| own.amount.amount(name).times(other.count);
        revisions.sort_by(|a, b| weight(b, a).cmp(&weight(a, b)));

        let mut total = Quantity::ZERO;
        for pods in revisions {
            let amount = pods.amount.amount(name);
            if pods.count > count {
                return total + amount.scaled(pods.count.into(), count.into());
            }
            total = total + amount;
            count -= pods.count;
        }
        total
    }
}
