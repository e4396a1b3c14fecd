//! What one object of the model cluster, and all that was made for it, is charged.

use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource, ResourceList};
use kquota_model::Fingerprint;

use super::{QuotaUsage, Quotas, finished};

/// One of a cluster's records. Older records come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RecordId(pub(super) usize);

/// So many objects that are alike.
#[derive(Clone)]
pub(crate) struct Batch {
    pub object: Arc<Footprint>,
    pub count: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Batches(Vec<Batch>);

/// The pods of one template.
#[derive(Clone)]
struct Revision {
    template: Fingerprint,
    pods: Batches,
}

/// Where a rollout that the input starts, or takes over, begins.
#[derive(Clone)]
pub(crate) struct Replaced {
    /// The pods that must go.
    pub old: Batch,
    /// How many have the new template already.
    pub updated: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    Lasting,
    /// Its pods end by themselves.
    Job,
    /// It is in another's record too, among the pods or the history.
    Part,
}

#[derive(Clone, Default)]
pub(crate) struct Record {
    pub own: Option<Arc<Footprint>>,
    /// Oldest first.
    revisions: Vec<Revision>,
    /// What was made for the pods, and goes with them.
    pub pod_claims: Batches,
    /// What stays when the pods go: a Service's endpoints, and a StatefulSet's claims.
    pub lasting: Batches,
    /// What its controller keeps of its past: revisions, Jobs, and pods that have ended.
    pub history: Batches,
    pub replicas: Option<u64>,
    /// The most pods that a Job which has begun may still run at once.
    pub work_left: Option<u64>,
    /// Whether it was there before the input.
    pub existed: bool,
    /// Whether it was read from a cluster.
    pub live: bool,
    pub replaced: Option<Replaced>,
    pub role: Role,
}

impl Batches {
    /// Adds to the batch of such objects.
    pub(crate) fn add(&mut self, object: &Arc<Footprint>, count: u64) {
        let is_alike = |known: &Arc<Footprint>| {
            Arc::ptr_eq(known, object)
                || (known.placement == object.placement
                    && known.cost == object.cost
                    && known.labels == object.labels)
        };
        match self.0.iter_mut().find(|batch| is_alike(&batch.object)) {
            Some(batch) => batch.count += count,
            None if count > 0 => self.push(object.clone(), count),
            None => {}
        }
    }

    /// Adds a batch of its own, even if there is one of such objects.
    pub(crate) fn push(&mut self, object: Arc<Footprint>, count: u64) {
        self.0.push(Batch { object, count });
    }

    /// What they all use of a quota.
    pub(crate) fn share(&self, quota: &QuotaUsage) -> ResourceList {
        share(&self.0, quota)
    }
}

fn share<'b>(batches: impl IntoIterator<Item = &'b Batch>, quota: &QuotaUsage) -> ResourceList {
    let mut total = ResourceList::default();
    for Batch { object, count } in batches {
        total.add(&quota.share_of(object).times(*count));
    }
    total
}

impl Record {
    pub(crate) fn new(own: Arc<Footprint>) -> Self {
        Self {
            own: Some(own),
            ..Self::default()
        }
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = &Batch> {
        self.revisions.iter().flat_map(|revision| &revision.pods.0)
    }

    pub(crate) fn running(&self) -> u64 {
        self.pods().map(|batch| batch.count).sum()
    }

    /// The pods that have another template than this.
    pub(crate) fn outdated(&self, template: Fingerprint) -> impl Iterator<Item = &Batch> {
        let others = self
            .revisions
            .iter()
            .filter(move |revision| revision.template != template);
        others.flat_map(|revision| &revision.pods.0)
    }

    /// The pods that have this template.
    pub(crate) fn updated(&self, template: Fingerprint) -> impl Iterator<Item = &Batch> {
        let all = self.revisions.iter();
        let own = all.filter(move |revision| revision.template == template);
        own.flat_map(|revision| &revision.pods.0)
    }

    /// A pod of the newest revision that has any.
    pub(crate) fn latest(&self) -> Option<(Fingerprint, &Arc<Footprint>)> {
        self.revisions
            .iter()
            .rev()
            .find_map(|revision| Some((revision.template, &revision.pods.0.first()?.object)))
    }

    pub(crate) fn has_revision(&self, template: Fingerprint) -> bool {
        self.revisions
            .iter()
            .any(|revision| revision.template == template)
    }

    pub(crate) fn add_revision(&mut self, template: Fingerprint) {
        if !self.has_revision(template) {
            self.revisions.push(Revision {
                template,
                pods: Batches::default(),
            });
        }
    }

    pub(crate) fn add_pods(&mut self, template: Fingerprint, pod: &Arc<Footprint>, count: u64) {
        self.add_revision(template);
        if let Some(revision) = self
            .revisions
            .iter_mut()
            .find(|revision| revision.template == template)
        {
            revision.pods.add(pod, count);
        }
    }

    /// What it and all that was made for it use of a quota.
    pub(crate) fn share(&self, quota: &QuotaUsage) -> ResourceList {
        let mut total = self.share_of_pods(quota);
        total.add(&quota.share(self.own.as_deref()));
        total.add(&self.lasting.share(quota));
        total.add(&self.history.share(quota));
        total
    }

    /// What its running pods use of a quota, with the claims that go with them.
    pub(crate) fn share_of_pods(&self, quota: &QuotaUsage) -> ResourceList {
        share(self.pods().chain(&self.pod_claims.0), quota)
    }

    /// Has its running pods end. They stay stored, and so do their claims.
    pub(crate) fn end_pods(&mut self, namespace: &str, quotas: &mut Quotas) {
        for revision in &mut self.revisions {
            for Batch { object, count } in revision.pods.0.drain(..) {
                let ended = finished(&object);
                quotas.release(namespace, &object, count);
                quotas.charge(namespace, &ended, count);
                self.history.push(ended, count);
            }
        }
        self.history.0.append(&mut self.pod_claims.0);
    }

    /// Frees all that goes when the object is deleted. A StatefulSet's claims do not.
    pub(crate) fn delete(self, namespace: &str, quotas: &mut Quotas) {
        let is_claim = |batch: &&Batch| *batch.object.cost.kind() == GroupResource::VOLUME_CLAIMS;
        let lasting = self.lasting.0.iter().filter(|batch| !is_claim(batch));
        let made = self.pods().chain(&self.pod_claims.0).chain(&self.history.0);
        for Batch { object, count } in made.chain(lasting) {
            quotas.release(namespace, object, *count);
        }
        if let Some(own) = &self.own {
            quotas.release(namespace, own, 1);
        }
    }

    /// Stops up to `most` pods, the newest first, but none with the `spared` template.
    pub(crate) fn stop(
        &mut self,
        mut most: u64,
        spared: Option<Fingerprint>,
        namespace: &str,
        quotas: &mut Quotas,
    ) {
        for revision in self
            .revisions
            .iter_mut()
            .rev()
            .filter(|revision| Some(revision.template) != spared)
        {
            for Batch { object, count } in revision.pods.0.iter_mut().rev() {
                let stopped = most.min(*count);
                quotas.release(namespace, object, stopped);
                most -= stopped;
                *count -= stopped;
            }
            revision.pods.0.retain(|batch| batch.count > 0);
        }
        let running = self.running();
        for Batch { object, count } in &mut self.pod_claims.0 {
            quotas.release(namespace, object, count.saturating_sub(running));
            *count = running.min(*count);
        }
    }
}
