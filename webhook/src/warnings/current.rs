//! What a workload has in the cluster now. It is gathered for one review, and not kept.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kquota_client::{ApiServer, Collection};
use kquota_controller::CachedPod;
use kquota_evaluators::stored::{Meta, evaluate};
use kquota_evaluators::{Footprint, GroupResource, KubernetesVersion, Owner, Payer, cost};
use kquota_workloads::{
    Controller, Fingerprint, History, NumberedClaims, OwnedObjects, StoredRevision, Workload,
};
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::change::Change;
use super::reads::{self, Unknown, decode_whole};

const JOBS: GroupResource = GroupResource::from_static("jobs.batch");
/// The label that every Job gives its pods, unless it has a `manualSelector`.
const OF_A_JOB: &str = "batch.kubernetes.io/job-name";

/// The default is that of a workload which has nothing.
#[derive(Default)]
pub(super) struct CurrentObjects {
    /// The workload's objects. A CronJob's are all that will have gone by some run: its history,
    /// and every Job's pods.
    pub owned: OwnedObjects,
    pub claims: NumberedClaims,
    /// The nodes that those pods name.
    pub nodes: HashSet<SmolStr>,
}

impl CurrentObjects {
    /// `cached_pods` are those that the workload selects. Without them, they are listed.
    pub(super) async fn read(
        api: &ApiServer,
        change: &Change,
        version: KubernetesVersion,
        cached_pods: Option<Vec<CachedPod>>,
    ) -> Result<Self, Unknown> {
        let mut reading = Reading {
            api,
            change,
            version,
            cached_pods,
            current: Self::default(),
            pods_by_name: HashMap::new(),
        };
        if let Some(old) = &change.old {
            reading.current.owned = OwnedObjects::of_stored(old);
        }
        // A new workload can adopt pods, and then rolls them out too.
        reading.current.owned.settle();
        match change.new.controller() {
            Controller::CronJob => reading.cron_job().await?,
            Controller::Deployment => reading.pods_of_replica_sets().await?,
            _ => reading.own_pods().await?,
        }
        reading.volume_claims().await?;
        reading.device_claims().await?;
        Ok(reading.current)
    }
}

/// What tells whether an object is the workload's, beside its labels.
struct Lineage {
    name: SmolStr,
    owner: Option<Owner>,
    is_being_deleted: bool,
}

impl From<Meta> for Lineage {
    fn from(meta: Meta) -> Self {
        Self {
            owner: meta.owner(),
            is_being_deleted: meta.is_being_deleted(),
            name: meta.name,
        }
    }
}

impl From<CachedPod> for Lineage {
    fn from(pod: CachedPod) -> Self {
        Self {
            owner: pod.workload().cloned(),
            is_being_deleted: pod.is_being_deleted(),
            name: pod.name,
        }
    }
}

struct Reading<'a> {
    api: &'a ApiServer,
    change: &'a Change,
    version: KubernetesVersion,
    cached_pods: Option<Vec<CachedPod>>,
    current: CurrentObjects,
    /// The pods that have been added.
    pods_by_name: HashMap<SmolStr, Arc<Footprint>>,
}

impl Reading<'_> {
    /// Adds the workload's ReplicaSets or ControllerRevisions, and returns their templates by name.
    async fn revisions(&mut self) -> Result<HashMap<String, Fingerprint>, Unknown> {
        let Some(History::Revisions { resource, .. }) = self.change.new.history() else {
            return Ok(HashMap::new());
        };
        let mut revisions = Vec::new();
        let take = |raw: &RawValue| {
            let lineage = Lineage::from(Meta::of(raw)?);
            let stored = decode_whole(raw)?;
            if self.is_kept(&lineage)
                && let Some(revision) = StoredRevision::of(&stored, Fingerprint::of_stored)
            {
                revisions.push((lineage.name, revision));
            }
            Ok(())
        };
        reads::each(self.api, self.selected(resource), take).await?;

        revisions.sort_by_key(|(_, revision)| revision.created());
        let mut templates = HashMap::new();
        for (name, revision) in revisions {
            self.current.owned.add_stored_revision(&revision);
            templates.insert(name.into(), revision.template());
        }
        Ok(templates)
    }

    async fn pods_of_replica_sets(&mut self) -> Result<(), Unknown> {
        let change = self.change;
        let templates = self.revisions().await?;
        let take = |this: &mut Self, lineage: Lineage, pod: Arc<Footprint>| {
            // An adopted ReplicaSet, and so its pods, can be named for another Deployment.
            let owner = lineage.owner.as_ref();
            let Some(named_for) = owner.filter(|it| it.kind == change.owner.kind) else {
                return;
            };
            let stored = change.stored_as(&named_for.name);
            let template = stored.template_of(&pod.labels, |name| templates.get(name).copied());
            if template.is_some() || *named_for == change.owner {
                this.add_pod(lineage, pod, template);
            }
        };
        self.each_pod(take).await
    }

    /// Adds the pods of a controller that makes them itself.
    async fn own_pods(&mut self) -> Result<(), Unknown> {
        let change = self.change;
        let templates = self.revisions().await?;
        let stored_template = change.old.as_ref().map(Workload::fingerprint);
        let take = |this: &mut Self, lineage: Lineage, pod: Arc<Footprint>| {
            if lineage.owner.as_ref().is_some_and(|it| *it != change.owner) {
                return;
            }
            let stored = change.stored_as(&change.owner.name);
            let earlier = stored.template_of(&pod.labels, |name| templates.get(name).copied());
            let template = earlier.or(stored_template).unwrap_or(Fingerprint::UNKNOWN);
            let is_kept = this.is_kept(&lineage);
            this.add_pod(lineage, pod, is_kept.then_some(template));
        };
        self.each_pod(take).await?;
        if let Some(template) = stored_template {
            self.current.owned.add_revision(template);
        }
        Ok(())
    }

    async fn cron_job(&mut self) -> Result<(), Unknown> {
        let mut own_jobs = HashSet::new();
        let take = |this: &mut Self, lineage: Lineage, job| {
            if lineage.owner.as_ref() == Some(&this.change.owner) {
                this.current.owned.add_history(&job, 1);
                own_jobs.insert(lineage.name);
            }
        };
        let jobs = self.all(&JOBS).metadata_only(true);
        self.each(&JOBS, jobs, take).await?;

        let take = |this: &mut Self, lineage: Lineage, pod: Arc<Footprint>| {
            let job = lineage.owner.clone().filter(|owner| owner.kind == "Job");
            match job {
                Some(_) if pod.is_live_pod() => {
                    this.add_pod(lineage, pod, Some(Fingerprint::UNKNOWN));
                }
                Some(job) if own_jobs.contains(job.name.as_str()) => {
                    this.current.owned.add_history(&pod, 1);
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
        let resource = GroupResource::VOLUME_CLAIMS;
        // Only the claims' names matter, so all claims use one value.
        let unseen = Arc::new(cost::counted(resource.clone(), Default::default()));
        let take = |this: &mut Self, lineage: Lineage, claim| {
            this.current.claims.note(&lineage.name, &unseen);
            this.add_if_of_a_pod(lineage, claim);
        };
        self.each(&resource, self.all(&resource), take).await
    }

    async fn device_claims(&mut self) -> Result<(), Unknown> {
        let has_none = |workload: &Workload| workload.template().device_claims().is_empty();
        if self.pods_by_name.is_empty() || self.change.versions().all(has_none) {
            return Ok(());
        }
        let resource = GroupResource::RESOURCE_CLAIMS;
        let Some(served) = self.api.discover(&resource).await? else {
            return Ok(());
        };
        let claims = served.collection(Some(&self.change.namespace));
        self.each(&resource, claims, Self::add_if_of_a_pod).await
    }

    /// Whether the workload has this object that its selector matches, or will adopt it. What names
    /// a workload that is being created was an earlier one's, and is about to be collected.
    fn is_kept(&self, lineage: &Lineage) -> bool {
        let owner = lineage.owner.as_ref();
        owner.is_none_or(|owner| self.change.old.is_some() && *owner == self.change.owner)
    }

    /// A pod without a `template` is on its way out.
    fn add_pod(&mut self, lineage: Lineage, pod: Arc<Footprint>, template: Option<Fingerprint>) {
        if !pod.is_live_pod() {
            return;
        }
        let template = if lineage.is_being_deleted {
            None
        } else {
            template
        };
        self.current.owned.add_stored_pod(&pod, template);
        self.current.nodes.extend(pod.placement.names().cloned());
        self.pods_by_name.insert(lineage.name, pod);
    }

    fn add_if_of_a_pod(&mut self, lineage: Lineage, mut claim: Arc<Footprint>) {
        let owner = lineage.owner.filter(|owner| owner.kind == "Pod");
        let Some(pod) = owner.and_then(|owner| self.pods_by_name.get(owner.name.as_str())) else {
            return;
        };
        // The scheduler's own claim is for devices that its pod is charged already.
        if claim.cost.owner().is_some() {
            Arc::make_mut(&mut claim).cost = claim.cost.paid_by(Some(Payer::of(pod)));
        }
        self.current.owned.add_pod_claim(&claim);
    }

    fn all(&self, resource: &GroupResource) -> Collection {
        Collection::new(resource, "v1", Some(&self.change.namespace))
    }

    /// The objects that the workload's selector matches.
    fn selected(&self, resource: &GroupResource) -> Collection {
        self.all(resource)
            .labelled(self.change.selector_text.clone())
    }

    /// The pods that the workload's selector matches, in the order of their names.
    async fn each_pod(
        &mut self,
        mut take: impl FnMut(&mut Self, Lineage, Arc<Footprint>),
    ) -> Result<(), Unknown> {
        let Some(mut pods) = self.cached_pods.take() else {
            let resource = GroupResource::PODS;
            return self.each(&resource, self.selected(&resource), take).await;
        };
        pods.sort_by(|a, b| a.name.cmp(&b.name));
        for pod in pods {
            let footprint = pod.footprint();
            take(self, pod.into(), footprint);
        }
        Ok(())
    }

    async fn each(
        &mut self,
        resource: &GroupResource,
        from: Collection,
        mut take: impl FnMut(&mut Self, Lineage, Arc<Footprint>),
    ) -> Result<(), Unknown> {
        let api = self.api;
        let terms = self.change.terms.of_kind(resource, "v1");
        let evaluate = |raw: &RawValue| {
            let (meta, object) = evaluate(self.version, resource, raw, Timestamp::now())?;
            let object = object.with_readings(terms.read(raw));
            take(self, meta.into(), object.into());
            Ok(())
        };
        reads::each(api, from, evaluate).await
    }
}
