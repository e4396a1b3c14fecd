//! Follows the cluster's version of Kubernetes through an upgrade.

use std::convert::Infallible;
use std::time::Duration;

use kquota_client::Error;

use crate::Handle;

const INTERVAL: Duration = Duration::from_secs(30);

pub(crate) async fn follow_version(handle: Handle) -> Infallible {
    loop {
        tokio::time::sleep(INTERVAL).await;
        // The watches report an API server that cannot be reached.
        let _ = learn_version(&handle).await;
    }
}

pub(super) async fn learn_version(handle: &Handle) -> Result<(), Error> {
    let version = match handle.settings().kubernetes_version {
        Some(given) => given,
        None => handle.api().kubernetes_version().await?,
    };
    handle.write(|cache| cache.learn_version(version));
    Ok(())
}
