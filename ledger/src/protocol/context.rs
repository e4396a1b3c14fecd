//! What the code for one quota is given each time that it runs.

use std::time::Instant;

use kquota_evaluators::{Member, Uid};

use super::cache::{Cache, CachedQuota, CachedShares};
use super::message::{Charge, Request, RequestId};

/// One quota, on one replica, at one instant.
pub(crate) struct QuotaContext<'a, C> {
    pub uid: &'a Uid,
    /// This replica's name in ledgers.
    pub replica: &'a str,
    pub is_stopping: bool,
    pub now: Instant,
    pub cache: &'a C,
    /// The quota, if it exists. Abandoned holds are removed whether or not it is enforced.
    pub quota: Option<CachedQuota<'a>>,
}

impl<'a, C: Cache> QuotaContext<'a, C> {
    /// The quota, if it is enforced. Only then is room taken.
    pub(crate) fn enforced(&self) -> Option<&CachedQuota<'a>> {
        self.quota.as_ref().filter(|it| it.quota.is_enforced())
    }

    pub(crate) fn shares(&self) -> Option<CachedShares> {
        self.quota?.shares
    }

    pub(crate) fn member_of(&self, namespace: &str) -> &'a Member {
        self.cache.member_of(self.uid, namespace)
    }
}

/// A request in one quota's queue.
#[derive(Clone, Copy)]
pub(crate) struct Queued<'a> {
    pub id: RequestId,
    pub request: &'a Request,
    /// What the request needs of this quota.
    pub charge: &'a Charge,
    pub member: &'a Member,
    pub arrived: Instant,
}
