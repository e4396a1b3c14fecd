//! Status is a report. Workers work it out from the cache and publish it; admission never reads it.

mod report;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::Uid;

use crate::queue::Then;
use crate::{Handle, QuotaStatus};

/// Changes to a quota's usage within this time of a write share the next one.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// The same, when nothing had to be written.
const REPORT_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) async fn run_workers(handle: Handle) -> Infallible {
    handle.0.cache.queue.work(handle.settings().workers, |quota| report(&handle, quota)).await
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
        let report = Arc::new(report::status_of(&cache, object, Timestamp::now()));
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
