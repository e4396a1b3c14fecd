//! Status is a report. Workers work it out from the cache and publish it; admission reads no usage
//! from it.

pub(crate) mod conditions;
pub(crate) mod members;
mod meters;
mod problems;
mod report;
mod workloads;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kquota_api::{Status, StoredQuota};
use kquota_client::Collection;
use kquota_evaluators::{QuotaKind, Uid, Version};
use serde_json::{Value, json};

pub(crate) use problems::usage;
pub(crate) use report::{LISTED_WORKLOADS, status_of};

use crate::queue::Then;
use crate::{Cache, Handle, LedgerHealth, QuotaStatus};

/// Changes to a quota's usage within this time of a write share the next one.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// The shortest time between two reports when nothing had to be written.
const REPORT_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) async fn run_workers(handle: Handle) -> Infallible {
    handle
        .0
        .cache
        .queue
        .work(handle.settings().workers, |quota| report(&handle, quota))
        .await
}

async fn report(handle: &Handle, uid: Uid) -> Then {
    let (report, write) = {
        let cache = handle.read();
        let Some(object) = cache.quota_object(&uid) else {
            handle.0.latest.remove(&uid);
            return Then::Forget;
        };
        let report = match cache.unready() {
            None => Some(status_of(&cache, object, handle.role(), Timestamp::now())),
            Some(_) => report::while_unsynced(&cache, object, Timestamp::now()),
        };
        let Some(report) = report else {
            return Then::Rest(Duration::ZERO);
        };
        let must_write =
            report.status != object.status && may_write(handle, &cache, object, &report.status);
        let write = must_write.then(|| (preconditions(object), object.version));
        (Arc::new(report), write)
    };
    handle.0.latest.publish(uid.clone(), report.clone());
    let Some((mut patch, version)) = write else {
        return Then::Rest(REPORT_INTERVAL);
    };
    let QuotaStatus { name, status, .. } = &*report;
    patch.push(json!({"op": "add", "path": "/status", "value": status}));
    // Several replicas that do not lead may write at once, and one of them may be behind.
    if !handle.is_leading() {
        patch.push(at_version(version));
    }
    let quotas = Collection::of_quotas(name.kind, name.namespace.as_deref());
    let target = format!("{}/status", name.name);
    match handle.api().patch(&quotas, &target, &patch).await {
        Ok(_) => Then::Rest(WRITE_INTERVAL),
        // The write that came first will start another report.
        Err(error) if error.is_conflict() || error.is_failed_test() => Then::Rest(REPORT_INTERVAL),
        Err(error) => {
            tracing::warn!(quota = %name, %error, "cannot write status");
            Then::Retry(error.retry_after().unwrap_or(WRITE_INTERVAL))
        }
    }
}

/// The operations with which a patch of a quota's status begins. It fails if the quota's name has
/// passed to another, or its grants or its Meters have changed.
pub(crate) fn preconditions(object: &StoredQuota) -> Vec<Value> {
    let test = |path: &str, value: Value| json!({"op": "test", "path": path, "value": value});
    let mut operations = vec![test("/metadata/uid", json!(object.uid))];
    if object.name.kind != QuotaKind::ClusterQuota {
        return operations;
    }
    // Never over: a writer that is behind would bring back a grant that has ended, or a Meter's
    // earlier terms.
    let status = &object.status;
    if status.conditions.is_empty() {
        // No status may be stored yet, and a field of that could not be tested.
        operations.push(at_version(object.version));
    } else {
        operations.push(test(
            "/status/grantsRevision",
            json!(status.grants_revision),
        ));
        operations.push(test(
            "/status/metersRevision",
            json!(status.meters_revision),
        ));
    }
    operations
}

/// Makes a patch fail with a conflict, unless the object is at this version.
fn at_version(version: Version) -> Value {
    json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version})
}

/// The leader writes status, but only a replica that is asked for room finds a ledger unwritable.
fn may_write(handle: &Handle, cache: &Cache, object: &StoredQuota, status: &Status) -> bool {
    match cache.ledger_health(&object.uid) {
        Some(LedgerHealth::Unwritable(_)) if conditions::is_ready(object) => true,
        // Another replica's report stands until this one has tried the ledger for itself.
        None if handle.settings().webhook && LedgerHealth::is_reported(object) => false,
        _ => handle.is_leading() || cache.must_publish(object, &status.baselines),
    }
}

#[cfg(test)]
mod tests {
    use kquota_client::ApiServer;
    use kquota_evaluators::GroupResource;

    use super::*;
    use crate::{Replay, Settings};

    /// The test runs on one thread, so a watcher or a worker that waited for the stalled observer
    /// would hang.
    #[tokio::test(start_paused = true)]
    async fn promise_4_counting_goes_on_beside_a_stalled_observer_whose_snapshot_stays_as_it_was() {
        // A replica that does not lead makes no calls.
        let config = kube::Config::new("http://127.0.0.1:9".parse().unwrap());
        let handle = Handle::new(
            ApiServer::connect(config).unwrap(),
            Settings::new("kquota-system".into(), "a".into()),
        );
        let _workers = tokio::spawn(run_workers(handle.clone()));

        let mut replay = Replay::over(handle.0.cache.clone(), handle.settings());
        let object = |name: &str| json!({"metadata": {"namespace": "a", "name": name, "uid": name, "resourceVersion": "1"}});
        let mut quota = object("q");
        quota["spec"] = json!({"namespaceSelector": {}, "hard": {"pods": "100"}});
        replay.list(&GroupResource::NAMESPACES, &[object("a")], Version(1));
        replay.list(&GroupResource::CLUSTER_QUOTAS, &[quota], Version(1));
        let mut count_pods = async |count: u64| {
            let pods: Vec<_> = (0..count).map(|name| object(&name.to_string())).collect();
            replay.list(&GroupResource::PODS, &pods, Version(count));
            tokio::time::sleep(2 * REPORT_INTERVAL).await;
        };
        let uid = Uid::from("q");

        count_pods(1).await;
        let stalled = handle.observer();
        let kept = stalled.snapshot();
        for count in 2..=50 {
            count_pods(count).await;
            assert_eq!(
                handle.observer().snapshot()[&uid].status.used.to_string(),
                format!("pods={count}")
            );
        }
        assert_eq!(kept[&uid].status.used.to_string(), "pods=1");
        assert_eq!(stalled.snapshot()[&uid].status.used.to_string(), "pods=50");
    }
}
