//! The claims named `<prefix>-<ordinal>` that exist, kept as ranges so that a billion replicas cost
//! one entry.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kquota_evaluators::Footprint;

use crate::Workload;

/// By first ordinal: the end of the range, and each claim in it.
type Ranges = BTreeMap<u64, (u64, Arc<Footprint>)>;

/// The claims of one namespace that a StatefulSet would take for its own.
#[derive(Clone, Default)]
pub struct NumberedClaims(HashMap<String, Ranges>);

impl NumberedClaims {
    /// The claim that exists under this name.
    pub fn named(&self, name: &str) -> Option<&Arc<Footprint>> {
        let (prefix, ordinal) = numbered(name)?;
        self.get(prefix, ordinal).0
    }

    /// Notes a claim, if it has such a name.
    pub fn note(&mut self, name: &str, claim: &Arc<Footprint>) {
        if let Some((prefix, ordinal)) = numbered(name)
            && self.named(name).is_none()
        {
            self.insert(prefix, ordinal..ordinal + 1, claim);
        }
    }

    /// Takes the first `replicas` of the StatefulSet of this name to have all their claims.
    pub fn presume(&mut self, name: &str, set: &Workload, replicas: u64, claim: &Arc<Footprint>) {
        for template in set.claim_templates() {
            self.insert(&prefix_of(template, name), 0..replicas, claim);
        }
    }

    /// The claim with this ordinal if it exists, and the next ordinal for which that may differ.
    pub(super) fn get(&self, prefix: &str, ordinal: u64) -> (Option<&Arc<Footprint>>, u64) {
        let Some(ranges) = self.0.get(prefix) else {
            return (None, u64::MAX);
        };
        if let Some((_, (end, claim))) = ranges.range(..=ordinal).next_back()
            && ordinal < *end
        {
            return (Some(claim), *end);
        }
        let next = ranges.range(ordinal..).next();
        (None, next.map_or(u64::MAX, |(start, _)| *start))
    }

    pub(super) fn insert(&mut self, prefix: &str, ordinals: Range<u64>, claim: &Arc<Footprint>) {
        if !ordinals.is_empty() {
            let ranges = self.0.entry(prefix.into()).or_default();
            ranges.insert(ordinals.start, (ordinals.end, claim.clone()));
        }
    }
}

/// The name of a StatefulSet's claims, up to the ordinal.
pub(super) fn prefix_of(template: &PersistentVolumeClaim, set: &str) -> String {
    let name = template.metadata.name.as_deref().unwrap_or_default();
    format!("{name}-{set}")
}

fn numbered(name: &str) -> Option<(&str, u64)> {
    let (prefix, digits) = name.rsplit_once('-')?;
    let ordinal: u32 = digits.parse().ok()?;
    // A StatefulSet would never write `01`.
    (ordinal.to_string() == digits).then_some((prefix, ordinal.into()))
}
