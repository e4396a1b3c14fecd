//! What is kept of the objects of one counted kind.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kquota_client::Served;
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{
    ChargeContext, Cost, FieldTerms, GroupResource, KeptFields, Labels, Landing, ObjectKey, Owner,
    Payer, Placement, PodCharge, PodNetwork, PodState, Quota, ResourceList, Uid, Version,
};
use smol_str::SmolStr;

use super::sync_state::Watch;
use super::tracked::Usage;
use crate::workload_kind::WorkloadKind;

/// What is kept of an object.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub uid: Uid,
    pub version: Version,
    pub cost: Arc<Cost>,
    pub labels: Arc<Labels>,
    /// The pods of one node share this, as those of one workload do their cost.
    pub placement: Arc<Placement>,
    /// When a deleted pod stops being charged. The time is boxed, because few objects have one.
    pub charged_until: Option<Box<Timestamp>>,
    pub network: PodNetwork,
    /// The workload that a pod belongs to, if that replaces its pods.
    pub revision: Option<Arc<Revision>>,
    pub is_being_deleted: bool,
    /// What is kept of it, if it is too large to keep whole.
    pub kept_fields: Option<Arc<KeptFields>>,
}

/// One template of one workload. The pods that were made from it share this.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Revision {
    pub workload: Owner,
    pub name: SmolStr,
}

impl Revision {
    pub(crate) fn of(resource: &GroupResource, object: &Meta) -> Option<Self> {
        let controller = WorkloadKind::named(object.controller_kind()?)?;
        // A Deployment owns its pods through ReplicaSets. No controller would ever remove a pod that
        // names it directly, so that pod must not pass for one that will go.
        if *resource != GroupResource::PODS || controller == WorkloadKind::Deployment {
            return None;
        }
        Some(Self {
            workload: object.owner()?,
            name: object.revision().into(),
        })
    }
}

impl Object {
    pub(super) fn state(&self) -> PodState {
        if self.is_being_deleted || !self.cost.is_of_live_pod() {
            return PodState::Leaving;
        }
        PodState::Live
    }

    /// A workload's pod that is charged so much, with that workload.
    pub(super) fn as_pod<'a>(
        &'a self,
        charge: &'a ResourceList,
    ) -> Option<(&'a Owner, PodCharge<'a>)> {
        let revision = self.revision.as_ref()?;
        let pod = PodCharge {
            revision: &revision.name,
            state: self.state(),
            charge,
        };
        Some((&revision.workload, pod))
    }

    /// What the object adds to a quota of its namespace.
    pub(super) fn usage(&self, quota: &Quota, context: &ChargeContext) -> Usage {
        let used = quota.charge_of_parts(&self.cost, &self.labels, &self.placement, context);
        let may_land = match quota.landing(&self.cost, &self.placement, context) {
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
    pub(super) trimmed: TrimmedObjects,
    /// The terms with which every one of the objects has been read.
    pub(super) read_with: FieldTerms,
    /// The terms that cannot be read, since the kind is not served at their version.
    pub(super) unserved: FieldTerms,
    /// The objects are boxed, because up to half of a hash table is empty.
    pub(super) by_namespace: HashMap<SmolStr, HashMap<SmolStr, Box<Object>>>,
}

impl Objects {
    /// Every object with its key.
    pub(super) fn iter(
        &self,
        resource: &GroupResource,
    ) -> impl Iterator<Item = (ObjectKey, &Object)> {
        self.by_namespace
            .iter()
            .flat_map(move |(namespace, names)| {
                names.iter().map(move |(name, object)| {
                    let key = ObjectKey {
                        resource: resource.clone(),
                        namespace: namespace.clone(),
                        name: name.clone(),
                    };
                    (key, &**object)
                })
            })
    }
}

/// Counts the trimmed objects of one resource, by the fields that were kept and by namespace. There
/// are few sets of kept fields, so a decision need only look at the namespaces of a set that lacks
/// what it needs.
#[derive(Default)]
pub(super) struct TrimmedObjects(BTreeMap<Arc<KeptFields>, HashMap<SmolStr, usize>>);

impl TrimmedObjects {
    pub(super) fn iter(
        &self,
    ) -> impl Iterator<Item = (&Arc<KeptFields>, impl Iterator<Item = &SmolStr>)> {
        self.0.iter().map(|(kept, counts)| (kept, counts.keys()))
    }

    pub(super) fn add(&mut self, namespace: &SmolStr, kept: &Arc<KeptFields>) {
        let counts = self.0.entry(kept.clone()).or_default();
        *counts.entry(namespace.clone()).or_default() += 1;
    }

    pub(super) fn remove(&mut self, namespace: &SmolStr, kept: &Arc<KeptFields>) {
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
