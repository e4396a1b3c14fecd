//! The next version of a ledger, while it is being worked out.

use std::collections::BTreeMap;

use kquota_evaluators::{ObjectKey, ResourceList, Room, Version};

use super::Queued;
use super::reservations::{Reservations, creates_a_taken_name, published_name};
use crate::{CachedQuota, Hold, Ledger, Request, View};

/// What a request asks of a draft, and whose room it can share.
pub(super) struct Need<'a> {
    request: &'a Request,
    amount: &'a ResourceList,
    /// What this replica has reserved for requests that cannot be stored together with this one.
    reserved: ResourceList,
    /// The name under which the ledger lists its room, if it does.
    listed_name: Option<String>,
}

impl<'a> Need<'a> {
    pub(super) fn of(
        Queued {
            request, charge, ..
        }: Queued<'a>,
        reservations: &Reservations,
        view: &impl View,
    ) -> Self {
        let slot = reservations.slot(request);
        let is_listed =
            creates_a_taken_name(view, request) || slot.is_some_and(|slot| slot.published);
        Self {
            request,
            amount: &charge.amount,
            reserved: slot.map(|slot| slot.amount.clone()).unwrap_or_default(),
            listed_name: is_listed.then(|| published_name(&request.object)),
        }
    }
}

pub(super) struct Draft<'a> {
    /// The ledger without this replica's hold.
    pub others: Ledger,
    pub own: Hold,
    /// What is counted, plus every hold.
    taken: ResourceList,
    /// The size that each slot has grown to in this draft.
    grown: BTreeMap<(&'a ObjectKey, Option<Version>), ResourceList>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        mut others: Ledger,
        replica: &str,
        own: Hold,
        used: Option<&ResourceList>,
    ) -> Self {
        others.holds.insert(replica.to_owned(), own);
        let mut taken = others.reserved();
        if let Some(used) = used {
            taken.add(used);
        }
        let own = others.holds.remove(replica).unwrap_or_default();
        Self {
            others,
            own,
            taken,
            grown: BTreeMap::new(),
        }
    }

    /// What is neither counted nor held.
    pub(super) fn room<'r>(&'r self, cached: &CachedQuota<'r>) -> Room<'r> {
        cached.quota.room(&self.taken)
    }

    /// Grow: whether `counted + all holds + kept <= hard` would hold with the request, for each
    /// resource that it asks for. `kept` is the room that earlier requests are waiting for.
    pub(super) fn has_room(&self, cached: &CachedQuota, need: &Need, kept: &ResourceList) -> bool {
        let missing = need.amount.beyond(&self.covered(need));
        // A resource that is covered already is asked about too, so that nothing enters an
        // overdrawn quota.
        let asked = need
            .amount
            .map(|name, _| missing.amount(name) + kept.amount(name));
        self.room(cached).fits(&asked)
    }

    /// Grows the hold to cover a request, if there is room. Returns whether there was.
    pub(super) fn grow(
        &mut self,
        cached: &CachedQuota,
        need: &Need<'a>,
        kept: &ResourceList,
    ) -> bool {
        if !self.has_room(cached, need, kept) {
            return false;
        }
        let mut covered = self.covered(need);
        let missing = need.amount.beyond(&covered);
        self.taken.add(&missing);
        match &need.listed_name {
            // Reserve: this hold lists all of it, because the other replicas that list the name may
            // drop it first.
            Some(name) => self
                .own
                .names
                .entry(name.clone())
                .or_default()
                .raise_to(need.amount),
            None => {
                self.own.amount.add(&missing);
                covered.add(&missing);
                self.grown
                    .insert((&need.request.object, need.request.replaces), covered);
            }
        }
        true
    }

    /// Reserve: the room that is already held for requests which cannot be stored together with
    /// this one.
    fn covered(&self, need: &Need) -> ResourceList {
        let Some(name) = &need.listed_name else {
            let grown = self
                .grown
                .get(&(&need.request.object, need.request.replaces));
            return grown.unwrap_or(&need.reserved).clone();
        };
        let mut covered = ResourceList::default();
        for hold in self.others.holds.values().chain([&self.own]) {
            if let Some(amount) = hold.names.get(name) {
                covered.raise_to(amount);
            }
        }
        covered
    }
}
