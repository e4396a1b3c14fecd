//! What an object leads to, and the check cannot count.

use kquota_evaluators::{Footprint, GroupResource, ResourceName};
use kquota_workloads::Template;

use super::id::Id;

/// Why something is not counted, and what would have it counted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Caveat {
    pub why: String,
    pub cure: Option<String>,
}

impl Caveat {
    pub(crate) fn new(why: impl Into<String>, cure: impl Into<String>) -> Self {
        Self {
            why: why.into(),
            cure: Some(cure.into()),
        }
    }
}

/// Objects that an operator makes, and that are not counted.
pub(crate) struct Unseen {
    pub caveat: Caveat,
    pub reach: Reach,
    pub destination: Destination,
    /// They are not made if this object is known, and rules out what has this name.
    pub unless: Option<(Id, String)>,
}

impl Unseen {
    /// In the namespace of the object that leads to them.
    pub(crate) fn new(caveat: Caveat, reach: Reach) -> Self {
        Self {
            caveat,
            reach,
            destination: Destination::Own,
            unless: None,
        }
    }
}

/// What in a quota could be affected. A quota that has none of it leaves the run complete.
pub(crate) enum Reach {
    /// A limit on any built-in kind.
    Anything,
    /// A limit on these kinds.
    Resources(Vec<GroupResource>),
    /// A limit on the size of pods, and not only on their number.
    PodSizes,
    /// A limit of one of these names, which only some clusters count.
    Names(Vec<ResourceName>),
    /// Any limit that would refuse one of these objects, each of which comes and goes.
    Passing(Vec<PassingObject>),
    /// The limits themselves, since more quotas or LimitRanges are made.
    Limits,
}

pub(crate) enum PassingObject {
    Pod(Box<Template>),
    Other(Box<Footprint>),
}

/// The namespace in which objects are made.
pub(crate) enum Destination {
    Own,
    Named(String),
    Any,
}
