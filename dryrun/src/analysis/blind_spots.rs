//! What the check could not see in the input, so that a pass is not taken for more than it is.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use kquota_evaluators::{GroupResource, Limit, Quantity, cost};
use kquota_model::{Controller, Workload};

use super::Run;
use super::notes::note;
use crate::Baseline;
use crate::finding::{Finding, Reason, Subject};
use crate::input::{Body, Event, Id, Manifest};
use crate::model::{Applied, Doubt, Expansion};

pub(super) fn list(run: &Run) -> Vec<Finding> {
    let mut findings = in_objects(run);
    findings.extend(in_custom_resources(run));
    findings.extend(in_selectors(run));
    findings.extend(in_ignored_status(run));
    findings.extend(in_changed_claims(run));
    if let Baseline::Previous(previous) = run.baseline {
        let unseen = previous
            .findings
            .iter()
            .filter(|finding| finding.reason == Reason::Skipped);
        for file in unseen.flat_map(|finding| &finding.uncounted) {
            let why =
                "it is not counted in the previous release; give the output of kustomize build";
            findings.push(Finding::uncounted(&file.what, None, why));
        }
    }
    findings
}

fn gap(manifest: &Manifest, why: &str) -> Finding {
    Finding::uncounted(manifest.source(), manifest.place.clone(), why)
}

fn admitted<'r>(run: &'r Run) -> impl Iterator<Item = &'r Applied<'r>> {
    run.actual
        .applied
        .iter()
        .filter(|applied| applied.rejection.is_none())
}

fn in_objects(run: &Run) -> Vec<Finding> {
    let manifests = run
        .release
        .objects
        .iter()
        .map(|expansion| expansion.manifest);
    let workloads = manifests.filter(|manifest| manifest.body.workload().is_some());
    let resizable: HashSet<_> = workloads.clone().map(Manifest::source).collect();
    let scalable: HashSet<_> = workloads.map(|manifest| &manifest.id).collect();

    let mut findings = Vec::new();
    // The parts of a custom resource are often alike.
    let mut said = HashSet::new();
    for applied in admitted(run) {
        let manifest = applied.expansion.manifest;
        let mut reasons = in_pods(run, applied);
        reasons.extend(in_hook(run, applied).map(String::from));
        reasons.extend(in_device_classes(run, applied.expansion));
        match &manifest.body {
            Body::Autoscaler { target, .. } if !scalable.contains(target) => {
                reasons.push(format!(
                    "the pods that it adds are not counted; add {target} to the input"
                ));
            }
            Body::VerticalAutoscaler { target, .. }
                if !scalable.contains(target) && !resizable.contains(target) =>
            {
                reasons.push(format!(
                    "what it adds to pods is not counted; add {target} to the input"
                ));
            }
            Body::Unseen(kinds) => {
                let limited = kinds.iter().filter(|kind| is_limited(run, manifest, kind));
                reasons.extend(
                    limited
                        .map(|kind| format!("the {kind} that its operator makes are not counted")),
                );
            }
            _ => {}
        }
        for why in reasons {
            if said.insert((applied.expansion.source_position(), why.clone())) {
                findings.push(gap(manifest, &why));
            }
        }
    }
    findings
}

fn is_limited(run: &Run, beside: &Manifest, kind: &GroupResource) -> bool {
    let mut covering = run.quotas().covering(beside.id.namespace());
    covering.any(|usage| usage.quota.limits().iter().any(|limit| limit.kind == *kind))
}

/// Only its class says under which extended resource a claim's devices are charged.
fn in_device_classes(run: &Run, expansion: &Expansion) -> Option<String> {
    let classes = run.environment.defaults.device_classes();
    let mut objects = expansion.objects();
    let class = objects.find_map(|object| classes.missing_for(&object.cost))?;
    let covering = run.quotas().covering(expansion.namespace());
    let mut limits = covering.flat_map(|usage| usage.quota.limits());
    let Limit { name, .. } = limits.find(|limit| limit.needs_device_classes())?;
    Some(format!(
        "its devices may count towards {name}; add DeviceClass {class} to the input"
    ))
}

fn in_hook(run: &Run, applied: &Applied) -> Option<&'static str> {
    let manifest = applied.expansion.manifest;
    let hook = manifest.delivery.hook.as_ref()?;
    let may_be_upgrade = run.release.helm.iter().any(|helm| helm.may_be_installed);
    let piles_up = || {
        let ended = applied.record.map(|id| run.actual.cluster.record(id));
        let mut covering = run.quotas().covering(manifest.id.namespace());
        manifest.generated_name
            && ended.is_some_and(|left| covering.any(|usage| !left.share(usage).is_empty()))
    };
    if hook.is_disputed {
        Some(
            "Helm and Argo CD run this hook in different phases; say which applies it with --deployer",
        )
    } else if applied.is_dormant && may_be_upgrade && run.release.event == Event::Install {
        Some(
            "it is not counted, but runs if this upgrades one of the namespace's Helm releases; label the objects with app.kubernetes.io/instance",
        )
    } else if piles_up() {
        Some("each run leaves one more of it behind, which is not counted; delete it on success")
    } else {
        None
    }
}

fn in_pods(run: &Run, applied: &Applied) -> Vec<String> {
    let expansion = applied.expansion;
    let Some(template) = expansion.manifest.body.template() else {
        return Vec::new();
    };
    let mut reasons = Vec::new();
    if let Some(pods) = &expansion.pods {
        if pods.is_asleep() {
            return reasons;
        }
        let is_daemon_set = pods.workload().controller() == Controller::DaemonSet;
        if is_daemon_set && applied.pods.is_none() && !applied.is_dormant {
            reasons.push("its pods are not counted; give the number of nodes with --nodes".into());
        }
    }
    for doubt in &expansion.doubts {
        if let Doubt::Uncounted(why) = doubt {
            reasons.push(why.clone());
        }
    }
    for name in template.device_claims() {
        if run
            .environment
            .defaults
            .claim_template(expansion.namespace(), name)
            .is_none()
        {
            reasons.push(format!(
                "its devices are not counted; add ResourceClaimTemplate {name} to the input"
            ));
        }
    }
    reasons
}

/// One finding for each kind, however many objects it has.
fn in_custom_resources(run: &Run) -> Vec<Finding> {
    let mut by_kind = IndexMap::new();
    let manifests = admitted(run).map(|applied| applied.expansion.manifest);
    for manifest in manifests.filter(|manifest| matches!(manifest.body, Body::Opaque)) {
        let id = &manifest.id;
        let Some(first): Option<&mut Finding> = by_kind.get_mut(&id.group_kind()) else {
            let why = format!(
                "a custom resource; any pods that an operator makes for a {} are not counted; \
                 describe the kind with --rules",
                id.kind
            );
            by_kind.insert(id.group_kind(), gap(manifest, &why));
            continue;
        };
        first.uncounted.push(Subject {
            what: id.to_string(),
            place: manifest.place.clone(),
        });
    }
    by_kind.into_values().collect()
}

/// Labels that a quota selects by, and whose values are not known.
fn in_selectors(run: &Run) -> Vec<Finding> {
    let quotas = || run.environment.quotas.values();
    let mut findings = Vec::new();
    if quotas().any(|written| written.body.selects_namespaces()) {
        let stored = run
            .release
            .objects
            .iter()
            .filter(|expansion| expansion.own.is_some());
        let namespaces: BTreeSet<_> = stored.map(Expansion::namespace).collect();
        for name in namespaces {
            if let Some(None) = run.environment.namespaces.get(name) {
                let why = "its labels are unknown, so a ClusterQuota may miss it; add its Namespace to the input";
                findings.push(Finding::uncounted(format!("namespace {name}"), None, why));
            }
        }
    }
    if run.release.objects.is_empty() {
        return findings;
    }
    for written in quotas() {
        let mut requirements = written.body.quota.object_selector().requirements();
        let varying = requirements.find(|requirement| {
            requirement.values.is_some()
                && Workload::VARYING_LABELS.contains(&requirement.key.as_str())
        });
        if let Some(requirement) = varying {
            let why = format!(
                "it selects by the value of {}, which only the cluster knows",
                requirement.key
            );
            findings.push(gap(written.manifest, &why));
        }
    }
    findings
}

/// The usage in a saved quota may be of other objects than the input's.
fn in_ignored_status(run: &Run) -> Vec<Finding> {
    if !matches!(run.baseline, Baseline::Empty) {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for usage in run.unlimited.cluster.quotas.wholes() {
        let Some(written) = usage.written else {
            continue;
        };
        let saved = &written.body.used;
        if !saved.iter().any(|(_, amount)| amount.is_positive()) {
            continue;
        }
        let why = "its status.used is ignored, and only the input is counted; use --live to add what the cluster holds";
        let manifest = written.manifest;
        let ignored = note(manifest.place.clone(), format!("{}: {why}", manifest.id));
        findings.push(if usage.used.covers(saved) {
            ignored
        } else {
            ignored.leaving_out(format!("the status of {}", manifest.id))
        });
    }
    findings
}

fn in_changed_claims(run: &Run) -> Vec<Finding> {
    // Where a rule makes a stored workload too, the rule's comes later, and is the one to compare.
    let before: HashMap<&Id, _> = run
        .baseline
        .manifests()
        .into_iter()
        .map(|old| (&old.id, old))
        .collect();
    let mut findings = Vec::new();
    for new in &run.input.manifests {
        if before
            .get(&new.id)
            .is_none_or(|old| claim_sizes(old) == claim_sizes(new))
        {
            continue;
        }
        findings.push(if new.ruled.is_some() {
            gap(
                new,
                "its claims change, and those that exist are counted at their old size",
            )
        } else {
            let why =
                "which the API server refuses in an update; the claims that exist keep their size";
            gap(new, &format!("its volumeClaimTemplates change, {why}"))
        });
    }
    findings
}

/// The name and the size of each of a StatefulSet's claim templates.
fn claim_sizes(manifest: &Manifest) -> Vec<(Option<&str>, Option<Quantity>)> {
    let claims = manifest
        .body
        .workload()
        .map_or(&[][..], Workload::claim_templates);
    let size = |claim| {
        let footprint = cost::volume_claim(claim).ok()?;
        Some(footprint.cost.amounts().amount(&"requests.storage".into()))
    };
    claims
        .iter()
        .map(|claim| (claim.metadata.name.as_deref(), size(claim)))
        .collect()
}
