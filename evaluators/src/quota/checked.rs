//! The one internal quota type, which ResourceQuota and ClusterQuota both become.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ResourceQuotaSpec;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;

use crate::cost::DeviceClasses;
use crate::meta::labels::Test;
use crate::quota::scope::{CPU_AND_MEMORY, Scope};
use crate::{
    ClusterQuotaSpec, Cost, Enforcement, FailurePolicy, FieldError, Footprint, GroupResource,
    KubernetesVersion, Labels, Landing, Member, NodePool, Nodes, Placement, QuotaKind, QuotaName,
    ResourceList, ResourceName, Room, Selector, Shares,
};

/// A name in `spec.hard`, or in a member's cap, with one kind that it is counted from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// As the spec writes it.
    pub name: ResourceName,
    /// The kind of object that it is counted from.
    pub kind: GroupResource,
    pub(crate) canonical: ResourceName,
}

impl Limit {
    /// Whether a pod is refused if one of its containers leaves this resource out.
    pub fn must_be_specified(&self) -> bool {
        CPU_AND_MEMORY.contains(&self.name.as_str())
    }

    /// Whether only a DeviceClass can say that a claim is charged under this name.
    pub fn needs_device_classes(&self) -> bool {
        self.kind == GroupResource::RESOURCE_CLAIMS
            && self.name.counted_from() == Some(GroupResource::PODS)
    }
}

/// A checked quota.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quota {
    name: QuotaName,
    hard: ResourceList,
    limits: Vec<Limit>,
    scopes: Vec<Scope>,
    namespaces: Option<Selector>,
    objects: Selector,
    enforcement: Enforcement,
    failure_policy: FailurePolicy,
    warn_at: Option<u8>,
    shares: Option<Shares>,
    pool: Option<NodePool>,
}

impl Quota {
    /// Checks a ResourceQuota's spec. The error names the field at fault.
    pub fn from_resource_quota(
        namespace: &str,
        name: &str,
        spec: &ResourceQuotaSpec,
    ) -> Result<Self, FieldError> {
        let name = QuotaName {
            kind: QuotaKind::ResourceQuota,
            namespace: Some(namespace.into()),
            name: name.into(),
        };
        Self::new(
            name,
            spec.hard.as_ref(),
            None,
            Scope::all(spec.scopes.as_deref(), spec.scope_selector.as_ref())?,
        )
    }

    /// Checks a ClusterQuota's spec. The error names the field at fault.
    pub fn from_cluster_quota(name: &str, spec: &ClusterQuotaSpec) -> Result<Self, FieldError> {
        let name = QuotaName {
            kind: QuotaKind::ClusterQuota,
            namespace: None,
            name: name.into(),
        };
        let namespaces = Selector::new(&spec.namespace_selector)
            .map_err(|e| e.under("spec.namespaceSelector"))?;
        let objects = spec.object_selector.as_ref().map(Selector::new).transpose();
        if spec
            .warn_at
            .is_some_and(|percent| !(1..=100).contains(&percent))
        {
            return Err(FieldError::new(
                "spec.warnAt",
                "must be a percentage from 1 to 100",
            ));
        }
        Ok(Self {
            namespaces: Some(namespaces),
            objects: objects
                .map_err(|error| error.under("spec.objectSelector"))?
                .unwrap_or_default(),
            enforcement: spec.enforcement,
            failure_policy: spec.failure_policy,
            warn_at: spec.warn_at,
            pool: spec.node_pool.as_ref().map(NodePool::new).transpose()?,
            ..Self::new(
                name,
                Some(&spec.hard),
                spec.shares.as_ref().map(Shares::new).transpose()?,
                Scope::all(spec.scopes.as_deref(), spec.scope_selector.as_ref())?,
            )?
        })
    }

    fn new(
        name: QuotaName,
        hard: Option<&BTreeMap<String, QuantityText>>,
        shares: Option<Shares>,
        scopes: Vec<Scope>,
    ) -> Result<Self, FieldError> {
        let hard = ResourceList::parse_limits(hard, "spec.hard")?;
        let quota = Self {
            name,
            limits: Vec::new(),
            shares,
            hard,
            scopes,
            namespaces: None,
            objects: Selector::default(),
            enforcement: Enforcement::Deny,
            failure_policy: FailurePolicy::Fail,
            warn_at: None,
            pool: None,
        };
        Ok(quota.on(KubernetesVersion::default()))
    }

    /// The quota as it counts in a version of Kubernetes. Until this is called, that is 1.34.
    #[must_use]
    pub fn on(&self, version: KubernetesVersion) -> Self {
        let mut limits = Vec::new();
        for name in limited_names(&self.hard, self.shares()) {
            let mut kinds = name.counted_on(version);
            // No scope selects a ResourceClaim, so a quota with scopes need not wait for those.
            if !self.scopes.is_empty() {
                kinds.truncate(1);
            }
            limits.extend(kinds.into_iter().map(|kind| Limit {
                name: name.clone(),
                kind,
                canonical: name.canonical(),
            }));
        }
        Self {
            limits,
            ..self.clone()
        }
    }

    /// Which quota this is.
    pub fn name(&self) -> &QuotaName {
        &self.name
    }

    /// Its `spec.hard`.
    pub fn hard(&self) -> &ResourceList {
        &self.hard
    }

    /// How it is divided among members, if it is.
    pub fn shares(&self) -> Option<&Shares> {
        self.shares.as_ref()
    }

    /// The nodes that it is a budget for, if not for all.
    pub fn node_pool(&self) -> Option<&NodePool> {
        self.pool.as_ref()
    }

    /// The member that a namespace with these labels belongs to, should the quota cover it.
    pub fn member_of(&self, namespace: &Labels) -> Member {
        match &self.shares {
            Some(shares) => shares.member_of(namespace),
            None => Member::unlabelled().clone(),
        }
    }

    /// What `taken` leaves of `hard`.
    pub fn room<'a>(&'a self, taken: &'a ResourceList) -> Room<'a> {
        Room::new(&self.hard, taken)
    }

    /// What becomes of a request that does not fit.
    pub fn enforcement(&self) -> Enforcement {
        self.enforcement
    }

    /// Whether it refuses what does not fit. Otherwise it only tells of that; see
    /// [`Verdict`](crate::Verdict).
    pub fn is_enforced(&self) -> bool {
        self.enforcement == Enforcement::Deny
    }

    /// Whether a request that kquota cannot decide must be refused for this quota's sake.
    pub fn fails_closed(&self) -> bool {
        self.is_enforced() && self.failure_policy == FailurePolicy::Fail
    }

    pub(crate) fn warn_at(&self) -> Option<u8> {
        self.warn_at
    }

    /// The names in `hard` and in caps that something counts, in name order. One that is counted
    /// from two kinds is there twice.
    pub fn limits(&self) -> &[Limit] {
        &self.limits
    }

    /// The kinds that must be watched to count a limit: its own, and those that its charge depends
    /// on.
    pub fn inputs_of(&self, limit: &Limit) -> impl Iterator<Item = GroupResource> + use<> {
        let nodes = self.pool.is_some().then_some(Nodes::KIND);
        let classes = limit.needs_device_classes().then_some(DeviceClasses::KIND);
        [limit.kind.clone()].into_iter().chain(nodes).chain(classes)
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
            || limits.any(|limit| watched.contains(&limit.kind))
    }

    /// Whether it counts a pod only if that has a PriorityClass, of any name.
    pub fn needs_any_priority_class(&self) -> bool {
        self.scopes.contains(&Scope::PriorityClass(Test::Exists))
    }

    /// The classes that its names and its scopes refer to, each with its kind.
    pub fn named_classes(&self) -> BTreeSet<(GroupResource, &str)> {
        let in_names = self.limits.iter().filter_map(|limit| limit.name.class());
        let in_scopes = self.scopes.iter().flat_map(Scope::wanted_classes);
        in_names.chain(in_scopes).collect()
    }

    /// The names in `hard` and in caps that nothing counts.
    pub fn unknown_names(&self) -> impl Iterator<Item = &ResourceName> {
        let is_unknown = |name: &&ResourceName| !self.limits.iter().any(|it| it.name == **name);
        limited_names(&self.hard, self.shares()).filter(is_unknown)
    }

    /// The limited names that no object within the scopes, or on a node, can use.
    pub fn names_out_of_scope(&self) -> impl Iterator<Item = &ResourceName> {
        let unreached = |limit: &&Limit| {
            let mut scopes = self.scopes.iter();
            !(self.pool_reaches(&limit.kind)
                && scopes.all(|scope| scope.reaches(&limit.kind, &limit.name)))
        };
        self.limits
            .iter()
            .filter(unreached)
            .map(|limit| &limit.name)
    }

    /// Only pods and devices are on nodes.
    fn pool_reaches(&self, kind: &GroupResource) -> bool {
        self.pool.is_none() || [GroupResource::PODS, GroupResource::RESOURCE_CLAIMS].contains(kind)
    }

    /// The kinds that its limits are counted from.
    pub fn kinds(&self) -> BTreeSet<GroupResource> {
        self.limits.iter().map(|limit| limit.kind.clone()).collect()
    }

    /// The selector of a ClusterQuota.
    pub fn namespace_selector(&self) -> Option<&Selector> {
        self.namespaces.as_ref()
    }

    /// What an object's labels must match. A ResourceQuota's matches everything.
    pub fn object_selector(&self) -> &Selector {
        &self.objects
    }

    /// Whether a change of an object's labels can change its charge.
    pub fn selects_by_label(&self) -> bool {
        !self.objects.matches_everything()
    }

    /// Whether both quotas count the same objects, whatever they limit.
    pub fn selects_like(&self, other: &Self) -> bool {
        self.namespaces == other.namespaces && self.selects_objects_like(other)
    }

    /// Whether both are the same in all but the amounts in `hard`.
    pub fn is_like_but_for_hard(&self, other: &Self) -> bool {
        let with_others_amounts = Self {
            hard: other.hard.clone(),
            ..self.clone()
        };
        self.hard.names().eq(other.hard.names()) && with_others_amounts == *other
    }

    /// Whether both count the same objects in a namespace that both cover.
    pub fn selects_objects_like(&self, other: &Self) -> bool {
        let same_pool = match (&self.pool, &other.pool) {
            (Some(own), Some(other)) => own.selects_like(other),
            (own, other) => own == other,
        };
        self.scopes == other.scopes && self.objects == other.objects && same_pool
    }

    /// Whether objects in a namespace of this name and these labels can count towards it.
    pub fn covers_namespace(&self, name: &str, labels: &Labels) -> bool {
        match &self.namespaces {
            Some(selector) => selector.matches(labels),
            None => self.name.namespace.as_deref() == Some(name),
        }
    }

    /// Whether this quota counts an object that lies in one of its namespaces. If it has a node
    /// pool, the object is taken to be in that.
    pub fn matches(&self, cost: &Cost, labels: &Labels) -> bool {
        self.limits.iter().any(|limit| limit.kind == *cost.kind())
            && self.scopes.iter().all(|scope| scope.matches(&cost.traits))
            && self.objects.matches(labels)
            && self.pool_reaches(cost.kind())
    }

    /// Where an object stands to the quota's node pool. `None` if there is none.
    pub fn landing(&self, cost: &Cost, placement: &Placement, nodes: &Nodes) -> Option<Landing> {
        Some(self.pool.as_ref()?.landing(cost, placement, nodes))
    }

    /// As [`Quota::matches`], unless the object cannot be in the quota's node pool.
    pub fn counts(&self, object: &Footprint, nodes: &Nodes) -> bool {
        self.matches(&object.cost, &object.labels) && !self.is_outside(object, nodes)
    }

    /// [`Quota::share_at`] for a whole object.
    pub fn share_of(&self, object: &Footprint, nodes: &Nodes) -> ResourceList {
        self.share_at(&object.cost, &object.labels, &object.placement, nodes)
    }

    /// What these objects use of it together.
    pub fn share_of_all<'o>(
        &self,
        objects: impl IntoIterator<Item = &'o Footprint>,
        nodes: &Nodes,
    ) -> ResourceList {
        let mut total = ResourceList::default();
        for object in objects {
            total.add(&self.share_of(object, nodes));
        }
        total
    }

    /// As [`Quota::share`], but nothing for an object that cannot be in the quota's node pool, and
    /// for a claim only what its pod does not add already.
    pub fn share_at(
        &self,
        cost: &Cost,
        labels: &Labels,
        placement: &Placement,
        nodes: &Nodes,
    ) -> ResourceList {
        if self.landing(cost, placement, nodes) == Some(Landing::Outside) {
            return ResourceList::default();
        }
        let mut share = self.share(cost, labels);
        // Never over: anyone can write a claim that names a pod, so a pod which this quota does not
        // count pays for nothing here.
        if let Some(pod) = cost.payer() {
            share.subtract(&self.share_at(&pod.cost, &pod.labels, &pod.placement, nodes));
        }
        share
    }

    fn is_outside(&self, object: &Footprint, nodes: &Nodes) -> bool {
        self.landing(&object.cost, &object.placement, nodes) == Some(Landing::Outside)
    }

    /// What an object that it matches adds to `used`, under this quota's own names and without zeros.
    pub fn share(&self, cost: &Cost, labels: &Labels) -> ResourceList {
        if !self.matches(cost, labels) {
            return ResourceList::default();
        }
        let of_kind = self.limits.iter().filter(|it| it.kind == *cost.kind());
        let amounts =
            of_kind.map(|limit| (limit.name.clone(), cost.amounts().amount(&limit.canonical)));
        amounts.filter(|(_, amount)| amount.is_positive()).collect()
    }
}

/// In order, and each once.
fn limited_names<'a>(
    hard: &'a ResourceList,
    shares: Option<&'a Shares>,
) -> impl Iterator<Item = &'a ResourceName> {
    let capped = shares.into_iter().flat_map(Shares::capped_names);
    BTreeSet::from_iter(hard.names().chain(capped)).into_iter()
}
