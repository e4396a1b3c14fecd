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

use crate::input::StoredObject;
use crate::simulate::{Cluster, Environment, Grants, Release};
use crate::{Baseline, Input, Options, ReadOptions, Rules, Snapshot, Wanted, live};
use measure::Measure;
pub use measure::{SurveyedNamespace, SurveyedQuota};
pub use requests::ZERO_REQUESTS;

/// No stored quota can have this name, so the survey's own replaces none.
const PROBE: &str = "(survey)";

/// The namespaces that have a label.
pub struct Survey {
    /// In order of name.
    pub namespaces: Vec<SurveyedNamespace>,
    /// The other namespaces, with their labels.
    pub unlabelled: BTreeMap<String, Labels>,
    /// The cluster's ClusterQuotas, or why they could not be read.
    pub cluster_quotas: Result<Vec<StoredClusterQuota>, String>,
    /// Each stored object that could not be read, with the reason.
    pub left_out: Vec<String>,
}

/// A ClusterQuota that the cluster has.
pub struct StoredClusterQuota {
    /// The quota.
    pub quota: Quota,
    /// Its own labels.
    pub labels: Labels,
}

impl Survey {
    /// Reads the namespaces that have `label`, with all that runs in them. kquota runs, or would run,
    /// in `server_namespace`.
    pub async fn read(
        api: &ApiServer,
        label: &str,
        server_namespace: &str,
    ) -> Result<Self, ReadError> {
        let options = ReadOptions {
            version: live::kubernetes_version(api).await?,
            ..ReadOptions::default()
        };
        let mut input = Input::of_text(probe(label), &options);
        let mut snapshot = live::read_cluster(api, &mut input).await?;
        // Quotas that were sized from a part of the cluster would stop the rest.
        let mut unreadable = snapshot.unreadable.iter();
        if let Some((kind, reason)) = unreadable.find(|(kind, _)| is_needed(kind, &input.rules)) {
            return Err(ReadError::Unreadable {
                what: format!("the cluster's {kind}"),
                reason: format!("{reason}; use an account that may list them in every namespace"),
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
        let mut zero_defaults = requests::set_aside_zero_defaults(&mut snapshot);
        let options = Options {
            exempt_namespaces: vec![server_namespace.into()],
            ..Options::default()
        };
        let mut namespaces = measure_all(
            &input,
            &Baseline::Live(snapshot.into()),
            &options,
            &labelled,
        );
        for namespace in &mut namespaces {
            namespace.zero_requests = zero_defaults.remove(&namespace.name).unwrap_or_default();
        }
        Ok(Self {
            namespaces,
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

/// Running pods show what classes and nodes would. No figure depends on a quota of another kind than
/// ResourceQuota.
fn is_needed(kind: &GroupResource, rules: &Rules) -> bool {
    let optional = [GroupResource::CLUSTER_QUOTAS, GroupResource::NODES];
    let ruled = rules.kinds();
    let mut quota_kinds = ruled
        .iter()
        .filter(|(_, rule)| rule.affects_others() && rule.sets_limits());
    let is_foreign_quota = quota_kinds.any(|(ruled, _)| Wanted::presumed_resource(ruled) == *kind);
    !optional.contains(kind) && !kind.resource().ends_with("classes") && !is_foreign_quota
}

fn cluster_quotas(snapshot: &Snapshot) -> Result<Vec<StoredClusterQuota>, String> {
    if let Some(reason) = snapshot.unreadable.get(&GroupResource::CLUSTER_QUOTAS) {
        return Err(reason.clone());
    }
    let own = snapshot.stored.iter().filter_map(
        |StoredObject {
             manifest,
             footprint,
             ..
         }| {
            let is_own = *footprint.cost.resource() == GroupResource::CLUSTER_QUOTAS;
            let written = manifest.body.quota()?;
            is_own.then(|| StoredClusterQuota {
                quota: written.quota.clone(),
                labels: manifest.labels.clone(),
            })
        },
    );
    Ok(own.collect())
}

fn measure_all(
    input: &Input,
    baseline: &Baseline,
    options: &Options,
    namespaces: &BTreeMap<String, Labels>,
) -> Vec<SurveyedNamespace> {
    let Some(snapshot) = baseline.snapshot() else {
        return Vec::new();
    };
    let environment = Environment::new(input, baseline, options);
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
