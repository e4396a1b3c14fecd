//! Takes one review to its warnings, with as few reads as will settle it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kquota_client::ApiServer;
use kquota_controller::CachedPod;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::change::Change;
use super::cluster_inputs::ClusterInputs;
use super::current::CurrentObjects;
use super::policies::NamespacePolicies;
use super::reads::{self, Unknown};
use super::review::WorkloadReview;
use super::settings::Settings;
use super::subject::Subject;
use super::{new_grant, new_quota};
use crate::Admission;
use kquota_evaluators::{FieldTerms, GroupResource};

/// The API server passes on 4,096 characters for one request, and other webhooks need some.
const MOST_WARNINGS: usize = 8;
/// A ResourceQuota whose usage has fallen within this time is taken to be still catching up.
const SETTLING: Duration = Duration::from_millis(250);

pub(crate) struct Warner {
    pub(super) admission: Arc<Admission>,
    settings: Settings,
    api: ApiServer,
    judging: Arc<Semaphore>,
}

impl Warner {
    pub(crate) fn new(admission: Arc<Admission>) -> Arc<Self> {
        Arc::new(Self {
            api: admission.handle.api().limited(reads::LIMITS),
            settings: Settings::default(),
            judging: Arc::new(Semaphore::new(1)),
            admission,
        })
    }

    pub(crate) async fn follow(self: Arc<Self>) -> Infallible {
        // The watches are not limited as reviews are, or large LimitRanges could stop them.
        self.settings.follow(self.admission.handle.api()).await
    }

    /// The terms with which Meters read what a workload makes.
    pub(super) fn field_terms(&self) -> FieldTerms {
        let cache = self.admission.handle.read();
        let of_kinds = [GroupResource::PODS, GroupResource::VOLUME_CLAIMS]
            .map(|kind| cache.field_terms(&kind));
        of_kinds.iter().flat_map(FieldTerms::iter).collect()
    }

    pub(super) async fn warnings(&self, subject: Subject) -> Result<Vec<String>, Unknown> {
        let handle = &self.admission.handle;
        if handle.read().unready().is_some() {
            return Err(Unknown::Behind);
        }
        let mut warnings = match subject {
            Subject::Workload(change) => self.of_workload(change.into()).await?,
            Subject::ScaleUp(scale) => match scale.change(&self.api, &self.field_terms()).await? {
                Some(change) => self.of_workload(change.into()).await?,
                None => Vec::new(),
            },
            Subject::Quota { new, old, grants } => {
                let mut warnings = new_grant::of_all(&new, grants.iter(), None, Timestamp::now());
                warnings.extend(
                    new_quota::warnings(
                        handle,
                        &self.api,
                        &self.settings,
                        &new,
                        old.as_deref(),
                        &grants,
                    )
                    .await,
                );
                warnings
            }
            Subject::Meter(meter) => {
                new_quota::of_meter(handle, &self.api, &self.settings, &meter).await
            }
            Subject::Grant(grant) => new_grant::warnings(handle, &self.api, &grant).await?,
        };
        warnings.truncate(MOST_WARNINGS);
        Ok(warnings)
    }

    async fn of_workload(&self, change: Arc<Change>) -> Result<Vec<String>, Unknown> {
        let handle = &self.admission.handle;
        let namespace = change.namespace.as_str();
        let is_known = handle.read().knows_namespace(namespace);
        if !is_known && !handle.fetch_namespace(namespace).await? {
            return Err(Unknown::Behind);
        }
        let watched = NamespacePolicies::watched(&self.admission, &self.settings, namespace);
        let is_watched = watched.is_some();
        let mut review = WorkloadReview {
            handle: handle.clone(),
            version: handle.read().context().version,
            change: change.clone(),
            policies: watched.unwrap_or_default().into(),
            current: Arc::default(),
            cluster_inputs: ClusterInputs::default(),
        };

        if is_watched {
            // Most applies end here, with no call to the API server.
            let needs_no_reads = change.is_at_most_a_create() || review.policies.quotas.is_empty();
            if needs_no_reads && self.judge(&mut review).await?.is_empty() {
                return Ok(Vec::new());
            }
            // The workload's own pods are in the usage, and must not be counted twice.
            let pods = self.cached_pods(&change);
            review.current = CurrentObjects::read(&self.api, &change, review.version, pods)
                .await?
                .into();
            if self.judge(&mut review).await?.is_empty() {
                return Ok(Vec::new());
            }
        }
        self.confirm(review).await
    }

    /// The pods that a workload selects, if the cache knows all that a forecast needs of them.
    fn cached_pods(&self, change: &Change) -> Option<Vec<CachedPod>> {
        // New pods are then like the stored ones, and are refused for what those leave out.
        if change.new.uses_earlier_templates() {
            return None;
        }
        let cache = self.admission.handle.read();
        cache.selected_pods(&change.namespace, &change.selector)
    }

    /// A warning can fail a pipeline, so none rests on a watch that may have yet to show what was
    /// applied a moment ago, or on a status that may still count pods which have gone.
    async fn confirm(&self, mut review: WorkloadReview) -> Result<Vec<String>, Unknown> {
        let Self { admission, api, .. } = self;
        let change = review.change.clone();
        let namespace = change.namespace.as_str();
        review.cluster_inputs.read_nodes(api, &change).await?;
        loop {
            review.policies = NamespacePolicies::read(admission, api, namespace)
                .await?
                .into();
            // A pod that is made between the two reads is then never taken for another's.
            review.current = CurrentObjects::read(api, &change, review.version, None)
                .await?
                .into();
            let warnings = self.judge(&mut review).await?;
            if warnings.is_empty()
                || !admission
                    .handle
                    .resource_quotas()
                    .has_fallen(namespace, SETTLING)
            {
                return Ok(warnings);
            }
            sleep(SETTLING).await;
        }
    }

    /// Reads what the review still lacks, and makes the forecast.
    async fn judge(&self, review: &mut WorkloadReview) -> Result<Vec<String>, Unknown> {
        let WorkloadReview {
            cluster_inputs,
            change,
            policies,
            version,
            ..
        } = review;
        cluster_inputs
            .complete(&self.api, change, policies, *version)
            .await?;

        // A tenant can write a workload whose forecast takes long. That must take no thread from
        // admission, and at most one core.
        let permit = self.judging.clone().acquire_owned().await;
        let permit = permit.or(Err(Unknown::Busy))?;
        let review = review.clone();
        let judged = spawn_blocking(move || {
            let _permit = permit;
            review.warnings()
        });
        judged.await.or(Err(Unknown::Late))
    }
}
