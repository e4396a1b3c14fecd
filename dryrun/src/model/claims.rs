//! The claims named `<prefix>-<ordinal>` that exist, kept as ranges so that a billion replicas cost
//! one entry.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use kquota_evaluators::Footprint;

use crate::input::Id;

/// By first ordinal: the end of the range, and each claim in it.
type Ranges = BTreeMap<u64, (u64, Arc<Footprint>)>;

#[derive(Clone, Default)]
pub(super) struct NumberedClaims(HashMap<(String, String), Ranges>);

impl NumberedClaims {
    /// The claim with this ordinal if it exists, and the next ordinal for which that may differ.
    pub(super) fn get(
        &self,
        namespace: &str,
        prefix: &str,
        ordinal: u64,
    ) -> (Option<&Arc<Footprint>>, u64) {
        let Some(ranges) = self.0.get(&(namespace.into(), prefix.into())) else {
            return (None, u64::MAX);
        };
        match ranges.range(..=ordinal).next_back() {
            Some((_, (end, claim))) if ordinal < *end => (Some(claim), *end),
            _ => (
                None,
                ranges
                    .range(ordinal..)
                    .next()
                    .map_or(u64::MAX, |(start, _)| *start),
            ),
        }
    }

    pub(super) fn insert(
        &mut self,
        namespace: &str,
        prefix: &str,
        ordinals: Range<u64>,
        claim: &Arc<Footprint>,
    ) {
        if !ordinals.is_empty() {
            self.0
                .entry((namespace.into(), prefix.into()))
                .or_default()
                .insert(ordinals.start, (ordinals.end, claim.clone()));
        }
    }

    /// The claim that a StatefulSet made under the name of this object.
    pub(super) fn named(&self, id: &Id) -> Option<&Arc<Footprint>> {
        let (prefix, ordinal) = numbered(id)?;
        self.get(id.namespace(), prefix, ordinal).0
    }

    /// Notes an object that a StatefulSet would take for its own claim.
    pub(super) fn note(&mut self, id: &Id, object: &Arc<Footprint>) {
        if let Some((prefix, ordinal)) = numbered(id)
            && self.named(id).is_none()
        {
            self.insert(id.namespace(), prefix, ordinal..ordinal + 1, object);
        }
    }
}

fn numbered(id: &Id) -> Option<(&str, u64)> {
    if id.kind != "PersistentVolumeClaim" {
        return None;
    }
    let (prefix, digits) = id.name.rsplit_once('-')?;
    let ordinal: u32 = digits.parse().ok()?;
    // A StatefulSet would never write `01`.
    (ordinal.to_string() == digits).then_some((prefix, ordinal.into()))
}
