//! Notices that the in-tree quota controller is still running, which would overwrite kquota's
//! status.
//!
//! No API says which controllers run. So the leader creates a canary, a ResourceQuota that
//! kquota ignores, and sees whether anything fills in its status.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::core::v1::ResourceQuota;
use kquota_client::{Collection, Error};
use kquota_evaluators::stored::Meta;
use serde_json::json;

use crate::Handle;

const CANARY: &str = "kquota-in-tree-probe";
const WAIT: Duration = Duration::from_secs(3);

pub(crate) fn is_canary(own_namespace: &str, quota: &Meta) -> bool {
    quota.name == CANARY && quota.namespace == own_namespace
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
    let api = handle.api();
    let quotas = Collection::of::<ResourceQuota>(Some(&handle.settings().namespace));
    let canary =
        json!({"metadata": {"name": CANARY}, "spec": {"hard": {"count/probes.kquota.dev": "1"}}});
    // A replica that was killed may have left its canary behind.
    api.delete(&quotas, CANARY).await?;
    api.create(&quotas, &canary).await?;
    tokio::time::sleep(WAIT).await;
    let stored: Option<ResourceQuota> = api.get(&quotas, CANARY).await?;
    api.delete(&quotas, CANARY).await?;
    let hard = stored.and_then(|quota| quota.status?.hard);
    Ok(hard.is_some_and(|hard| !hard.is_empty()))
}
