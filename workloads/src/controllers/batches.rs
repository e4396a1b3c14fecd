//! Objects that are alike, kept as one with a count.

use std::sync::Arc;

use kquota_evaluators::{ChargeContext, Footprint, GroupResource, Quota, ResourceList, cost};

/// So many objects that are alike.
#[derive(Clone)]
pub(crate) struct Batch {
    pub object: Arc<Footprint>,
    pub count: u64,
}

#[derive(Clone, Default)]
pub(super) struct Batches(pub Vec<Batch>);

/// A pod that has ended. It is still stored, and uses nothing else.
pub fn finished(pod: &Footprint) -> Arc<Footprint> {
    let mut finished = cost::counted(GroupResource::PODS, pod.labels.clone());
    finished.cost = pod.cost.finished();
    finished.placement = pod.placement.clone();
    finished.into()
}

impl Batch {
    fn is_of(&self, object: &Arc<Footprint>) -> bool {
        Arc::ptr_eq(&self.object, object)
            || (self.object.placement == object.placement
                && self.object.cost == object.cost
                && self.object.labels == object.labels)
    }
}

impl Batches {
    /// Adds to the batch of such objects.
    pub(super) fn add(&mut self, object: &Arc<Footprint>, count: u64) {
        match self.0.iter_mut().find(|batch| batch.is_of(object)) {
            Some(batch) => batch.count += count,
            None if count > 0 => self.push(object.clone(), count),
            None => {}
        }
    }

    /// The same, but it looks only at the last batch, since thousands of pods can all differ.
    pub(super) fn append(&mut self, object: &Arc<Footprint>, count: u64) {
        match self.0.last_mut().filter(|batch| batch.is_of(object)) {
            Some(batch) => batch.count += count,
            None if count > 0 => self.push(object.clone(), count),
            None => {}
        }
    }

    /// Adds a batch of its own, even if there is one of such objects.
    pub(super) fn push(&mut self, object: Arc<Footprint>, count: u64) {
        self.0.push(Batch { object, count });
    }
}

/// How many objects they have in all.
pub(crate) fn count<'b>(batches: impl IntoIterator<Item = &'b Batch>) -> u64 {
    batches.into_iter().map(|batch| batch.count).sum()
}

/// What they all use of a quota.
pub(super) fn charge_of<'b>(
    batches: impl IntoIterator<Item = &'b Batch>,
    quota: &Quota,
    context: &ChargeContext,
) -> ResourceList {
    let mut total = ResourceList::default();
    for Batch { object, count } in batches {
        total.add(&quota.charge_of(object, context).times(*count));
    }
    total
}
