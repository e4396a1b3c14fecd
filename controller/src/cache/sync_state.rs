//! Whether a kind is being seen, and if not, why.

use std::fmt;
use std::time::{Duration, Instant};

use kquota_evaluators::{GroupResource, Version};

/// The state of one kind. Only `Synced` has a usage: the others are not zero, they are unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SyncState {
    /// The resource has been listed whole, and is being watched.
    Synced,
    /// The resource is being listed, or will be once the API server answers.
    Syncing(SyncProblem),
    /// kquota lacks the right to read it.
    Denied(SyncProblem),
    /// There is nothing that kquota can count.
    Unwatched(SyncProblem),
}

/// Why a kind is not synced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SyncProblem {
    /// A list is under way.
    Listing,
    /// A list is under way, for what the cache did not keep of some large objects.
    LargeObjects,
    /// A list is under way, for the fields that a Meter reads.
    Fields,
    /// The cluster does not serve the kind at the version that a Meter names.
    VersionNotServed,
    /// Another Meter reads the kind at another version.
    OtherVersion,
    /// A list or a watch failed, with this error.
    Unavailable(String),
    /// The API server answered 403, with this message.
    Forbidden(String),
    /// The cluster does not serve it, or not at the version that its evaluator reads.
    NotServed,
    /// The cluster has the kind, but a quota cannot count it.
    NotCountable,
}

impl SyncState {
    pub(crate) const NAMES: [&str; 4] = ["Synced", "Syncing", "Denied", "Unwatched"];

    pub(crate) fn after(error: &kquota_client::Error) -> Self {
        match error.code() {
            Some(403) => Self::Denied(SyncProblem::Forbidden(error.to_string())),
            Some(404) => Self::Unwatched(SyncProblem::NotServed),
            _ => Self::Syncing(SyncProblem::Unavailable(error.to_string())),
        }
    }

    pub(crate) fn reason(&self) -> Option<&SyncProblem> {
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

impl SyncProblem {
    /// Whether it lasts until somebody changes a right, a CRD or a Meter.
    pub(crate) fn is_lasting(&self) -> bool {
        !matches!(
            self,
            Self::Listing | Self::LargeObjects | Self::Fields | Self::Unavailable(_)
        )
    }

    /// The reason of a condition.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Listing | Self::LargeObjects | Self::Fields => "Syncing",
            Self::Unavailable(_) => "Unavailable",
            Self::Forbidden(_) => "Forbidden",
            Self::NotServed | Self::VersionNotServed => "NotServed",
            Self::OtherVersion => "InvalidMeter",
            Self::NotCountable => "NotCountable",
        }
    }
}

impl fmt::Display for SyncProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Listing => "the first list has not finished",
            Self::LargeObjects => "large objects are being read again",
            Self::Fields => "the fields that its Meter names are being read",
            Self::VersionNotServed => "the cluster does not serve the version that its Meter names",
            Self::OtherVersion => {
                "another Meter, or a deleted one that a quota still names, reads this kind at another version"
            }
            Self::Unavailable(message) | Self::Forbidden(message) => message,
            Self::NotServed => "the cluster does not serve this kind; is its CRD installed?",
            Self::NotCountable => "this kind is not namespaced, or cannot be watched",
        })
    }
}

/// A kind that is not synced, and without which some usage is unknown.
pub struct Unsynced<'c> {
    /// The kind that is counted, or one that its charge depends on.
    pub resource: GroupResource,
    /// Why the resource is not synced.
    pub reason: &'c SyncProblem,
    /// How long the resource has been in that state.
    pub since: Duration,
    /// Whether this replica has listed the kind before.
    pub was_listed: bool,
}

/// How far one watch has got.
pub(crate) struct Watch {
    pub sync_state: SyncState,
    pub version: Version,
    pub heard: Instant,
    /// When the watch got into its present state. A change of the reason alone does not count.
    pub since: Instant,
}

impl Default for Watch {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            sync_state: SyncState::Syncing(SyncProblem::Listing),
            version: Version(0),
            heard: now,
            since: now,
        }
    }
}

impl Watch {
    pub(crate) fn progress(&self) -> Option<Version> {
        (self.sync_state == SyncState::Synced).then_some(self.version)
    }

    pub(crate) fn was_listed(&self) -> bool {
        self.version > Version(0)
    }

    pub(crate) fn advance(&mut self, version: Version) {
        self.version = version;
        self.heard = Instant::now();
    }

    /// Returns whether the state changed.
    pub(crate) fn observe(&mut self, resource: &GroupResource, sync_state: SyncState) -> bool {
        if self.sync_state == sync_state {
            return false;
        }
        match sync_state.reason() {
            None => tracing::info!(%resource, "synced"),
            Some(reason) => {
                tracing::warn!(%resource, state = sync_state.name(), %reason, "not synced");
            }
        }
        if sync_state.name() != self.sync_state.name() {
            self.since = Instant::now();
        }
        self.sync_state = sync_state;
        true
    }
}
