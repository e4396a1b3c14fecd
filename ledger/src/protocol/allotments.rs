//! In a quota with shares, each replica records under `allotments` which members its hold is for.

use kquota_api::{Allotment, MemberAmounts};
use kquota_evaluators::GroupResource;

use super::cache::Cache;
use super::context::QuotaContext;
use super::draft::Draft;
use super::state::LedgerState;

impl LedgerState {
    /// The allotment to store with the draft's hold. `overdue` is the part of it that is overdue.
    pub(super) fn own_allotment(
        &self,
        context: &QuotaContext<impl Cache>,
        draft: &Draft,
        overdue: MemberAmounts,
    ) -> Option<Allotment> {
        let shares = context.shares()?;
        if draft.own.is_empty() {
            return None;
        }
        // A replica that starts later knows only each namespace's latest version, and takes that for
        // a relabelling. So the allotment says how far the watch has got, or had before it failed.
        let stored = self.cached.allotment(context.replica);
        let watched = context.cache.progress(&GroupResource::NAMESPACES);
        Some(Allotment {
            generation: shares.generation,
            floors_revision: shares.floors_revision,
            namespaces_version: watched.or(stored.map(|stored| stored.namespaces_version))?,
            tested: self.reservations.are_tested(),
            members: draft.own_members.clone(),
            overdue,
            wanting: draft.wanting.cloned(),
        })
    }

    /// Whether the stored allotment differs enough from the `new` one to be worth a write.
    pub(super) fn has_outdated_allotment(&self, replica: &str, new: Option<&Allotment>) -> bool {
        let Some(new) = new else {
            return false;
        };
        let Some(stored) = self.cached.allotment(replica) else {
            return true;
        };
        // While room is prefetched, its renewals bring the amounts up to date.
        if self.prefetched.has_target() {
            let state = |of: &Allotment| {
                (
                    of.generation,
                    of.floors_revision,
                    of.namespaces_version,
                    of.tested,
                )
            };
            return state(stored) != state(new);
        }
        stored != new
    }
}
