//! The nodes that one object names. They are kept out of its cost, which all the pods of a workload
//! can then share.

use k8s_openapi::api::core::v1::{PodSpec, PodStatus};
use k8s_openapi::api::resource::v1::ResourceClaim;
use smol_str::SmolStr;

use super::constraints::{Constraints, required_terms};
use super::term::{Term, named_node};

/// The node that an object is on, and those that its affinity names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    pub(crate) node: Option<SmolStr>,
    /// Whether the status shows that this node existed. Anyone can write a `nodeName`.
    is_scheduled: bool,
    /// The terms of its required affinity that allow one node each, as a DaemonSet's pod has.
    pub(crate) named: Vec<(SmolStr, Term)>,
}

static NONE: Placement = Placement {
    node: None,
    is_scheduled: false,
    named: Vec::new(),
};

impl Placement {
    /// That of an object which names no node.
    pub fn none() -> &'static Self {
        &NONE
    }

    pub(crate) fn of_pod(spec: &PodSpec) -> Self {
        let terms = required_terms(spec).unwrap_or_default().iter();
        let named = terms.filter_map(|term| Some((named_node(term)?.into(), Term::of(term))));
        let node = spec.node_name.as_deref().filter(|name| !name.is_empty());
        Self {
            node: node.map(Into::into),
            is_scheduled: false,
            named: named.collect(),
        }
    }

    /// A claim is on a node once it has been given devices that only that node can reach.
    pub(crate) fn of_claim(claim: &ResourceClaim) -> Self {
        let selector = claim
            .status
            .as_ref()
            .and_then(|status| status.allocation.as_ref()?.node_selector.as_ref());
        let node = match selector.map(|selector| selector.node_selector_terms.as_slice()) {
            Some([only]) => named_node(only),
            _ => None,
        };
        Self {
            node: node.map(Into::into),
            is_scheduled: node.is_some(),
            named: Vec::new(),
        }
    }

    pub(crate) fn note_status(&mut self, status: &PodStatus) {
        let mut conditions = status.conditions.iter().flatten();
        self.is_scheduled = conditions.any(|it| it.type_ == "PodScheduled" && it.status == "True");
    }

    /// Every node on which its charge depends.
    pub fn names(&self) -> impl Iterator<Item = &SmolStr> {
        let named = self.named.iter().map(|(name, _)| name);
        self.node.iter().chain(named)
    }

    /// Its node, if that is known to have existed.
    pub fn scheduled_on(&self) -> Option<&SmolStr> {
        if self.is_scheduled {
            self.node.as_ref()
        } else {
            None
        }
    }

    /// Each term of the pod's required affinity, with the node that it names. A pod without an
    /// affinity has one, which allows any node.
    pub(crate) fn alternatives<'a>(
        &'a self,
        constraints: &'a Constraints,
    ) -> impl Iterator<Item = (Option<&'a SmolStr>, &'a Term)> {
        let terms = constraints.terms.as_deref();
        let nameless = terms.unwrap_or(std::slice::from_ref(Term::any()));
        let named = self.named.iter().map(|(name, term)| (Some(name), term));
        nameless.iter().map(|term| (None, term)).chain(named)
    }
}
