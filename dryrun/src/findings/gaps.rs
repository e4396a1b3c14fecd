//! What the check could not count, so that a pass is not taken for more than it is.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use kquota_evaluators::QuotaKind;

use super::Run;
use crate::manifest::{Body, Manifest};
use crate::report::{Finding, ObjectReport, Severity};
use crate::workload::{Controller, injection};
use crate::{Baseline, kinds};

pub fn list(run: &Run, objects: &[ObjectReport], findings: &mut Vec<Finding>) {
    let books = &run.cluster.books.books[..run.policy.quotas.len()];
    if !books.iter().any(|book| book.applied) && run.options.size_for.is_none() {
        let cure = match books {
            [] => "add a ResourceQuota or a ClusterQuota to the input, use --live, or size one with -o quota",
            _ => "check that the quotas and the objects are in the same namespace (-n)",
        };
        findings.push(Finding::new(
            Severity::Warning,
            "NoQuota",
            None,
            format!("no quota applied to any object; {cure}"),
        ));
    }
    let mut note = |about: Option<&Manifest>, message: String| {
        findings.push(Finding::new(
            Severity::Note,
            "NotCounted",
            about.and_then(|manifest| manifest.place.clone()),
            message,
        ));
    };
    of_objects(run, objects, &mut note);
    of_namespaces(run, &mut note);
    if run.generated > 0 {
        note(
            None,
            format!(
                "{} objects that a controller makes from another object in the input are counted once, through their owner",
                run.generated
            ),
        );
    }
    match run.baseline {
        Baseline::Empty => {}
        Baseline::Live(snapshot) => {
            let reasons: BTreeMap<_, _> = snapshot.unreadable.iter().map(|(kind, reason)| (kind, reason)).collect();
            reasons.iter().for_each(|(kind, reason)| {
                note(None, format!("the cluster's {kind} are not taken into account: {reason}"))
            });
        }
        Baseline::Previous(previous) => {
            let kept: HashSet<_> = run.input.manifests.iter().map(|manifest| &manifest.id).collect();
            for manifest in previous
                .manifests
                .iter()
                .filter(|old| !old.body.is_policy() && old.owner.is_none() && !kept.contains(&old.id))
            {
                note(
                    Some(manifest),
                    format!("{} is not in the new release; it stays charged until it is deleted", manifest.id),
                );
            }
        }
    }
}

fn of_objects(run: &Run, objects: &[ObjectReport], note: &mut impl FnMut(Option<&Manifest>, String)) {
    let mut custom_kinds = BTreeSet::new();
    let workloads: HashSet<_> =
        run.plans.iter().filter(|plan| plan.pods.is_some()).map(|plan| &plan.manifest.id).collect();
    for (plan, object) in run.plans.iter().zip(objects).filter(|(_, object)| object.allowed) {
        let Manifest { id, body, .. } = plan.manifest;
        let mut note = |message: String| note(Some(plan.manifest), format!("{id}: {message}"));
        match body {
            Body::Workload(workload)
                if matches!(workload.controller, Controller::DaemonSet { .. }) && object.pods.is_none() =>
            {
                note("its pods are not counted; give the number of nodes with --nodes".into());
            }
            Body::Workload(workload) if matches!(workload.controller, Controller::Deployment { paused: true }) => {
                note("it is paused, so its new pods are not counted".into());
            }
            Body::Autoscaler { target, .. } if !workloads.contains(target) => {
                note(format!("the pods that it adds are not counted; add {target} to the input"));
            }
            Body::Other
                if kinds::builtin(&id.group, &id.kind).is_none() && custom_kinds.insert((&id.group, &id.kind)) =>
            {
                note(format!("a custom resource; any pods that an operator makes for a {} are not counted", id.kind));
            }
            _ => {}
        }
        let Some(template) = plan.template() else { continue };
        template.injection.iter().for_each(|mark| note(format!("sidecars injected because of {mark} are not counted")));
        for name in
            template.device_claims.iter().filter(|name| run.policy.claim_template(id.namespace(), name).is_none())
        {
            note(format!("its devices are not counted; add ResourceClaimTemplate {name} to the input"));
        }
    }
}

fn of_namespaces(run: &Run, note: &mut impl FnMut(Option<&Manifest>, String)) {
    let cluster_quotas =
        || run.policy.quotas.values().filter(|source| source.quota.name().kind == QuotaKind::ClusterQuota);
    let selects_by_label =
        cluster_quotas().any(|source| source.quota.namespace_selector().is_some_and(|s| !s.matches_everything()));
    for (name, labels) in &run.policy.namespaces {
        match labels.map(|labels| injection(labels.iter())) {
            Some(Some(mark)) => {
                note(None, format!("namespace {name}: sidecars injected because of {mark} are not counted"))
            }
            None if selects_by_label => {
                note(
                    None,
                    format!(
                        "namespace {name}: its labels are unknown, so a ClusterQuota may miss it; add its Namespace to the input"
                    ),
                );
            }
            _ => {}
        }
    }
    for source in
        cluster_quotas().filter(|source| source.manifest.place.is_some() && matches!(run.baseline, Baseline::Live(_)))
    {
        note(
            Some(source.manifest),
            format!("{}: where it has no status yet, only the input's namespaces are counted", source.quota.name()),
        );
    }
}
