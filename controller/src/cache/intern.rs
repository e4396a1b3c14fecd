//! Lets equal values share one copy, as the pods of a workload do their cost and their labels.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

pub(crate) struct Interner<T> {
    values: HashSet<Arc<T>>,
    /// The size at which unused values are next dropped. Growing it in proportion keeps the cost
    /// of that constant per value.
    sweep_at: usize,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self {
            values: HashSet::new(),
            sweep_at: 0,
        }
    }
}

impl<T: Eq + Hash> Interner<T> {
    pub(crate) fn intern(&mut self, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        if let Some(shared) = self.values.get(value.borrow()) {
            return shared.clone();
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = (self.values.len() + self.values.len() / 8).max(256);
        }
        let shared = value.into();
        self.values.insert(shared.clone());
        shared
    }
}
