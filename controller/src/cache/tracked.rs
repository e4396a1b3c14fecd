//! One quota's running totals.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kquota_api::StoredQuota;
use kquota_evaluators::{
    Baseline, Epoch, GroupResource, Member, MemberHeadroom, MemberUsage, Occupancy, Owner, Quota,
    Replacement, ResourceList, Rule, Version,
};
use smol_str::SmolStr;

use super::binding::{Binding, Joining};
use super::replacement_times::ReplacementTimes;

/// How long a floor that has become short is put down to a watch that lags.
const LATELY: SignedDuration = SignedDuration::from_secs(5);

/// A valid quota with its totals.
pub struct TrackedQuota {
    pub(super) quota: Arc<Quota>,
    pub(super) occupancy: Occupancy,
    /// If the quota has a pool: the part of its usage that is not on the pool's nodes yet.
    may_land: ResourceList,
    /// The workloads that are not at rest, or have only just come to rest short of pods.
    pub(super) replacing: BTreeMap<(SmolStr, Owner), ReplacementTimes>,
    /// When what this replica has seen last moved one of the baselines.
    pub(super) baselines_moved: Timestamp,
    /// When the floors were last found to fit, if that was only a moment ago.
    floors_fitted: Option<Timestamp>,
    /// The entries are boxed, because up to half of a hash table is empty.
    pub(super) namespaces: HashMap<SmolStr, Box<CoveredNamespace>>,
    pub(super) epoch: Epoch,
    /// When the last of its namespaces joined.
    pub(super) last_joined: Epoch,
    pub(super) binding: Binding,
    /// The state of the webhook's rule, for each resource whose rule this replica has seen absent.
    pub(super) rules: BTreeMap<GroupResource, Registered>,
    quota_version: Version,
    generation: i64,
    floors_revision: Option<Version>,
    pub(super) namespaces_version: Version,
    pub(super) relabelled_version: Version,
}

/// Since when the webhook has had a rule for one of a quota's kinds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Registered {
    NotYet,
    Since(Epoch),
}

/// One of a quota's namespaces.
pub(crate) struct CoveredNamespace {
    pub joined: Epoch,
    pub joining: Joining,
    pub member: Member,
    pub usage: Usage,
    pub baselines: HashMap<Arc<Owner>, Arc<Baseline>>,
}

/// What some objects use of a quota.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Usage {
    pub used: ResourceList,
    /// If the quota has a pool: the part of it that is not on the pool's nodes yet.
    pub may_land: ResourceList,
}

impl Usage {
    pub(super) fn add(&mut self, other: &Self) {
        self.used.add(&other.used);
        self.may_land.add(&other.may_land);
    }

    fn subtract(&mut self, other: &Self) {
        self.used.subtract(&other.used);
        self.may_land.subtract(&other.may_land);
        // Every new pod passes through it, and few stay, so its memory is let go.
        if self.may_land.is_empty() {
            self.may_land = ResourceList::default();
        }
    }
}

impl TrackedQuota {
    /// A quota that no namespace has joined yet.
    pub(super) fn new(quota: Arc<Quota>, object: &StoredQuota, epoch: Epoch) -> Self {
        Self {
            occupancy: Occupancy::new(&quota),
            quota,
            may_land: ResourceList::default(),
            replacing: BTreeMap::new(),
            baselines_moved: Timestamp::MIN,
            floors_fitted: None,
            namespaces: HashMap::new(),
            epoch,
            last_joined: epoch,
            binding: Binding::Since(epoch),
            rules: BTreeMap::new(),
            quota_version: object.version,
            generation: object.generation.unwrap_or_default(),
            floors_revision: floors_revision(object),
            namespaces_version: Version(0),
            relabelled_version: Version(0),
        }
    }

    /// Takes in new limits, under which the same objects are counted in the same members.
    pub(super) fn edit(&mut self, quota: Arc<Quota>, object: &StoredQuota) {
        self.occupancy.follow_floors(&quota);
        self.quota = quota;
        self.quota_version = object.version;
        self.generation = object.generation.unwrap_or_default();
        self.floors_revision = floors_revision(object);
    }

    /// The quota's spec as last seen, with its grants.
    pub fn quota(&self) -> &Arc<Quota> {
        &self.quota
    }

    /// The total of the cached objects. It is the usage only of kinds that are synced.
    pub fn used(&self) -> &ResourceList {
        &self.occupancy.stored().used
    }

    /// The part of that which is not on the nodes of its pool yet.
    pub(crate) fn may_land(&self) -> &ResourceList {
        &self.may_land
    }

    /// The total of the cached objects by member, if the quota has shares.
    pub fn members(&self) -> &MemberUsage {
        &self.occupancy.stored().members
    }

    /// Whether the floors fit, or did a moment ago. A floor that is short may then be so only because
    /// a watch lags.
    pub fn floors_fitted_lately(&self) -> bool {
        self.floors_fitted.is_some()
    }

    pub(super) fn review_floors(&mut self, now: Timestamp) {
        if self.quota.shares().is_some() && self.occupancy.fits_floors(&self.quota) {
            self.floors_fitted = Some(now);
        }
        self.floors_fitted
            .take_if(|at| now.duration_since(*at) >= LATELY);
    }

    /// What the cached objects use, and the room that is kept or surging.
    pub fn occupancy(&self) -> &Occupancy {
        &self.occupancy
    }

    /// The member that a namespace belongs to. One that is not the quota's is taken as unlabelled.
    pub fn member_of(&self, namespace: &str) -> &Member {
        let covered = self.namespaces.get(namespace);
        covered.map_or(Member::unlabelled(), |covered| &covered.member)
    }

    /// What the cached objects and the kept room leave for a member's growth.
    pub fn headroom<'a>(&'a self, member: &'a Member) -> MemberHeadroom<'a> {
        self.occupancy
            .headroom(&self.quota, member, Replacement::none())
    }

    /// What the stored objects of all other members leave unused of their floors.
    pub fn idle_floors_of_others(&self, member: &Member) -> ResourceList {
        let headroom = MemberHeadroom::of_member(&self.quota, self.used(), self.members(), member);
        headroom.kept_for_others().clone()
    }

    /// When its limits last changed, or objects may last have come into it without reservations.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// When the quota last changed for one namespace. `None` if it does not cover that namespace.
    pub fn epoch_in(&self, namespace: &str) -> Option<Epoch> {
        Some(self.covered(namespace)?.joined.max(self.epoch))
    }

    /// The latest of those, over all its namespaces.
    pub fn latest_epoch(&self) -> Epoch {
        self.last_joined.max(self.epoch)
    }

    /// A version of the quota object that has this spec.
    pub fn quota_version(&self) -> Version {
        self.quota_version
    }

    /// The generation of this spec, which is the same on every replica. A ResourceQuota's is 0.
    pub fn generation(&self) -> i64 {
        self.generation
    }

    /// The revision of what grants and Meters have made of its floors, which is the same on every replica.
    pub fn floors_revision(&self) -> Option<Version> {
        if !Rule::GrantsUntestRoom.applies() {
            return None;
        }
        self.floors_revision
    }

    /// A namespace version by which all its namespaces had joined.
    pub fn namespaces_version(&self) -> Version {
        self.namespaces_version
    }

    /// A namespace version after which no namespace has brought objects into it, or from one of
    /// its members to another. A namespace that is created in the quota brings none.
    pub fn relabelled_version(&self) -> Version {
        self.relabelled_version
    }

    /// How many namespaces it covers.
    pub fn namespace_count(&self) -> usize {
        self.namespaces.len()
    }

    pub(crate) fn namespaces(&self) -> impl Iterator<Item = (&SmolStr, &CoveredNamespace)> {
        let namespaces = self.namespaces.iter();
        namespaces.map(|(name, covered)| (name, &**covered))
    }

    pub(crate) fn covered(&self, namespace: &str) -> Option<&CoveredNamespace> {
        self.namespaces.get(namespace).map(Box::as_ref)
    }

    pub(super) fn set_usage(&mut self, namespace: &str, usage: &Usage) {
        if let Some(before) = self.covered(namespace).map(|covered| covered.usage.clone()) {
            self.adjust(namespace, &before, usage);
        }
    }

    /// Moves the totals by the difference between two charges in one namespace.
    pub(super) fn adjust(&mut self, namespace: &str, before: &Usage, after: &Usage) {
        let Some(covered) = self.namespaces.get_mut(namespace) else {
            return;
        };
        covered.usage.add(after);
        covered.usage.subtract(before);
        self.may_land.add(&after.may_land);
        self.may_land.subtract(&before.may_land);
        self.occupancy
            .adjust_stored(&self.quota, &covered.member, &before.used, &after.used);
    }
}

/// Never over: room that was tested under a Meter's earlier terms was tested against other usage.
/// Both revisions are versions of the quota, so the later one tells of any change.
fn floors_revision(object: &StoredQuota) -> Option<Version> {
    let status = &object.status;
    status.floors_revision.max(status.meters_revision)
}
