//! What the protocol reads from a replica's cache.

use kquota_evaluators::{
    Epoch, GroupResource, Member, MemberUsage, ObjectKey, Quota, ResourceList, ResourceName,
    Standing, Uid, Version,
};

use crate::rules::Rule;

/// A replica's cache at one instant. For each kind it must reflect every change up to
/// [`View::progress`].
pub trait View {
    /// The quota, if it exists and is enforced.
    fn policy(&self, quota: &Uid) -> Option<CachedQuota<'_>>;
    /// The quota, if it exists, whether or not it is enforced. Holds can outlast its enforcement.
    fn counted(&self, quota: &Uid) -> Option<CachedQuota<'_>> {
        self.policy(quota)
    }
    /// The usage by member, if the quota exists and has shares.
    fn shares(&self, _quota: &Uid) -> Option<CachedShares<'_>> {
        None
    }
    /// The member of a quota that a namespace belongs to.
    fn member_of(&self, _quota: &Uid, _namespace: &str) -> &Member {
        Member::unlabelled()
    }
    /// The quotas that cover a namespace.
    fn quotas_of(&self, namespace: &str) -> &[Uid];
    /// How far the cache of a kind has got; `None` unless it is synced.
    fn progress(&self, kind: &GroupResource) -> Option<Version>;
    /// The UID and the version of the object that is cached under this key.
    fn stored(&self, object: &ObjectKey) -> Option<(&Uid, Version)>;
    /// The usage of a ResourceQuota: its status, or what the cached objects add up to if that is
    /// more.
    fn in_tree_usage(&self, quota: &Quota) -> ResourceList;
}

/// A quota as a cache has it.
#[derive(Clone, Copy)]
pub struct CachedQuota<'a> {
    /// Its spec.
    pub quota: &'a Quota,
    /// What the cached objects add up to.
    pub used: &'a ResourceList,
    /// The state of the spec and the namespaces that `used` was counted in.
    pub epoch: Epoch,
    /// A version of the quota object that has this spec.
    pub quota_version: Version,
    /// A namespace version by which all its namespaces had joined.
    pub namespaces_version: Version,
    /// Whether several namespaces compete for it.
    pub shared: bool,
}

impl CachedQuota<'_> {
    /// The kinds of object that one of its limits counts. A device can come with a pod or a claim.
    pub(crate) fn kinds_of(&self, name: &ResourceName) -> impl Iterator<Item = &GroupResource> {
        let limits = self.quota.limits().iter();
        let of_name = limits.filter(move |limit| limit.name == *name);
        of_name.map(|limit| &limit.kind)
    }

    /// Grow: the kinds whose objects compete for the room that a request of kind `own` asks for.
    pub(crate) fn competing_kinds<'k>(
        &'k self,
        own: &'k GroupResource,
        amount: &'k ResourceList,
    ) -> impl Iterator<Item = &'k GroupResource> {
        let kinds = amount.names().flat_map(|name| self.kinds_of(name));
        let others = kinds.filter(move |kind| *kind != own && Rule::WaitForEveryKind.applies());
        [own].into_iter().chain(others)
    }
}

/// A quota's members as a cache has them.
#[derive(Clone, Copy)]
pub struct CachedShares<'a> {
    pub(crate) usage: &'a MemberUsage,
    pub(crate) generation: i64,
    pub(crate) relabelled_version: Version,
}

impl<'a> CachedShares<'a> {
    /// `generation` is the quota's. After `relabelled_version`, no namespace has brought objects
    /// into it, or from one member to another.
    pub fn new(usage: &'a MemberUsage, generation: i64, relabelled_version: Version) -> Self {
        Self {
            usage,
            generation,
            relabelled_version,
        }
    }
}

/// Where a namespace's member stands in a quota, by the cached objects.
pub(crate) fn standing<'v>(
    view: &'v impl View,
    quota: &Uid,
    cached: &CachedQuota<'v>,
    namespace: &str,
) -> Standing<'v> {
    let Some(shares) = view.shares(quota) else {
        return Standing::of(cached.quota, cached.used);
    };
    let member = view.member_of(quota, namespace);
    shares.usage.standing(cached.quota, member, cached.used)
}
