//! The answer to a request.

use std::time::Duration;

use kquota_api::Holder;
use kquota_evaluators::{Refusal, Uid};

/// The answer to a [`Request`](crate::Request). The [`Uid`] in an outcome is a quota's.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Storing the object cannot overrun any quota that it is charged to.
    Admitted,
    /// Stored objects leave no room for the request.
    Refused(Uid, Refusal),
    /// Stored objects leave room, but the request cannot have it, for this cause. The refusal counts
    /// that room as used.
    Withheld(Uid, Refusal, Cause),
    /// This replica could not decide in time.
    Delayed(Uid, RetryReason),
    /// A quota has changed, so the charges must be worked out again.
    Outdated,
    /// The cache shows that the version which the update replaces is gone. If a consistent read
    /// agrees, the update must fail, and needs no room.
    Superseded,
    /// The cache shows that a ResourceQuota of the namespace is going to refuse the request.
    FullInTree,
}

/// Why a request cannot have room that no stored object uses.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// The room is reserved for objects that were admitted and have not appeared.
    Reserved(Holders),
    /// The sender already holds as much as one sender may for such objects.
    SenderLimit(Holders),
    /// Earlier creates of the workload or the sender held scarce room, and were never stored.
    Paused {
        /// The time until it may take scarce room again.
        remaining: Duration,
    },
}

/// Who has held room for so long that it is overdue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holders {
    /// The workloads, largest first.
    pub workloads: Vec<Holder>,
    /// For how long a replica that holds some of the room has not written.
    pub silent_replica: Option<Duration>,
}

impl Cause {
    /// The workloads whose overdue room is in the way.
    pub fn workloads(&self) -> &[Holder] {
        match self {
            Self::Reserved(holders) | Self::SenderLimit(holders) => &holders.workloads,
            Self::Paused { .. } => &[],
        }
    }
}

/// Why a replica could not decide, so that the client should try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryReason {
    /// Other requests in flight kept this one from its turn.
    InFlight,
    /// The cache is behind the ledger, or the ledger cannot be reached.
    Behind,
    /// The cache is behind, and an earlier request has just waited for it in vain.
    StillBehind,
    /// Too many requests are waiting.
    Overloaded,
    /// Too many admitted objects have not appeared yet.
    Crowded,
}

impl RetryReason {
    /// Whether the cause lies in this replica, so that another may do better.
    pub fn is_behind(self) -> bool {
        matches!(self, Self::Behind | Self::StillBehind)
    }
}
