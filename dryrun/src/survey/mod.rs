//! What each namespace of a running cluster uses and may come to need, for `kquota suggest`.
//!
//! The cluster is read as for the check of a quota that covers all those namespaces. So a survey
//! sees the same workloads, defaults and autoscalers as `check --live`.

mod measure;
mod requests;

use std::collections::BTreeMap;

use kquota_client::{ApiServer, ReadError};
use kquota_evaluators::{GroupResource, Labels, Quota};

use serde_json::json;

use crate::simulate::{Cluster, Environment, Grants, Release};
use crate::{Baseline, Input, Options, ReadOptions, Snapshot, live};
use measure::Measure;
pub use measure::{SurveyedNamespace, SurveyedQuota};

/// No stored quota can have this name, so the survey's own replaces none.
const PROBE: &str = "(survey)";

/// The namespaces that have a label.
pub struct Survey {
    /// In order of name.
    pub namespaces: Vec<SurveyedNamespace>,
    /// The other namespaces, with their labels.
    pub unlabelled: BTreeMap<String, Labels>,
    /// The cluster's ClusterQuotas, or why they could not be read.
    pub cluster_quotas: Result<Vec<Quota>, String>,
    /// Each stored object that could not be read, with the reason.
    pub left_out: Vec<String>,
}

impl Survey {
    /// Reads the namespaces that have `label`, with all that runs in them.
    pub async fn read(api: &ApiServer, label: &str) -> Result<Self, ReadError> {
        let options = ReadOptions {
            version: live::kubernetes_version(api).await?,
            ..ReadOptions::default()
        };
        let mut input = Input::of_text(probe(label), &options);
        let snapshot = live::read_cluster(api, &mut input).await?;
        // Quotas that were sized from a part of the cluster would stop the rest.
        if let Some((kind, reason)) = snapshot.unreadable.iter().find(|(kind, _)| is_needed(kind)) {
            return Err(ReadError::Unreadable {
                what: format!("the cluster's {kind}"),
                reason: reason.clone(),
            });
        }
        let cluster_quotas = cluster_quotas(&snapshot);
        let left_out = snapshot.invalid.iter();
        let left_out = left_out
            .map(|it| format!("{}: {}", it.subject(), it.reason))
            .collect();
        let all = snapshot.all_namespaces.clone().unwrap_or_default();
        let (labelled, unlabelled) = all
            .into_iter()
            .partition(|(_, labels)| labels.get(label).is_some());
        Ok(Self {
            namespaces: measure_all(&input, &Baseline::Live(snapshot.into()), &labelled),
            unlabelled,
            cluster_quotas,
            left_out,
        })
    }
}

/// A quota on each kind of object that a request can be counted from.
fn probe(label: &str) -> String {
    let selector = json!({"matchExpressions": [{"key": label, "operator": "Exists"}]});
    let hard =
        json!({"requests.cpu": "0", "requests.storage": "0", "requests.example.com/device": "0"});
    let spec = json!({"enforcement": "Audit", "namespaceSelector": selector, "hard": hard});
    json!({"apiVersion": "kquota.dev/v1alpha1", "kind": "ClusterQuota", "metadata": {"name": PROBE}, "spec": spec}).to_string()
}

/// Running pods show what classes and nodes would, and ClusterQuotas change no figure.
fn is_needed(kind: &GroupResource) -> bool {
    let optional = [GroupResource::CLUSTER_QUOTAS, GroupResource::NODES];
    !optional.contains(kind) && !kind.resource().ends_with("classes")
}

fn cluster_quotas(snapshot: &Snapshot) -> Result<Vec<Quota>, String> {
    if let Some(reason) = snapshot.unreadable.get(&GroupResource::CLUSTER_QUOTAS) {
        return Err(reason.clone());
    }
    let stored = snapshot
        .stored
        .iter()
        .filter_map(|it| it.manifest.body.quota());
    let own = stored.filter(|it| it.foreign.is_none() && it.quota.name().namespace.is_none());
    Ok(own.map(|it| it.quota.clone()).collect())
}

fn measure_all(
    input: &Input,
    baseline: &Baseline,
    namespaces: &BTreeMap<String, Labels>,
) -> Vec<SurveyedNamespace> {
    let Some(snapshot) = baseline.snapshot() else {
        return Vec::new();
    };
    let options = Options::default();
    let environment = Environment::new(input, baseline, &options);
    let release = Release::expand(input, baseline, &environment);
    let no_grants = Grants::default();
    let mut cluster = Cluster::before(input, baseline, &environment, &no_grants, &[]);
    cluster.prepare_for(&release);

    let measure = Measure::new(snapshot, &release, &cluster);
    namespaces
        .iter()
        .map(|(name, labels)| measure.namespace(name, labels))
        .collect()
}
