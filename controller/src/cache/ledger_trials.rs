//! The ledgers that are in doubt, and what this replica has found of them.

use std::collections::BTreeSet;

use kquota_evaluators::Uid;

use super::Cache;
use crate::LedgerTrial;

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
