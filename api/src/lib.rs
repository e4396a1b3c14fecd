//! kquota's kinds, each defined once. Their CRDs are generated from these types, and a field's doc
//! comment becomes its description in `kubectl explain`.
//!
//! Clusters store these objects, so every later release must read them whole: see `tests/stored`.

mod applied;
mod cluster_quota;
mod common_schema;
mod grant;
mod ledger;
mod meter;
mod stored_quota;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use applied::merge::MergedViews;
pub use applied::view::{AppliedClusterQuota, AppliedStatus};
pub use cluster_quota::shares::{MOST_NAMED_MEMBERS, validate_shares};
pub use cluster_quota::spec::{ClusterQuota, ClusterQuotaSpec};
pub use cluster_quota::status::{
    MemberStatus, NamespaceUsage, PoolStatus, Status, WorkloadAmount, WorkloadBaseline,
};
pub use grant::spec::{GrantStatus, QuotaGrant, QuotaGrantSpec};
pub use grant::stored::GrantObject;
pub use ledger::holds::{Allotment, Hold, InTreeRoom, Ledger, PodsInFlight, QuotaLedger, Want};
pub use ledger::member_amounts::MemberAmounts;
pub use ledger::overdue::{Holder, Overdue, WorkloadRef};
pub use ledger::sender::Sender;
pub use meter::recorded::RecordedMeter;
pub use meter::spec::{MeterObject, MeterSpec};
pub use stored_quota::StoredQuota;

/// The CustomResourceDefinitions of kquota's kinds.
pub fn crds() -> [CustomResourceDefinition; 5] {
    let mut applied = AppliedClusterQuota::crd();
    // Only kquota writes a view, and without a status subresource that takes one call.
    for version in &mut applied.spec.versions {
        version.subresources = None;
    }
    [
        ClusterQuota::crd(),
        QuotaLedger::crd(),
        applied,
        QuotaGrant::crd(),
        MeterObject::crd(),
    ]
}
