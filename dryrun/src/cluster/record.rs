//! What one object of the model cluster, and all that was made for it, is charged.

use std::sync::Arc;

use kquota_evaluators::{Footprint, Quota, ResourceList};

use super::books::Books;
use crate::fingerprint::Fingerprint;

/// So many objects that are alike.
pub type Batch = (Arc<Footprint>, u64);

#[derive(Clone, Default)]
pub struct Record {
    pub own: Option<Arc<Footprint>>,
    pub pods: Vec<Batch>,
    /// What was made for the pods, and goes with them.
    pub followers: Vec<Batch>,
    /// What stays when the pods go: companions, and a StatefulSet's claims.
    pub lasting: Vec<Batch>,
    /// The template that the workload's latest revision has.
    pub template: Option<Fingerprint>,
    pub replicas: Option<u64>,
    /// Whether it was there before the input, and whether it was read from a cluster.
    pub existed: bool,
    pub live: bool,
    /// The pods that ran before the input changed the template.
    pub replaced: Option<Batch>,
}

impl Record {
    pub fn running(&self) -> u64 {
        self.pods.iter().map(|(_, count)| count).sum()
    }

    pub fn share(&self, quota: &Quota) -> ResourceList {
        let own = self.own.iter().map(|own| (own, 1));
        let made =
            [&self.pods, &self.followers, &self.lasting].into_iter().flatten().map(|(object, count)| (object, *count));
        let mut total = ResourceList::default();
        own.chain(made).for_each(|(object, count)| total.add(&quota.share(&object.cost, &object.labels).times(count)));
        total
    }

    /// Stops pods, the newest first, until only `keep` run.
    pub fn scale_down(&mut self, keep: u64, namespace: &str, books: &mut Books) {
        let mut excess = self.running().saturating_sub(keep);
        for (follower, count) in &mut self.followers {
            books.release(namespace, follower, count.saturating_sub(keep));
            *count = keep.min(*count);
        }
        for (pod, count) in self.pods.iter_mut().rev() {
            let stopped = excess.min(*count);
            books.release(namespace, pod, stopped);
            (excess, *count) = (excess - stopped, *count - stopped);
        }
        self.pods.retain(|(_, count)| *count > 0);
    }
}

pub fn add(batches: &mut Vec<Batch>, object: &Arc<Footprint>, count: u64) {
    match batches
        .iter_mut()
        .find(|(known, _)| Arc::ptr_eq(known, object) || known.cost == object.cost && known.labels == object.labels)
    {
        Some((_, total)) => *total += count,
        None => batches.extend((count > 0).then(|| (object.clone(), count))),
    }
}
