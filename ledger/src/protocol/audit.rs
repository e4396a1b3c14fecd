//! Finds a `seen` that the cluster has not reached, and puts a true one in its place.
//!
//! A ledger has one when resource versions went back and it did not: its storage was moved, or a
//! replica wrote to it with what it knew from before a restore. No cache would ever be trusted
//! again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_evaluators::{GroupResource, Version};

use super::Context;
use crate::{Action, Failure, Ledger, StoredLedger, View};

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
    /// Sent while the ledger had this version, and this `seen`.
    Sent { ledger: Version, seen: Version },
    /// The `seen` to write over this version of the ledger.
    Found { ledger: Version, listed: Version },
}

impl Audits {
    pub(super) fn is_active(&self) -> bool {
        !self.0.is_empty()
    }

    /// Compares the cache with the `stored` ledger, and asks for the audits that are due.
    pub(super) fn start(
        &mut self,
        context: &Context<impl View>,
        stored: Option<&StoredLedger>,
        actions: &mut Vec<Action>,
    ) {
        let now = context.now;
        let mut earlier = std::mem::take(&mut self.0);
        let is_sent = |_: &GroupResource, audit: &mut Audit| matches!(audit, Audit::Sent { .. });
        self.0.extend(earlier.extract_if(.., is_sent));
        let Some(stored) = stored else {
            return;
        };
        for (kind, &seen) in &stored.ledger.seen {
            let Some(reached) = context.view.progress(kind) else {
                continue;
            };
            if reached >= seen || self.0.contains_key(kind) {
                continue;
            }
            let audit = match earlier.remove(kind) {
                Some(found @ Audit::Found { ledger, .. }) if ledger == stored.version => found,
                Some(due @ Audit::Due { seen, at }) if reached < seen && now < at => due,
                Some(Audit::Due { seen: awaited, .. }) if reached < awaited => {
                    actions.push(Action::Audit(context.quota.clone(), kind.clone(), seen));
                    let ledger = stored.version;
                    Audit::Sent { ledger, seen }
                }
                // Either the cache has only just fallen behind, or the ledger was written during
                // the audit.
                _ => {
                    let at = now + SUSPICIOUS;
                    Audit::Due { seen, at }
                }
            };
            self.0.insert(kind.clone(), audit);
        }
    }

    pub(super) fn finish(
        &mut self,
        kind: &GroupResource,
        result: Result<Option<Version>, Failure>,
        now: Instant,
    ) {
        let Some(Audit::Sent { ledger, seen }) = self.0.remove(kind) else {
            return;
        };
        let at = now + AGAIN;
        let audit = match result {
            Ok(Some(listed)) => Audit::Found { ledger, listed },
            Ok(None) | Err(_) => Audit::Due { seen, at },
        };
        self.0.insert(kind.clone(), audit);
    }

    /// Lowers `seen` in the ledger that is to replace version `base`. Returns whether it did.
    pub(super) fn correct(&self, base: Option<Version>, next: &mut Ledger) -> bool {
        let mut is_corrected = false;
        for (kind, audit) in &self.0 {
            // Seed: the list shows all that was settled up to that version of the ledger, and no
            // more.
            if let Audit::Found { ledger, listed } = *audit
                && base == Some(ledger)
            {
                next.seen.insert(kind.clone(), listed);
                is_corrected = true;
            }
        }
        is_corrected
    }
}
