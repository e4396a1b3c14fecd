//! What a Kubernetes object costs, and whether it fits a quota.
//!
//! Everything here borrows its input and returns new values. There is no I/O, clock or client, so
//! the controller, the webhook and the dry run all get the same answer from the same code.

mod baseline;
pub mod cost;
mod fields;
mod grant;
mod meta;
mod meter;
mod quantity;
mod quota;
mod rules;
mod verdict;

pub use baseline::{
    Baseline, NewPod, ObservedWorkload, PodCharge, PodState, Pods, PublishedBaseline, Replacement,
    WorkloadRoom,
};
pub use cost::footprint::{Cost, Footprint, Payer};
pub use cost::nodes::Nodes;
pub use cost::placement::Placement;
pub use cost::pod_network::PodNetwork;
pub use cost::{ChargeContext, stored};
pub use fields::field_term::{Factor, FieldTerm};
pub use fields::path::{FieldPath, PathError};
pub use fields::readings::{FieldTerms, Readings};
pub use grant::record::{GrantRecord, StoredGrant, keeps_floors};
pub use grant::usage::GrantUsage;
pub use grant::validity::{InvalidGrant, Schedule};
pub use meta::error::FieldError;
pub use meta::identity::{
    Epoch, GroupKind, GroupResource, ObjectKey, Owner, Version, is_namespace_name,
};
pub use meta::kubernetes_version::{KubernetesVersion, KubernetesVersionError};
pub use meta::labels::{Labels, NAMESPACE_NAME_LABEL, Selector, is_label_letter};
pub use meta::selector_index::SelectorIndex;
pub use meta::time::whole_seconds;
pub use meta::uid::Uid;
pub use meter::{Meter, Weight};
pub use quantity::headroom::Headroom;
pub use quantity::list::{ResourceList, largest_fraction};
pub use quantity::name::{BARE_COUNTS, ResourceName};
pub use quantity::unit::Unit;
pub use quantity::{Quantity, QuantityError};
pub use quota::checked::Quota;
pub use quota::grant::{Grant, GrantPhase, MemberGrant, RecordedGrant};
pub use quota::kept_fields::KeptFields;
pub use quota::limit::Limit;
pub use quota::lint;
pub use quota::member::Member;
pub use quota::member_usage::MemberUsage;
pub use quota::name::{QuotaKind, QuotaName};
pub use quota::pool::{Landing, NodePool, PoolTaint};
pub use quota::scope::{CPU_AND_MEMORY, SCOPE_NAMES, Scope};
pub use quota::shares::{MemberLimits, Shares};
pub use quota::spec::{Enforcement, FailurePolicy, QuotaSpec};
pub use rules::Rule;
#[cfg(feature = "simulation")]
pub use rules::without;
pub use verdict::demand::{Demand, Verdict};
pub use verdict::member_headroom::MemberHeadroom;
pub use verdict::occupancy::{Occupancy, Totals};
pub use verdict::refusal::Refusal;
