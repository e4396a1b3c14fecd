//! The Lease that kquota's leader holds, which shows whether kquota is running. While kquota is not
//! running, the usage in a ClusterQuota's status only looks current.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::{ApiServer, Collection, Error};

/// The Lease's name, in kquota's own namespace.
pub const LEASE_NAME: &str = "kquota";
/// How long the Lease lasts. A leader renews it three times in that.
pub const LEASE_SECONDS: u8 = 15;
const TERM: SignedDuration = SignedDuration::from_secs(LEASE_SECONDS as i64);

impl ApiServer {
    /// The Lease in kquota's `namespace`. `None` if kquota has never run there.
    pub async fn lease(&self, namespace: &str) -> Result<Option<Lease>, Error> {
        self.get(&Collection::of::<Lease>(Some(namespace)), LEASE_NAME)
            .await
    }

    /// Why the usage of ClusterQuotas may be out of date, if it may.
    pub async fn staleness(&self, namespace: &str) -> Option<String> {
        let held = match self.lease(namespace).await {
            Ok(Some(lease)) => lease.spec.filter(|spec| spec.holder_identity.is_some()),
            Ok(None) => {
                return Some(format!(
                    "kquota is not running in namespace {namespace}, so the usage of ClusterQuotas \
                     may be out of date; if it runs elsewhere, pass --server-namespace"
                ));
            }
            Err(error) => {
                return Some(format!(
                    "cannot tell whether kquota is running, and so whether usage is current: {error}"
                ));
            }
        };
        let sign = match held.and_then(|spec| spec.renew_time).map(|time| time.0) {
            Some(renewed) if Timestamp::now().duration_since(renewed) <= TERM => return None,
            Some(renewed) => format!("no replica has renewed its Lease since {renewed:.0}"),
            None => format!(
                "no replica holds its Lease in namespace {namespace} (see --server-namespace)"
            ),
        };
        Some(format!(
            "kquota is not running, so the usage of ClusterQuotas may be out of date: {sign}"
        ))
    }
}
