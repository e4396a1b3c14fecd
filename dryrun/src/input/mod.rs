//! From paths to manifests. Every problem in every file is found in one run.

mod baseline;
mod decode;
mod documents;
mod files;
mod header;
mod json;
pub(crate) mod kinds;
pub(crate) mod live;
pub(crate) mod manifest;
mod object;
mod quantities;
mod read;
mod tree;
mod typed;

pub use baseline::Baseline;
pub use live::{LiveObject, Snapshot, Wanted};
pub use read::Input;
