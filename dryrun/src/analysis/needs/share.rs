//! One workload's part in one quota, at rest and at each level.

use kquota_evaluators::{Footprint, Quantity, Quota, ResourceList};

use crate::model::cluster::{Record, Replaced};
use crate::model::plan::{Candidate, Plan, Pods, counted};
use crate::model::rollout::{Rollout, Strategy};
use crate::model::workload::Controller;
use crate::options::Level;

pub struct Share<'a> {
    pods: &'a Pods<'a>,
    pub rollout: Rollout,
    /// What its pods use in the steady state.
    pub at_rest: ResourceList,
    /// A StatefulSet's claims for one more replica.
    claims: ResourceList,
    /// The ReplicaSet or the like that its next rollout adds.
    pub revision: ResourceList,
    /// The Job that a CronJob's run adds.
    job: ResourceList,
}

impl<'a> Share<'a> {
    pub fn new(quota: &Quota, plan: &Plan, pods: &'a Pods<'a>, record: &Record) -> Self {
        let total = |objects: &mut dyn Iterator<Item = &Footprint>| {
            let mut total = ResourceList::default();
            objects.for_each(|object| total.add(&quota.share(&object.cost, &object.labels)));
            total
        };
        fn admissible(candidate: &Candidate) -> Option<&Footprint> {
            candidate.as_deref().ok()
        }
        let with_followers =
            |pod: &Footprint| total(&mut plan.followers.iter().flatten().filter_map(admissible).chain([pod]));
        // A running pod may hold more than its template says, such as a sidecar, or less, such as an older default.
        let mut new = admissible(&pods.pod).map(with_followers).unwrap_or_default();
        let current = record.latest().map_or(new.clone(), |(_, pod)| with_followers(pod));
        new.raise_to(&current);
        let mut at_rest = ResourceList::default();
        record.pods().for_each(|(pod, count)| at_rest.add(&with_followers(pod).times(*count)));
        let is_cron = matches!(pods.workload.controller, Controller::CronJob);
        let replicas = if is_cron { record.replicas.unwrap_or(0) } else { record.running() };
        let (old, running, updated) = match &record.replaced {
            Some(Replaced { old: (pod, count), updated }) => (with_followers(pod), *count, *updated),
            None => (current, replicas, 0),
        };
        let (surge, unavailable) = pods.workload.strategy.pace(replicas);
        let job = (is_cron && replicas > 0).then(|| counted("jobs.batch", &plan.manifest.labels));
        Self {
            pods,
            at_rest,
            rollout: Rollout { replicas, running, updated, surge, unavailable, old, new },
            claims: total(&mut pods.claims.iter().filter_map(|(_, claim)| admissible(claim))),
            // If the input changes the template, the steady state has the new revision already.
            revision: total(
                &mut plan.companions.iter().filter(|_| record.replaced.is_none()).map(|revision| &**revision),
            ),
            job: total(&mut job.as_deref().into_iter()),
        }
    }

    /// The room that its rollout frees once it has finished.
    pub fn freed(&self) -> ResourceList {
        let Rollout { replicas, running, updated, old, new, .. } = &self.rollout;
        let mut before = old.times(replicas.saturating_sub(*updated).min(*running));
        before.add(&new.times(*updated));
        before.beyond(&self.at_rest)
    }

    /// What each level adds to the steady state.
    pub fn extras(&self) -> Vec<(Level, ResourceList)> {
        let Rollout { replicas, old, new, .. } = &self.rollout;
        let sum = |parts: &[&ResourceList]| {
            let mut total = ResourceList::default();
            parts.iter().for_each(|part| total.add(part));
            total
        };
        if let Controller::CronJob = self.pods.workload.controller {
            return vec![(Level::Worst, sum(&[&new.times(*replicas), &self.job]))];
        }
        let most = self.pods.autoscaled.filter(|_| *replicas > 0).map_or(*replicas, |(_, max)| max.max(*replicas));
        let scaled = sum(&[new, &self.claims]).times(most - replicas);
        let surge = self.rollout.peak().beyond(&self.at_rest);
        // A StatefulSet reuses the pod's name, and Recreate and a DaemonSet without surge wait for the old pod to go.
        let overlaps = match (&self.pods.workload.controller, self.pods.workload.strategy) {
            (Controller::Deployment { .. }, Strategy::Rolling { .. }) => true,
            _ => self.rollout.surge > 0,
        };
        let mut lingering = new.map(|name, _| if overlaps { old.amount(name).times(most) } else { Quantity::ZERO });
        lingering.add(&new.times(*replicas).beyond(&self.at_rest));
        lingering.raise_to(&surge);
        vec![
            (Level::Rollout, sum(&[&surge, &self.revision])),
            (Level::Worst, sum(&[&scaled, &lingering, &self.revision])),
            (Level::Autoscaled, scaled),
        ]
    }
}
