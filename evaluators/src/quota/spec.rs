//! The parts of a quota, each of them checked. The `api` crate makes them from a ClusterQuota.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Grant, NodePool, ResourceList, Scope, Selector, Shares};

/// What a [`Quota`](crate::Quota) is made from. The default is a ResourceQuota that limits nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QuotaSpec {
    /// The limits.
    pub hard: ResourceList,
    /// How far replacement pods may take usage past the limits.
    pub surge: ResourceList,
    /// An object must match all of these scopes to be counted.
    pub scopes: Vec<Scope>,
    /// The namespaces of a ClusterQuota. A ResourceQuota covers the namespace that it is in.
    pub namespaces: Option<Selector>,
    /// An object's labels must match this selector for it to be counted.
    pub objects: Selector,
    /// What happens to a request that does not fit.
    pub enforcement: Enforcement,
    /// What happens to a request that kquota cannot decide.
    pub failure_policy: FailurePolicy,
    /// The percentage of a limit above which a client is warned.
    pub warn_at: Option<u8>,
    /// The members' floors and caps.
    pub shares: Option<Shares>,
    /// The nodes on which pods are counted, if not all.
    pub pool: Option<NodePool>,
}

impl QuotaSpec {
    /// Adds a grant that is in force.
    pub(super) fn raise(&mut self, grant: &Grant) {
        // The record may be of an earlier spec. A grant raises only the limits that there are, since a
        // new one would forbid what is free.
        self.hard.add(&grant.hard.only_in(&self.hard));
        if let (Some(shares), Some(member)) = (&mut self.shares, &grant.member) {
            let floor = member.floor.only_in(&self.hard);
            shares.raise(&member.name, &floor, &member.hard);
        }
    }
}

/// What happens to a request that does not fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(
    missing_docs,
    reason = "a comment on a variant would change the schema of the CRD"
)]
pub enum Enforcement {
    #[default]
    Deny,
    Warn,
    Audit,
}

/// What happens to a request that kquota cannot decide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(
    missing_docs,
    reason = "a comment on a variant would change the schema of the CRD"
)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}
