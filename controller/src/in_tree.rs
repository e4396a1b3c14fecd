//! Notices that the in-tree quota controller is still running, which would overwrite kquota's
//! status.
//!
//! No API says which controllers run. So the leader creates a ResourceQuota that kquota ignores,
//! and sees whether anything fills in its status.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::core::v1::ResourceQuota;
use kquota_client::{Error, post_params};
use kube::api::DeleteParams;
use serde_json::json;

use crate::{Handle, Meta};

const PROBE: &str = "kquota-in-tree-probe";
const WAIT: Duration = Duration::from_secs(3);

pub(crate) fn is_probe(own_namespace: &str, quota: &Meta) -> bool {
    quota.name == PROBE && quota.namespace == own_namespace
}

pub(crate) async fn warn_if_running(handle: Handle) -> Infallible {
    let _ = handle.leading().wait_for(|leading| *leading).await;
    match is_running(&handle).await {
        Ok(false) => {}
        Ok(true) => tracing::warn!(
            "the in-tree resourcequota controller is still running; turn it off in \
             kube-controller-manager, or drop --resource-quotas and use ClusterQuota"
        ),
        Err(error) => {
            tracing::warn!(%error, "cannot tell whether the in-tree resourcequota controller is \
                running");
        }
    }
    std::future::pending().await
}

async fn is_running(handle: &Handle) -> Result<bool, Error> {
    let quotas = handle
        .api()
        .namespaced::<ResourceQuota>(&handle.settings().namespace);
    let probe =
        json!({"metadata": {"name": PROBE}, "spec": {"hard": {"count/probes.kquota.dev": "1"}}});
    // One may be left from a replica that was killed.
    let _ = quotas.delete(PROBE, &DeleteParams::default()).await;
    quotas
        .create(&post_params(), &serde_json::from_value(probe)?)
        .await?;
    tokio::time::sleep(WAIT).await;
    let stored = quotas.get_opt(PROBE).await?;
    quotas.delete(PROBE, &DeleteParams::default()).await?;
    let hard = stored.and_then(|quota| quota.status?.hard);
    Ok(hard.is_some_and(|hard| !hard.is_empty()))
}
