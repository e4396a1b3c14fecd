//! How much room a write reserves for requests that have not come yet.

use kquota_evaluators::{ResourceList, ResourceName, Room};

use super::draft::Draft;
use super::grow::Growth;
use super::{Account, Context};
use crate::member_amounts::MemberAmounts;
use crate::{CachedQuota, View};

impl Account {
    /// Reserve ahead: adds room to the draft for each member whose requests come in a run, and
    /// returns that. `None` if it is better not to write just now.
    pub(super) fn reserve_ahead(
        &self,
        context: &Context<impl View>,
        growth: &Growth,
        draft: &mut Draft,
    ) -> Option<MemberAmounts> {
        let mut reserved = MemberAmounts::default();
        let Some(cached) = &context.enforced else {
            return Some(reserved);
        };
        let mut expected = Vec::new();
        for (member, recent) in &self.recent {
            let typical = recent.typical(context.now);
            // Grow: room for later requests is gained on the cache's word too.
            let mut trusted = typical.clone();
            trusted.retain(|name, _| self.trusts_resource(context, cached, name));
            if trusted != typical && growth.tickets.is_empty() && !self.pool.is_empty() {
                // A write now would only give the pool up. The cache will be there in a moment.
                return None;
            }
            if !trusted.is_empty() {
                expected.push((member, recent, trusted));
            }
        }

        // All of them together take no more than one would, since it is lost if the replica dies.
        let takers = (draft.others.holds.len() as u64 + 1) * expected.len() as u64;
        for (member, recent, typical) in expected {
            let left = draft.left(cached, member, &Default::default());
            let room = Room::new(&left, ResourceList::none());
            let ahead = recent.ahead(&typical, takers, room, context.now);
            draft.add_amount(member, &ahead);
            reserved.add(member, &ahead);
        }
        Some(reserved)
    }

    fn trusts_resource(
        &self,
        context: &Context<impl View>,
        cached: &CachedQuota,
        name: &ResourceName,
    ) -> bool {
        let mut kinds = cached.kinds_of(name).peekable();
        kinds.peek().is_some() && kinds.all(|kind| self.trusts(context.view, cached, kind))
    }
}
