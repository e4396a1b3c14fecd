//! The cached pods that a workload selects, for a forecast that would otherwise list them.

use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource, Owner, Selector};
use smol_str::SmolStr;

use super::{Cache, Object};

/// A pod of a workload that replaces its pods. It shares its parts with the cache.
pub struct CachedPod {
    /// Its name, in the namespace that was asked for.
    pub name: SmolStr,
    object: Object,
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

impl Cache {
    /// The live pods of a namespace that a selector matches, in no order. `None` if the cache cannot
    /// tell which those are, or whose.
    pub fn selected_pods(&self, namespace: &str, selector: &Selector) -> Option<Vec<CachedPod>> {
        let pods = self.resources.get(&GroupResource::PODS)?;
        let is_current = pods.read_with == self.field_terms(&GroupResource::PODS);
        pods.watch.progress().filter(|_| is_current)?;

        let mut selected = Vec::new();
        for (name, object) in pods.by_namespace.get(namespace).into_iter().flatten() {
            // A large pod keeps only the labels that quotas select by.
            if object.kept_fields.is_some() {
                return None;
            }
            if selector.matches(&object.labels) && object.cost.is_of_live_pod() {
                // Without a revision it may have no owner, or one that the cache does not follow.
                object.revision.as_ref()?;
                selected.push(CachedPod {
                    name: name.clone(),
                    object: (**object).clone(),
                });
            }
        }
        Some(selected)
    }
}
