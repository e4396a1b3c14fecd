//! What the input is applied to.

use super::{Input, Manifest, Snapshot};

/// What the cluster holds before the input is applied.
pub enum Baseline {
    /// New namespaces.
    Empty,
    /// The release that these manifests installed.
    Previous(Input),
    /// What was read from a real cluster.
    Live(Box<Snapshot>),
}

impl Baseline {
    pub(crate) fn snapshot(&self) -> Option<&Snapshot> {
        match self {
            Self::Live(snapshot) => Some(snapshot),
            Self::Empty | Self::Previous(_) => None,
        }
    }

    /// Its objects, wherever they come from.
    pub(crate) fn manifests(&self) -> Vec<&Manifest> {
        match self {
            Self::Empty => Vec::new(),
            Self::Previous(previous) => previous.manifests.iter().collect(),
            Self::Live(snapshot) => snapshot
                .stored
                .iter()
                .map(|stored| &stored.manifest)
                .chain(&snapshot.made)
                .collect(),
        }
    }
}
