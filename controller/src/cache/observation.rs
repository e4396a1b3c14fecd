//! Whether a kind is being seen, and if not, why.

use std::fmt;
use std::time::{Duration, Instant};

use kquota_evaluators::{GroupResource, Version};

/// The state of one kind. Only `Synced` has a usage: the others are not zero, they are unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    /// It has been listed whole, and is being watched.
    Synced,
    /// It is being listed, or will be once the API server answers.
    Syncing(Reason),
    /// kquota lacks the right to read it.
    Denied(Reason),
    /// There is nothing that kquota can count.
    Unwatched(Reason),
}

/// Why a kind is not synced.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// A list is under way.
    Listing,
    /// A list is under way, for what the cache did not keep of some large objects.
    LargeObjects,
    /// A list or a watch failed, with this error.
    Unavailable(String),
    /// The API server answered 403, with this message.
    Forbidden(String),
    /// The cluster does not serve it, or not at the version that its evaluator reads.
    NotServed,
    /// The cluster has the kind, but a quota cannot count it.
    NotCountable,
}

impl Observation {
    pub(crate) const NAMES: [&str; 4] = ["Synced", "Syncing", "Denied", "Unwatched"];

    pub(crate) fn after(error: &kquota_client::Error) -> Self {
        match error.code() {
            Some(403) => Self::Denied(Reason::Forbidden(error.to_string())),
            Some(404) => Self::Unwatched(Reason::NotServed),
            _ => Self::Syncing(Reason::Unavailable(error.to_string())),
        }
    }

    pub(crate) fn reason(&self) -> Option<&Reason> {
        match self {
            Self::Synced => None,
            Self::Syncing(reason) | Self::Denied(reason) | Self::Unwatched(reason) => Some(reason),
        }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Synced => "Synced",
            Self::Syncing(_) => "Syncing",
            Self::Denied(_) => "Denied",
            Self::Unwatched(_) => "Unwatched",
        }
    }
}

impl Reason {
    /// The reason of a condition.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Listing | Self::LargeObjects => "Syncing",
            Self::Unavailable(_) => "Unavailable",
            Self::Forbidden(_) => "Forbidden",
            Self::NotServed => "NotServed",
            Self::NotCountable => "NotCountable",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Listing => "the first list has not finished",
            Self::LargeObjects => "large objects are being read again",
            Self::Unavailable(message) | Self::Forbidden(message) => message,
            Self::NotServed => "the cluster does not serve this kind; is its CRD installed?",
            Self::NotCountable => "this kind is not namespaced, or cannot be watched",
        })
    }
}

/// A kind that is not synced, and without which some usage is unknown.
#[non_exhaustive]
pub struct Unobserved<'c> {
    /// The kind that is counted, or one that its charge depends on.
    pub kind: GroupResource,
    /// Why it is not synced.
    pub reason: &'c Reason,
    /// How long it has been in that state.
    pub since: Duration,
    /// Whether this replica has listed the kind before.
    pub was_listed: bool,
}

/// How far one watch has got.
pub(crate) struct Watch {
    pub observation: Observation,
    pub version: Version,
    pub heard: Instant,
    /// When it got into its present state, whatever the reason for that has been since.
    pub since: Instant,
}

impl Default for Watch {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            observation: Observation::Syncing(Reason::Listing),
            version: Version(0),
            heard: now,
            since: now,
        }
    }
}

impl Watch {
    pub(crate) fn progress(&self) -> Option<Version> {
        (self.observation == Observation::Synced).then_some(self.version)
    }

    pub(crate) fn was_listed(&self) -> bool {
        self.version > Version(0)
    }

    pub(crate) fn advance(&mut self, version: Version) {
        self.version = version;
        self.heard = Instant::now();
    }

    /// Returns whether the state changed.
    pub(crate) fn observe(&mut self, kind: &GroupResource, observation: Observation) -> bool {
        if self.observation == observation {
            return false;
        }
        match observation.reason() {
            None => tracing::info!(%kind, "synced"),
            Some(reason) => {
                tracing::warn!(%kind, state = observation.name(), %reason, "not synced");
            }
        }
        if observation.name() != self.observation.name() {
            self.since = Instant::now();
        }
        self.observation = observation;
        true
    }
}
