//! Whether kquota is running. While it is not, the usage in a ClusterQuota's status only looks
//! current.

use crate::{ApiServer, LEASE_NAME, last_renewal};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

/// The Lease's own term. A leader renews it three times in that.
const TERM: SignedDuration = SignedDuration::from_secs(15);

/// Why the usage of ClusterQuotas may be out of date, if it may.
pub async fn staleness(api: &ApiServer, namespace: &str) -> Option<String> {
    let sign = match last_renewal(api, namespace).await {
        Ok(Some(renewed)) if Timestamp::now().duration_since(renewed) <= TERM => return None,
        Ok(Some(renewed)) => format!("no replica has renewed its Lease since {renewed:.0}"),
        Ok(None) if has_run_in(api, namespace).await => {
            format!("no replica holds its Lease in namespace {namespace} (see --server-namespace)")
        }
        Ok(None) => {
            return Some(format!(
                "kquota is not running in namespace {namespace}, so the usage of ClusterQuotas may \
                 be out of date; if it runs elsewhere, pass --server-namespace"
            ));
        }
        Err(error) => {
            return Some(format!(
                "cannot tell whether kquota is running, and so whether usage is current: {error}"
            ));
        }
    };
    Some(format!(
        "kquota is not running, so the usage of ClusterQuotas may be out of date: {sign}"
    ))
}

/// Whether kquota is known to run in this namespace, or to have run there. Its Lease outlives it.
pub async fn has_run_in(api: &ApiServer, namespace: &str) -> bool {
    let leases = api.namespaced::<Lease>(namespace);
    leases.get(LEASE_NAME).await.is_ok()
}
