//! Quotas sized for the input, for `-o quota`.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ResourceQuotaSpec;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use kquota_evaluators::{Footprint, Quota, Refusal, ResourceList, ResourceName, demands};
use serde_json::{Value, json};

use crate::model::cluster::Books;
use crate::model::plan::Plan;

/// The name of a quota made up for a namespace that has none.
const NAME: &str = "release";

/// For each namespace without a quota, one on everything that the input uses there.
///
/// It leaves out a limit that some container does not set, since that pod would be refused, and counts other than
/// of pods, Services and claims, since tools such as Helm add objects of their own.
pub fn stand_ins(plans: &[Plan], has_quota: impl Fn(&str) -> bool) -> Vec<Quota> {
    let mut by_namespace = BTreeMap::<&str, Vec<&Footprint>>::new();
    for plan in plans.iter().filter(|plan| !has_quota(plan.manifest.id.namespace())) {
        by_namespace.entry(plan.manifest.id.namespace()).or_default().extend(objects(plan));
    }
    let quota = |(namespace, objects): (&str, Vec<&Footprint>)| {
        let names: BTreeSet<_> = objects
            .iter()
            .flat_map(|object| object.cost.amounts().iter())
            .filter(|(_, amount)| amount.is_positive())
            .map(|(name, _)| name)
            .collect();
        let specified =
            names.into_iter().filter(|name| !(is_limit(name) && objects.iter().any(|object| object.leaves_out(name))));
        let hard: BTreeMap<_, _> =
            specified.filter_map(usual_name).map(|name| (name.to_owned(), QuantityText("0".into()))).collect();
        let spec =
            ResourceQuotaSpec { hard: Some(hard).filter(|hard| !hard.is_empty()), ..ResourceQuotaSpec::default() };
        Quota::from_resource_quota(namespace, NAME, spec.hard.is_some().then_some(&spec)?).ok()
    };
    by_namespace.into_iter().filter_map(quota).collect()
}

/// One of each object that applying a manifest makes.
fn objects<'a>(plan: &'a Plan) -> impl Iterator<Item = &'a Footprint> {
    let made = plan.pods.iter().flat_map(|pods| pods.claims.iter().map(|(_, claim)| claim).chain([&pods.pod]));
    let candidates = plan.own.iter().map(|(_, own)| own).chain(made).chain(plan.followers.iter().flatten());
    candidates.filter_map(|object| object.as_deref().ok())
}

/// A quota on requests refuses a pod in which any container has none, however large the quota is. For each namespace
/// where that would happen, a LimitRange that defaults the request to zero, which changes no charge.
pub fn zero_defaults(plans: &[Plan], books: &Books) -> Vec<Value> {
    let mut missing = BTreeMap::<&str, BTreeMap<String, &str>>::new();
    for (namespace, object) in
        plans.iter().flat_map(|plan| objects(plan).map(|object| (plan.manifest.id.namespace(), object)))
    {
        for demand in demands(books.covering(namespace).map(|(index, book)| (index, book.quota)), object, None) {
            let Some(Refusal::MustSpecify { missing: names, .. }) = demand.unspecified else { continue };
            for (name, _) in names.iter().filter(|(name, _)| !is_limit(name)) {
                missing.entry(namespace).or_default().insert(name.as_str().replace("requests.", ""), "0");
            }
        }
    }
    let limit_range = |(namespace, zeros)| {
        let spec = json!({"limits": [{"type": "Container", "defaultRequest": zeros}]});
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": NAME, "namespace": namespace}, "spec": spec})
    };
    missing.into_iter().map(limit_range).collect()
}

fn is_limit(name: &ResourceName) -> bool {
    name.as_str().starts_with("limits.")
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
