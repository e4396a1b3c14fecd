//! Finds a `seen` that the cluster has not reached, and puts a true one in its place.
//!
//! A ledger has one when resource versions went back and it did not: its storage was moved, or a
//! replica wrote to it with what it knew from before a restore. No cache would ever be trusted again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_evaluators::{GroupResource, Version};

use super::{Account, Context};
use crate::{Action, Failure, Ledger, View};

/// A cache that is behind `seen` for this long may never get there.
const SUSPICIOUS: Duration = Duration::from_secs(1);
/// The pause after an audit that found no fault, or failed.
const AGAIN: Duration = Duration::from_secs(5);

/// For each kind whose cache is behind the ledger's `seen`.
#[derive(Default)]
pub(super) struct Audits(BTreeMap<GroupResource, Audit>);

#[derive(Clone, Copy)]
enum Audit {
    /// Due at this time, unless the cache reaches `seen` first.
    Due { seen: Version, at: Instant },
    /// Sent while the ledger had this version.
    Sent { ledger: Version },
    /// The `seen` to write over this version of the ledger.
    Found { ledger: Version, listed: Version },
}

impl Audits {
    pub(super) fn is_active(&self) -> bool {
        !self.0.is_empty()
    }
}

impl Account {
    pub(super) fn start_audits(&mut self, context: &Context<impl View>, actions: &mut Vec<Action>) {
        let now = context.now;
        let mut earlier = std::mem::take(&mut self.audits.0);
        let is_sent = |_: &GroupResource, audit: &mut Audit| matches!(audit, Audit::Sent { .. });
        self.audits.0.extend(earlier.extract_if(.., is_sent));
        let Some(stored) = self.mirror.stored() else {
            return;
        };
        for (kind, &seen) in &stored.ledger.seen {
            let Some(reached) = context.view.progress(kind) else {
                continue;
            };
            if reached >= seen || self.audits.0.contains_key(kind) {
                continue;
            }
            let audit = match earlier.remove(kind) {
                Some(found @ Audit::Found { ledger, .. }) if ledger == stored.version => found,
                Some(due @ Audit::Due { seen, at }) if reached < seen && now < at => due,
                Some(Audit::Due { seen: awaited, .. }) if reached < awaited => {
                    actions.push(Action::Audit(context.quota.clone(), kind.clone(), seen));
                    let ledger = stored.version;
                    Audit::Sent { ledger }
                }
                // Either the cache has only just fallen behind, or the ledger was written during the audit.
                _ => {
                    let at = now + SUSPICIOUS;
                    Audit::Due { seen, at }
                }
            };
            self.audits.0.insert(kind.clone(), audit);
        }
    }

    pub(crate) fn audited(
        &mut self,
        kind: &GroupResource,
        result: Result<Option<Version>, Failure>,
        now: Instant,
    ) {
        let Some(Audit::Sent { ledger }) = self.audits.0.remove(kind) else {
            return;
        };
        let audit = if let Ok(Some(listed)) = result {
            self.writer.review_at_once();
            Audit::Found { ledger, listed }
        } else {
            let seen = self.required_version(kind).unwrap_or_default();
            let at = now + AGAIN;
            Audit::Due { seen, at }
        };
        self.audits.0.insert(kind.clone(), audit);
    }

    /// Lowers the `seen` of the next version of the ledger. Returns whether there was any to lower.
    pub(super) fn correct_seen(&self, next: &mut Ledger) -> bool {
        let mut is_corrected = false;
        for (kind, audit) in &self.audits.0 {
            // Seed: the list shows all that was settled up to that version of the ledger, and no more.
            if let Audit::Found { ledger, listed } = *audit
                && self.mirror.version() == Some(ledger)
            {
                next.seen.insert(kind.clone(), listed);
                is_corrected = true;
            }
        }
        is_corrected
    }
}
