//! The cached pods that a workload selects, for a forecast that would otherwise list them.

use kquota_evaluators::{GroupResource, Selector};

use super::{Cache, CachedPod};

impl Cache {
    /// The live pods of a namespace that a selector matches, in no order. `None` if the cache cannot
    /// tell which those are, or whose.
    pub fn selected_pods(&self, namespace: &str, selector: &Selector) -> Option<Vec<CachedPod>> {
        let pods = self.resources.get(&GroupResource::PODS)?;
        let is_synced = pods.watch.progress().is_some();
        if !is_synced || pods.read_with != self.field_terms(&GroupResource::PODS) {
            return None;
        }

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
