//! A cached pod, as it is handed to a forecast.

use std::sync::Arc;

use kquota_evaluators::{Footprint, Owner};
use smol_str::SmolStr;

use super::Object;

/// A pod of a workload that replaces its pods. It shares its parts with the cache.
pub struct CachedPod {
    /// Its name, in the namespace that was asked for.
    pub name: SmolStr,
    pub(super) object: Object,
}

impl CachedPod {
    /// The workload that it belongs to.
    pub fn workload(&self) -> Option<&Owner> {
        Some(&self.object.revision.as_ref()?.workload)
    }

    /// Whether its deletion has begun.
    pub fn is_being_deleted(&self) -> bool {
        self.object.is_being_deleted
    }

    /// All that its charge depends on. The cache does not keep what its containers leave out.
    pub fn footprint(&self) -> Arc<Footprint> {
        let Object {
            cost,
            labels,
            placement,
            ..
        } = &self.object;
        let mut footprint = Footprint::new((**cost).clone(), (**labels).clone());
        footprint.placement = (**placement).clone();
        footprint.into()
    }
}
