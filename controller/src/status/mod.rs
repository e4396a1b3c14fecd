//! Status is a report. Workers work it out from the cache and publish it; admission never reads it.

pub(crate) mod conditions;
pub(crate) mod members;
mod problems;
mod report;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::Uid;

pub(crate) use report::status_of;

use crate::queue::Then;
use crate::{Handle, QuotaStatus};

/// Changes to a quota's usage within this time of a write share the next one.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// The same, when nothing had to be written.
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
    let (report, is_stored) = {
        let cache = handle.read();
        let Some(object) = cache.quota_object(&uid) else {
            handle.0.latest.remove(&uid);
            return Then::Forget;
        };
        if cache.unready().is_some() {
            return Then::Rest(Duration::ZERO);
        }
        let report = Arc::new(status_of(&cache, object, Timestamp::now()));
        let is_stored = report.status == *object.status();
        (report, is_stored)
    };
    handle.0.latest.publish(uid.clone(), report.clone());
    if is_stored || !*handle.0.leading.borrow() {
        return Then::Rest(REPORT_INTERVAL);
    }
    let QuotaStatus { name, status } = &*report;
    match handle.api().write_status(name, &uid, status).await {
        Ok(()) => Then::Rest(WRITE_INTERVAL),
        Err(error) => {
            tracing::warn!(quota = %name, %error, "cannot write status");
            Then::Retry(error.retry_after().unwrap_or(WRITE_INTERVAL))
        }
    }
}

#[cfg(test)]
mod tests {
    use kquota_client::ApiServer;
    use kquota_evaluators::{GroupResource, Version};
    use serde_json::json;

    use super::*;
    use crate::{Replay, Settings};

    /// It all runs on one thread, so a watcher or a worker that waited for the stalled observer
    /// would hang.
    #[tokio::test(start_paused = true)]
    async fn promise_4_counting_goes_on_beside_a_stalled_observer_whose_snapshot_stays_as_it_was() {
        // A replica that does not lead makes no calls.
        let client =
            kube::Client::try_from(kube::Config::new("http://127.0.0.1:9".parse().unwrap()))
                .unwrap();
        let handle = Handle::new(
            ApiServer::new(client),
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
