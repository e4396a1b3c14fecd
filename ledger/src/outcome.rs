//! What becomes of a request.

use std::time::Duration;

use kquota_evaluators::{Denial, Refusal, Uid};

use crate::Holder;

/// The answer to a [`Request`](crate::Request).
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// None of the quotas that it is charged to can be overrun by storing it.
    Admitted,
    /// Stored objects fill this quota.
    Refused(Uid, Refusal),
    /// Stored objects leave room in this quota, but the request cannot have it within its wait.
    Withheld(Uid, Withheld),
    /// This replica could not decide in time.
    Delayed(Uid, Delay),
    /// A quota changed: work the charges out again.
    Outdated,
    /// By the cache, the update is of a version that has been replaced. If a consistent read
    /// agrees, its write must fail, and it needs no room.
    Superseded,
    /// By the cache, a ResourceQuota of its namespace is going to refuse it.
    FullInTree,
}

/// A refusal for room that no stored object uses.
#[derive(Clone, Debug, PartialEq)]
pub struct Withheld {
    /// In Kubernetes' words, with that room counted as used.
    pub denial: Denial,
    /// What the room is really for.
    pub cause: Cause,
}

/// Why room is withheld.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// It is reserved for objects that were admitted and have not appeared.
    Reserved(Holders),
    /// The sender already holds its share of the free room for such objects.
    Share(Holders),
    /// Earlier creates of the workload or the sender held scarce room, and were never stored.
    Paused {
        /// Until it may take scarce room again.
        remaining: Duration,
    },
}

/// Who has held room for so long that it is overdue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holders {
    /// Largest first.
    pub workloads: Vec<Holder>,
    /// For how long a replica that holds some of the room has not written.
    pub silent_replica: Option<Duration>,
}

impl Cause {
    /// The workloads whose overdue room is in the way.
    pub fn workloads(&self) -> &[Holder] {
        match self {
            Self::Reserved(holders) | Self::Share(holders) => &holders.workloads,
            Self::Paused { .. } => &[],
        }
    }
}

/// Why a replica could not decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delay {
    /// The request's turn did not come, among others in flight.
    InFlight,
    /// The cache is behind the ledger, or the ledger cannot be reached.
    Behind,
    /// The same, and an earlier request has just waited in vain for that to pass.
    StillBehind,
    /// Too many requests are waiting.
    Overloaded,
    /// Too many reservations are unsettled.
    Crowded,
}

impl Delay {
    /// Whether the cause lies in this replica's view, so that another may do better.
    pub fn is_behind(self) -> bool {
        matches!(self, Self::Behind | Self::StillBehind)
    }
}
