//! The first stage: from paths, or from a cluster's objects, to manifests. Every problem in every
//! file is found in one run.

mod baseline;
mod body;
mod decode;
mod documents;
mod files;
mod header;
mod id;
mod json;
pub(crate) mod kinds;
mod live;
mod manifest;
mod object;
mod quantities;
mod read;
mod tree;
mod typed;

pub use baseline::Baseline;
pub(crate) use body::{Body, Definition, Scaling};
pub(crate) use id::Id;
pub(crate) use live::StoredObject;
pub use live::{LiveObject, Snapshot, Wanted};
pub(crate) use manifest::Manifest;
pub use read::Input;
