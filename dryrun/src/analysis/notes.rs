//! What explains a result, and leaves a pass complete.

use std::collections::{BTreeSet, HashSet};

use kquota_workloads::{Controller, Pods, Template};

use super::Run;
use crate::finding::{Finding, Place, Reason, Severity};
use crate::simulate::Expansion;
use crate::{Baseline, Deployer, Level};

/// `found` is all that has been reported so far.
pub(super) fn list(run: &Run, found: &[Finding]) -> Vec<Finding> {
    let mut findings = Vec::from_iter(without_a_quota(run, found));
    findings.extend(on_the_tool(run));
    findings.extend(on_objects(run));
    findings.extend(on_dropped_fields(run));
    findings.extend(on_given_nodes(run));
    findings.extend(on_coverage(run));
    findings.extend(on_leftovers(run));
    findings
}

pub(super) fn note(place: Option<Place>, message: String) -> Finding {
    Finding::new(Severity::Note, Reason::NotCounted, place, message)
}

fn has_any_quota_applied(run: &Run) -> bool {
    run.quotas()
        .iter()
        .any(|usage| usage.written.is_some() && usage.applied)
}

/// For a run that is complete, although no quota counted anything.
fn without_a_quota(run: &Run, found: &[Finding]) -> Option<Finding> {
    let has_failed = found.iter().any(|it| it.severity == Severity::Error);
    let quotas = &run.environment.quotas;
    // What is rejected on the way never reaches a quota.
    let may_not_have_reached_one = !quotas.is_empty() && has_failed;
    let is_only_quotas = !quotas.is_empty() && run.release.objects.is_empty();
    if has_any_quota_applied(run)
        || may_not_have_reached_one
        || is_only_quotas
        || found.iter().any(|it| it.reason == Reason::NoQuota)
        || run.options.size_for.is_some()
    {
        return None;
    }
    let namespaces: BTreeSet<_> = run
        .release
        .objects
        .iter()
        .map(Expansion::namespace)
        .collect();
    let is_covered = namespaces.iter().any(|name| run.quotas().covers(name));
    let cause = match run.baseline {
        _ if is_covered => "the quotas of their namespace limit nothing that was counted",
        Baseline::Live(_) => "no quota that could be read covers their namespace",
        _ => "no quota in the input covers their namespace",
    };
    let message = format!("no quota applied to any object; {cause}");
    Some(Finding::new(
        Severity::Warning,
        Reason::NoQuota,
        None,
        message,
    ))
}

/// Helm's hooks run otherwise under Argo CD.
fn on_the_tool(run: &Run) -> Option<Finding> {
    let is_guessed = run.input.deployer.is_none() && run.release.tool == Deployer::ArgoCd;
    let mut deliveries = run
        .input
        .manifests
        .iter()
        .map(|manifest| &manifest.delivery);
    let has_helm_hook =
        deliveries.any(|own| own.hook.is_some() && own.is_from_chart && !own.is_for_argo);
    let message = "some objects have Argo CD's annotations, so Helm's hooks are taken in its order; otherwise use --deployer helm";
    (is_guessed && has_helm_hook).then(|| note(None, message.into()))
}

fn on_objects(run: &Run) -> Vec<Finding> {
    let is_sized_without_runs = run
        .options
        .size_for
        .is_some_and(|level| level != Level::Worst);
    let mut findings = Vec::new();
    for applied in run.admitted() {
        let manifest = applied.expansion.manifest;
        let message = match (&manifest.delivery.hook, manifest.body.workload()) {
            (Some(hook), _) if applied.is_dormant && !manifest.is_made() => {
                format!("a hook for {} does not run this time", hook.name)
            }
            (_, Some(own)) if own.controller() == Controller::CronJob && is_sized_without_runs => {
                "its runs are not in this quota; use --level worst".into()
            }
            (_, Some(own)) if own.is_paused() => {
                "it is paused, so a rollout of its template is not counted".into()
            }
            _ => continue,
        };
        findings.push(note(
            manifest.place.clone(),
            format!("{}: {message}", manifest.id),
        ));
    }
    findings
}

fn on_dropped_fields(run: &Run) -> Vec<Finding> {
    let version = run.environment.version;
    if version.has_pod_level_resources() {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for manifest in &run.input.manifests {
        if manifest
            .body
            .template()
            .is_some_and(Template::has_pod_level_resources)
        {
            let message = format!(
                "{}: its pod-level resources are not charged, since Kubernetes {version} drops them",
                manifest.id
            );
            findings.push(note(manifest.place.clone(), message));
        }
    }
    findings
}

/// A file may hold only some of a cluster's nodes.
fn on_given_nodes(run: &Run) -> Vec<Finding> {
    if run.environment.snapshot.is_some() {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for expansion in &run.release.objects {
        let pods = expansion.pods.as_ref();
        if pods.is_some_and(Pods::are_placed) {
            let manifest = expansion.manifest;
            let message = format!(
                "{}: the cluster is taken to have no Nodes but the {} in the input",
                manifest.id,
                run.environment.labelled_nodes.iter().count()
            );
            findings.push(note(manifest.place.clone(), message));
        }
    }
    findings
}

/// The objects that no quota was asked about.
fn on_coverage(run: &Run) -> Vec<Finding> {
    let objects = &run.release.objects;
    let mut messages = Vec::new();
    // Without `--live`, a workload that no quota covers is reported as uncounted instead.
    if has_any_quota_applied(run) && run.baseline.snapshot().is_some() {
        let with_pods = objects
            .iter()
            .filter(|expansion| expansion.manifest.body.template().is_some());
        let namespaces: BTreeSet<_> = with_pods.map(Expansion::namespace).collect();
        for name in namespaces
            .into_iter()
            .filter(|name| !run.quotas().covers(name))
        {
            messages.push(format!(
                "namespace {name}: no quota covers it, so its pods were not checked against any"
            ));
        }
    }
    let namespaces: BTreeSet<_> = objects.iter().map(Expansion::namespace).collect();
    for name in namespaces
        .into_iter()
        .filter(|name| run.quotas().only_counts(name))
    {
        messages.push(format!(
            "namespace {name}: kquota exempts it, so ClusterQuotas count its objects and refuse none"
        ));
    }
    let generated = run.release.generated;
    if generated > 0 {
        messages.push(format!(
            "{generated} objects that a controller makes from another object in the input are \
             counted once, through their owner"
        ));
    }
    messages
        .into_iter()
        .map(|message| note(None, message))
        .collect()
}

/// What only the previous release has.
fn on_leftovers(run: &Run) -> Vec<Finding> {
    let Baseline::Previous(previous) = run.baseline else {
        return Vec::new();
    };
    let kept: HashSet<_> = run
        .input
        .manifests
        .iter()
        .map(|manifest| &manifest.id)
        .collect();
    let mut findings = Vec::new();
    for old in previous
        .manifests
        .iter()
        .filter(|old| !kept.contains(&old.id))
    {
        let is_stored = run.actual.cluster.record_of(&old.id).is_some();
        let is_written = old.owner.is_none() && !old.is_made();
        if is_stored && is_written && !old.body.is_prerequisite() {
            let message = format!(
                "{} is not in the new release; it stays charged until it is deleted",
                old.id
            );
            findings.push(note(old.place.clone(), message));
        }
    }
    findings
}
