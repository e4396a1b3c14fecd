//! All that a QuotaLedger stores: the [`Ledger`], and beside it what an earlier release may drop.

use std::collections::BTreeMap;

use kquota_evaluators::ResourceList;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::allotment::Allotment;
use crate::in_tree::InTreeRoom;
use crate::overdue::Overdue;
use crate::{Holder, Ledger};

/// The room that kquota's replicas hold in one quota. Only kquota writes it; deleting it can let the quota overrun.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LedgerSpec {
    #[serde(flatten)]
    pub(crate) ledger: Ledger,
    /// For each replica, the part of its hold that is for objects which were admitted and have not appeared.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) overdue: BTreeMap<String, Overdue>,
    /// Rises when overdue room keeps out a workload that holds none of it.
    #[serde(default, rename = "keptOut", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "int64"))]
    pub(crate) kept_out: Option<u64>,
    /// In a quota with shares, which members each replica's hold is for. Without this, it counts for any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) allotments: BTreeMap<String, Allotment>,
    /// For each replica, what the objects that it has just admitted will take of ResourceQuotas, by namespace/name.
    #[serde(default, rename = "inTree", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) in_tree: BTreeMap<String, InTreeRoom>,
}

impl From<Ledger> for LedgerSpec {
    fn from(ledger: Ledger) -> Self {
        Self {
            ledger,
            ..Self::default()
        }
    }
}

impl LedgerSpec {
    /// The holds, on which the guarantee rests.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The room that is held for objects which should have appeared by now, on all replicas
    /// together.
    pub fn overdue_room(&self) -> ResourceList {
        let mut room = ResourceList::default();
        for overdue in self.overdue.values() {
            room.add(&overdue.amount);
        }
        room
    }

    /// The workloads that hold overdue room, on all replicas together.
    pub fn holders(&self) -> Vec<Holder> {
        Holder::merge(
            self.overdue
                .values()
                .flat_map(|overdue| overdue.holders.iter().cloned()),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_ledger_is_read_whole_with_or_without_holders_and_an_earlier_release_reads_its_holds() {
        let hold = json!({"amount": {"pods": "2"}, "serial": 7});
        let earlier = json!({"holds": {"a": hold, "b": hold}, "seen": {"pods": "88120"}});
        let holder = json!({"namespace": "shop", "kind": "Job", "name": "j", "revision": "1", "amount": {"pods": "1"}, "seconds": 3});
        let overdue = json!({"amount": {"pods": "1"}, "holders": [holder]});
        let mut present = earlier.clone();
        present["overdue"] = json!({"a": overdue, "b": overdue});
        present["keptOut"] = json!(4);
        present["inTree"] = json!({"a": {"shop/compute": {"pods": "1"}}});
        present["allotments"] = json!({"a": {
            "generation": 2, "namespacesVersion": "90", "tested": true, "wanting": "ml",
            "members": {"(none)": {"pods": "1"}, "ml": {"pods": "1"}}, "overdue": {"ml": {"pods": "1"}},
        }});

        for (stored, want) in [(&earlier, vec![]), (&present, vec!["Job/j pods=2"])] {
            let spec: LedgerSpec = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!(&json!(spec), stored);
            let holders = spec
                .holders()
                .into_iter()
                .map(|holder| format!("{} {}", holder.workload, holder.amount));
            assert_eq!(holders.collect::<Vec<_>>(), want);
            assert_eq!(
                json!(serde_json::from_value::<Ledger>(stored.clone()).unwrap()),
                earlier
            );
        }
    }
}
