//! What the protocol reads from a replica's cache of the cluster.

use kquota_evaluators::{
    Baseline, Epoch, GroupResource, Member, MemberHeadroom, ObjectKey, Occupancy, Owner, Quota,
    Replacement, ResourceList, ResourceName, Rule, Uid, Version,
};

/// A replica's cache at one instant. For each resource it must reflect every change up to
/// [`Cache::progress`].
pub trait Cache {
    /// A quota with its usage, whether or not it is enforced.
    fn quota(&self, quota: &Uid) -> Option<CachedQuota<'_>>;
    /// When a quota last changed for one namespace: its epoch, or when that namespace joined.
    fn epoch_in(&self, quota: &Uid, namespace: &str) -> Option<Epoch>;
    /// The member of a quota that a namespace belongs to.
    fn member_of(&self, quota: &Uid, namespace: &str) -> &Member;
    /// A workload's baseline in a quota, if it has one.
    fn baseline(&self, quota: &Uid, namespace: &str, workload: &Owner) -> Option<&Baseline>;
    /// The quotas that cover a namespace.
    fn quotas_of(&self, namespace: &str) -> &[Uid];
    /// The resource version that the cache of a resource has reached; `None` unless it is synced.
    fn progress(&self, resource: &GroupResource) -> Option<Version>;
    /// The UID and the version of the object that is cached under this key.
    fn stored(&self, object: &ObjectKey) -> Option<(&Uid, Version)>;
    /// The usage of a ResourceQuota: its status, or what the cached objects add up to if that is
    /// more.
    fn in_tree_usage(&self, quota: &Quota) -> ResourceList;

    /// A quota with its usage, if it refuses what does not fit.
    fn enforced(&self, quota: &Uid) -> Option<CachedQuota<'_>> {
        self.quota(quota).filter(|it| it.quota.is_enforced())
    }
}

/// A quota as a cache has it.
#[derive(Clone, Copy)]
pub struct CachedQuota<'a> {
    /// The quota's spec.
    pub quota: &'a Quota,
    /// What the cached objects add up to, and the room that is kept for replacement pods.
    pub occupancy: &'a Occupancy,
    /// When the limits last changed, or objects may last have come in without reservations.
    pub epoch: Epoch,
    /// The latest [`Cache::epoch_in`] of its namespaces.
    pub latest_epoch: Epoch,
    /// A version of the quota object that has this spec.
    pub quota_version: Version,
    /// A namespace version by which all the quota's namespaces had joined it.
    pub namespaces_version: Version,
    /// Whether the quota covers several namespaces, which compete for it.
    pub spans_namespaces: bool,
    /// The state of its members, if the quota has shares.
    pub shares: Option<CachedShares>,
}

/// A quota's members as a cache has them.
#[derive(Clone, Copy)]
pub struct CachedShares {
    /// The quota's `metadata.generation`.
    pub generation: i64,
    /// The quota's `status.floorsRevision`.
    pub floors_revision: Option<Version>,
    /// After this namespace version, no namespace has brought objects into the quota, or from one
    /// member to another.
    pub relabelled_version: Version,
    /// Whether every floor fits beside what is stored and kept, or did a few seconds ago.
    pub floors_fitted_lately: bool,
}

impl<'a> CachedQuota<'a> {
    /// What the cached objects add up to.
    pub(crate) fn used(&self) -> &'a ResourceList {
        &self.occupancy.stored().used
    }

    /// What the cached objects and the kept room leave for a member's growth.
    pub(crate) fn headroom(&self, member: &'a Member) -> MemberHeadroom<'a> {
        self.headroom_for(member, Replacement::none())
    }

    /// The same for a request that may use this `replacement`.
    pub(crate) fn headroom_for(
        &self,
        member: &'a Member,
        replacement: &Replacement,
    ) -> MemberHeadroom<'a> {
        self.occupancy.headroom(self.quota, member, replacement)
    }

    /// The resources whose objects count towards one limit. A device can come with a pod or a claim.
    pub(super) fn counted_from(&self, name: &ResourceName) -> impl Iterator<Item = &GroupResource> {
        let limits = self.quota.limits().iter();
        let of_name = limits.filter(move |limit| limit.name == *name);
        of_name.map(|limit| &limit.resource)
    }

    /// The resources whose objects compete for the `amount` that an object of resource `own` asks for.
    pub(super) fn competing_resources<'r>(
        &'r self,
        own: &'r GroupResource,
        amount: &'r ResourceList,
    ) -> impl Iterator<Item = &'r GroupResource> {
        let all = amount.names().flat_map(|name| self.counted_from(name));
        let others = all.filter(move |it| *it != own && Rule::WaitForEveryResource.applies());
        [own].into_iter().chain(others)
    }
}
