//! What is kept of a namespace, and an index from its labels to the quotas that may select it.

use std::collections::{BTreeSet, HashMap};

use kquota_evaluators::{Labels, Selector, Uid, Version};
use smol_str::SmolStr;

pub struct Namespace {
    pub labels: Labels,
    pub version: Version,
}

/// ClusterQuotas by a label that their namespaces must have, so that a namespace is not tried against them all.
#[derive(Default)]
pub struct SelectorIndex(HashMap<Option<(SmolStr, SmolStr)>, BTreeSet<Uid>>);

impl SelectorIndex {
    pub fn insert(&mut self, selector: &Selector, quota: &Uid) {
        Self::keys(selector).into_iter().for_each(|key| _ = self.0.entry(key).or_default().insert(quota.clone()));
    }

    pub fn remove(&mut self, selector: &Selector, quota: &Uid) {
        for key in Self::keys(selector) {
            if self.0.get_mut(&key).is_some_and(|quotas| quotas.remove(quota) && quotas.is_empty()) {
                self.0.remove(&key);
            }
        }
    }

    pub fn candidates(&self, labels: &Labels) -> BTreeSet<Uid> {
        let keys = labels.iter().map(|(key, value)| Some((key.into(), value.into()))).chain([None]);
        keys.filter_map(|key| self.0.get(&key)).flatten().cloned().collect()
    }

    fn keys(selector: &Selector) -> Vec<Option<(SmolStr, SmolStr)>> {
        let pairs =
            |(key, values): (&str, &[String])| values.iter().map(|value| Some((key.into(), value.into()))).collect();
        selector.anchor().map_or(vec![None], pairs)
    }
}
