//! What the API server sends to the webhook. Status calls a resource enforced only where it does.

use std::collections::BTreeMap;

use kquota_evaluators::{GroupResource, Labels, Quota};

use crate::Interest;

/// The webhook's stored configuration, as far as status needs it. It is asked with the cache
/// locked.
pub trait Interception: Send + Sync {
    /// Why requests for `resource` are not sent to the webhook as `quota` needs them to be, if they are
    /// not. `version` is the API version that Meters read the kind in, if any does.
    fn missing(
        &self,
        quota: &Quota,
        resource: &GroupResource,
        version: Option<&str>,
    ) -> Option<Missing>;
    /// Whether requests may be passing without the rule. One that was already stored when this
    /// replica started is [missing](Self::missing) for a moment, but not absent.
    fn is_absent(&self, quota: &Quota, resource: &GroupResource, version: Option<&str>) -> bool {
        self.missing(quota, resource, version).is_some()
    }
    /// Whether a namespace of the quota is left out all the same, because someone has added to a
    /// stored selector.
    fn leaves_out(&self, resource: &GroupResource, namespace: &Labels) -> bool;
}

/// Why a quota's requests are not intercepted.
#[derive(Clone, Debug, PartialEq)]
pub enum Missing {
    /// The webhook's rule is being registered.
    Pending,
    /// The webhook's rule cannot be registered, for this reason.
    Failed(String),
    /// The webhook's rule is withheld, because no call from the API server has arrived.
    Unreachable(String),
}

/// Stands in for the webhook configuration until that has been read.
pub(crate) struct Unread;

impl Interception for Unread {
    fn missing(&self, _: &Quota, _: &GroupResource, _: Option<&str>) -> Option<Missing> {
        Some(Missing::Pending)
    }

    fn is_absent(&self, _: &Quota, _: &GroupResource, _: Option<&str>) -> bool {
        false
    }

    fn leaves_out(&self, _: &GroupResource, _: &Labels) -> bool {
        false
    }
}

/// Rules that apply in every namespace.
impl Interception for BTreeMap<GroupResource, Interest> {
    fn missing(&self, quota: &Quota, resource: &GroupResource, _: Option<&str>) -> Option<Missing> {
        let is_registered = self
            .get(resource)
            .is_some_and(|registered| registered.covers(&Interest::of(quota, resource)));
        (!is_registered).then_some(Missing::Pending)
    }

    fn leaves_out(&self, _: &GroupResource, _: &Labels) -> bool {
        false
    }
}
