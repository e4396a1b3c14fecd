//! What the check could not count, so that a pass is not taken for more than it is.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use kquota_evaluators::{Quantity, QuotaKind, cost};

use super::Run;
use crate::finding::{Finding, Reason, Severity};
use crate::input::kinds;
use crate::input::manifest::{Body, Manifest};
use crate::model::workload::{Controller, injection};
use crate::options::Level;
use crate::report::ObjectReport;
use crate::{Baseline, Snapshot};

pub fn list(run: &Run, objects: &[ObjectReport], findings: &mut Vec<Finding>) {
    let books = &run.cluster.books.books[..run.policy.quotas.len()];
    let applied = books.iter().any(|book| book.applied);
    // What is rejected on the way never reaches a quota.
    let rejected = !books.is_empty() && findings.iter().any(|finding| finding.severity == Severity::Error);
    if !applied && !rejected && run.options.size_for.is_none() {
        let cure = match books {
            [] => "add a ResourceQuota or a ClusterQuota to the input, use --live, or size one with -o quota",
            _ => "check that the quotas and the objects are in the same namespace (-n)",
        };
        findings.push(Finding::new(
            Severity::Warning,
            Reason::NoQuota,
            None,
            format!("no quota applied to any object; {cure}"),
        ));
    }
    if let Baseline::Live(Snapshot { staleness: Some(reason), .. }) = run.baseline {
        findings.push(Finding::new(Severity::Warning, Reason::StaleUsage, None, reason.clone()));
    }
    let mut note = |about: Option<&Manifest>, message: String| {
        findings.push(Finding::new(
            Severity::Note,
            Reason::NotCounted,
            about.and_then(|manifest| manifest.place.clone()),
            message,
        ));
    };
    of_objects(run, objects, &mut note);
    of_namespaces(run, &mut note);
    if applied {
        let namespaces =
            run.plans.iter().filter(|plan| plan.template().is_some()).map(|plan| plan.manifest.id.namespace());
        for name in namespaces.filter(|name| run.cluster.books.covering(name).next().is_none()).collect::<BTreeSet<_>>()
        {
            note(None, format!("namespace {name}: no quota covers it, so its pods were not checked against any"));
        }
    }
    let namespaces: BTreeSet<_> = run.plans.iter().map(|plan| plan.manifest.id.namespace()).collect();
    for name in namespaces.into_iter().filter(|name| run.cluster.books.only_counts(name)) {
        note(None, format!("namespace {name}: kquota exempts it, so ClusterQuotas count its objects and refuse none"));
    }
    if run.generated > 0 {
        note(
            None,
            format!(
                "{} objects that a controller makes from another object in the input are counted once, through their owner",
                run.generated
            ),
        );
    }
    of_baseline(run, &mut note);
}

fn of_baseline(run: &Run, note: &mut impl FnMut(Option<&Manifest>, String)) {
    let running: Vec<&Manifest> = match run.baseline {
        Baseline::Empty => {
            for manifest in &run.input.manifests {
                if matches!(&manifest.body, Body::Quota { used, .. } if used.iter().any(|(_, amount)| amount.is_positive()))
                {
                    let cure = "only the input is counted; use --live to add what the cluster holds";
                    note(Some(manifest), format!("{}: its status.used is ignored, and {cure}", manifest.id));
                }
            }
            return;
        }
        Baseline::Live(snapshot) => {
            let reasons: BTreeMap<_, _> = snapshot.unreadable.iter().map(|(kind, reason)| (kind, reason)).collect();
            reasons.iter().for_each(|(kind, reason)| {
                note(None, format!("the cluster's {kind} are not taken into account: {reason}"))
            });
            snapshot.stored.iter().map(|stored| &stored.manifest).collect()
        }
        Baseline::Previous(previous) => previous.manifests.iter().collect(),
    };
    let next: HashMap<_, _> = run.input.manifests.iter().map(|manifest| (&manifest.id, manifest)).collect();
    for old in running {
        match next.get(&old.id) {
            Some(new) if claim_sizes(new) != claim_sizes(old) => {
                let why = "which the API server refuses in an update; the claims that exist keep their size";
                note(Some(new), format!("{}: its volumeClaimTemplates change, {why}", new.id));
            }
            None if old.place.is_some() && !old.body.is_policy() && old.owner.is_none() => {
                note(Some(old), format!("{} is not in the new release; it stays charged until it is deleted", old.id));
            }
            _ => {}
        }
    }
}

/// The name and the size of each of a StatefulSet's claim templates.
fn claim_sizes(manifest: &Manifest) -> Vec<(Option<&str>, Option<Quantity>)> {
    let Body::Workload(workload) = &manifest.body else { return Vec::new() };
    let Controller::StatefulSet { claims, .. } = &workload.controller else { return Vec::new() };
    let size = |claim| Some(cost::volume_claim(claim).ok()?.cost.amounts().amount(&"requests.storage".into()));
    claims.iter().map(|claim| (claim.metadata.name.as_deref(), size(claim))).collect()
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
                note("it is paused, so a rollout of its template is not counted".into());
            }
            Body::Workload(workload)
                if matches!(workload.controller, Controller::CronJob)
                    && run.options.size_for.is_some_and(|level| level != Level::Worst) =>
            {
                note("its runs are not in this quota; use --level worst".into());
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
