//! What will become of a workload's pods. The model's controllers are run in each quota alone.

use kquota_evaluators::{
    Denial, Footprint, GroupResource, Labels, Landing, Nodes, Refusal, ResourceList, Room,
};
use kquota_workloads::{
    Controller, Controllers, Made, Obstacle, Pods, Quotas, Rejection, RolloutOutcome, Share,
};

use super::budget::{Budget, Mode, NoQuotas, Trial};
use super::holdings::Holdings;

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
        /// The pods that get theirs, if the others are not made without.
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

pub(super) struct Cure {
    /// What `hard` would have to be, where it is too small.
    pub hard: ResourceList,
    /// The same for the member's cap.
    pub cap: ResourceList,
    /// Whether a stuck rollout would fit if it replaced one pod at a time.
    pub or_no_surge: bool,
    /// Whether the pods are charged only because nothing keeps them out of the quota's pool.
    pub or_pinning: bool,
}

pub(super) struct Forecast<'a> {
    pub pods: &'a Pods<'a>,
    /// The workload's own.
    pub labels: &'a Labels,
    pub holdings: &'a Holdings,
    pub nodes: &'a Nodes,
}

/// Where the controllers have settled.
struct Settled {
    made: Made,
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
        let (kind, rejection) = self.settle(&mut NoQuotas).failures.into_iter().next()?;
        Some(Problem::Refused(kind, rejection))
    }

    /// What this quota would refuse, if it were enforced.
    pub(super) fn within(&self, budget: &Budget) -> Vec<Problem> {
        if self.is_cron_job() {
            return Vec::from_iter(self.of_one_run(budget));
        }
        let mut refusing = Trial::new(budget, self.nodes, Mode::Refusing);
        let actual = self.settle(&mut refusing);
        let Some((kind, denial)) = refusing.denial else {
            let stuck = self.stuck(&refusing.budget, &actual.made);
            return Vec::from_iter(stuck.map(Problem::Stuck));
        };
        if is_omission(&denial) {
            return vec![Problem::Refused(kind, denial.into())];
        }

        let mut counting = Trial::new(budget, self.nodes, Mode::Counting);
        let unlimited = self.settle(&mut counting);
        let stuck = self.stuck(&counting.budget, &unlimited.made);
        let at_rest = self.cure(&counting.budget, &counting.charged);
        // It is news only if the room that the workload needs at rest would not get it through.
        let stuck =
            stuck.filter(|cure| !at_rest.hard.covers(&cure.hard) || !at_rest.cap.covers(&cure.cap));
        let short = Problem::Short(self.shortage(&kind, &actual), at_rest);
        [short]
            .into_iter()
            .chain(stuck.map(Problem::Stuck))
            .collect()
    }

    fn is_cron_job(&self) -> bool {
        self.pods.workload().controller() == Controller::CronJob
    }

    fn settle(&self, quotas: &mut dyn Quotas) -> Settled {
        let mut made = self.holdings.made.clone();
        let mut claims = self.holdings.claims.clone();
        // The nodes are unknown only where no pod meets a quota, and one pod shows a rejection.
        let mut controllers = Controllers::new(quotas, &mut claims).on_nodes(Some(1));
        controllers.run(self.pods, &mut made);
        let mut completions = None;
        if made.wanted() == Some(made.running()) {
            completions = controllers.make_later_pods(self.pods, &mut made);
        }
        Settled {
            made,
            completions,
            failures: controllers.into_failures(),
        }
    }

    fn shortage(&self, refused: &GroupResource, settled: &Settled) -> Shortage {
        let admitted = settled.made.running();
        let wanted = settled.made.wanted().unwrap_or(admitted);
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
    fn cure(&self, needed: &Budget, charged: &ResourceList) -> Cure {
        let overdrawn = |limits, used: &ResourceList| {
            let mut over = Room::new(limits, used).overdrawn();
            over.retain(|name, _| charged.get(name).is_some());
            over
        };
        let with_idle_floors = needed.standing().hard_for(&needed.used);
        let landing = |pod: &Footprint| needed.quota.landing(&pod.cost, &pod.placement, self.nodes);
        Cure {
            hard: overdrawn(needed.quota.hard(), &with_idle_floors),
            cap: overdrawn(needed.cap(), &needed.used_by_member),
            or_no_surge: false,
            or_pinning: self.pods.pod().ok().and_then(landing) == Some(Landing::Unpinned),
        }
    }

    /// `at_rest` and `made` are as they would be after the rollout.
    fn stuck(&self, at_rest: &Budget, made: &Made) -> Option<Cure> {
        if !made.rolls_out() {
            return None;
        }
        let share = Share::new(&at_rest.quota, self.nodes, self.pods, made);
        let obstacle_in = |limits, standing, used: &ResourceList| {
            share.obstacle(limits, standing, &used.beyond(share.at_rest()))
        };
        let standing = at_rest.standing();
        let hard = obstacle_in(at_rest.quota.hard(), Some(&standing), &at_rest.used);
        let cap = obstacle_in(at_rest.cap(), None, &at_rest.used_by_member);
        let obstacles = || hard.iter().chain(&cap);
        if !obstacles().any(|obstacle| obstacle.outcome() == RolloutOutcome::Stuck) {
            return None;
        }
        // The cure must also clear a limit that only slows the rollout.
        let fits_without_surge = obstacles().all(Obstacle::fits_without_surge);
        let raised = |obstacle: Option<Obstacle>| obstacle.map(|it| it.raise_to().clone());
        Some(Cure {
            hard: raised(hard).unwrap_or_default(),
            cap: raised(cap).unwrap_or_default(),
            or_no_surge: fits_without_surge,
            or_pinning: false,
        })
    }

    /// A CronJob's run is judged beside what always runs.
    fn of_one_run(&self, budget: &Budget) -> Option<Problem> {
        let quota = &budget.quota;
        let mut lasting = budget.clone();
        lasting.free(&self.holdings.made.share(quota, self.nodes));

        let mut trial = Trial::new(&lasting, self.nodes, Mode::Refusing);
        if let Err(denial) = trial.admit(self.pods.pod().ok()?)
            && is_omission(&denial)
        {
            return Some(Problem::Refused(GroupResource::PODS, denial.into()));
        }
        let run = self.pods.share_of_one_run(self.labels, quota, self.nodes);
        lasting.standing().denial(&run)?;
        lasting.add(&run);
        Some(Problem::Short(Shortage::Run, self.cure(&lasting, &run)))
    }
}

/// Whether it is for something that the pod leaves out.
fn is_omission(denial: &Denial) -> bool {
    matches!(denial.refusal(), Refusal::MustSpecify { .. })
}
