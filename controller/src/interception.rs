//! What the API server sends to the webhook. Status calls a resource enforced only where it does.

use std::collections::{BTreeMap, BTreeSet};

use kquota_evaluators::{GroupResource, Labels, Quota};

/// The most label keys that are told apart for one kind. The API server looks at each on every
/// update.
const MOST_LABELS: usize = 64;

/// The labels of a kind's objects that quotas select by. A change to one can raise a charge, as can
/// a create and the updates that the kind's evaluator names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchedLabels {
    /// The labels with these keys, of which there may be none.
    Labels(BTreeSet<String>),
    /// Too many to tell apart.
    AnyLabel,
}

impl WatchedLabels {
    /// No quota selects by label.
    pub const NO_LABEL: Self = Self::Labels(BTreeSet::new());

    /// What this quota needs to see.
    pub fn of(quota: &Quota) -> Self {
        let requirements = quota.object_selector().requirements();
        Self::of_keys(requirements.map(|requirement| requirement.key).collect())
    }

    fn of_keys(keys: BTreeSet<String>) -> Self {
        if keys.len() > MOST_LABELS {
            return Self::AnyLabel;
        }
        Self::Labels(keys)
    }

    /// Whether all that `other` needs to see is seen with this.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::AnyLabel, _) => true,
            (Self::Labels(_), Self::AnyLabel) => false,
            (Self::Labels(own), Self::Labels(others)) => own.is_superset(others),
        }
    }

    /// The labels that either of the two watches.
    #[must_use]
    pub fn with(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Labels(own), Self::Labels(others)) => Self::of_keys(own | others),
            _ => Self::AnyLabel,
        }
    }
}

/// The webhook's stored configuration, as far as status needs it. It is asked with the cache
/// locked.
pub trait Interception: Send + Sync {
    /// Why requests for `resource` are not sent to the webhook as `quota` needs them to be, if they are
    /// not.
    fn missing(&self, quota: &Quota, resource: &GroupResource) -> Option<Missing>;
    /// Whether requests may be passing without the rule. One that was already stored when this
    /// replica started is [missing](Self::missing) for a moment, but not absent.
    fn is_absent(&self, quota: &Quota, resource: &GroupResource) -> bool {
        self.missing(quota, resource).is_some()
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
    fn missing(&self, _: &Quota, _: &GroupResource) -> Option<Missing> {
        Some(Missing::Pending)
    }

    fn is_absent(&self, _: &Quota, _: &GroupResource) -> bool {
        false
    }

    fn leaves_out(&self, _: &GroupResource, _: &Labels) -> bool {
        false
    }
}

/// Rules that apply in every namespace.
impl Interception for BTreeMap<GroupResource, WatchedLabels> {
    fn missing(&self, quota: &Quota, resource: &GroupResource) -> Option<Missing> {
        let is_registered = self
            .get(resource)
            .is_some_and(|registered| registered.covers(&WatchedLabels::of(quota)));
        (!is_registered).then_some(Missing::Pending)
    }

    fn leaves_out(&self, _: &GroupResource, _: &Labels) -> bool {
        false
    }
}
