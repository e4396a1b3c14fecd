//! What is kept of a namespace, and an index from its labels to the quotas that may select it.

use std::collections::{BTreeSet, HashMap};

use kquota_evaluators::{Labels, Selector, Uid, Version};
use smol_str::SmolStr;

pub(super) struct Namespace {
    pub labels: Labels,
    pub version: Version,
    pub is_terminating: bool,
}

impl Namespace {
    pub(super) fn new(labels: Labels, version: Version) -> Self {
        Self {
            labels,
            version,
            is_terminating: false,
        }
    }
}

/// ClusterQuotas by a label that their namespaces must have, so that a namespace is not tried
/// against them all.
#[derive(Default)]
pub(super) struct SelectorIndex(HashMap<Option<(SmolStr, SmolStr)>, BTreeSet<Uid>>);

impl SelectorIndex {
    pub(super) fn insert(&mut self, selector: &Selector, quota: &Uid) {
        for key in Self::keys(selector) {
            self.0.entry(key).or_default().insert(quota.clone());
        }
    }

    pub(super) fn remove(&mut self, selector: &Selector, quota: &Uid) {
        for key in Self::keys(selector) {
            let Some(quotas) = self.0.get_mut(&key) else {
                continue;
            };
            quotas.remove(quota);
            if quotas.is_empty() {
                self.0.remove(&key);
            }
        }
    }

    /// The quotas that may select a namespace with these labels.
    pub(super) fn candidates(&self, labels: &Labels) -> BTreeSet<Uid> {
        let keys = labels
            .iter()
            .map(|(key, value)| Some((key.into(), value.into())))
            .chain([None]);
        keys.filter_map(|key| self.0.get(&key))
            .flatten()
            .cloned()
            .collect()
    }

    fn keys(selector: &Selector) -> Vec<Option<(SmolStr, SmolStr)>> {
        // A selector that demands no value is filed under `None`, and tried against every
        // namespace.
        let Some((key, values)) = selector.anchor() else {
            return vec![None];
        };
        values
            .iter()
            .map(|value| Some((key.into(), value.into())))
            .collect()
    }
}
