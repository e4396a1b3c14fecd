//! What a review is about, if it may deserve a warning.

use std::sync::Arc;

use kquota_api::{GrantObject, RecordedMeter, StoredQuota};
use kquota_client::{ApiServer, Collection};
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{
    FieldTerms, GroupResource, KubernetesVersion, Meter, Quota, QuotaKind, RecordedGrant,
};
use serde_json::Value;

use super::change::Change;
use super::reads::{Unknown, decode_whole};
use crate::admission::review::{Review, Written};

/// A kind of workload: its resource, and its Kind. All are at version `v1`.
type WorkloadKind = (GroupResource, &'static str);

const DEPLOYMENTS: WorkloadKind = (GroupResource::from_static("deployments.apps"), "Deployment");
const STATEFUL_SETS: WorkloadKind = (
    GroupResource::from_static("statefulsets.apps"),
    "StatefulSet",
);
pub(crate) const WORKLOADS: [WorkloadKind; 5] = [
    DEPLOYMENTS,
    STATEFUL_SETS,
    (GroupResource::from_static("daemonsets.apps"), "DaemonSet"),
    (GroupResource::from_static("jobs.batch"), "Job"),
    (GroupResource::from_static("cronjobs.batch"), "CronJob"),
];
/// The workloads that have the subresource `scale`.
pub(crate) const SCALED: [WorkloadKind; 2] = [DEPLOYMENTS, STATEFUL_SETS];

pub(super) enum Subject {
    Workload(Box<Change>),
    ScaleUp(ScaleUp),
    Quota {
        new: Box<Quota>,
        old: Option<Box<Quota>>,
        /// The record of its grants, which an edit leaves as it is.
        grants: Vec<RecordedGrant>,
    },
    Grant(Box<GrantObject>),
    Meter(Arc<Meter>),
}

/// A write to `scale`, which holds nothing else of its workload.
pub(super) struct ScaleUp {
    kind: WorkloadKind,
    namespace: String,
    name: String,
    replicas: u64,
}

impl Subject {
    pub(super) fn of(
        review: &Review,
        version: KubernetesVersion,
        terms: &FieldTerms,
    ) -> Result<Option<Self>, Unknown> {
        let Some(written) = review.written() else {
            return Ok(None);
        };
        if written.resource == GroupResource::CLUSTER_QUOTAS && written.subresource.is_empty() {
            let meta = Meta::of(written.object)?;
            let read = |raw| StoredQuota::read(QuotaKind::ClusterQuota, &meta, raw);
            let stored = read(written.object);
            let old = written
                .old_object
                .and_then(|old| read(old).to_quota(version).ok());
            return Ok(Some(Self::Quota {
                new: stored.to_quota(version)?.into(),
                old: old.map(Box::new),
                grants: stored.status.grants,
            }));
        }
        if written.resource == GroupResource::QUOTA_GRANTS && written.subresource.is_empty() {
            let grant = GrantObject::read(written.object).ok_or(Unknown::Undecoded)?;
            return Ok(Some(Self::Grant(grant.into())));
        }
        if written.resource == GroupResource::METERS {
            let meter = RecordedMeter::of(serde_json::from_str(written.object.get())?);
            return Ok(Some(Self::Meter(meter.to_meter()?.into())));
        }
        let mut kinds = WORKLOADS.into_iter();
        match kinds.find(|(resource, _)| *resource == written.resource) {
            Some(kind) => Self::of_workload(kind, &written, terms),
            None => Ok(None),
        }
    }

    fn of_workload(
        kind: WorkloadKind,
        written: &Written,
        terms: &FieldTerms,
    ) -> Result<Option<Self>, Unknown> {
        let new = decode_whole(written.object)?;
        let old = written.old_object.map(decode_whole).transpose()?;
        let replicas = |scale: &Value| scale["spec"]["replicas"].as_u64().unwrap_or(0);
        Ok(match (written.subresource, old) {
            ("", old) => Change::of(kind.1, written.namespace, &new, old.as_ref(), terms)?
                .map(|change| Self::Workload(change.into())),
            ("scale", Some(old)) if replicas(&new) > replicas(&old) => {
                Some(Self::ScaleUp(ScaleUp {
                    kind,
                    namespace: written.namespace.into(),
                    name: Meta::of(written.object)?.name.into(),
                    replicas: replicas(&new),
                }))
            }
            _ => None,
        })
    }
}

impl ScaleUp {
    /// The update of the workload that it amounts to.
    pub(super) async fn change(
        &self,
        api: &ApiServer,
        terms: &FieldTerms,
    ) -> Result<Option<Change>, Unknown> {
        let (resource, kind) = &self.kind;
        let workloads = Collection::new(resource, "v1", Some(&self.namespace));
        let Some(old) = api.get::<Value>(&workloads, &self.name).await? else {
            return Ok(None);
        };
        let mut new = old.clone();
        let replicas = new.pointer_mut("/spec/replicas");
        *replicas.ok_or(Unknown::Undecoded)? = self.replicas.into();
        Change::of(kind, &self.namespace, &new, Some(&old), terms)
    }
}
