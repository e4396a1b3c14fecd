//! Whether a quota's ledger can be written. While it cannot, the quota admits nothing.

use kquota_api::StoredQuota;

/// The result of this replica's latest check of a ledger that has failed a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LedgerHealth {
    /// The ledger can be read and written.
    Writable,
    /// The ledger cannot be written. The text is the API server's error.
    Unwritable(String),
}

impl LedgerHealth {
    /// The reason of the Ready condition after a failure.
    pub(crate) const REASON: &str = "LedgerUnavailable";

    /// Whether a quota's stored status says that some replica cannot write its ledger.
    pub(crate) fn is_reported(object: &StoredQuota) -> bool {
        let mut conditions = object.status.conditions.iter();
        conditions.any(|condition| condition.reason == Self::REASON)
    }
}
