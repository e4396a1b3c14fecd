//! What is left of a quota's limits.

use crate::{Quantity, ResourceList, ResourceName};

/// Limits, less what is taken of them. Every answer to "does it fit" comes from here.
///
/// Any amount fits of a resource without a limit, such as one that only a member's cap names.
#[derive(Clone, Copy, Debug)]
pub struct Headroom<'a> {
    hard: &'a ResourceList,
    taken: &'a ResourceList,
}

impl<'a> Headroom<'a> {
    /// The room that `taken` leaves of `hard`.
    pub fn new(hard: &'a ResourceList, taken: &'a ResourceList) -> Self {
        Self { hard, taken }
    }

    /// What is left of one resource. It is negative if more than the limit is taken.
    pub fn left(&self, name: &ResourceName) -> Quantity {
        self.hard.amount(name) - self.taken.amount(name)
    }

    /// What is left of each resource that has a limit.
    pub fn all_left(&self) -> ResourceList {
        let mut taken = self.taken.in_order();
        self.hard
            .map(|name, hard| hard - taken(name).unwrap_or_default())
    }

    /// For each entry of `amount` that has a limit: its name, the amount, and what is left.
    fn limited<'l>(
        &self,
        amount: &'l ResourceList,
    ) -> impl Iterator<Item = (&'l ResourceName, Quantity, Quantity)> {
        let (mut hard, mut taken) = (self.hard.in_order(), self.taken.in_order());
        amount.iter().filter_map(move |(name, asked)| {
            let left = hard(name)? - taken(name).unwrap_or_default();
            Some((name, asked, left))
        })
    }

    /// The entries of `amount` that do not fit. Resources that it does not name play no part, even
    /// if overdrawn.
    pub fn too_large(&self, amount: &ResourceList) -> ResourceList {
        let over = self.limited(amount).filter(|(_, asked, left)| asked > left);
        over.map(|(name, asked, _)| (name.clone(), asked)).collect()
    }

    /// Whether all of `amount` fits.
    pub fn fits(&self, amount: &ResourceList) -> bool {
        self.limited(amount).all(|(_, asked, left)| asked <= left)
    }

    /// How many times `amount` fits; `u64::MAX` if it takes no room.
    pub fn times(&self, amount: &ResourceList) -> u64 {
        let each = self
            .limited(amount)
            .map(|(_, asked, left)| left.holds(asked));
        each.min().unwrap_or(u64::MAX)
    }

    /// The entries of what is taken that are above their limits.
    pub fn overdrawn(&self) -> ResourceList {
        let mut over = self.taken.clone();
        over.retain(|name, taken| self.hard.get(name).is_some_and(|hard| taken > hard));
        over
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn list(amounts: Value) -> ResourceList {
        serde_json::from_value(amounts).unwrap()
    }

    #[test]
    fn a_request_may_fill_the_room_and_is_not_kept_out_by_another_resource() {
        let hard = list(json!({"cpu": "4", "pods": "2"}));
        let taken = list(json!({"cpu": "3", "pods": "3"}));
        let room = Headroom::new(&hard, &taken);
        let cases = [
            (json!({"cpu": "400m"}), 2, ""),
            (json!({"cpu": "1"}), 1, ""),
            (json!({"cpu": "1001m"}), 0, "cpu=1001m"),
            (json!({"cpu": "1", "pods": "1"}), 0, "pods=1"),
            (json!({}), u64::MAX, ""),
            (json!({"cpu": "1", "services": "9"}), 1, ""),
        ];
        for (amount, times, too_large) in cases {
            let amount = list(amount);
            assert_eq!(room.times(&amount), times, "{amount}");
            assert_eq!(room.fits(&amount), times > 0, "{amount}");
            assert_eq!(room.too_large(&amount).to_string(), too_large, "{amount}");
        }
        assert_eq!(room.all_left().to_string(), "cpu=1,pods=-1");
        assert_eq!(room.overdrawn().to_string(), "pods=3");
    }
}
