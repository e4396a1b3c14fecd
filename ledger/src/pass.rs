//! The work that follows from one event.

use std::collections::BTreeSet;
use std::time::Instant;

use kquota_evaluators::Uid;

use crate::Action;

/// The time and the view stay the same within one.
pub(crate) struct Pass<'v, V> {
    pub id: PassId,
    pub now: Instant,
    pub view: &'v V,
    /// The accounts that have yet to be advanced.
    pub due: BTreeSet<Uid>,
    pub actions: Vec<Action>,
}

/// Tells a pass from any other of its desk.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct PassId(pub u64);
