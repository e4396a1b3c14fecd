//! The Lease that kquota's leader holds.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::Timestamp;

use crate::{ApiServer, Error};

/// The Lease's name, in kquota's own namespace.
pub const LEASE_NAME: &str = "kquota";

/// When a running replica last renewed the Lease in kquota's `namespace`, by its own clock. `None`
/// if none holds it.
pub async fn last_renewal(api: &ApiServer, namespace: &str) -> Result<Option<Timestamp>, Error> {
    let lease = api
        .namespaced::<Lease>(namespace)
        .get_opt(LEASE_NAME)
        .await?;
    let held = lease
        .and_then(|lease| lease.spec)
        .filter(|spec| spec.holder_identity.is_some());
    Ok(held
        .and_then(|spec| spec.renew_time)
        .map(|renewed| renewed.0))
}
