//! What a Kubernetes object costs, and whether it fits a quota.
//!
//! Everything here borrows its input and returns new values. There is no I/O, clock or client, so
//! the controller, the webhook and the dry run all get the same answer from the same code.

pub mod cost;
mod meta;
mod quantity;
mod quota;
mod verdict;

pub use cost::footprint::{Cost, Footprint, Payer};
pub use cost::nodes::Nodes;
pub use cost::placement::Placement;
pub use cost::pod_network::PodNetwork;
pub use cost::stored;
pub use meta::error::FieldError;
pub use meta::identity::{
    Epoch, GroupKind, GroupResource, ObjectKey, Owner, Uid, Version, is_namespace_name,
};
pub use meta::kubernetes_version::{KubernetesVersion, KubernetesVersionError};
pub use meta::labels::{Labels, Selector};
pub use meta::selector_index::SelectorIndex;
pub use quantity::headroom::Room;
pub use quantity::list::{ResourceList, weight};
pub use quantity::name::ResourceName;
pub use quantity::{Quantity, QuantityError};
pub use quota::abridgement::Abridgement;
pub use quota::checked::{Limit, Quota};
pub use quota::cluster_quota::{ClusterQuotaSpec, Enforcement, FailurePolicy};
pub use quota::lint;
pub use quota::member::Member;
pub use quota::member_usage::MemberUsage;
pub use quota::name::{QuotaKind, QuotaName};
pub use quota::pool::{Landing, NodePool};
pub use quota::shares::Shares;
pub use verdict::demand::{Demand, demands};
pub use verdict::member_headroom::Standing;
pub use verdict::placed_demand::{PlacedDemand, Verdict};
pub use verdict::refusal::{Denial, Refusal};
