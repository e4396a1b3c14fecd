//! A quota's node pool, and how much of its usage is on the pool's nodes.

use std::collections::BTreeMap;

use kquota_api::{PoolStatus, Status};

use kquota_evaluators::{Quantity, Quota, ResourceName};
use serde::Serialize;

/// They stand after USED, which is their sum.
pub(super) const COLUMNS: [&str; 2] = ["BOUND", "MAY LAND"];

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PoolReport {
    node_labels: BTreeMap<String, String>,
    /// `None` while nothing is counted.
    #[serde(flatten)]
    status: Option<PoolStatus>,
}

impl PoolReport {
    pub(super) fn of(quota: &Quota, status: &Status) -> Option<Self> {
        let labels = quota.node_pool()?.labels().iter();
        Some(Self {
            node_labels: labels
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            status: status.node_pool.clone(),
        })
    }

    /// In the order of [`COLUMNS`].
    pub(super) fn cells(&self, name: &ResourceName) -> [Option<Quantity>; 2] {
        match &self.status {
            Some(status) => [status.bound.get(name), status.may_land.get(name)],
            None => [None, None],
        }
    }

    /// The line below the quota's table.
    pub(super) fn remark(&self) -> String {
        let labels = self.node_labels.iter();
        let labels = Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))).join(",");
        let size = match self.status.as_ref().map(|status| status.node_count) {
            None => String::new(),
            Some(0) => ", which has no nodes now".into(),
            Some(1) => ", which has 1 node".into(),
            Some(count) => format!(", which has {count} nodes"),
        };
        format!("for the node pool {labels}{size}")
    }
}
