//! What the input is applied to.

use crate::{Input, Snapshot};

/// What the cluster holds before the input is applied.
#[non_exhaustive]
pub enum Baseline {
    /// New namespaces.
    Empty,
    /// The release that these manifests installed.
    Previous(Input),
    Live(Snapshot),
}
