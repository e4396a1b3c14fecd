//! What the protocol reads from a replica's cache of the cluster.

use kquota_evaluators::{
    Epoch, GroupResource, Member, MemberHeadroom, MemberUsage, ObjectKey, Quota, ResourceList,
    ResourceName, Uid, Version,
};

use super::rules::Rule;

/// A replica's cache at one instant. For each resource it must reflect every change up to
/// [`Cache::progress`].
pub trait Cache {
    /// A quota with its usage, whether or not it is enforced.
    fn quota(&self, quota: &Uid) -> Option<CachedQuota<'_>>;
    /// The member of a quota that a namespace belongs to.
    fn member_of(&self, quota: &Uid, namespace: &str) -> &Member;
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
    /// What the cached objects add up to.
    pub used: &'a ResourceList,
    /// The state of the spec and the namespaces that `used` was counted in.
    pub epoch: Epoch,
    /// A version of the quota object that has this spec.
    pub quota_version: Version,
    /// A namespace version by which all the quota's namespaces had joined it.
    pub namespaces_version: Version,
    /// Whether the quota covers several namespaces, which compete for it.
    pub spans_namespaces: bool,
    /// The usage by member, if the quota has shares.
    pub shares: Option<CachedShares<'a>>,
}

/// A quota's members as a cache has them.
#[derive(Clone, Copy)]
pub struct CachedShares<'a> {
    /// What each member's cached objects add up to.
    pub usage: &'a MemberUsage,
    /// The quota's `metadata.generation`.
    pub generation: i64,
    /// After this namespace version, no namespace has brought objects into the quota, or from one
    /// member to another.
    pub relabelled_version: Version,
}

impl<'a> CachedQuota<'a> {
    /// What the cached objects leave for a member.
    pub(crate) fn headroom(&self, member: &'a Member) -> MemberHeadroom<'a> {
        match self.shares {
            Some(shares) => MemberHeadroom::of_member(self.quota, self.used, shares.usage, member),
            None => MemberHeadroom::of(self.quota, self.used),
        }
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
