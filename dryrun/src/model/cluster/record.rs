//! What one object of the model cluster, and all that was made for it, is charged.

use std::sync::Arc;

use kquota_evaluators::{Footprint, Quota, ResourceList};

use super::books::Books;
use crate::model::fingerprint::Fingerprint;

/// So many objects that are alike.
pub type Batch = (Arc<Footprint>, u64);

/// The pods of one template.
#[derive(Clone)]
struct Revision {
    template: Fingerprint,
    pods: Vec<Batch>,
}

/// Where a rollout that the input starts, or takes over, begins.
#[derive(Clone)]
pub struct Replaced {
    /// The pods that must go.
    pub old: Batch,
    /// How many have the new template already.
    pub updated: u64,
}

#[derive(Clone, Default)]
pub struct Record {
    pub own: Option<Arc<Footprint>>,
    /// Oldest first.
    revisions: Vec<Revision>,
    /// What was made for the pods, and goes with them.
    pub followers: Vec<Batch>,
    /// What stays when the pods go: companions, and a StatefulSet's claims.
    pub lasting: Vec<Batch>,
    pub replicas: Option<u64>,
    /// The most pods that a Job which has begun may still run at once.
    pub work_left: Option<u64>,
    /// Whether it was there before the input, and whether it was read from a cluster.
    pub existed: bool,
    pub live: bool,
    pub replaced: Option<Replaced>,
}

impl Record {
    pub fn new(own: Arc<Footprint>) -> Self {
        Self { own: Some(own), ..Self::default() }
    }

    pub fn pods(&self) -> impl Iterator<Item = &Batch> {
        self.revisions.iter().flat_map(|revision| &revision.pods)
    }

    pub fn running(&self) -> u64 {
        self.pods().map(|(_, count)| count).sum()
    }

    /// The pods that have another template than this.
    pub fn outdated(&self, template: Fingerprint) -> impl Iterator<Item = &Batch> {
        self.revisions.iter().filter(move |revision| revision.template != template).flat_map(|revision| &revision.pods)
    }

    /// A pod of the newest revision that has any.
    pub fn latest(&self) -> Option<(Fingerprint, &Arc<Footprint>)> {
        self.revisions.iter().rev().find_map(|revision| Some((revision.template, &revision.pods.first()?.0)))
    }

    pub fn has_revision(&self, template: Fingerprint) -> bool {
        self.revisions.iter().any(|revision| revision.template == template)
    }

    /// The pods of a template, which is a revision of the workload from now on.
    pub fn revision(&mut self, template: Fingerprint) -> &mut Vec<Batch> {
        let index = self.revisions.iter().position(|revision| revision.template == template).unwrap_or_else(|| {
            self.revisions.push(Revision { template, pods: Vec::new() });
            self.revisions.len() - 1
        });
        &mut self.revisions[index].pods
    }

    pub fn share(&self, quota: &Quota) -> ResourceList {
        let own = self.own.iter().map(|own| (own, 1));
        let made = self.pods().chain(&self.followers).chain(&self.lasting).map(|(object, count)| (object, *count));
        let mut total = ResourceList::default();
        own.chain(made).for_each(|(object, count)| total.add(&quota.share(&object.cost, &object.labels).times(count)));
        total
    }

    /// Stops up to `most` pods, the newest first, but none with the `spared` template.
    pub fn stop(&mut self, mut most: u64, spared: Option<Fingerprint>, namespace: &str, books: &mut Books) {
        for revision in self.revisions.iter_mut().rev().filter(|revision| Some(revision.template) != spared) {
            for (pod, count) in revision.pods.iter_mut().rev() {
                let stopped = most.min(*count);
                books.release(namespace, pod, stopped);
                (most, *count) = (most - stopped, *count - stopped);
            }
            revision.pods.retain(|(_, count)| *count > 0);
        }
        let running = self.running();
        for (follower, count) in &mut self.followers {
            books.release(namespace, follower, count.saturating_sub(running));
            *count = running.min(*count);
        }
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
