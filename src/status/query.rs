//! Which quotas to show, and how much of each.

/// Which quotas to show.
#[derive(Clone)]
pub(super) struct Query {
    /// Only the quotas of this name.
    pub name: Option<String>,
    /// Only the quotas that have this member, and of those only its part.
    pub member: Option<String>,
    /// Where to look for ResourceQuotas; `None` for everywhere.
    pub namespace: Option<String>,
    /// Do not show people the ClusterQuotas that do not cover `namespace`.
    pub only_covering: bool,
    pub detail: Detail,
    /// kquota's own namespace, which holds the ledgers.
    pub ledger_namespace: String,
}

/// How much of each quota to show. Each has all that the one before it has.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Detail {
    Totals,
    /// Its members, and its largest namespaces.
    Parts,
    /// Its largest workloads, for which its objects must be listed.
    Workloads,
}

impl Query {
    /// The same query, with its name taken for that of a member.
    pub(super) fn for_member(&self) -> Option<Self> {
        Some(Self {
            name: None,
            member: Some(self.name.clone()?),
            detail: Detail::Parts,
            ..self.clone()
        })
    }
}
