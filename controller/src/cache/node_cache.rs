//! What is kept of nodes, and an index from each to the objects that name it.

use std::collections::{BTreeMap, HashMap, HashSet};

use kquota_evaluators::{GroupResource, Nodes, ObjectKey};
use smol_str::SmolStr;

use super::resource::Object;

/// The index is empty unless nodes are being watched.
#[derive(Default)]
pub(super) struct NodeCache {
    /// Deleted nodes that objects still name. They keep their labels until none does, so that a
    /// node that goes away raises no charge.
    pub(super) departed: HashSet<SmolStr>,
    /// The objects that name each node, by resource. The node need not be known.
    naming: BTreeMap<GroupResource, HashMap<SmolStr, Paths>>,
}

/// Namespaces and names. They are sorted, which takes half the memory of a set.
type Paths = Vec<(SmolStr, SmolStr)>;

impl NodeCache {
    pub(super) fn index(&mut self, key: &ObjectKey, object: &Object) {
        for node in object.nodes() {
            let of_resource = self.naming.entry(key.resource.clone()).or_default();
            let paths = of_resource.entry(node.clone()).or_default();
            if let Err(place) = find(paths, key) {
                paths.insert(place, (key.namespace.clone(), key.name.clone()));
            }
        }
    }

    pub(super) fn unindex(&mut self, key: &ObjectKey, node: &SmolStr) {
        let Some(of_resource) = self.naming.get_mut(&key.resource) else {
            return;
        };
        let Some(paths) = of_resource.get_mut(node) else {
            return;
        };
        if let Ok(place) = find(paths, key) {
            paths.remove(place);
        }
        if paths.is_empty() {
            of_resource.remove(node);
        }
    }

    /// A node comes once for each kind of object that names it.
    pub(super) fn named(&self) -> impl Iterator<Item = &SmolStr> {
        self.naming.values().flat_map(HashMap::keys)
    }

    pub(super) fn is_named(&self, node: &str) -> bool {
        let mut resources = self.naming.values();
        resources.any(|of_resource| of_resource.contains_key(node))
    }

    pub(super) fn objects_naming(&self, node: &str) -> impl Iterator<Item = ObjectKey> {
        self.naming.iter().flat_map(move |(resource, of_resource)| {
            let paths = of_resource.get(node).into_iter().flatten();
            paths.map(|(namespace, name)| ObjectKey {
                resource: resource.clone(),
                namespace: namespace.clone(),
                name: name.clone(),
            })
        })
    }

    pub(super) fn forget_if_unnamed(&mut self, node: &SmolStr, known: &mut Nodes) {
        if self.is_named(node) {
            return;
        }
        if self.departed.remove(node) || known.is_gone(node) {
            known.remove(node);
        }
    }
}

fn find(paths: &Paths, key: &ObjectKey) -> Result<usize, usize> {
    let wanted = (&key.namespace, &key.name);
    paths.binary_search_by(|(namespace, name)| (namespace, name).cmp(&wanted))
}
