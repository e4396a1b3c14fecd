//! The one internal quota type, which ResourceQuota and ClusterQuota both become.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ResourceQuotaSpec;

use super::draining::Draining;
use super::scope::Scope;
use crate::meta::labels::Test;
use crate::{
    Enforcement, FailurePolicy, FieldError, GroupResource, Headroom, KubernetesVersion, Labels,
    Limit, Member, NodePool, QuotaKind, QuotaName, QuotaSpec, ResourceList, ResourceName, Selector,
    Shares,
};

/// A checked quota.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quota {
    name: QuotaName,
    pub(super) spec: QuotaSpec,
    pub(super) limits: Vec<Limit>,
    /// The quota without its grants, if it has any. `spec` has the limits in force.
    pub(super) own: Option<Arc<Quota>>,
    pub(super) draining: Draining,
}

impl Quota {
    /// The quota as it counts in this version of Kubernetes.
    pub fn new(name: QuotaName, spec: QuotaSpec, version: KubernetesVersion) -> Self {
        let mut limits = Vec::new();
        for name in limited_names(&spec.hard, spec.shares.as_ref()) {
            let mut of_name = Limit::of_name(name, version);
            // No scope selects a ResourceClaim, so a quota with scopes need not wait for claims.
            if !spec.scopes.is_empty() {
                of_name.truncate(1);
            }
            limits.extend(of_name);
        }
        Self {
            name,
            spec,
            limits,
            own: None,
            draining: Draining::default(),
        }
    }

    /// Checks a ResourceQuota's spec. The error names the field at fault.
    pub fn from_resource_quota(
        namespace: &str,
        name: &str,
        spec: &ResourceQuotaSpec,
        version: KubernetesVersion,
    ) -> Result<Self, FieldError> {
        let name = QuotaName {
            kind: QuotaKind::ResourceQuota,
            namespace: Some(namespace.into()),
            name: name.into(),
        };
        let spec = QuotaSpec {
            scopes: Scope::all(spec.scopes.as_deref(), spec.scope_selector.as_ref())?,
            hard: ResourceList::parse_limits(spec.hard.as_ref(), "spec.hard")?,
            ..QuotaSpec::default()
        };
        Ok(Self::new(name, spec, version))
    }

    /// Which quota this is.
    pub fn name(&self) -> &QuotaName {
        &self.name
    }

    /// Its `spec.hard`, with what its grants add.
    pub fn hard(&self) -> &ResourceList {
        &self.spec.hard
    }

    /// Its `spec.surge`.
    pub fn surge(&self) -> &ResourceList {
        &self.spec.surge
    }

    /// Whether it tells a workload's replacement pods from its growth. A ResourceQuota does not.
    pub fn follows_workloads(&self) -> bool {
        let mut limits = self.limits.iter();
        self.name.kind == QuotaKind::ClusterQuota
            && limits.any(|limit| limit.resource == GroupResource::PODS)
    }

    /// Whether pods are charged under this name, so that a surge of it can be used.
    pub fn charges_pods_under(&self, name: &ResourceName) -> bool {
        let mut limits = self.limits.iter();
        limits.any(|limit| limit.name == *name && limit.resource == GroupResource::PODS)
    }

    /// How it is divided among members, if it is.
    pub fn shares(&self) -> Option<&Shares> {
        self.spec.shares.as_ref()
    }

    /// A member's cap. Without shares there is none.
    pub fn cap_of(&self, member: &Member) -> &ResourceList {
        self.shares()
            .map_or(ResourceList::none(), |shares| shares.cap(member))
    }

    /// The quota's node pool, if it has one.
    pub fn node_pool(&self) -> Option<&NodePool> {
        self.spec.pool.as_ref()
    }

    /// The member that a namespace with these labels belongs to, should the quota cover it.
    pub fn member_of(&self, namespace: &Labels) -> Member {
        match &self.spec.shares {
            Some(shares) => shares.member_of(namespace),
            None => Member::unlabelled().clone(),
        }
    }

    /// What `taken` leaves of `hard`.
    pub fn headroom<'a>(&'a self, taken: &'a ResourceList) -> Headroom<'a> {
        Headroom::new(&self.spec.hard, taken)
    }

    /// What becomes of a request that does not fit.
    pub fn enforcement(&self) -> Enforcement {
        self.spec.enforcement
    }

    /// Whether it refuses what does not fit. Otherwise it only tells of that; see
    /// [`Verdict`](crate::Verdict).
    pub fn is_enforced(&self) -> bool {
        self.spec.enforcement == Enforcement::Deny
    }

    /// Whether a request that kquota cannot decide must be refused for this quota's sake.
    pub fn fails_closed(&self) -> bool {
        self.is_enforced() && self.spec.failure_policy == FailurePolicy::Fail
    }

    pub(crate) fn warn_at(&self) -> Option<u8> {
        self.spec.warn_at
    }

    /// The names in `hard` and in caps that something counts, in name order. One that is counted
    /// from two kinds is there twice.
    pub fn limits(&self) -> &[Limit] {
        &self.limits
    }

    /// Those of its limits that are counted from one kind.
    pub fn limits_on<'q>(&'q self, resource: &'q GroupResource) -> impl Iterator<Item = &'q Limit> {
        let limits = self.limits.iter();
        limits.filter(move |limit| limit.resource == *resource)
    }

    /// The kinds that must be watched to count a limit: its own, and those that its charge depends
    /// on.
    pub fn inputs_of(&self, limit: &Limit) -> impl Iterator<Item = GroupResource> + use<> {
        let nodes = self.spec.pool.is_some().then_some(GroupResource::NODES);
        let classes = limit
            .needs_device_classes()
            .then_some(GroupResource::DEVICE_CLASSES);
        [limit.resource.clone()]
            .into_iter()
            .chain(nodes)
            .chain(classes)
    }

    /// The same for all its limits.
    pub fn inputs(&self) -> BTreeSet<GroupResource> {
        let limits = self.limits.iter();
        limits.flat_map(|limit| self.inputs_of(limit)).collect()
    }

    /// Whether a limit has been in force, given the kinds that have been watched for this quota.
    /// One that has must fail closed, even if it has since come to depend on a further kind. A
    /// ResourceQuota's status cannot remember those, so it always does.
    pub fn has_enforced(&self, name: &ResourceName, watched: &BTreeSet<GroupResource>) -> bool {
        let mut limits = self.limits.iter().filter(|limit| limit.name == *name);
        self.name().kind == QuotaKind::ResourceQuota
            || limits.any(|limit| watched.contains(&limit.resource))
    }

    /// Whether it counts a pod only if that has a PriorityClass, of any name.
    pub fn needs_any_priority_class(&self) -> bool {
        self.spec
            .scopes
            .contains(&Scope::PriorityClass(Test::Exists))
    }

    /// The classes that its names and its scopes refer to, each with its kind.
    pub fn named_classes(&self) -> BTreeSet<(GroupResource, &str)> {
        let counted = self.limits.iter().flat_map(|limit| &limit.counted);
        let in_names = counted.filter_map(ResourceName::class);
        let in_scopes = self.spec.scopes.iter().flat_map(Scope::wanted_classes);
        in_names.chain(in_scopes).collect()
    }

    /// The names in `hard` and in caps that nothing counts.
    pub fn unknown_names(&self) -> impl Iterator<Item = &ResourceName> {
        let is_unknown = |name: &&ResourceName| !self.limits.iter().any(|it| it.name == **name);
        limited_names(&self.spec.hard, self.shares()).filter(is_unknown)
    }

    /// The limited names that no object within the scopes, or on a node, can use.
    pub fn names_out_of_scope(&self) -> impl Iterator<Item = &ResourceName> {
        let unreached = self.limits.iter().filter(|limit| !self.reaches(limit));
        unreached.map(|limit| &limit.name)
    }

    /// Whether any object within the scopes, and on a node, can be charged under a limit.
    pub(super) fn reaches(&self, limit: &Limit) -> bool {
        let mut scopes = self.spec.scopes.iter();
        self.pool_reaches(&limit.resource)
            && scopes.all(|scope| scope.reaches(&limit.resource, &limit.name))
    }

    /// Only pods and devices are on nodes.
    pub(super) fn pool_reaches(&self, resource: &GroupResource) -> bool {
        self.spec.pool.is_none()
            || [GroupResource::PODS, GroupResource::RESOURCE_CLAIMS].contains(resource)
    }

    /// The kinds that its limits are counted from.
    pub fn resources(&self) -> BTreeSet<GroupResource> {
        self.limits
            .iter()
            .map(|limit| limit.resource.clone())
            .collect()
    }

    /// The selector of a ClusterQuota.
    pub fn namespace_selector(&self) -> Option<&Selector> {
        self.spec.namespaces.as_ref()
    }

    /// What an object's labels must match. A ResourceQuota's matches everything.
    pub fn object_selector(&self) -> &Selector {
        &self.spec.objects
    }

    /// Whether a change of an object's labels can change its charge.
    pub fn selects_by_label(&self) -> bool {
        !self.spec.objects.matches_everything()
    }

    /// Whether both quotas count the same objects, whatever they limit.
    pub fn selects_like(&self, other: &Self) -> bool {
        self.spec.namespaces == other.spec.namespaces && self.selects_objects_like(other)
    }

    /// Whether both are the same in all but their grants and the amounts in `hard`.
    pub fn is_like_but_for_hard(&self, other: &Self) -> bool {
        let (own, other) = (self.without_grants(), other.without_grants());
        let mut with_others_amounts = own.clone();
        with_others_amounts.spec.hard = other.hard().clone();
        own.hard().names().eq(other.hard().names()) && with_others_amounts == *other
    }

    /// Whether both count the same objects in a namespace that both cover.
    pub fn selects_objects_like(&self, other: &Self) -> bool {
        let same_pool = match (&self.spec.pool, &other.spec.pool) {
            (Some(own), Some(other)) => own.selects_like(other),
            (own, other) => own == other,
        };
        self.spec.scopes == other.spec.scopes
            && self.spec.objects == other.spec.objects
            && same_pool
    }

    /// Whether objects in a namespace of this name and these labels can count towards it.
    pub fn covers_namespace(&self, name: &str, labels: &Labels) -> bool {
        match &self.spec.namespaces {
            Some(selector) => selector.matches(labels),
            None => self.name.namespace.as_deref() == Some(name),
        }
    }
}

/// In order, and each once.
pub(super) fn limited_names<'a>(
    hard: &'a ResourceList,
    shares: Option<&'a Shares>,
) -> impl Iterator<Item = &'a ResourceName> {
    let capped = shares.into_iter().flat_map(Shares::capped_names);
    BTreeSet::from_iter(hard.names().chain(capped)).into_iter()
}
