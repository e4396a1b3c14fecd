//! The first stage: from paths, or from a cluster's objects, to manifests. Every problem in every
//! file is found in one run.

mod baseline;
mod body;
mod decode;
mod delivery;
mod documents;
mod files;
mod header;
mod id;
mod json;
pub(crate) mod kinds;
mod kustomization;
mod manifest;
mod namespace;
mod object;
mod quantities;
mod quota;
mod read;
mod ruled;
mod rules;
mod snapshot;
mod source;
mod survey;
mod tree;
mod trial;
mod typed;
mod wanted;

pub use baseline::Baseline;
pub(crate) use body::{Body, Definition};
pub use delivery::Deployer;
pub(crate) use delivery::{Event, Phase};
pub(crate) use id::Id;
pub(crate) use manifest::{Manifest, OwnerKey};
pub(crate) use namespace::NamespaceMarks;
pub(crate) use quota::QuotaManifest;
pub use read::{Input, ReadOptions};
pub(crate) use rules::Injection;
pub use rules::Rules;
pub use snapshot::{LiveObject, Snapshot};
pub(crate) use snapshot::{StoredObject, Trial};
pub use source::Source;
pub use survey::Survey;
pub use trial::TrialPod;
pub use wanted::Wanted;
