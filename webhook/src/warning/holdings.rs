//! What a workload has in the cluster now. It is read for one review, and not kept.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kquota_client::Collection;
use kquota_evaluators::stored::{Meta, evaluate_on};
use kquota_evaluators::{Footprint, GroupResource, KubernetesVersion, cost};
use kquota_model::{Controller, Fingerprint, Made, NumberedClaims, Workload};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::change::Change;
use super::reader::{Reader, Unknown};

const REPLICA_SETS: GroupResource = GroupResource::from_static("replicasets.apps");
const JOBS: GroupResource = GroupResource::from_static("jobs.batch");
/// The label that every Job gives its pods, unless it has a `manualSelector`.
const OF_A_JOB: &str = "batch.kubernetes.io/job-name";

/// The default is that of a workload which has nothing.
#[derive(Default)]
pub(super) struct Holdings {
    /// For a CronJob, all that will have gone by some run: its history, and every Job's pods.
    pub made: Made,
    pub claims: NumberedClaims,
    /// The nodes that those pods name.
    pub nodes: HashSet<SmolStr>,
}

impl Holdings {
    pub(super) async fn read(
        reader: &Reader,
        change: &Change,
        version: KubernetesVersion,
    ) -> Result<Self, Unknown> {
        let mut reading = Reading {
            reader,
            change,
            version,
            holdings: Self::default(),
            pod_names: HashSet::new(),
        };
        if let Some(old) = &change.old {
            reading.holdings.made = Made::of_stored(old);
        }
        // A new workload can adopt pods, and then rolls them out too.
        reading.holdings.made.settle();
        match change.new.controller() {
            Controller::Deployment => reading.deployment().await?,
            Controller::CronJob => reading.cron_job().await?,
            _ => reading.own_pods().await?,
        }
        reading.volume_claims().await?;
        reading.device_claims().await?;
        Ok(reading.holdings)
    }
}

struct Reading<'a> {
    reader: &'a Reader,
    change: &'a Change,
    version: KubernetesVersion,
    holdings: Holdings,
    /// Of the pods that have been added.
    pod_names: HashSet<SmolStr>,
}

impl Reading<'_> {
    async fn deployment(&mut self) -> Result<(), Unknown> {
        let change = self.change;
        let mut sets = Vec::new();
        let take = |raw: &RawValue| {
            let meta = Meta::of(raw)?;
            if self.is_kept(&meta) {
                let set: Value = serde_json::from_str(raw.get())?;
                let template = Fingerprint::of_stored(&set["spec"]["template"]);
                let created = Time::deserialize(&set["metadata"]["creationTimestamp"])?.0;
                sets.push((created, meta.name, template));
            }
            Ok(())
        };
        let from = self.all(&REPLICA_SETS).labelled(change.selector.clone());
        self.reader.each(from, take).await?;

        // That is the order in which the controller keeps them.
        sets.sort_by_key(|(created, ..)| *created);
        let mut templates = HashMap::new();
        for (_, name, template) in sets {
            self.holdings.made.add_revision(template);
            templates.insert(name.to_string(), template);
        }

        let pods = self.all(&GroupResource::PODS);
        let take = |this: &mut Self, meta: Meta, pod| {
            if meta.owner().as_ref() == Some(&change.owner) {
                let hash = meta.labels.get("pod-template-hash").unwrap_or_default();
                let template = templates.get(&format!("{}-{hash}", change.owner.name));
                this.add_pod(meta, pod, template.copied());
            }
        };
        let pods = pods.labelled(change.selector.clone());
        self.each(&GroupResource::PODS, pods, take).await
    }

    /// For a controller that makes its pods itself.
    async fn own_pods(&mut self) -> Result<(), Unknown> {
        let change = self.change;
        let stored_template = change.old.as_ref().map(Workload::fingerprint);
        let take = |this: &mut Self, meta: Meta, pod| {
            if meta.owner().is_some_and(|owner| owner != change.owner) {
                return;
            }
            let latest = change.latest_revision.as_ref();
            let template = match stored_template {
                Some(stored) if !latest.is_some_and(|it| it.outdates(&meta.labels)) => stored,
                _ => Fingerprint::UNKNOWN,
            };
            let is_kept = this.is_kept(&meta);
            this.add_pod(meta, pod, is_kept.then_some(template));
        };
        let pods = self.all(&GroupResource::PODS);
        let pods = pods.labelled(change.selector.clone());
        self.each(&GroupResource::PODS, pods, take).await?;
        if let Some(template) = stored_template {
            self.holdings.made.add_revision(template);
        }
        Ok(())
    }

    async fn cron_job(&mut self) -> Result<(), Unknown> {
        let mut own_jobs = HashSet::new();
        let take = |this: &mut Self, meta: Meta, job| {
            if meta.owner().as_ref() == Some(&this.change.owner) {
                this.holdings.made.add_history(&job, 1);
                own_jobs.insert(meta.name);
            }
        };
        let jobs = self.all(&JOBS).metadata_only(true);
        self.each(&JOBS, jobs, take).await?;

        let take = |this: &mut Self, meta: Meta, pod: Arc<Footprint>| {
            let job = meta.owner().filter(|owner| owner.kind == "Job");
            match job {
                Some(_) if !has_ended(&pod) => this.add_pod(meta, pod, Some(Fingerprint::UNKNOWN)),
                Some(job) if own_jobs.contains(job.name.as_str()) => {
                    this.holdings.made.add_history(&pod, 1);
                }
                _ => {}
            }
        };
        let pods = self.all(&GroupResource::PODS).labelled(OF_A_JOB.into());
        self.each(&GroupResource::PODS, pods, take).await
    }

    async fn volume_claims(&mut self) -> Result<(), Unknown> {
        let has_none = |workload: &Workload| {
            workload.claim_templates().is_empty()
                && workload.template().ephemeral_volumes().is_empty()
        };
        if self.change.versions().all(has_none) {
            return Ok(());
        }
        let kind = GroupResource::VOLUME_CLAIMS;
        // Only their names matter, so they share one value.
        let unseen = Arc::new(cost::counted(kind.clone(), Default::default()));
        let take = |this: &mut Self, meta: Meta, claim| {
            this.holdings.claims.note(&meta.name, &unseen);
            this.add_if_of_a_pod(meta, claim);
        };
        self.each(&kind, self.all(&kind), take).await
    }

    async fn device_claims(&mut self) -> Result<(), Unknown> {
        let has_none = |workload: &Workload| workload.template().device_claims().is_empty();
        if self.pod_names.is_empty() || self.change.versions().all(has_none) {
            return Ok(());
        }
        let kind = GroupResource::RESOURCE_CLAIMS;
        let Some(served) = self.reader.discover(&kind).await? else {
            return Ok(());
        };
        let claims = served.collection(Some(&self.change.namespace));
        self.each(&kind, claims, Self::add_if_of_a_pod).await
    }

    /// Whether the workload has this object that its selector matches, or will adopt it. What names
    /// a workload that is being created was an earlier one's, and is about to be collected.
    fn is_kept(&self, meta: &Meta) -> bool {
        let owner = meta.owner();
        owner.is_none_or(|owner| self.change.old.is_some() && owner == self.change.owner)
    }

    /// A pod without a `template` is on its way out.
    fn add_pod(&mut self, meta: Meta, pod: Arc<Footprint>, template: Option<Fingerprint>) {
        if has_ended(&pod) {
            return;
        }
        match template {
            Some(template) if !meta.is_being_deleted() => {
                self.holdings.made.add_pods(template, &pod, 1);
            }
            _ => self.holdings.made.add_leaving_pod(&pod),
        }
        self.holdings.nodes.extend(pod.placement.names().cloned());
        self.pod_names.insert(meta.name);
    }

    fn add_if_of_a_pod(&mut self, meta: Meta, claim: Arc<Footprint>) {
        let pod = meta.owner().filter(|owner| owner.kind == "Pod");
        if pod.is_some_and(|pod| self.pod_names.contains(pod.name.as_str())) {
            self.holdings.made.add_pod_claim(&claim);
        }
    }

    fn all(&self, kind: &GroupResource) -> Collection {
        Collection::new(kind, "v1", Some(&self.change.namespace))
    }

    async fn each(
        &mut self,
        kind: &GroupResource,
        from: Collection,
        mut take: impl FnMut(&mut Self, Meta, Arc<Footprint>),
    ) -> Result<(), Unknown> {
        let reader = self.reader;
        let evaluate = |raw: &RawValue| {
            let (meta, object) = evaluate_on(self.version, kind, raw, Timestamp::now())?;
            take(self, meta, object.into());
            Ok(())
        };
        reader.each(from, evaluate).await
    }
}

fn has_ended(pod: &Footprint) -> bool {
    pod.cost.amounts().get(&"pods".into()).is_none()
}
