//! What goes into a [`ReservationManager`](crate::ReservationManager), and what comes out.

use std::sync::Arc;
use std::time::Instant;

use kquota_api::{Ledger, Sender, WorkloadRef};
use kquota_evaluators::{Epoch, GroupResource, ObjectKey, Quota, ResourceList, Uid, Version};

use super::outcome::Outcome;

/// Names a request. Ids must rise in order of arrival, which is the order of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

/// A create or an update that needs room.
#[derive(Clone, Debug)]
pub struct Request {
    /// Where the object would be stored.
    pub object: ObjectKey,
    /// The object's UID, by which the watch settles a create.
    pub uid: Uid,
    /// For an update, the version that it replaces.
    pub replaces: Option<Version>,
    /// What the request needs of each quota, in the order in which refusals are reported.
    pub charges: Vec<Charge>,
    /// What the request needs of the ResourceQuotas that requests in flight could fill.
    pub in_tree: Vec<InTreeCharge>,
    /// The workload that the object belongs to.
    pub workload: WorkloadRef,
    /// Who sent the request.
    pub sender: Sender,
    /// When the request is answered at the latest.
    pub deadline: Instant,
}

/// What a request needs of one quota.
#[derive(Clone, Debug, PartialEq)]
pub struct Charge {
    /// The quota's UID.
    pub quota: Uid,
    /// The quota's epoch in the request's namespace, when the amount was worked out.
    pub epoch: Epoch,
    /// What the request adds to the quota's usage.
    pub amount: ResourceList,
}

/// What a request needs of one ResourceQuota, which Kubernetes enforces after kquota has answered.
#[derive(Clone, Debug)]
pub struct InTreeCharge {
    /// The ResourceQuota's `namespace/name`.
    pub key: String,
    /// The ResourceQuota.
    pub quota: Arc<Quota>,
    /// What the request adds to its usage.
    pub amount: ResourceList,
}

/// A ledger at a resource version.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredLedger {
    /// The base for a compare-and-swap.
    pub version: Version,
    /// What is stored at that version.
    pub ledger: Ledger,
}

/// How a call to the API server failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A write lost the compare-and-swap.
    Conflict,
    /// Anything else. A write may have been applied, or may yet be.
    Unknown,
}

/// Something that a replica has learned. The [`Uid`] in an event is a quota's.
#[derive(Debug)]
pub enum Event {
    /// A request needs room. It gets exactly one [`Action::Answer`].
    Request(RequestId, Request),
    /// The watch showed this object, and the cache reflects it already. A deletion is shown at its
    /// own version.
    Observed {
        /// Where the object is stored.
        object: ObjectKey,
        /// Which object of that name it is.
        uid: Uid,
        /// The version of the change.
        version: Version,
    },
    /// The cache has moved on without showing each change, as after a new list.
    Resynced,
    /// The spec or the namespaces of a quota changed.
    QuotaChanged(Uid),
    /// The watch showed a ledger, or its deletion.
    LedgerChanged(Uid, Option<StoredLedger>),
    /// The result of [`Action::ReadLedger`]: `None` if the quota has no ledger.
    LedgerRead(Uid, Result<Option<StoredLedger>, Failure>),
    /// The result of [`Action::WriteLedger`]: the ledger's new version.
    LedgerWritten(Uid, Result<Version, Failure>),
    /// The result of [`Action::List`]: the highest version of any listed object.
    Listed(Uid, GroupResource, Result<Version, Failure>),
    /// The result of [`Action::ReadObject`]: `None` if nothing is stored there.
    ObjectRead(Uid, ObjectKey, Result<Option<(Uid, Version)>, Failure>),
    /// The result of [`Action::CheckSeen`]: `None` if the cluster has reached that version, and
    /// otherwise the highest version of any object in a new consistent list of the resource.
    SeenChecked(Uid, GroupResource, Result<Option<Version>, Failure>),
    /// Due at the interval that [`tick_interval`](crate::ReservationManager::tick_interval) gives.
    Tick,
    /// The replica is shutting down, and gives back all the room that it can.
    Stop,
}

/// Something that a replica must do. Every action but `Answer` and `StartOver` must be followed by
/// exactly one [`Event`] with its result. The [`Uid`] in an action is a quota's.
#[derive(Debug)]
pub enum Action {
    /// Answer a request.
    Answer(RequestId, Outcome),
    /// Read the quota's ledger consistently.
    ReadLedger(Uid),
    /// Replace the ledger at `base`, or create it if there is none. Never retry this.
    WriteLedger {
        /// Whose ledger it is.
        quota: Uid,
        /// The version that must still be stored.
        base: Option<Version>,
        /// What to store.
        ledger: Ledger,
    },
    /// List a resource consistently in the quota's namespaces.
    List(Uid, GroupResource, ListScope),
    /// Read one object consistently.
    ReadObject(Uid, ObjectKey),
    /// Find out whether the cluster has reached this version, which the ledger has under `seen`.
    CheckSeen(Uid, GroupResource, Version),
    /// Resource versions have gone back, as after a restore of etcd. Drop the cache and the
    /// manager, and start again under a new name.
    StartOver,
}

/// Which of a quota's namespaces an [`Action::List`] must list now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ListScope {
    /// Only those that no list has covered since they joined the quota. A list that was made for
    /// another quota will do for the rest.
    Unlisted,
    /// All of them, whatever has been listed before.
    All,
}
