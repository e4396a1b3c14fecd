//! What Kubernetes' controllers do for a workload, from the pods that it has to those that it asks
//! for.

mod acting;
mod batches;
mod daemon_nodes;
mod jobs;
mod numbered_claims;
mod owned;
mod pod_claims;
mod pods;
mod replicas;
mod workloads;

pub use acting::{Candidate, Controllers, Quotas};
pub use batches::finished;
pub(crate) use batches::{Batch, count};
pub use numbered_claims::NumberedClaims;
pub use owned::OwnedObjects;
pub use pod_claims::PodClaims;
pub use pods::{Pods, Scaling};
