//! Bounds what is kept of a pod's `nodeSelector`, node affinity and tolerations.
//!
//! A tenant can make each of them a megabyte long. When in doubt, charge: one that is too large to
//! keep is taken to rule out no node.

use k8s_openapi::api::core::v1::{NodeSelectorTerm, Toleration};

/// About 250 host names.
const MOST_BYTES: usize = 16 << 10;
/// What a string takes in memory beside its letters.
const STRING_OVERHEAD: usize = 24;

pub(super) fn is_small<'a>(texts: impl Iterator<Item = &'a str>) -> bool {
    texts
        .map(|text| text.len() + STRING_OVERHEAD)
        .sum::<usize>()
        <= MOST_BYTES
}

pub(super) fn texts_of_term(term: &NodeSelectorTerm) -> impl Iterator<Item = &str> {
    let requirements = term.match_expressions.iter().chain(&term.match_fields);
    let texts = requirements.flatten().flat_map(|requirement| {
        let values = requirement.values.iter().flatten();
        [&requirement.key].into_iter().chain(values)
    });
    // A term that says nothing takes memory too.
    texts.map(String::as_str).chain([""])
}

pub(super) fn texts_of_toleration(toleration: &Toleration) -> [&str; 3] {
    let fields = [&toleration.key, &toleration.value, &toleration.effect];
    fields.map(|field| field.as_deref().unwrap_or_default())
}
