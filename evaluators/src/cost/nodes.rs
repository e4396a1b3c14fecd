//! What is known of a cluster's nodes.

use std::collections::HashMap;

use smol_str::SmolStr;

use crate::Labels;

/// Nodes by name. One that is not here may exist all the same, in any pool.
#[derive(Clone, Debug, Default)]
pub struct Nodes(HashMap<SmolStr, Node>);

#[derive(Clone, Debug)]
enum Node {
    Labelled(Labels),
    /// It has been deleted, and its labels were never seen.
    Gone,
}

impl Nodes {
    /// Adds a node, or gives it other labels.
    pub fn insert(&mut self, name: &str, labels: Labels) {
        self.0.insert(name.into(), Node::Labelled(labels));
    }

    /// Notes that a read which came after a pod was scheduled there has not found the node. It
    /// changes nothing if the node's labels are known.
    pub fn note_absent(&mut self, name: &str) {
        self.0.entry(name.into()).or_insert(Node::Gone);
    }

    /// Forgets all about a node.
    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// The labels of a node, if they are known.
    pub fn labels_of(&self, name: &str) -> Option<&Labels> {
        match self.0.get(name)? {
            Node::Labelled(labels) => Some(labels),
            Node::Gone => None,
        }
    }

    /// Whether it has been [noted as absent](Self::note_absent).
    pub fn is_gone(&self, name: &str) -> bool {
        matches!(self.0.get(name), Some(Node::Gone))
    }

    /// Those whose labels are known, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (&SmolStr, &Labels)> {
        self.0.iter().filter_map(|(name, node)| match node {
            Node::Labelled(labels) => Some((name, labels)),
            Node::Gone => None,
        })
    }
}
