//! Which room a namespace takes from others by holding it.

use kquota_evaluators::{Quantity, ResourceList, ResourceName, Standing};

use crate::CachedQuota;
use crate::rules::Rule;

/// Keep floors: whether a namespace that holds so much of a resource takes room from other members.
/// Within its floor it takes none, and nor does it of a resource that only a cap limits.
pub(super) fn competes(
    hard: &ResourceList,
    standing: &Standing,
    name: &ResourceName,
    held: Quantity,
) -> bool {
    let is_within_floor =
        held <= standing.left_of_floor(name) && Rule::FloorsPassFairness.applies();
    hard.get(name).is_some() && !is_within_floor
}

/// The entries of `amount` that are more than a tenth of the room that stored objects and others'
/// floors leave.
pub(super) fn scarce(
    amount: &ResourceList,
    cached: &CachedQuota,
    standing: &Standing,
) -> ResourceList {
    let mut scarce = amount.clone();
    scarce.retain(|name, held| {
        competes(cached.quota.hard(), standing, name, held)
            && held.times(10) > standing.left_of_surplus(name)
    });
    scarce
}
