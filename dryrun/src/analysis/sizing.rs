//! Quotas sized for the input, for `-o quota`.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use k8s_openapi::api::core::v1::ResourceQuotaSpec;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as QuantityText;
use kquota_evaluators::{
    ChargeContext, Footprint, Quota, QuotaName, ResourceList, ResourceName, Shares,
};
use serde_json::{Value, json};

use super::Run;
use super::needs::Needs;
use crate::Level;
use crate::finding::{Finding, Reason, Severity};
use crate::input::Id;
use crate::simulate::{Environment, Grants, QuotaId, QuotaUsage, Quotas, Release};

/// The name of a quota made up for a namespace that has none.
const NAME: &str = "release";

/// For each namespace without a quota, one on everything that the input uses there.
pub(crate) fn proposed_quotas(release: &Release, environment: &Environment) -> Vec<Quota> {
    let no_grants = Grants::default();
    let written = Quotas::new(environment, &no_grants, &[]);
    let mut by_namespace = BTreeMap::<&str, Vec<&Footprint>>::new();
    for expansion in &release.objects {
        if !written.covers(expansion.namespace()) {
            by_namespace
                .entry(expansion.namespace())
                .or_default()
                .extend(expansion.objects());
        }
    }
    let context = environment.charge_context();
    by_namespace
        .iter()
        .filter_map(|(namespace, objects)| proposed_quota(namespace, objects, &context))
        .collect()
}

/// It leaves out a limit that some container does not set, since that pod would be refused, and
/// counts other than of pods, Services and claims, since tools such as Helm add objects of their
/// own.
fn proposed_quota(
    namespace: &str,
    objects: &[&Footprint],
    context: &ChargeContext,
) -> Option<Quota> {
    let version = context.version;
    let mut used = ResourceList::default();
    for object in objects {
        used.raise_to(&context.amounts(&object.cost));
    }
    let mut hard = BTreeMap::new();
    for (name, amount) in used.iter() {
        let would_refuse = is_limit(name) && objects.iter().any(|object| object.leaves_out(name));
        if amount.is_positive()
            && !would_refuse
            && !name.counted_on(version).is_empty()
            && let Some(name) = usual_name(name)
        {
            hard.insert(name.to_owned(), QuantityText("0".into()));
        }
    }
    if hard.is_empty() {
        return None;
    }
    let spec = ResourceQuotaSpec {
        hard: Some(hard),
        ..ResourceQuotaSpec::default()
    };
    Quota::from_resource_quota(namespace, NAME, &spec, version).ok()
}

/// Every quota, written or proposed, with the values of one level, and the LimitRanges that those
/// need.
pub(super) fn manifests(run: &Run, needs: &Needs, level: Level) -> Vec<Value> {
    let mut manifests = IndexMap::<(Option<&Id>, Option<QuotaId>), Value>::new();
    for usage in applied(run).filter(|usage| !is_only_viewed(run, usage)) {
        // One custom resource can hold several quotas.
        let key = match usage.written {
            Some(written) if written.body.foreign.is_some() => {
                (Some(written.manifest.source()), None)
            }
            _ => (None, Some(usage.id)),
        };
        let manifest = manifests.entry(key).or_insert_with(|| as_written(usage));
        resize(&mut manifest["spec"], usage, needs, level);
        let surge = &needs.of(usage.id).surge;
        if run.options.sizes_surge && usage.is_cluster_quota() && !surge.is_empty() {
            set(&mut manifest["spec"], &["surge"], json!(surge));
        }
    }
    manifests.into_values().chain(zero_defaults(run)).collect()
}

/// A warning for each quota that [`manifests`] leaves out, or can give no surge.
pub(super) fn left_out(run: &Run) -> Vec<Finding> {
    let warning = |usage: &QuotaUsage| {
        let message = format!(
            "{} is not printed, since an AppliedClusterQuota shows only a part of its spec; \
             add its manifest to the input to size it",
            usage.quota.name()
        );
        Finding::new(Severity::Warning, Reason::NotCounted, None, message)
    };
    let viewed = applied(run).filter(|usage| is_only_viewed(run, usage));
    let no_surge = |usage: &QuotaUsage| {
        let message = format!(
            "{} gets no surge, since only a ClusterQuota has one; use --level rollout to size it for \
             rollouts",
            usage.quota.name()
        );
        Finding::new(Severity::Warning, Reason::RolloutStuck, None, message)
    };
    let lacks_surge = |usage: &&QuotaUsage| {
        run.options.sizes_surge
            && run.options.size_for == Some(Level::Steady)
            && !usage.is_cluster_quota()
    };
    let without_surge = applied(run).filter(lacks_surge).map(no_surge);
    viewed.map(warning).chain(without_surge).collect()
}

fn applied<'r>(run: &'r Run) -> impl Iterator<Item = &'r QuotaUsage<'r>> {
    run.quotas().wholes().filter(|usage| run.applies(usage.id))
}

/// Applying what a view shows of a quota would take all its other namespaces out of it.
fn is_only_viewed(run: &Run, usage: &QuotaUsage) -> bool {
    let stored = usage.written.filter(|it| it.manifest.place.is_none());
    let known = stored.zip(run.environment.snapshot);
    known.is_some_and(|(stored, snapshot)| snapshot.is_from_views(stored.body))
}

/// A quota on requests refuses a pod in which any container has none, however large the quota is.
/// For each namespace where that would happen, a LimitRange that defaults the request to zero,
/// which changes no charge.
fn zero_defaults(run: &Run) -> Vec<Value> {
    let mut missing = BTreeMap::<&str, BTreeMap<String, &str>>::new();
    for expansion in &run.release.objects {
        let namespace = expansion.namespace();
        for name in expansion
            .objects()
            .flat_map(|object| missing_requests(run.quotas(), namespace, object))
        {
            missing
                .entry(namespace)
                .or_default()
                .insert(name.as_str().replace("requests.", ""), "0");
        }
    }
    let limit_range = |(namespace, zeros)| {
        let metadata = json!({"name": NAME, "namespace": namespace});
        let spec = json!({"limits": [{"type": "Container", "defaultRequest": zeros}]});
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": spec})
    };
    missing.into_iter().map(limit_range).collect()
}

fn missing_requests(quotas: &Quotas, namespace: &str, object: &Footprint) -> Vec<ResourceName> {
    let mut names = Vec::new();
    let selecting = quotas.selecting(namespace, [&object.labels]);
    for demand in quotas.demands(selecting.into_iter(), namespace, object, None) {
        let missing = demand.unspecified().cloned();
        names.extend(missing.filter(|name| !is_limit(name)));
    }
    names
}

fn is_limit(name: &ResourceName) -> bool {
    name.as_str().starts_with("limits.")
}

fn usual_name(name: &ResourceName) -> Option<&str> {
    match name.as_str().strip_prefix("count/") {
        Some(kind) => ["services", "persistentvolumeclaims"]
            .contains(&kind)
            .then_some(kind),
        None => Some(name.as_str()),
    }
}

/// The limits with the values in `needed`, but none below the `floor`, which could not be applied.
fn sized(limits: &ResourceList, needed: &ResourceList, floor: &ResourceList) -> ResourceList {
    limits.map(|name, limit| needed.get(name).unwrap_or(limit).max(floor.amount(name)))
}

/// The caps of the members in play, by their path. The default cap must do for each that has it.
fn sized_caps<'n>(
    whole: &QuotaUsage,
    needs: &'n Needs,
    level: Level,
) -> BTreeMap<Vec<&'n str>, ResourceList> {
    let mut caps = BTreeMap::<_, ResourceList>::new();
    let parts = needs.quotas.parts_of(whole);
    for part in parts.filter(|part| !part.hard().is_empty()) {
        let cap = sized(
            part.hard(),
            needs.of(part.id).needed.at(level),
            part.floor(),
        );
        let field = caps.entry(part.path()).or_default();
        field.raise_to(&cap);
        // Members that are not in play have it too, so it is never lowered.
        if part.has_default_cap() {
            field.raise_to(part.hard());
        }
    }
    caps
}

/// The quota as a manifest, with only its name and its spec.
fn as_written(usage: &QuotaUsage) -> Value {
    let QuotaName {
        kind,
        namespace,
        name,
    } = usage.quota.name();
    let spec = usage.written.map(|written| &written.body.spec);
    let mut manifest = json!({"apiVersion": kind.api_version(), "kind": kind, "metadata": {"name": name}, "spec": spec});
    let mut namespace = namespace.as_deref();
    if let Some(written) = usage.written
        && let Some(foreign) = &written.body.foreign
    {
        let source = written.manifest.source();
        manifest["apiVersion"] = json!(foreign.api_version);
        manifest["kind"] = json!(source.kind);
        namespace = source.namespace.as_deref();
    }
    if let Some(namespace) = namespace {
        manifest["metadata"]["namespace"] = json!(namespace);
    }
    manifest
}

/// Gives the quota's limits in its `spec` the values of one level.
fn resize(spec: &mut Value, usage: &QuotaUsage, needs: &Needs, level: Level) {
    let floors = usage
        .quota
        .shares()
        .map_or(ResourceList::none(), Shares::floors);
    let hard = sized(usage.hard(), needs.of(usage.id).needed.at(level), floors);
    let caps = sized_caps(usage, needs, level);
    let Some(foreign) = usage.written.and_then(|it| it.body.foreign.as_ref()) else {
        for (path, cap) in caps {
            set(spec, &path, json!(cap));
        }
        return set(spec, &["hard"], json!(hard));
    };
    // A foreign quota has one list of limits: for all its namespaces together, or for each.
    let limits = match usage.quota.shares() {
        Some(_) => caps.into_values().next(),
        None => Some(hard),
    };
    if let Some(limits) = limits {
        set(spec, &foreign.hard_at, json!(limits));
    }
}

/// Sets the field at the end of `path`, and makes a mapping of each that is missing on the way. A
/// number in the path picks an item of a list.
fn set(field: &mut Value, path: &[impl AsRef<str>], value: Value) {
    let Some((key, rest)) = path.split_first() else {
        *field = value;
        return;
    };
    let index = key.as_ref().parse::<usize>().ok();
    if let Some(item) = index.and_then(|index| field.get_mut(index)) {
        return set(item, rest, value);
    }
    if !field.is_object() {
        *field = json!({});
    }
    set(&mut field[key.as_ref()], rest, value);
}
