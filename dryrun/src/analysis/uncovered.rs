//! The workloads that no quota covers. Without a cluster to ask, nothing has been checked for them.

use indexmap::{IndexMap, IndexSet};

use super::Run;
use crate::finding::{Finding, Gap, Reason, Severity};
use crate::input::Body;
use crate::simulate::Expansion;

/// One finding for each namespace.
pub(super) fn list(run: &Run) -> Vec<Finding> {
    // A cluster shows that there is no quota, and `-o quota` is run to write the first.
    if run.baseline.snapshot().is_some() || run.options.size_for.is_some() {
        return Vec::new();
    }
    let mut by_namespace = IndexMap::<&str, Vec<&Expansion>>::new();
    for expansion in &run.release.objects {
        if needs_a_quota(run, expansion) && !is_covered(run, expansion) {
            by_namespace
                .entry(expansion.namespace())
                .or_default()
                .push(expansion);
        }
    }
    let findings = by_namespace.into_iter();
    findings
        .map(|(namespace, objects)| finding(run, namespace, &objects))
        .collect()
}

fn needs_a_quota(run: &Run, expansion: &Expansion) -> bool {
    match &expansion.pods {
        Some(pods) => !pods.is_asleep(),
        None if expansion.manifest.body.template().is_some() => true,
        None if run.has_checked_nothing
            && matches!(expansion.manifest.body, Body::VolumeClaim(_)) =>
        {
            true
        }
        // Its real namespace may be one whose quota would count it.
        None => run.may_be_misplaced(expansion.namespace()) && is_counted_elsewhere(run, expansion),
    }
}

fn is_counted_elsewhere(run: &Run, expansion: &Expansion) -> bool {
    let mut objects = expansion.objects();
    objects.any(|object| {
        run.quotas()
            .iter()
            .any(|it| it.quota.matches(&object.cost, &object.labels))
    })
}

/// A quota whose scopes or names leave the object out still shows what its namespace allows.
fn is_covered(run: &Run, expansion: &Expansion) -> bool {
    let selecting = run
        .quotas()
        .selecting(expansion.namespace(), expansion.labels());
    selecting.iter().any(|usage| {
        let selector = usage.quota.object_selector();
        expansion.labels().any(|labels| selector.matches(labels))
    })
}

fn finding(run: &Run, namespace: &str, objects: &[&Expansion]) -> Finding {
    let cure = cure(run, namespace);
    let mut names = IndexSet::new();
    let mut gaps = Vec::new();
    for Expansion { manifest, .. } in objects {
        if names.insert(manifest.source()) {
            let gap = Gap::new("ResourceQuota", manifest.source());
            gaps.push(gap.at(manifest.place.clone()).cured_by(&cure));
        }
    }
    let first = names.first().map(ToString::to_string).unwrap_or_default();
    let message = match names.len() {
        1 => format!("no quota applied to {first}; {cure}"),
        all => format!("no quota applied to {first} and {} more; {cure}", all - 1),
    };
    let place = gaps.first().and_then(|gap| gap.place.clone());
    let finding = Finding::new(Severity::Warning, Reason::NoQuota, place, message);
    gaps.into_iter().fold(finding, Finding::leaving_out)
}

fn cure(run: &Run, namespace: &str) -> String {
    let mut quotas = run.environment.quotas.values();
    if run.environment.quotas.is_empty() {
        return "add a ResourceQuota or a ClusterQuota to the input, use --live, or size one with -o quota".into();
    }
    if run.may_be_misplaced(namespace) {
        return "give the release's namespace with -n".into();
    }
    if quotas.any(|written| written.body.spans_namespaces()) {
        return format!(
            "check the labels that quotas select by, or add the quota of namespace {namespace}"
        );
    }
    format!("add the quota of namespace {namespace} to the input, or use --live")
}
