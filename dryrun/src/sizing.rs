//! Quotas sized for the input, for `-o quota`.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ResourceQuotaSpec;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use kquota_evaluators::{Footprint, Quota, ResourceList, ResourceName};
use serde_json::{Value, json};

use crate::plan::Plan;

/// The name of a quota made up for a namespace that has none.
const NAME: &str = "release";

/// For each namespace without a quota, one on everything that the input uses there.
///
/// It leaves out a resource that some container does not set, since that pod would be refused, and counts other than
/// of pods, Services and claims, since tools such as Helm add objects of their own.
pub fn stand_ins(plans: &[Plan], has_quota: impl Fn(&str) -> bool) -> Vec<Quota> {
    let mut by_namespace = BTreeMap::<&str, Vec<&Footprint>>::new();
    for plan in plans.iter().filter(|plan| !has_quota(plan.manifest.id.namespace())) {
        let made = plan.pods.iter().flat_map(|pods| pods.claims.iter().map(|(_, claim)| claim).chain([&pods.pod]));
        let candidates = plan.own.iter().map(|(_, own)| own).chain(made).chain(plan.followers.iter().flatten());
        by_namespace
            .entry(plan.manifest.id.namespace())
            .or_default()
            .extend(candidates.filter_map(|object| object.as_deref().ok()));
    }
    let quota = |(namespace, objects): (&str, Vec<&Footprint>)| {
        let names: BTreeSet<_> = objects
            .iter()
            .flat_map(|object| object.cost.amounts().iter())
            .filter(|(_, amount)| amount.is_positive())
            .map(|(name, _)| name)
            .collect();
        let specified = names.into_iter().filter(|name| !objects.iter().any(|object| object.leaves_out(name)));
        let hard: BTreeMap<_, _> =
            specified.filter_map(usual_name).map(|name| (name.to_owned(), QuantityText("0".into()))).collect();
        let spec =
            ResourceQuotaSpec { hard: Some(hard).filter(|hard| !hard.is_empty()), ..ResourceQuotaSpec::default() };
        Quota::from_resource_quota(namespace, NAME, spec.hard.is_some().then_some(&spec)?).ok()
    };
    by_namespace.into_iter().filter_map(quota).collect()
}

fn usual_name(name: &ResourceName) -> Option<&str> {
    match name.as_str().strip_prefix("count/") {
        Some(kind) => ["services", "persistentvolumeclaims"].contains(&kind).then_some(kind),
        None => Some(name.as_str()),
    }
}

/// The quota as a manifest, with its spec as written but for the values in `needed`.
pub fn resized(quota: &Quota, spec: Option<&Value>, needed: &ResourceList) -> Value {
    let mut hard = quota.hard().clone();
    needed.iter().for_each(|(name, amount)| hard.set(name, amount));
    let mut spec = spec.and_then(Value::as_object).cloned().unwrap_or_default();
    spec.insert("hard".into(), json!(hard));
    let (name, mut metadata) = (quota.name(), json!({"name": quota.name().name}));
    name.namespace.iter().for_each(|namespace| metadata["namespace"] = json!(namespace));
    json!({"apiVersion": name.kind.api_version(), "kind": name.kind, "metadata": metadata, "spec": spec})
}
