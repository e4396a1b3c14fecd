//! The one internal quota type, which ResourceQuota and ClusterQuota both become.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use k8s_openapi::api::core::v1::ResourceQuotaSpec;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::scope::Scope;
use crate::{
    ClusterQuotaSpec, Cost, Enforcement, FailurePolicy, FieldError, GroupResource, Labels, Member,
    ResourceList, ResourceName, Room, Selector, Shares,
};

/// Which API type a quota was written as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum QuotaKind {
    /// kquota's own, over the namespaces that it selects.
    ClusterQuota,
    /// Kubernetes' own, over the namespace that it is in.
    ResourceQuota,
}

impl QuotaKind {
    /// The resource that such quotas are stored as.
    pub fn resource(self) -> GroupResource {
        match self {
            Self::ClusterQuota => GroupResource::CLUSTER_QUOTAS,
            Self::ResourceQuota => GroupResource::RESOURCE_QUOTAS,
        }
    }

    /// As a manifest's `apiVersion` gives it.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::ClusterQuota => "kquota.dev/v1alpha1",
            Self::ResourceQuota => "v1",
        }
    }
}

impl fmt::Display for QuotaKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Names a quota. When several refuse, the first in this type's order is reported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QuotaName {
    /// Its API type.
    pub kind: QuotaKind,
    /// `None` for a ClusterQuota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<SmolStr>,
    /// Its `metadata.name`.
    pub name: SmolStr,
}

impl fmt::Display for QuotaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// A name in `spec.hard`, or in a member's cap, that an evaluator counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// As the spec writes it.
    pub name: ResourceName,
    /// The kind of object that it is counted from.
    pub kind: GroupResource,
    pub(crate) canonical: ResourceName,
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
        let limit = |name: &ResourceName| {
            Some(Limit {
                name: name.clone(),
                kind: name.counted_from()?,
                canonical: name.canonical(),
            })
        };
        Ok(Self {
            name,
            limits: limited_names(&hard, shares.as_ref())
                .filter_map(limit)
                .collect(),
            shares,
            hard,
            scopes,
            namespaces: None,
            objects: Selector::default(),
            enforcement: Enforcement::Deny,
            failure_policy: FailurePolicy::Fail,
            warn_at: None,
        })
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

    /// The names in `hard` and in caps that something counts, in name order.
    pub fn limits(&self) -> &[Limit] {
        &self.limits
    }

    /// The names in `hard` and in caps that nothing counts.
    pub fn unknown_names(&self) -> impl Iterator<Item = &ResourceName> {
        limited_names(&self.hard, self.shares()).filter(|name| name.counted_from().is_none())
    }

    /// The limited names that no object within the scopes can use.
    pub fn names_out_of_scope(&self) -> impl Iterator<Item = &ResourceName> {
        let unreached = |limit: &&Limit| {
            !self
                .scopes
                .iter()
                .all(|scope| scope.reaches(&limit.kind, &limit.name))
        };
        self.limits
            .iter()
            .filter(unreached)
            .map(|limit| &limit.name)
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

    /// Whether both count the same objects in a namespace that both cover.
    pub fn selects_objects_like(&self, other: &Self) -> bool {
        self.scopes == other.scopes && self.objects == other.objects
    }

    /// Whether objects in a namespace of this name and these labels can count towards it.
    pub fn covers_namespace(&self, name: &str, labels: &Labels) -> bool {
        match &self.namespaces {
            Some(selector) => selector.matches(labels),
            None => self.name.namespace.as_deref() == Some(name),
        }
    }

    /// Whether this quota counts an object that lies in one of its namespaces.
    pub fn matches(&self, cost: &Cost, labels: &Labels) -> bool {
        self.limits.iter().any(|limit| limit.kind == *cost.kind())
            && self.scopes.iter().all(|scope| scope.matches(&cost.traits))
            && self.objects.matches(labels)
    }

    /// What such an object adds to `used`, under this quota's own names and without zeros.
    pub fn share(&self, cost: &Cost, labels: &Labels) -> ResourceList {
        if !self.matches(cost, labels) {
            return ResourceList::default();
        }
        let amounts = self
            .limits
            .iter()
            .map(|limit| (limit.name.clone(), cost.amounts().amount(&limit.canonical)));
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
