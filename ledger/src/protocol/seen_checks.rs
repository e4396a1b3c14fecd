//! Finds a `seen` that the cluster has not reached, and puts a true one in its place.
//!
//! A ledger has such a `seen` when resource versions went back and it did not: its storage was moved, or a
//! replica wrote to it with what it knew from before a restore. No cache would ever be trusted
//! again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_api::Ledger;
use kquota_evaluators::{GroupResource, Version};

use super::cache::Cache;
use super::context::QuotaContext;
use super::message::{Action, Failure, StoredLedger};

/// A cache that is behind `seen` for this long may never get there.
const SUSPICIOUS: Duration = Duration::from_secs(1);
/// The pause after a check that found no fault, or failed.
const AGAIN: Duration = Duration::from_secs(5);

/// A check for each resource whose cache is behind the ledger's `seen`.
#[derive(Default)]
pub(super) struct SeenChecks(BTreeMap<GroupResource, Check>);

#[derive(Clone, Copy)]
enum Check {
    /// The check is due at this time, unless the cache reaches `seen` first.
    Due { seen: Version, at: Instant },
    /// The check was sent while the ledger had this version, and this `seen`.
    Sent { ledger: Version, seen: Version },
    /// The check found this `seen` to write over this version of the ledger.
    Found { ledger: Version, listed: Version },
}

impl SeenChecks {
    pub(super) fn is_active(&self) -> bool {
        !self.0.is_empty()
    }

    /// Compares the cache with the `stored` ledger, and asks for the checks that are due.
    pub(super) fn start(
        &mut self,
        context: &QuotaContext<impl Cache>,
        stored: Option<&StoredLedger>,
        actions: &mut Vec<Action>,
    ) {
        let now = context.now;
        let mut earlier = std::mem::take(&mut self.0);
        let is_sent = |_: &GroupResource, check: &mut Check| matches!(check, Check::Sent { .. });
        self.0.extend(earlier.extract_if(.., is_sent));
        let Some(stored) = stored else {
            return;
        };
        for (resource, &seen) in &stored.ledger.seen {
            let Some(reached) = context.cache.progress(resource) else {
                continue;
            };
            if reached >= seen || self.0.contains_key(resource) {
                continue;
            }
            let check = match earlier.remove(resource) {
                Some(found @ Check::Found { ledger, .. }) if ledger == stored.version => found,
                Some(due @ Check::Due { seen, at }) if reached < seen && now < at => due,
                Some(Check::Due { seen: awaited, .. }) if reached < awaited => {
                    actions.push(Action::CheckSeen(
                        context.uid.clone(),
                        resource.clone(),
                        seen,
                    ));
                    let ledger = stored.version;
                    Check::Sent { ledger, seen }
                }
                // Either the cache has only just fallen behind, or the ledger was written during
                // the check.
                _ => {
                    let at = now + SUSPICIOUS;
                    Check::Due { seen, at }
                }
            };
            self.0.insert(resource.clone(), check);
        }
    }

    pub(super) fn finish(
        &mut self,
        resource: &GroupResource,
        result: Result<Option<Version>, Failure>,
        now: Instant,
    ) {
        let Some(Check::Sent { ledger, seen }) = self.0.remove(resource) else {
            return;
        };
        let at = now + AGAIN;
        let check = match result {
            Ok(Some(listed)) => Check::Found { ledger, listed },
            Ok(None) | Err(_) => Check::Due { seen, at },
        };
        self.0.insert(resource.clone(), check);
    }

    /// Lowers `seen` in the ledger that is to replace version `base`. Returns whether it did.
    pub(super) fn correct(&self, base: Option<Version>, next: &mut Ledger) -> bool {
        let mut is_corrected = false;
        for (resource, check) in &self.0 {
            // Never over: the list shows all that was settled up to that version of the ledger, and no
            // more.
            if let Check::Found { ledger, listed } = *check
                && base == Some(ledger)
            {
                next.seen.insert(resource.clone(), listed);
                is_corrected = true;
            }
        }
        is_corrected
    }
}
