//! Forecasts what will become of a workload's pods, by simulating its controllers in each quota
//! alone.

use kquota_evaluators::{
    ChargeContext, Footprint, GroupResource, Headroom, Labels, Landing, ResourceList,
};
use kquota_workloads::{
    Controller, Controllers, Diagnosis, OwnedObjects, Pods, Quotas, Rejection, RolloutOutcome,
    SurgeCure, WorkloadUsage,
};

use super::current::CurrentObjects;
use super::usage::{Mode, NoQuotas, QuotaUsage, SimulatedQuota};

/// Why a workload will not get all that it asks for, for as long as nothing else changes.
pub(super) enum Problem {
    /// Objects of this kind are refused, and no room would cure that.
    Refused(GroupResource, Rejection),
    /// A quota is too small for the workload at rest.
    Short(Shortage, Cure),
    Stuck(Cure),
}

/// What does not fit.
pub(super) enum Shortage {
    Pods {
        admitted: u64,
        wanted: u64,
    },
    Claims {
        /// How many pods get their claims, and how many are wanted, if pods are missing for lack of
        /// them.
        admitted: Option<(u64, u64)>,
    },
    Revision,
    /// A Job keeps its finished pods.
    Completions {
        admitted: u64,
        wanted: u64,
    },
    /// One run of a CronJob.
    Run,
}

#[derive(Clone, Copy)]
enum Limits {
    Hard,
    Cap,
}

#[derive(Default)]
pub(super) struct Cure {
    /// The `spec.surge` that would do in place of the raises below, if any would.
    pub surge: ResourceList,
    /// What `hard` would have to be, where it is too small.
    pub hard: ResourceList,
    /// What the member's cap would have to be, where it is too small.
    pub cap: ResourceList,
    /// What the workload's author can do in place of having the limits raised.
    pub alternative: Option<&'static str>,
}

pub(super) struct Forecast<'a> {
    pub pods: &'a Pods<'a>,
    /// The workload's own labels.
    pub labels: &'a Labels,
    pub current: &'a CurrentObjects,
    pub context: &'a ChargeContext,
}

/// Where the controllers have settled.
struct Settled {
    owned: OwnedObjects,
    /// At how many completions a Job stops.
    completions: Option<u64>,
    failures: Vec<(GroupResource, Rejection)>,
}

impl Forecast<'_> {
    /// What is refused before any quota is asked, as by a LimitRange.
    pub(super) fn before_quota(&self) -> Option<Problem> {
        if self.is_cron_job() {
            let rejection = self.pods.pod().err()?;
            return Some(Problem::Refused(GroupResource::PODS, rejection.clone()));
        }
        let (resource, rejection) = self.settle(&mut NoQuotas).failures.into_iter().next()?;
        Some(Problem::Refused(resource, rejection))
    }

    /// What this quota would refuse, if it were enforced.
    pub(super) fn within(&self, usage: &QuotaUsage) -> Vec<Problem> {
        if self.is_cron_job() {
            return Vec::from_iter(self.of_one_run(usage));
        }
        let mut refusing = SimulatedQuota::new(usage, self.context, Mode::Refusing);
        let actual = self.settle(&mut refusing);
        let Some((resource, refusal)) = refusing.refusal else {
            let stuck = self.stuck(&refusing.usage, &actual.owned, &Cure::default());
            return Vec::from_iter(stuck.map(Problem::Stuck));
        };
        if !refusal.is_for_lack_of_room() {
            return vec![Problem::Refused(resource, refusal.into())];
        }

        let mut counting = SimulatedQuota::new(usage, self.context, Mode::Counting);
        let unlimited = self.settle(&mut counting);
        let at_rest = self.cure(&counting.usage, &counting.charged);
        let stuck = self.stuck(&counting.usage, &unlimited.owned, &at_rest);
        // A stuck rollout is worth a warning of its own only if the room that the workload needs at
        // rest would not get it through.
        let stuck =
            stuck.filter(|cure| !at_rest.hard.covers(&cure.hard) || !at_rest.cap.covers(&cure.cap));
        let short = Problem::Short(self.shortage(&resource, &actual), at_rest);
        [short]
            .into_iter()
            .chain(stuck.map(Problem::Stuck))
            .collect()
    }

    fn is_cron_job(&self) -> bool {
        self.pods.workload().controller() == Controller::CronJob
    }

    fn settle(&self, quotas: &mut dyn Quotas) -> Settled {
        let mut owned = self.current.owned.clone();
        let mut claims = self.current.claims.clone();
        // The nodes are unknown only where no pod meets a quota, and one pod shows a rejection.
        let mut controllers = Controllers::new(quotas, &mut claims).on_nodes(Some(1));
        controllers.run(self.pods, &mut owned);
        let mut completions = None;
        if owned.wanted() == Some(owned.running()) {
            completions = controllers.make_later_pods(self.pods, &mut owned);
        }
        Settled {
            owned,
            completions,
            failures: controllers.into_failures(),
        }
    }

    fn shortage(&self, refused: &GroupResource, settled: &Settled) -> Shortage {
        let admitted = settled.owned.running();
        let wanted = settled.owned.wanted().unwrap_or(admitted);
        let claims = [GroupResource::VOLUME_CLAIMS, GroupResource::RESOURCE_CLAIMS];
        match settled.completions {
            _ if claims.contains(refused) => Shortage::Claims {
                admitted: (admitted < wanted).then_some((admitted, wanted)),
            },
            _ if *refused != GroupResource::PODS => Shortage::Revision,
            Some(admitted) => Shortage::Completions {
                admitted,
                wanted: self.pods.workload().run().completions,
            },
            None => Shortage::Pods { admitted, wanted },
        }
    }

    /// The limits with which `needed` is overdrawn in none of the resources that were `charged`.
    fn cure(&self, needed: &QuotaUsage, charged: &ResourceList) -> Cure {
        let overdrawn = |limits, used: &ResourceList| {
            let mut over = Headroom::new(limits, used).overdrawn();
            over.retain(|name, _| charged.get(name).is_some());
            over
        };
        let with_idle_floors = needed.headroom().hard_for(&needed.used);
        let landing = |pod: &Footprint| {
            needed
                .quota
                .landing(&pod.cost, &pod.placement, self.context)
        };
        let is_unpinned = self.pods.pod().ok().and_then(landing) == Some(Landing::Unpinned);
        Cure {
            surge: ResourceList::default(),
            hard: overdrawn(needed.quota.hard(), &with_idle_floors),
            cap: overdrawn(needed.cap(), &needed.used_by_member),
            alternative: is_unpinned.then_some("keep the pods out of its node pool"),
        }
    }

    /// `at_rest` and `owned` are as they would be after the rollout. Another warning gives the `advised`
    /// raises.
    fn stuck(&self, at_rest: &QuotaUsage, owned: &OwnedObjects, advised: &Cure) -> Option<Cure> {
        if !owned.rolls_out() {
            return None;
        }
        let usage = WorkloadUsage::new(&at_rest.quota, self.context, self.pods, owned);
        let quota = &at_rest.quota;
        let obstacle_in = |limits, headroom, used: &ResourceList, surge: &ResourceList| {
            let surge = quota.follows_workloads().then_some(surge);
            usage.obstacle(limits, headroom, &used.beyond(usage.at_rest()), surge)
        };
        let headroom = at_rest.headroom();
        let past_hard = headroom.surge_for_forecast();
        let hard = obstacle_in(quota.hard(), Some(&headroom), &at_rest.used, &past_hard);
        let cap = obstacle_in(at_rest.cap(), None, &at_rest.used_by_member, quota.surge());
        let obstacles = [
            hard.map(|it| (Limits::Hard, it)),
            cap.map(|it| (Limits::Cap, it)),
        ];
        let diagnosis = Diagnosis::new(obstacles.into_iter().flatten());
        let mut cure = Cure {
            alternative: diagnosis.alternative(),
            ..Cure::default()
        };
        let is_enough = |(limits, with_surge): &&(Limits, SurgeCure)| match limits {
            Limits::Hard => advised.hard.covers(&with_surge.raise_to),
            Limits::Cap => advised.cap.covers(&with_surge.raise_to),
        };
        if diagnosis.surges.iter().filter(is_enough).count() == diagnosis.raises.len() {
            for (_, with_surge) in &diagnosis.surges {
                cure.surge.raise_to(&with_surge.surge);
            }
        }
        for (limits, values) in diagnosis.raises {
            match limits {
                Limits::Hard => cure.hard = values,
                Limits::Cap => cure.cap = values,
            }
        }
        (diagnosis.outcome == RolloutOutcome::Stuck).then_some(cure)
    }

    /// A CronJob's run is judged beside what always runs.
    fn of_one_run(&self, usage: &QuotaUsage) -> Option<Problem> {
        let quota = &usage.quota;
        let mut lasting = usage.clone();
        lasting.free(&self.current.owned.charge_of(quota, self.context));

        let mut trial = SimulatedQuota::new(&lasting, self.context, Mode::Refusing);
        if let Err(refusal) = trial.admit(self.pods.pod().ok()?)
            && !refusal.is_for_lack_of_room()
        {
            return Some(Problem::Refused(GroupResource::PODS, refusal.into()));
        }
        let run = self
            .pods
            .charge_of_one_run(self.labels, quota, self.context);
        lasting.headroom().refusal(&run)?;
        lasting.add(&run);
        Some(Problem::Short(Shortage::Run, self.cure(&lasting, &run)))
    }
}
