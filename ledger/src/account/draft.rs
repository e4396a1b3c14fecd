//! The next version of a ledger, while it is being worked out.

use std::collections::BTreeMap;

use kquota_evaluators::{ObjectKey, Quantity, ResourceList, ResourceName, Version};

use super::reservations::{Slot, published_name};
use crate::{Hold, Ledger, Policy, Request};

pub struct Draft<'a> {
    /// The ledger without this replica's hold.
    pub others: Ledger,
    pub own: Hold,
    /// What is counted, plus every hold.
    taken: ResourceList,
    /// The size that each slot has grown to in this draft.
    grown: BTreeMap<(&'a ObjectKey, Option<Version>), ResourceList>,
}

impl<'a> Draft<'a> {
    pub fn new(mut others: Ledger, replica: &str, own: Hold, used: Option<&ResourceList>) -> Self {
        others.holds.insert(replica.to_owned(), own);
        let mut taken = others.reserved();
        used.into_iter().for_each(|used| taken.add(used));
        let own = others.holds.remove(replica).unwrap_or_default();
        Self { others, own, taken, grown: BTreeMap::new() }
    }

    pub fn free(&self, policy: &Policy, name: &ResourceName) -> Quantity {
        policy.quota.hard().amount(name) - self.taken.amount(name)
    }

    /// Grows the hold to cover a request, if `counted + all holds + kept_for_others <= hard` then holds for each
    /// resource that it asks for. `slot` is the reservation that it shares room with.
    pub fn grow(
        &mut self,
        policy: &Policy,
        (request, amount): (&'a Request, &ResourceList),
        slot: Option<&Slot>,
        name_taken: bool,
        kept_for_others: &ResourceList,
    ) -> bool {
        let key = (&request.object, request.replaces);
        let name = (name_taken || slot.is_some_and(|slot| slot.published)).then(|| published_name(&request.object));
        let mut covered = ResourceList::default();
        match &name {
            Some(name) => {
                let holds = self.others.holds.values().chain([&self.own]);
                holds.filter_map(|hold| hold.names.get(name)).for_each(|amount| covered.raise_to(amount));
            }
            None => {
                self.grown.get(&key).or(slot.map(|slot| &slot.amount)).into_iter().for_each(|size| covered.add(size))
            }
        }
        let need = amount.beyond(&covered);
        if amount.names().any(|name| need.amount(name) + kept_for_others.amount(name) > self.free(policy, name)) {
            return false;
        }
        self.taken.add(&need);
        match name {
            Some(name) => self.own.names.entry(name).or_default().raise_to(amount),
            None => {
                self.own.amount.add(&need);
                covered.add(&need);
                self.grown.insert(key, covered);
            }
        }
        true
    }
}
