//! What one object of the model cluster, and all that was made for it, is charged.

use std::sync::Arc;

use kquota_evaluators::{Footprint, Labels, ResourceList};
use kquota_workloads::OwnedObjects;

use super::{QuotaId, QuotaUsage};

/// One of a cluster's records. Older records come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RecordId(pub(super) usize);

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    Lasting,
    /// Its pods end by themselves.
    Job,
    /// It is in another's record too, among the pods or the history.
    Part,
}

#[derive(Clone, Default)]
pub(crate) struct Record {
    pub own: Option<Arc<Footprint>>,
    pub owned: OwnedObjects,
    /// Whether it was read from a cluster.
    pub live: bool,
    pub role: Role,
    /// What its stopped pods have freed in quotas whose grants are draining.
    pub freed: Vec<(QuotaId, ResourceList)>,
}

impl Record {
    pub(crate) fn new(own: Arc<Footprint>) -> Self {
        Self {
            own: Some(own),
            ..Self::default()
        }
    }

    /// Its own, and those of all that was made for it.
    pub(crate) fn labels(&self) -> impl Iterator<Item = &Labels> {
        let own = self.own.iter().map(|own| &own.labels);
        own.chain(self.owned.labels())
    }

    /// What it and all that was made for it use of a quota.
    pub(crate) fn charge_of(&self, usage: &QuotaUsage) -> ResourceList {
        let mut total = self.owned.charge_of(usage.quota, &usage.context);
        total.add(&usage.charge_of_all(self.own.as_deref()));
        total
    }
}
