//! What is kept of the objects of one counted kind.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kquota_client::Served;
use kquota_evaluators::{
    Abridgement, Cost, GroupResource, Labels, Landing, Nodes, ObjectKey, Payer, Placement,
    PodNetwork, Quota, ResourceList, Uid, Version,
};
use smol_str::SmolStr;

use super::observation::Watch;
use super::tracked::Usage;

/// What is kept of an object.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub uid: Uid,
    pub version: Version,
    pub cost: Arc<Cost>,
    pub labels: Arc<Labels>,
    /// The pods of one node share this, as those of one workload do their cost.
    pub placement: Arc<Placement>,
    /// Boxed, because few have one.
    pub charged_until: Option<Box<Timestamp>>,
    pub network: PodNetwork,
    /// What is kept of it, if it is too large to keep whole.
    pub abridgement: Option<Arc<Abridgement>>,
}

impl Object {
    /// What it adds to a quota of its namespace.
    pub(super) fn usage(&self, quota: &Quota, nodes: &Nodes) -> Usage {
        let used = quota.share_at(&self.cost, &self.labels, &self.placement, nodes);
        let may_land = match quota.landing(&self.cost, &self.placement, nodes) {
            None | Some(Landing::Bound) => ResourceList::default(),
            Some(_) => used.clone(),
        };
        Usage { used, may_land }
    }

    /// Every node on which its charge depends.
    pub(super) fn nodes(&self) -> impl Iterator<Item = &SmolStr> {
        let of_payer = self
            .cost
            .payer()
            .map_or(Placement::none(), Payer::placement);
        self.placement.names().chain(of_payer.names())
    }
}

/// The objects of one kind, by namespace and name.
#[derive(Default)]
pub(super) struct Objects {
    pub(super) watch: Watch,
    pub(super) served: Option<Served>,
    pub(super) abridged: AbridgedObjects,
    /// Boxed, because up to half of a table is empty.
    pub(super) by_namespace: HashMap<SmolStr, HashMap<SmolStr, Box<Object>>>,
}

impl Objects {
    /// Each with its key, given their kind.
    pub(super) fn iter(&self, kind: &GroupResource) -> impl Iterator<Item = (ObjectKey, &Object)> {
        self.by_namespace
            .iter()
            .flat_map(move |(namespace, names)| {
                names.iter().map(move |(name, object)| {
                    let key = ObjectKey {
                        kind: kind.clone(),
                        namespace: namespace.clone(),
                        name: name.clone(),
                    };
                    (key, &**object)
                })
            })
    }
}

/// The large objects of one kind: for each abridgement, how many each namespace has. There are few
/// abridgements, and a decision looks at the namespaces only of one that does not serve it.
#[derive(Default)]
pub(super) struct AbridgedObjects(BTreeMap<Arc<Abridgement>, HashMap<SmolStr, usize>>);

impl AbridgedObjects {
    pub(super) fn iter(
        &self,
    ) -> impl Iterator<Item = (&Arc<Abridgement>, impl Iterator<Item = &SmolStr>)> {
        self.0.iter().map(|(kept, counts)| (kept, counts.keys()))
    }

    pub(super) fn add(&mut self, namespace: &SmolStr, kept: &Arc<Abridgement>) {
        let counts = self.0.entry(kept.clone()).or_default();
        *counts.entry(namespace.clone()).or_default() += 1;
    }

    pub(super) fn remove(&mut self, namespace: &SmolStr, kept: &Arc<Abridgement>) {
        let Some(counts) = self.0.get_mut(kept) else {
            return;
        };
        match counts.get_mut(namespace) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = counts.remove(namespace),
        }
        if counts.is_empty() {
            self.0.remove(kept);
        }
    }
}
