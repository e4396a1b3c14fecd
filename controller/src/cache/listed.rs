//! What the consistent lists of one kind have covered, and what the next is to cover.

#![cfg_attr(
    not(any(test, feature = "simulation")),
    expect(unreachable_pub, reason = "public for the simulation")
)]

use std::collections::HashMap;

use kquota_client::Collection;
use kquota_evaluators::{Epoch, GroupResource, Version};
use smol_str::SmolStr;

#[derive(Default)]
pub(super) struct Listed {
    /// The epoch in which the last list of the whole cluster began.
    pub(super) everywhere: Epoch,
    /// The epoch in which the last list began, for each namespace that has been listed since.
    pub(super) namespaces: HashMap<SmolStr, Epoch>,
    /// The highest item version in any of them.
    pub(super) highest: Version,
}

impl Listed {
    /// Never over: a list that began before a quota bound a namespace may have missed objects that
    /// were stored there without a reservation.
    pub(super) fn covers(&self, namespace: &str, bound: Epoch) -> bool {
        let own = self.namespaces.get(namespace);
        self.everywhere >= bound || own.is_some_and(|began| *began >= bound)
    }
}

/// A consistent list that has not begun yet.
pub struct ListPlan {
    pub(crate) resource: GroupResource,
    pub(super) epoch: Epoch,
    /// `None` for the whole cluster.
    pub namespaces: Option<Vec<SmolStr>>,
}

/// Whether one list of the whole cluster may be cheaper than one of each.
pub(crate) fn are_many(namespaces: &[SmolStr]) -> bool {
    Collection::scopes_for(namespaces.iter().map(SmolStr::as_str)) == [None]
}
