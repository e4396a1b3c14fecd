//! The next version of a ledger, while it is being worked out.

use std::collections::BTreeMap;

use kquota_evaluators::{ObjectKey, ResourceList, Room, Version};

use super::reservations::{Slot, published_name};
use crate::{CachedQuota, Hold, Ledger, Request};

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

    /// What is neither counted nor held.
    pub fn room<'r>(&'r self, cached: &CachedQuota<'r>) -> Room<'r> {
        cached.quota.room(&self.taken)
    }

    /// Whether [`Draft::grow`] would take the request, with no room kept for others.
    pub fn has_room(
        &self,
        cached: &CachedQuota,
        (request, amount): (&Request, &ResourceList),
        slot: Option<&Slot>,
        name_taken: bool,
    ) -> bool {
        let need = amount.beyond(&self.covered(request, slot, name_taken));
        self.room(cached).fits(&amount.map(|name, _| need.amount(name)))
    }

    /// Grows the hold to cover a request, if `counted + all holds + kept_for_others <= hard` then holds for each
    /// resource that it asks for. `slot` is the reservation that it shares room with.
    pub fn grow(
        &mut self,
        cached: &CachedQuota,
        (request, amount): (&'a Request, &ResourceList),
        slot: Option<&Slot>,
        name_taken: bool,
        kept_for_others: &ResourceList,
    ) -> bool {
        let mut covered = self.covered(request, slot, name_taken);
        let need = amount.beyond(&covered);
        if !self.room(cached).fits(&amount.map(|name, _| need.amount(name) + kept_for_others.amount(name))) {
            return false;
        }
        self.taken.add(&need);
        match listed_name(request, slot, name_taken) {
            Some(name) => self.own.names.entry(name).or_default().raise_to(amount),
            None => {
                self.own.amount.add(&need);
                covered.add(&need);
                self.grown.insert((&request.object, request.replaces), covered);
            }
        }
        true
    }

    /// The room that is already held for requests which cannot be stored together with this one.
    fn covered(&self, request: &Request, slot: Option<&Slot>, name_taken: bool) -> ResourceList {
        let Some(name) = listed_name(request, slot, name_taken) else {
            let grown = self.grown.get(&(&request.object, request.replaces));
            return grown.or(slot.map(|slot| &slot.amount)).cloned().unwrap_or_default();
        };
        let mut covered = ResourceList::default();
        for hold in self.others.holds.values().chain([&self.own]) {
            if let Some(amount) = hold.names.get(&name) {
                covered.raise_to(amount);
            }
        }
        covered
    }
}

/// The name under which the ledger lists the request's room, if it does.
fn listed_name(request: &Request, slot: Option<&Slot>, name_taken: bool) -> Option<String> {
    let listed = name_taken || slot.is_some_and(|slot| slot.published);
    listed.then(|| published_name(&request.object))
}
