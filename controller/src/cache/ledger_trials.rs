//! Whether each quota's ledger can be written. A quota whose ledger cannot admits nothing.

use std::collections::BTreeSet;

use kquota_client::QuotaObject;
use kquota_evaluators::Uid;

use super::Cache;

/// The result of this replica's latest try at a ledger that is in doubt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LedgerTrial {
    /// It can be read and written.
    Passed,
    /// With the API server's error.
    Failed(String),
}

impl LedgerTrial {
    /// The reason of the Ready condition after a failure.
    pub(crate) const REASON: &str = "LedgerUnavailable";

    /// Whether a quota's stored status says that some replica's trial failed.
    pub(crate) fn is_reported(object: &QuotaObject) -> bool {
        let mut conditions = object.status().conditions.iter();
        conditions.any(|condition| condition.reason == Self::REASON)
    }
}

impl Cache {
    /// The quotas whose stored status says that their ledger cannot be written.
    pub fn reported_ledgers(&self) -> BTreeSet<Uid> {
        let all = self.quotas.iter();
        let reported = all.filter(|(_, object)| LedgerTrial::is_reported(object));
        reported.map(|(uid, _)| uid.clone()).collect()
    }

    pub(crate) fn ledger_trial(&self, quota: &Uid) -> Option<&LedgerTrial> {
        self.ledger_trials.get(quota)
    }

    pub(crate) fn set_ledger_trial(&mut self, quota: &Uid, trial: Option<LedgerTrial>) {
        match trial {
            Some(trial) => self.ledger_trials.insert(quota.clone(), trial),
            None => self.ledger_trials.remove(quota),
        };
        self.changes.status.push(quota.clone());
    }
}
