//! What each quota would have to be, at each level, and how each rollout goes within what it is.

use std::collections::BTreeMap;

use kquota_evaluators::{Enforcement, Footprint, Quantity, Quota, ResourceList};

use crate::cluster::{Applied, Cluster, Record};
use crate::plan::{Candidate, Plan, Pods, counted};
use crate::report::{Level, Needed};
use crate::rollout::{Outcome, Rollout, Strategy};
use crate::workload::Controller;

/// The input applied to a cluster whose quotas count and never refuse.
pub struct Needs<'a> {
    pub cluster: &'a Cluster<'a>,
    /// By record: the object's last manifest in the input, its place in the input, and the record.
    objects: BTreeMap<usize, (usize, &'a Plan<'a>, &'a Record)>,
}

/// A rollout that does not simply fit.
pub struct Trouble {
    pub outcome: Outcome,
    /// For each quota in the way, the values with which it would fit.
    pub raise: Vec<(usize, ResourceList)>,
    /// Whether a stuck one would finish with `maxUnavailable: 1`.
    pub one_unavailable_would_do: bool,
}

impl<'a> Needs<'a> {
    pub fn new(cluster: &'a Cluster<'a>, plans: &'a [Plan<'a>], applied: &[Applied]) -> Self {
        let objects = plans.iter().zip(applied).enumerate();
        let objects = objects
            .filter_map(|(index, (plan, applied))| Some((applied.record?, (index, plan, cluster.record(applied)?))));
        Self { cluster, objects: objects.collect() }
    }

    /// Each object once, with its place in the input.
    pub fn objects(&self) -> impl Iterator<Item = (usize, &'a Plan<'a>, &'a Record)> {
        self.objects.values().copied()
    }

    /// For each quota, under every name that it limits.
    pub fn levels(&self) -> Vec<Needed> {
        let books = &self.cluster.books;
        let steady = books.books.iter().map(|book| book.quota.hard().map(|name, _| book.used.amount(name)));
        let mut needed: Vec<_> = steady.map(Needed::flat).collect();
        for (_, plan, record) in self.objects() {
            let Some(pods) = &plan.pods else { continue };
            for (index, book) in books.covering(plan.manifest.id.namespace()) {
                let extras = Share::new(book.quota, plan, pods, record).extras();
                extras.iter().for_each(|(level, extra)| needed[index].at_mut(*level).add(extra));
            }
        }
        needed
    }

    /// One workload's rollout within the first so many quotas, with everything else at its steady state.
    pub fn trouble(&self, plan: &Plan, pods: &Pods, record: &Record, quotas: usize) -> Option<Trouble> {
        let mut trouble = Trouble { outcome: Outcome::Fits, raise: Vec::new(), one_unavailable_would_do: true };
        let enforced = self.cluster.books.covering(plan.manifest.id.namespace());
        for (index, book) in
            enforced.filter(|(index, book)| *index < quotas && book.quota.enforcement() == Enforcement::Deny)
        {
            let share = Share::new(book.quota, plan, pods, record);
            let (hard, rollout) = (book.quota.hard(), &share.rollout);
            let others = book.used.beyond(&rollout.new.times(record.running()));
            let room = hard.map(|name, hard| hard - others.amount(name));
            let has_revision = room.covers(&share.revision) || rollout.replicas == 0;
            let outcome = if has_revision { rollout.outcome(&room) } else { Outcome::Stuck };
            if outcome != Outcome::Fits {
                let mut raise = rollout.peak();
                raise.add(&share.revision);
                let mut raise = raise.map(|name, peak| others.amount(name) + peak);
                raise.retain(|name, value| value > hard.amount(name));
                trouble.raise.push((index, raise));
                trouble.outcome = trouble.outcome.max(outcome);
                let eased = Rollout { unavailable: 1, ..rollout.clone() };
                trouble.one_unavailable_would_do &=
                    has_revision && rollout.unavailable == 0 && eased.outcome(&room) != Outcome::Stuck;
            }
        }
        (trouble.outcome != Outcome::Fits).then_some(trouble)
    }

    /// For each quota that `wanted` picks: what each object of the input uses of it, by its place in the input.
    pub fn consumers(&self, wanted: impl Fn(usize) -> bool) -> BTreeMap<usize, Vec<(usize, ResourceList)>> {
        let mut consumers = BTreeMap::<_, Vec<_>>::new();
        for (position, plan, record) in self.objects() {
            for (index, book) in
                self.cluster.books.covering(plan.manifest.id.namespace()).filter(|(index, _)| wanted(*index))
            {
                consumers.entry(index).or_default().push((position, record.share(book.quota)));
            }
        }
        consumers
    }
}

/// One workload as one quota sees it.
struct Share<'a> {
    pods: &'a Pods<'a>,
    rollout: Rollout,
    /// A StatefulSet's claims for one more replica.
    claims: ResourceList,
    /// The ReplicaSet or the like that its next rollout adds, or the Job that a CronJob's run does.
    revision: ResourceList,
    job: ResourceList,
}

impl<'a> Share<'a> {
    fn new(quota: &Quota, plan: &Plan, pods: &'a Pods<'a>, record: &Record) -> Self {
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
        // Pods that run as they are may hold more than their template says, such as an injected sidecar.
        let pod = record.pods.first().map(|(pod, _)| &**pod).or(admissible(&pods.pod));
        let new = pod.map(with_followers).unwrap_or_default();
        let is_cron = matches!(pods.workload.controller, Controller::CronJob);
        let replicas = if is_cron { record.replicas.unwrap_or(0) } else { record.running() };
        let (old, running) =
            record.replaced.as_ref().map_or((new.clone(), replicas), |(pod, count)| (with_followers(pod), *count));
        let (surge, unavailable) = pods.workload.strategy.pace(replicas);
        let job = (is_cron && replicas > 0).then(|| counted("jobs.batch", &plan.manifest.labels));
        Self {
            pods,
            rollout: Rollout { replicas, running, surge, unavailable, old, new },
            claims: total(&mut pods.claims.iter().filter_map(|(_, claim)| admissible(claim))),
            // If the input changes the template, the steady state has the new revision already.
            revision: total(
                &mut plan.companions.iter().filter(|_| record.replaced.is_none()).map(|revision| &**revision),
            ),
            job: total(&mut job.as_deref().into_iter()),
        }
    }

    /// What each level adds to the steady state.
    fn extras(&self) -> Vec<(Level, ResourceList)> {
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
        let surge = self.rollout.peak().beyond(&new.times(*replicas));
        // A StatefulSet reuses the pod's name, and Recreate and a DaemonSet without surge wait for the old pod to go.
        let overlaps = match (&self.pods.workload.controller, self.pods.workload.strategy) {
            (Controller::Deployment { .. }, Strategy::Rolling { .. }) => true,
            _ => self.rollout.surge > 0,
        };
        let mut lingering = new.map(|name, _| if overlaps { old.amount(name).times(most) } else { Quantity::ZERO });
        lingering.raise_to(&surge);
        vec![
            (Level::Rollout, sum(&[&surge, &self.revision])),
            (Level::Worst, sum(&[&scaled, &lingering, &self.revision])),
            (Level::Autoscaled, scaled),
        ]
    }
}
