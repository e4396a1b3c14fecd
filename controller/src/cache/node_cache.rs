//! What is kept of nodes, and an index from each to the objects that name it.

use std::collections::{HashMap, HashSet};

use kquota_evaluators::{Nodes, ObjectKey};
use smol_str::SmolStr;

use super::kind::Object;

/// It is empty unless nodes are being watched.
#[derive(Default)]
pub(super) struct NodeCache {
    pub(super) known: Nodes,
    /// Deleted nodes that objects still name. They keep their labels until none does, so that a
    /// node that goes away raises no charge.
    pub(super) departed: HashSet<SmolStr>,
    /// The objects that name each node, whether or not it is known. They are sorted, which takes
    /// half the memory of a set.
    pub(super) naming: HashMap<SmolStr, Vec<ObjectKey>>,
}

impl NodeCache {
    pub(super) fn index(&mut self, key: &ObjectKey, object: &Object) {
        for name in object.nodes() {
            let keys = self.naming.entry(name.clone()).or_default();
            if let Err(place) = keys.binary_search(key) {
                keys.insert(place, key.clone());
            }
        }
    }

    pub(super) fn unindex(&mut self, key: &ObjectKey, name: &SmolStr) {
        if let Some(keys) = self.naming.get_mut(name)
            && let Ok(place) = keys.binary_search(key)
        {
            keys.remove(place);
        }
    }

    pub(super) fn forget_if_unnamed(&mut self, name: &SmolStr) {
        if self.naming.get(name).is_some_and(|keys| !keys.is_empty()) {
            return;
        }
        self.naming.remove(name);
        if self.departed.remove(name) || self.known.is_gone(name) {
            self.known.remove(name);
        }
    }
}
