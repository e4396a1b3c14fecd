//! Reads the cluster's nodes, as far as node pools and DaemonSets depend on them.

use k8s_openapi::api::core::v1::Taint;
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{GroupResource, Labels, Nodes};
use serde::Deserialize;

use crate::{ApiServer, Collection, Error};

/// A node's name, labels and taints.
#[derive(Deserialize)]
pub struct Node {
    metadata: Meta,
    #[serde(default)]
    spec: NodeSpec,
}

#[derive(Default, Deserialize)]
struct NodeSpec {
    #[serde(default)]
    taints: Vec<Taint>,
}

impl Node {
    /// All the nodes of a cluster.
    pub fn collection() -> Collection {
        Collection::new(&GroupResource::NODES, "v1", None)
    }

    /// The labels of these nodes, by name.
    pub fn by_name(nodes: &[Self]) -> Nodes {
        let mut known = Nodes::default();
        for (name, labels, _) in nodes.iter().map(Self::parts) {
            known.insert(name, labels.clone());
        }
        known
    }

    /// The node's name, labels and taints.
    pub fn parts(&self) -> (&str, &Labels, &[Taint]) {
        let Meta { name, labels, .. } = &self.metadata;
        (name, labels, &self.spec.taints)
    }
}

impl ApiServer {
    /// Lists every node.
    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        self.list_all(&Node::collection()).await
    }
}
