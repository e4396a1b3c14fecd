//! Which of the model's quotas cover a namespace, and which of those may select an object.

use std::collections::HashMap;

use kquota_evaluators::{Labels, SelectorIndex};

use super::{Environment, QuotaId, QuotaUsage};

/// It keeps each list in the order in which refusals are reported. A part follows its quota.
#[derive(Default)]
pub(super) struct Coverage<'a> {
    by_namespace: HashMap<&'a str, Covering>,
    /// The quotas that select objects by label.
    by_label: SelectorIndex<QuotaId>,
    /// Each quota's place in that order.
    ranks: Vec<usize>,
}

#[derive(Default)]
struct Covering {
    all: Vec<QuotaId>,
    /// Those of them that count an object whatever its labels.
    unselective: Vec<QuotaId>,
}

/// For each of the environment's quotas, in their order, the namespaces that it covers.
pub(super) fn namespaces_of_quotas<'a>(environment: &Environment<'a>) -> Vec<Vec<&'a str>> {
    let quotas: Vec<_> = environment.quotas.values().collect();
    let mut covered = vec![Vec::new(); quotas.len()];
    let mut index = SelectorIndex::default();
    for (number, written) in quotas.iter().enumerate() {
        match written.body.quota.namespace_selector() {
            Some(selector) => index.insert(selector, &number),
            None => covered[number].push(written.manifest.id.namespace()),
        }
    }
    for name in environment.namespaces.keys() {
        let marks = environment.marks_of(name);
        for number in index.candidates(&marks.labels) {
            if quotas[*number].body.covers(name, &marks) {
                covered[*number].push(*name);
            }
        }
    }
    covered
}

impl<'a> Coverage<'a> {
    /// Call [`Coverage::finish`] once all have been added.
    pub(super) fn add(&mut self, namespace: &'a str, quota: QuotaId) {
        let covering = self.by_namespace.entry(namespace).or_default();
        covering.all.push(quota);
    }

    pub(super) fn finish(&mut self, quotas: &[QuotaUsage]) {
        let mut ranked: Vec<_> = quotas.iter().collect();
        ranked.sort_by_key(|usage| usage.quota.name());
        self.ranks = vec![0; quotas.len()];
        for (rank, usage) in ranked.into_iter().enumerate() {
            self.ranks[usage.id.0] = rank;
            if usage.quota.selects_by_label() {
                self.by_label
                    .insert(usage.quota.object_selector(), &usage.id);
            }
        }
        let is_unselective = |id: &QuotaId| !quotas[id.0].quota.selects_by_label();
        for Covering { all, unselective } in self.by_namespace.values_mut() {
            all.sort_by_key(|id| self.ranks[id.0]);
            unselective.extend(all.iter().copied().filter(is_unselective));
        }
    }

    pub(super) fn of(&self, namespace: &str) -> &[QuotaId] {
        let covering = self.by_namespace.get(namespace);
        covering.map_or(&[], |covering| &covering.all)
    }

    /// Where a quota stands among those [`Coverage::of`] a namespace, if it covers that.
    pub(super) fn position(&self, namespace: &str, quota: QuotaId) -> Option<usize> {
        let rank = |id: &QuotaId| self.ranks[id.0];
        let found = self.of(namespace).binary_search_by_key(&rank(&quota), rank);
        found.ok()
    }

    /// The quotas of a namespace, less most of those that select no object with any of these labels.
    pub(super) fn selecting<'l>(
        &self,
        namespace: &str,
        labels: impl IntoIterator<Item = &'l Labels>,
    ) -> Vec<QuotaId> {
        let Some(Covering { all, unselective }) = self.by_namespace.get(namespace) else {
            return Vec::new();
        };
        let mut found = unselective.clone();
        let selective = all.len() - unselective.len();
        if selective == 0 {
            return found;
        }
        for labels in labels {
            for (tried, id) in self.by_label.candidates(labels).enumerate() {
                // Quotas of many other namespaces select such objects, so the index is no help.
                if tried > selective {
                    return all.clone();
                }
                if self.position(namespace, *id).is_some() {
                    found.push(*id);
                }
            }
        }
        found.sort_by_key(|id| self.ranks[id.0]);
        found.dedup();
        found
    }
}
