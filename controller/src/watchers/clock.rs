//! Tells the cache the time. No event marks the end of a pod's deletion grace, or of kept room.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::sleep;

use crate::Handle;

pub(crate) async fn keep_time(handle: Handle) -> Infallible {
    loop {
        sleep(Duration::from_secs(1)).await;
        handle.write(|cache| cache.pass_time(Timestamp::now()));
    }
}
