//! The protocol's times. Each is measured on one replica's monotonic clock.

use std::time::Duration;

/// How long after a ledger write was sent a replica may admit requests with that write's room.
pub(crate) const SPENDABLE: Duration = Duration::from_secs(5);
/// How long after admission an object may still be stored: the API server's 34 s, and a margin for
/// etcd.
pub(crate) const STORABLE: Duration = Duration::from_secs(40);
/// How long another replica's hold must stand unchanged before it may be removed.
pub(super) const ABANDONED: Duration = Duration::from_secs(50);
// Never over: by the time that a hold is removed, nothing that it covered can still be stored.
const _: () = assert!(SPENDABLE.as_secs() + STORABLE.as_secs() < ABANDONED.as_secs());

/// How long other replicas respect a want, even if its replica dies. A request that waits for longer
/// has its want written again.
pub(super) const WANT_LIFE: Duration = Duration::from_secs(4);
/// A call for a ledger that has taken this long is hanging, and not merely contended.
pub(super) const HANGING: Duration = Duration::from_secs(2);
/// How often a hold is brought up to date when nobody is waiting for that.
pub(crate) const REVIEW: Duration = Duration::from_secs(1);
/// The pause after a failed call. It doubles with each failure in a row.
const RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

/// How long to pause after a failed call that followed so many `earlier_failures`.
pub(super) fn retry_pause(earlier_failures: u32) -> Duration {
    let factor = 2_u32.saturating_pow(earlier_failures);
    RETRY.saturating_mul(factor).min(LONGEST_RETRY)
}
