//! The latest report of each quota, for observers that must not hold anyone up.

use std::collections::BTreeMap;
use std::sync::Arc;

use kquota_api::{Status, WorkloadAmount};
use kquota_evaluators::{QuotaName, Uid};
use tokio::sync::watch;

use crate::problem::Problem;

/// A quota's status at one instant.
#[derive(Debug, PartialEq)]
pub struct QuotaStatus {
    /// The quota.
    pub name: QuotaName,
    /// What a worker last worked out for it.
    pub status: Status,
    /// Why the quota is not ready. The `Ready` condition has the same facts as text.
    pub(crate) problems: Vec<Problem>,
    /// All the workloads that wait for it, of which its status lists the first.
    pub(crate) waiting: Vec<WorkloadAmount>,
}

/// For each quota of either kind, the workloads that it has no room for, the longest waiting first.
pub(crate) type Waiting = BTreeMap<QuotaName, Vec<WorkloadAmount>>;

type Statuses = BTreeMap<Uid, Arc<QuotaStatus>>;

#[derive(Default)]
pub(crate) struct LatestStatuses(watch::Sender<Statuses>);

impl LatestStatuses {
    pub(crate) fn publish(&self, quota: Uid, report: Arc<QuotaStatus>) {
        self.0
            .send_if_modified(|reports| reports.insert(quota, report.clone()) != Some(report));
    }

    pub(crate) fn remove(&self, quota: &Uid) {
        self.0
            .send_if_modified(|reports| reports.remove(quota).is_some());
    }

    pub(crate) fn observer(&self) -> Observer {
        Observer(self.0.subscribe())
    }
}

/// Reads the latest reports. It hands out copies, so no observer can hold a lock, and nothing
/// queues for a slow one.
pub struct Observer(watch::Receiver<Statuses>);

impl Observer {
    /// The latest status of every quota. Later changes do not reach the copy.
    pub fn snapshot(&self) -> BTreeMap<Uid, Arc<QuotaStatus>> {
        self.0.borrow().clone()
    }

    /// The latest status of one quota.
    pub fn status_of(&self, quota: &Uid) -> Option<Arc<QuotaStatus>> {
        self.0.borrow().get(quota).cloned()
    }
}

#[cfg(test)]
mod tests {
    use kquota_evaluators::QuotaKind;

    use super::*;

    fn report(count: u32) -> Arc<QuotaStatus> {
        let name = QuotaName {
            kind: QuotaKind::ClusterQuota,
            namespace: None,
            name: "team".into(),
        };
        let status = Status {
            namespace_count: Some(count),
            ..Status::default()
        };
        Arc::new(QuotaStatus {
            name,
            status,
            problems: Vec::new(),
            waiting: Vec::new(),
        })
    }

    /// The test runs on one thread, so a publisher that waited for the stalled observer would hang.
    #[test]
    fn a_stalled_observer_delays_nobody_and_then_reads_the_latest_value() {
        let latest = LatestStatuses::default();
        let uid = Uid::from("u");
        latest.publish(uid.clone(), report(0));
        let stalled = latest.observer();
        let lively = latest.observer();
        let kept = stalled.snapshot();
        for count in 1..=10_000 {
            latest.publish(uid.clone(), report(count));
            assert_eq!(lively.snapshot()[&uid], report(count));
        }
        assert_eq!(kept[&uid], report(0));
        assert_eq!(stalled.snapshot()[&uid], report(10_000));
    }
}
