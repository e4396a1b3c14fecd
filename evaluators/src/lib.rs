//! What a Kubernetes object costs, and whether it fits a quota.
//!
//! Everything here borrows its input and returns new values. There is no I/O, clock or client, so
//! the controller, the webhook and the dry run all get the same answer from the same code.

mod abridgement;
mod cluster_quota;
pub mod cost;
mod demand;
mod error;
mod footprint;
mod identity;
mod kubernetes_version;
mod labels;
pub mod lint;
mod member;
mod member_usage;
mod placed_demand;
mod placement;
mod pod_network;
mod pool;
mod quantity;
mod quota;
mod quota_name;
mod refusal;
mod resource_list;
mod resource_name;
mod room;
mod schema;
mod scope;
mod selector_index;
mod shares;
mod shares_spec;
mod standing;
pub mod stored;

pub use abridgement::Abridgement;
pub use cluster_quota::{ClusterQuotaSpec, Enforcement, FailurePolicy};
pub use demand::{Demand, demands};
pub use error::FieldError;
pub use footprint::{Cost, Footprint, Payer};
pub use identity::{
    Epoch, GroupKind, GroupResource, ObjectKey, Owner, Uid, Version, is_namespace_name,
};
pub use kubernetes_version::{KubernetesVersion, KubernetesVersionError};
pub use labels::{Labels, Selector};
pub use member::Member;
pub use member_usage::MemberUsage;
pub use placed_demand::{PlacedDemand, Verdict};
pub use placement::Placement;
pub use pod_network::PodNetwork;
pub use pool::{Landing, NodePool, Nodes};
pub use quantity::{Quantity, QuantityError};
pub use quota::{Limit, Quota};
pub use quota_name::{QuotaKind, QuotaName};
pub use refusal::{Denial, Refusal};
pub use resource_list::{ResourceList, weight};
pub use resource_name::ResourceName;
pub use room::Room;
pub use selector_index::SelectorIndex;
pub use shares::Shares;
pub use standing::Standing;
