//! The ledgers that have failed a call, and whether this replica can write them now.

use std::collections::BTreeSet;

use kquota_evaluators::Uid;

use super::Cache;
use crate::LedgerHealth;

impl Cache {
    /// The quotas whose stored status says that their ledger cannot be written.
    pub fn reported_ledgers(&self) -> BTreeSet<Uid> {
        let all = self.quotas.iter();
        let reported = all.filter(|(_, object)| LedgerHealth::is_reported(object));
        reported.map(|(uid, _)| uid.clone()).collect()
    }

    pub(crate) fn ledger_health(&self, quota: &Uid) -> Option<&LedgerHealth> {
        self.ledger_health.get(quota)
    }

    pub(crate) fn set_ledger_health(&mut self, quota: &Uid, health: Option<LedgerHealth>) {
        match health {
            Some(health) => self.ledger_health.insert(quota.clone(), health),
            None => self.ledger_health.remove(quota),
        };
        self.changes.status.push(quota.clone());
    }
}
