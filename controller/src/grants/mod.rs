//! Keeps each ClusterQuota's record of its grants, and each QuotaGrant's status.
//!
//! The leader does that. Any other replica only begins and ends the recorded grants that the leader is
//! late for, since there may be no leader for 15 s.

mod events;
pub(crate) mod metrics;
pub(crate) mod plan;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use kquota_api::{GrantObject, GrantStatus, QuotaGrant};
use kquota_client::{ApiServer, Change, Collection, Error};
use kquota_evaluators::{QuotaKind, Uid};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use crate::Handle;
use events::Reminders;
use plan::{GrantedQuota, NewRecord};

/// The pause between two rounds.
const PAUSE: Duration = Duration::from_millis(500);
/// The most statuses of QuotaGrants that one round writes. Many grants must not delay a record.
const MOST_STATUSES: usize = 20;

/// The QuotaGrants by UID. `None` unless this replica leads, and can watch them.
type Grants = Option<BTreeMap<Uid, GrantObject>>;

pub(crate) async fn keep_grants(handle: Handle) -> Infallible {
    let grants = Mutex::new(None);
    tokio::select! {
        never = handle.while_leading(|| follow(handle.api(), &grants)) => never,
        never = run_rounds(&handle, &grants) => never,
    }
}

/// Forgets the QuotaGrants once they are no longer watched.
struct Forget<'a>(&'a Mutex<Grants>);

impl Drop for Forget<'_> {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}

async fn follow(api: &ApiServer, grants: &Mutex<Grants>) -> Infallible {
    let _forget = Forget(grants);
    let mut has_warned = false;
    let on_change = |change: Change<GrantObject>| match (change, &mut *grants.lock()) {
        (Change::Replaced(listed, _), grants) => {
            *grants = Some(listed.into_iter().map(|it| (it.uid.clone(), it)).collect());
            has_warned = false;
        }
        (Change::Put(grant, _), Some(grants)) => _ = grants.insert(grant.uid.clone(), grant),
        (Change::Deleted(grant, _), Some(grants)) => _ = grants.remove(&grant.uid),
        (Change::Failed(error), grants) => {
            // Without the CRD there are no grants.
            *grants = (error.code() == Some(404)).then(BTreeMap::new);
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(%error, "cannot watch QuotaGrants, so no new one will begin");
            }
        }
        _ => {}
    };
    let all = Collection::of::<QuotaGrant>(None);
    api.follow_as(&all, GrantObject::read, on_change).await
}

async fn run_rounds(handle: &Handle, grants: &Mutex<Grants>) -> Infallible {
    let mut reminders = Reminders::default();
    loop {
        // A quota that is not known yet must not be taken for one that does not exist.
        handle.until(|cache| cache.unready().is_none()).await;
        let known = grants.lock().clone();
        let results = match known {
            Some(grants) if handle.is_leading() => lead(handle, &grants, &mut reminders).await,
            _ => stand_in(handle).await,
        };
        let mut pause = PAUSE;
        for error in results.into_iter().filter_map(Result::err) {
            // If another write came first, the next round will go by that.
            let is_outdated = error.is_failed_test() || matches!(error.code(), Some(404 | 409));
            if !is_outdated {
                tracing::warn!(%error, "cannot write the status of a grant, or of its quota");
                pause = pause.max(error.retry_after().unwrap_or(2 * PAUSE));
            }
        }
        sleep(pause).await;
    }
}

async fn lead(
    handle: &Handle,
    grants: &BTreeMap<Uid, GrantObject>,
    reminders: &mut Reminders,
) -> Vec<Result<(), Error>> {
    let api = handle.api();
    let now = Timestamp::now();
    let mut by_quota = BTreeMap::<&str, Vec<&GrantObject>>::new();
    for grant in grants.values() {
        by_quota.entry(&grant.quota).or_default().push(grant);
    }
    let quotas = GrantedQuota::all(&handle.read(), &by_quota.keys().copied().collect());

    let mut records = Vec::new();
    let mut statuses = Vec::new();
    for quota in &quotas {
        let own = by_quota.remove(quota.name.as_str()).unwrap_or_default();
        let plan = quota.plan(&own, now);
        records.extend(plan.record);
        statuses.extend(plan.statuses);
        reminders.remind(api, quota, now);
    }
    let without_quota = by_quota.into_values().flatten();
    statuses.extend(without_quota.map(|grant| (grant, plan::without_quota(grant))));

    statuses.retain(|(grant, status)| grant.status.as_ref() != Some(status));
    statuses.truncate(MOST_STATUSES);
    let (mut results, of_statuses) = tokio::join!(
        join_all(records.iter().map(|record| write_record(api, record))),
        join_all(
            statuses
                .iter()
                .map(|(it, status)| write_status(api, it, status))
        ),
    );
    results.extend(of_statuses);
    results
}

async fn stand_in(handle: &Handle) -> Vec<Result<(), Error>> {
    let now = Timestamp::now();
    let quotas = GrantedQuota::all(&handle.read(), &BTreeSet::new());
    let records: Vec<_> = quotas.iter().filter_map(|it| it.overdue(now)).collect();
    join_all(records.iter().map(|it| write_record(handle.api(), it))).await
}

async fn write_record(api: &ApiServer, record: &NewRecord) -> Result<(), Error> {
    let mut operations = record.preconditions.clone();
    operations.extend([
        json!({"op": "add", "path": "/status/grants", "value": record.entries}),
        json!({"op": "add", "path": "/status/grantsRevision", "value": record.revision}),
    ]);
    if let Some(revision) = record.floors_revision {
        operations.push(json!({"op": "add", "path": "/status/floorsRevision", "value": revision}));
    }
    let quotas = Collection::of_quotas(QuotaKind::ClusterQuota, None);
    let target = format!("{}/status", record.name);
    api.patch(&quotas, &target, &operations).await.map(drop)
}

async fn write_status(
    api: &ApiServer,
    grant: &GrantObject,
    status: &GrantStatus,
) -> Result<(), Error> {
    let operations = json!([
        {"op": "test", "path": "/metadata/uid", "value": grant.uid},
        {"op": "add", "path": "/status", "value": status},
    ]);
    let grants = Collection::of::<QuotaGrant>(None);
    let target = format!("{}/status", grant.name);
    api.patch(&grants, &target, &operations).await.map(drop)
}
