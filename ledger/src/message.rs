//! What goes into a [`Desk`](crate::Desk), and what comes out.

use std::time::Instant;

use kquota_evaluators::{Epoch, GroupResource, ObjectKey, ResourceList, Uid, Version};

use crate::{InTreeCharge, Ledger, Outcome, Sender, StoredLedger, Workload};

/// Names a request. Tickets must rise in order of arrival, which is the order of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);

/// A create or an update that needs room.
#[derive(Clone, Debug)]
pub struct Request {
    /// Where the object would be stored.
    pub object: ObjectKey,
    /// The object's UID, by which the watch settles a create.
    pub uid: Uid,
    /// For an update, the version that it replaces.
    pub replaces: Option<Version>,
    /// Its charges, in the order in which refusals are reported.
    pub claims: Vec<Charge>,
    /// What it needs of the ResourceQuotas that requests in flight could fill.
    pub in_tree: Vec<InTreeCharge>,
    /// What the object belongs to.
    pub workload: Workload,
    /// Who sent it.
    pub sender: Sender,
    /// When it is answered at the latest.
    pub deadline: Instant,
}

/// What a request needs of one quota.
#[derive(Clone, Debug, PartialEq)]
pub struct Charge {
    /// The quota's UID.
    pub quota: Uid,
    /// The epoch in which the amount was worked out.
    pub epoch: Epoch,
    /// What the request adds to the quota's usage.
    pub amount: ResourceList,
}

/// How a call to the API server failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A write lost the compare-and-swap.
    Conflict,
    /// Anything else. A write may have been applied, or may yet be.
    Unknown,
}

/// Something that a replica learned. Every [`Action`] but `Answer` and `StartOver` must be followed
/// by exactly one result.
#[derive(Debug)]
pub enum Event {
    /// A write needs room. It gets exactly one [`Action::Answer`].
    Request(Ticket, Request),
    /// The watch showed this object, which the view already reflects. A deletion is shown at its
    /// own version.
    Observed {
        /// Where it is stored.
        object: ObjectKey,
        /// Which object of that name it is.
        uid: Uid,
        /// The version of the change.
        version: Version,
    },
    /// The cache moved without showing each change: a relist, a bookmark, a change of state.
    Resynced,
    /// The spec or the namespaces of a quota changed.
    PolicyChanged(Uid),
    /// The watch showed a ledger, or its deletion.
    LedgerChanged(Uid, Option<StoredLedger>),
    /// The result of [`Action::Read`]: `None` if the quota has no ledger.
    Read(Uid, Result<Option<StoredLedger>, Failure>),
    /// The result of [`Action::Write`]: the ledger's new version.
    Written(Uid, Result<Version, Failure>),
    /// The result of [`Action::Seed`]: the highest version that was listed.
    Seeded(Uid, GroupResource, Result<Version, Failure>),
    /// The result of [`Action::Probe`]: `None` if nothing is stored there.
    Probed(Uid, ObjectKey, Result<Option<(Uid, Version)>, Failure>),
    /// The result of [`Action::Audit`]: `None` if the cluster has reached that version, and
    /// otherwise the highest item version in a new consistent list of the whole kind.
    Audited(Uid, GroupResource, Result<Option<Version>, Failure>),
    /// Due at the interval that [`Desk::tick_interval`](crate::Desk::tick_interval) gives.
    Tick,
    /// The replica is shutting down: give back all that can be.
    Stop,
}

/// Something that a replica must do.
#[derive(Debug)]
pub enum Action {
    /// Answer a request.
    Answer(Ticket, Outcome),
    /// Read the quota's ledger consistently.
    Read(Uid),
    /// Replace the ledger at `base`, or create it if there is none. Never retry this.
    Write {
        /// Whose ledger it is.
        quota: Uid,
        /// The version that must still be stored.
        base: Option<Version>,
        /// What to store.
        ledger: Ledger,
    },
    /// Find the highest item version in a consistent list of the quota's namespaces: all of them,
    /// or those that joined after `since`.
    Seed {
        /// Whose namespaces to list.
        quota: Uid,
        /// What to list.
        kind: GroupResource,
        /// The epoch up to which they have been listed already.
        since: Option<Epoch>,
    },
    /// Read this object consistently.
    Probe(Uid, ObjectKey),
    /// Find out whether the cluster has reached this version of a kind, which the ledger has
    /// `seen`.
    Audit(Uid, GroupResource, Version),
    /// Resource versions have gone back, as after a restore of etcd. Drop the cache and this desk,
    /// and start again under a new name.
    StartOver,
}
