//! What an evaluator makes of an object.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use smol_str::SmolStr;

use crate::cost::placement::Constraints;
use crate::{
    GroupResource, Labels, Placement, PodNetwork, Quantity, Readings, ResourceList, ResourceName,
    Uid,
};

/// What one object is charged, and the facts that scopes and node pools select it by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cost {
    resource: GroupResource,
    pub(crate) amounts: ResourceList,
    pub(crate) traits: Traits,
    readings: Readings,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Traits {
    Pod(PodTraits),
    Claim {
        attributes_classes: Vec<String>,
    },
    Devices {
        owner: Option<ClaimOwner>,
        payer: Option<Box<Payer>>,
        /// The requests of the pod, if the claim is known to be the scheduler's own for that pod.
        prepaid: ResourceList,
    },
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodTraits {
    pub(crate) has_deadline: bool,
    pub(crate) best_effort: bool,
    pub(crate) cross_namespace_affinity: bool,
    pub(crate) priority_class: Option<String>,
    pub(crate) constraints: Constraints,
}

/// The pod for whose extended resources the scheduler has made a claim, by that claim's own word.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClaimOwner {
    /// Its name, in the claim's namespace.
    pub name: SmolStr,
    /// Tells it from earlier and later pods of that name.
    pub uid: Uid,
}

/// The pod that a claim was made for, as far as it decides what that pod is charged to a quota.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Payer {
    pub(crate) cost: Cost,
    pub(crate) labels: Labels,
    pub(crate) placement: Placement,
}

impl Payer {
    /// From the parts of the pod's [`Footprint`].
    pub fn new(cost: &Cost, labels: &Labels, placement: &Placement) -> Self {
        Self {
            cost: cost.clone(),
            labels: labels.clone(),
            placement: placement.clone(),
        }
    }

    /// From the whole footprint of the pod.
    pub fn of(pod: &Footprint) -> Self {
        Self::new(&pod.cost, &pod.labels, &pod.placement)
    }

    /// The nodes that the pod names, on which the claim's charge depends too.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }
}

impl Cost {
    /// Every object counts once under `count/<resource>.<group>`, beside its other `amounts`.
    pub(crate) fn new(
        resource: GroupResource,
        amounts: impl IntoIterator<Item = (ResourceName, Quantity)>,
        traits: Traits,
    ) -> Self {
        let amounts = amounts
            .into_iter()
            .chain([(ResourceName::count_of(&resource), Quantity::ONE)])
            .collect();
        Self {
            resource,
            amounts,
            traits,
            readings: Readings::default(),
        }
    }

    /// The kind of the object that costs this.
    pub fn resource(&self) -> &GroupResource {
        &self.resource
    }

    /// What the object itself says that it uses, under one name for each thing: `requests.cpu` and
    /// never `cpu`. [`ChargeContext::amounts`](crate::ChargeContext::amounts) has all of its charge.
    pub fn amounts(&self) -> &ResourceList {
        &self.amounts
    }

    /// What the `fields` of Meters have read of the object.
    pub fn readings(&self) -> &Readings {
        &self.readings
    }

    /// Whether it is the cost of a pod that has not ended.
    pub fn is_of_live_pod(&self) -> bool {
        self.amounts.get(&"pods".into()).is_some()
    }

    /// Of a claim that says that the scheduler made it for a pod. Anyone can write that, so the pod
    /// must exist, and can pay for only one.
    pub fn owner(&self) -> Option<&ClaimOwner> {
        match &self.traits {
            Traits::Devices { owner, .. } => owner.as_ref(),
            _ => None,
        }
    }

    /// That pod, once it has been found and is known to pay for no other claim.
    pub fn payer(&self) -> Option<&Payer> {
        match &self.traits {
            Traits::Devices { payer, .. } => payer.as_deref(),
            _ => None,
        }
    }

    /// The cost of the same claim, with the pod that is charged for its devices already.
    #[must_use]
    pub fn paid_by(&self, pod: Option<Payer>) -> Self {
        let mut cost = self.clone();
        if let Traits::Devices { payer, .. } = &mut cost.traits {
            *payer = pod.map(Box::new);
        }
        cost
    }

    /// The cost of a claim that is known to be the scheduler's own. Its devices go where its pod
    /// does, so it asks for them of no quota, whether or not that quota counts the pod.
    #[must_use]
    pub fn as_the_schedulers(mut self) -> Self {
        if let Traits::Devices { payer, prepaid, .. } = &mut self.traits
            && let Some(pod) = payer.take()
        {
            *prepaid = pod.cost.amounts;
        }
        self
    }

    /// The cost of the same object once it has finished: it is still stored, and uses nothing else.
    pub fn finished(&self) -> Self {
        Self::new(self.resource.clone(), [], self.traits.clone())
    }
}

/// All that quota needs to know about one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// What it is charged, and what a scope can ask about it.
    pub cost: Cost,
    /// What a quota's object selector can ask about it.
    pub labels: Labels,
    /// The nodes that it names, on which its charge to a pool depends.
    pub placement: Placement,
    /// When the deletion grace of a pod runs out. After it, the cost is [`Cost::finished`].
    pub charged_until: Option<Timestamp>,
    /// The addresses of a stored pod.
    pub network: PodNetwork,
    /// For `requests.cpu` and its like, the containers that leave it out.
    pub(crate) unspecified: Vec<(ResourceName, Vec<SmolStr>)>,
}

impl Footprint {
    /// A stored pod once a manifest has been applied to it. It keeps what it was admitted with, but
    /// until it has a node it can gain tolerations, and be narrowed while it is gated.
    #[must_use]
    pub fn updated_by(&self, written: &Self) -> Self {
        let mut pod = self.clone();
        if let (Traits::Pod(own), Traits::Pod(new)) = (&mut pod.cost.traits, &written.cost.traits)
            && pod.placement.node.is_none()
        {
            own.constraints.apply(&new.constraints);
            if new.constraints.terms.is_some() {
                pod.placement.named.clone_from(&written.placement.named);
            }
        }
        pod
    }

    /// An object that names no node, and leaves nothing out.
    pub fn new(cost: Cost, labels: Labels) -> Self {
        Self {
            cost,
            labels,
            placement: Placement::default(),
            charged_until: None,
            network: PodNetwork::Detached,
            unspecified: Vec::new(),
        }
    }

    /// The same object, with what the `fields` of Meters have read of it.
    #[must_use]
    pub fn with_readings(mut self, readings: Readings) -> Self {
        self.cost.readings = readings;
        self
    }

    /// Whether it is a pod that has not ended.
    pub fn is_live_pod(&self) -> bool {
        self.cost.is_of_live_pod()
    }

    /// The footprint as it stands at `now`.
    pub fn at(self, now: Timestamp) -> Self {
        match self.charged_until {
            Some(until) if now > until => Self {
                cost: self.cost.finished(),
                charged_until: None,
                ..self
            },
            _ => self,
        }
    }

    /// The same object, charged at least `amounts`, which may have any name that a quota takes.
    #[must_use]
    pub fn raised_to(mut self, amounts: &ResourceList) -> Self {
        let canonical = amounts
            .iter()
            .map(|(name, amount)| (name.canonical(), amount));
        self.cost.amounts.raise_to(&canonical.collect());
        self
    }

    /// Whether a quota on `name` would refuse this object for leaving it out.
    pub fn leaves_out(&self, name: &ResourceName) -> bool {
        self.unspecified.iter().any(|(missing, _)| missing == name)
    }
}

/// Links each claim among these objects to the pod that pays for it. A pod pays for one claim: the
/// first that names it.
pub fn link_payers<'o>(objects: impl IntoIterator<Item = (&'o Uid, &'o mut Footprint)>) {
    let names_a_pod = |(_, object): &(_, &mut Footprint)| object.cost.owner().is_some();
    let (claims, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(names_a_pod);
    let mut pods: HashMap<_, _> = others.into_iter().collect();
    for (_, claim) in claims {
        let pod = claim.cost.owner().and_then(|owner| pods.remove(&owner.uid));
        claim.cost = claim.cost.paid_by(pod.as_deref().map(Payer::of));
    }
}

/// An object of any kind that is only counted.
pub fn counted(resource: GroupResource, labels: Labels) -> Footprint {
    Footprint::new(Cost::new(resource, [], Traits::None), labels)
}

pub(crate) fn labels_of(metadata: &ObjectMeta) -> Labels {
    metadata.labels.iter().flatten().collect()
}
