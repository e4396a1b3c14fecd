//! The choices that change a check's result.

use std::ops::Range;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The choices that change a check's result.
#[derive(Default)]
pub struct Options {
    /// The pods of each DaemonSet.
    pub nodes: Option<u64>,
    /// What fails the run, beside a refusal.
    pub fail_on: Vec<FailOn>,
    /// What a run may leave uncounted, and still pass.
    pub allow_uncounted: AllowUncounted,
    /// Whether nobody has said where objects without a namespace go.
    pub is_namespace_guessed: bool,
    /// Also size quotas for the input, at this level.
    pub size_for: Option<Level>,
    /// Also work out the grants that the input needs, at this level.
    pub ask_for: Option<Level>,
    /// When those grants end, if not after a week.
    pub until: Option<Timestamp>,
    /// The present time.
    pub now: Timestamp,
    /// The time whose grants count, if not the present.
    pub at: Option<Timestamp>,
    /// Whether a ClusterQuota that is sized also gets a surge.
    pub sizes_surge: bool,
    /// Where ClusterQuotas count and refuse nothing, beside `kube-system` and what a live server
    /// reports.
    pub exempt_namespaces: Vec<String>,
}

impl Options {
    pub(crate) fn judged_time(&self) -> Timestamp {
        self.at.unwrap_or(self.now)
    }

    /// The term of the grants that are asked for.
    pub fn term(&self) -> Range<Timestamp> {
        let begins = self.judged_time();
        let after_a_week = begins.checked_add(WEEK).unwrap_or(Timestamp::MAX);
        begins..self.until.unwrap_or(after_a_week)
    }
}

/// What a run may leave uncounted, and still pass.
pub enum AllowUncounted {
    /// Only these kinds, in any case.
    Kinds(Vec<String>),
    /// Anything.
    All,
}

impl Default for AllowUncounted {
    fn default() -> Self {
        Self::Kinds(Vec::new())
    }
}

impl AllowUncounted {
    pub(crate) fn allows(&self, kind: &str) -> bool {
        match self {
            Self::Kinds(kinds) => kinds.iter().any(|own| own.eq_ignore_ascii_case(kind)),
            Self::All => true,
        }
    }
}

/// How much a quota is asked to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Level {
    /// The whole input, at rest or at the peak of its hooks.
    Steady,
    /// That, with every workload's surge at once, and the hooks of an upgrade.
    Rollout,
    /// Steady, with every autoscaler at its maximum.
    Autoscaled,
    /// Autoscaled, with each old pod still shutting down beside its replacement, a run of each
    /// CronJob, and all the history that piles up.
    Worst,
}

impl Level {
    pub(crate) const ALL: [Self; 4] = [Self::Steady, Self::Rollout, Self::Autoscaled, Self::Worst];
}

/// What can be made to fail a run, beside a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FailOn {
    /// A rollout that would never finish.
    Stuck,
    /// A rollout in which pods would be refused, stuck ones included.
    Slow,
    /// An autoscaler that cannot reach its maximum.
    Autoscaled,
    /// Anything that the check could not see. That fails a run anyway.
    Uncounted,
}
