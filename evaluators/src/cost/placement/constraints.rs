//! What a pod asks of its node, as far as that is alike in all the pods of a workload.

use k8s_openapi::api::core::v1::{self as core, NodeSelectorTerm, PodSpec};
use k8s_openapi::api::node::v1::Scheduling;
use smol_str::SmolStr;

use super::size::{is_small, texts_of_term, texts_of_toleration};
use super::term::{Term, is_blank, named_node};
use crate::Labels;

/// The default constrains nothing, and tolerates nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Constraints {
    /// Its `nodeSelector`.
    pub(crate) selector: Labels,
    /// The alternatives of its required node affinity, if it has one. Those that name a node are in
    /// its [`Placement`](super::Placement).
    pub(crate) terms: Option<Vec<Term>>,
    tolerations: Vec<Toleration>,
}

/// In each field, `None` matches anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Toleration {
    key: Option<SmolStr>,
    value: Option<SmolStr>,
    effect: Option<SmolStr>,
}

impl Constraints {
    pub(crate) fn of(spec: &PodSpec) -> Self {
        // While a pod is gated, requirements may be added to its terms. That only narrows a term,
        // unless it is blank: that one matches no node yet, and may come to match any.
        let is_gated = spec.scheduling_gates.iter().flatten().next().is_some();
        let nameless = |terms: &[NodeSelectorTerm]| {
            let open = terms.iter().filter(|term| is_gated || !is_blank(term));
            let nameless = open.filter(|term| named_node(term).is_none());
            nameless.map(Term::of).collect()
        };
        Self {
            selector: node_selector(spec),
            terms: required_terms(spec).map(nameless),
            tolerations: tolerations(spec),
        }
    }

    /// Adds what a RuntimeClass asks for. The error is the API server's, for a conflict.
    pub(crate) fn merge(&mut self, class: &Scheduling) -> Result<(), String> {
        let added = class.node_selector.iter().flatten();
        for (key, value) in added.clone() {
            if let Some(own) = self.selector.get(key).filter(|own| own != value) {
                return Err(format!(
                    "conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; \
                     pod.spec.nodeSelector[{key}] = {own}"
                ));
            }
        }
        let added = added.map(|(key, value)| (key.as_str(), value.as_str()));
        self.selector = self.selector.iter().chain(added).collect();
        let tolerations = class.tolerations.iter().flatten();
        self.tolerations.extend(tolerations.map(Toleration::of));
        Ok(())
    }

    /// Adds those of a manifest that is applied to the pod. What admission gave the pod stays.
    pub(crate) fn apply(&mut self, written: &Self) {
        self.selector = self
            .selector
            .iter()
            .chain(written.selector.iter())
            .collect();
        if written.terms.is_some() {
            self.terms.clone_from(&written.terms);
        }
        for toleration in &written.tolerations {
            if !self.tolerations.contains(toleration) {
                self.tolerations.push(toleration.clone());
            }
        }
    }

    /// When in doubt, charge: a taint that is given without a value may have any.
    pub(crate) fn tolerates(&self, key: &str, value: Option<&str>, effect: &str) -> bool {
        let allows = |own: &Option<SmolStr>, text: &str| own.as_ref().is_none_or(|own| own == text);
        self.tolerations.iter().any(|own| {
            allows(&own.key, key)
                && allows(&own.effect, effect)
                && value.is_none_or(|value| allows(&own.value, value))
        })
    }
}

/// Preferences prove nothing, so only these are read.
pub(super) fn required_terms(spec: &PodSpec) -> Option<&[NodeSelectorTerm]> {
    let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
    let required = affinity
        .required_during_scheduling_ignored_during_execution
        .as_ref()?;
    let terms = required.node_selector_terms.as_slice();
    is_small(terms.iter().flat_map(texts_of_term)).then_some(terms)
}

fn node_selector(spec: &PodSpec) -> Labels {
    let pairs = spec.node_selector.iter().flatten();
    let texts = pairs.clone().flat_map(|(key, value)| [key, value]);
    if is_small(texts.map(String::as_str)) {
        pairs.collect()
    } else {
        Labels::default()
    }
}

fn tolerations(spec: &PodSpec) -> Vec<Toleration> {
    let given = spec.tolerations.iter().flatten();
    if is_small(given.clone().flat_map(texts_of_toleration)) {
        given.map(Toleration::of).collect()
    } else {
        vec![Toleration::OF_ANY_TAINT]
    }
}

impl Toleration {
    const OF_ANY_TAINT: Self = Self {
        key: None,
        value: None,
        effect: None,
    };

    fn of(toleration: &core::Toleration) -> Self {
        let given = |text: &Option<String>| match text.as_deref() {
            None | Some("") => None,
            Some(text) => Some(SmolStr::from(text)),
        };
        let value = match toleration.operator.as_deref() {
            None | Some("" | "Equal") => Some(given(&toleration.value).unwrap_or_default()),
            // When in doubt, charge: any other operator is taken as `Exists`.
            Some(_) => None,
        };
        Self {
            key: given(&toleration.key),
            value,
            effect: given(&toleration.effect),
        }
    }
}
