//! What the check could not see in the input, so that a pass is not taken for more than it is.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use kquota_evaluators::{GroupResource, Limit, Quantity, cost};
use kquota_workloads::{Controller, Workload};

use super::notes::note;
use super::{Run, reach};
use crate::Baseline;
use crate::finding::{Finding, Gap, Reason};
use crate::input::{Body, Caveat, Event, Id, Manifest, Reach};
use crate::simulate::{Applied, Doubt, Expansion};

pub(super) fn list(run: &Run) -> Vec<Finding> {
    let mut findings = in_objects(run);
    findings.extend(in_custom_resources(run));
    findings.extend(in_namespaces(run));
    findings.extend(in_object_selectors(run));
    findings.extend(in_ignored_status(run));
    findings.extend(in_changed_claims(run));
    if let Baseline::Previous(previous) = run.baseline {
        let unseen = previous
            .findings
            .iter()
            .filter(|finding| finding.reason == Reason::Skipped);
        for file in unseen.flat_map(|finding| &finding.uncounted) {
            let gap =
                Gap::new(&file.kind, &file.what).cured_by("give the output of kustomize build");
            findings.push(gap.because("it is not counted in the previous release"));
        }
    }
    findings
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
    for applied in run.admitted() {
        let expansion = applied.expansion;
        let mut unseen = in_pods(run, applied);
        let missing = |why, target| Caveat::new(why, format!("add {target} to the input"));
        match &expansion.manifest.body {
            Body::Autoscaler { target, .. } if !scalable.contains(target) => {
                let caveat = missing("the pods that it adds are not counted", target);
                unseen.push((caveat, pods_and_claims()));
            }
            Body::VerticalAutoscaler { target, .. }
                if !scalable.contains(target) && !resizable.contains(target) =>
            {
                let caveat = missing("what it adds to pods is not counted", target);
                unseen.push((caveat, Reach::PodSizes));
            }
            _ => {}
        }
        unseen.retain(|(_, reach)| reach::matters(run, expansion, reach));

        let caveats = unseen.into_iter().map(|(caveat, _)| caveat);
        let caveats = caveats
            .chain(in_hook(run, applied))
            .chain(in_device_classes(run, expansion));
        for caveat in caveats {
            if said.insert((expansion.source_position(), caveat.clone())) {
                findings.push(expansion.manifest.uncounted(&caveat));
            }
        }
    }
    findings
}

fn pods_and_claims() -> Reach {
    let claims = [GroupResource::VOLUME_CLAIMS, GroupResource::RESOURCE_CLAIMS];
    Reach::Resources([GroupResource::PODS].into_iter().chain(claims).collect())
}

/// Only its class says under which extended resource a claim's devices are charged.
fn in_device_classes(run: &Run, expansion: &Expansion) -> Option<Caveat> {
    let classes = run.environment.defaults.device_classes();
    let mut objects = expansion.objects();
    let class = objects.find_map(|object| classes.missing_for(&object.cost))?;
    let covering = run.quotas().covering(expansion.namespace());
    let mut limits = covering.flat_map(|usage| usage.quota.limits());
    let Limit { name, .. } = limits.find(|limit| limit.needs_device_classes())?;
    Some(Caveat::new(
        format!("its devices may count towards {name}"),
        format!("add DeviceClass {class} to the input"),
    ))
}

fn in_hook(run: &Run, applied: &Applied) -> Option<Caveat> {
    let expansion = applied.expansion;
    let manifest = expansion.manifest;
    let hook = manifest.delivery.hook.as_ref()?;
    let covering = || run.quotas().covering(manifest.id.namespace());
    if covering().all(|usage| usage.charge_of_all(expansion.objects()).is_empty()) {
        return None;
    }
    let may_be_upgrade = run.release.helm.iter().any(|helm| helm.may_be_installed);
    let piles_up = || {
        let ended = applied.record.map(|id| run.actual.cluster.record(id));
        manifest.generated_name
            && ended.is_some_and(|left| covering().any(|usage| !left.charge_of(usage).is_empty()))
    };
    if hook.is_disputed {
        Some(Caveat::new(
            "Helm and Argo CD run this hook in different phases",
            "say which applies it with --deployer",
        ))
    } else if applied.is_dormant && may_be_upgrade && run.release.event == Event::Install {
        Some(Caveat::new(
            "it is not counted, but runs if this upgrades one of the namespace's Helm releases",
            "label the objects with app.kubernetes.io/instance",
        ))
    } else if piles_up() {
        Some(Caveat::new(
            "each run leaves one more of it behind, which is not counted",
            "delete it on success",
        ))
    } else {
        None
    }
}

fn in_pods(run: &Run, applied: &Applied) -> Vec<(Caveat, Reach)> {
    let expansion = applied.expansion;
    let mut unseen = Vec::new();
    let Some(template) = expansion.manifest.body.template() else {
        return unseen;
    };
    if let Some(pods) = &expansion.pods {
        if pods.is_asleep() {
            return unseen;
        }
        let is_daemon_set = pods.workload().controller() == Controller::DaemonSet;
        if is_daemon_set && applied.pods.is_none() && !applied.is_dormant {
            let caveat = Caveat::new(
                "its pods are not counted",
                "give the number of nodes with --nodes",
            );
            let objects = pods.pod().into_iter().chain(expansion.pod_claims.objects());
            let kinds = objects.map(|object| object.cost.resource().clone());
            unseen.push((caveat, Reach::Resources(kinds.collect())));
        }
    }
    for doubt in &expansion.doubts {
        if let Doubt::Uncounted(caveat) = doubt {
            unseen.push((caveat.clone(), Reach::PodSizes));
        }
    }
    let defaults = &run.environment.defaults;
    for name in template.device_claims() {
        if defaults
            .claim_template(expansion.namespace(), name)
            .is_none()
        {
            let cure = format!("add ResourceClaimTemplate {name} to the input");
            let caveat = Caveat::new("its devices are not counted", cure);
            unseen.push((
                caveat,
                Reach::Resources(vec![GroupResource::RESOURCE_CLAIMS]),
            ));
        }
    }
    unseen
}

/// One finding for each kind and reason, however many objects have it.
fn in_custom_resources(run: &Run) -> Vec<Finding> {
    let mut findings = IndexMap::<_, Finding>::new();
    let objects = run.admitted().map(|applied| applied.expansion);
    for (Expansion { manifest, .. }, unseen) in reach::unseen(run, objects) {
        let finding = manifest.uncounted(&unseen.caveat);
        let key = (manifest.source().group_kind(), &unseen.caveat);
        match findings.get_mut(&key) {
            Some(first) => first.uncounted.extend(finding.uncounted),
            None => _ = findings.insert(key, finding),
        }
    }
    findings.into_values().collect()
}

/// The namespaces whose labels are unknown, where that leaves open whether a quota counts an
/// object.
fn in_namespaces(run: &Run) -> Vec<Finding> {
    let mut kinds = BTreeMap::<&str, BTreeSet<&GroupResource>>::new();
    for expansion in &run.release.objects {
        let namespace = expansion.namespace();
        if let Some(None) = run.environment.namespaces.get(namespace) {
            let objects = expansion.objects().map(|object| object.cost.resource());
            kinds.entry(namespace).or_default().extend(objects);
        }
    }
    let mut findings = Vec::new();
    for (namespace, kinds) in kinds {
        let known = run.environment.marks_of(namespace).labels;
        let mut quotas = run.environment.quotas.values().map(|written| written.body);
        let is_open = quotas.any(|body| {
            let mut limits = body.quota.limits().iter();
            body.needs_more_than(&known) && limits.any(|limit| kinds.contains(&limit.resource))
        });
        if is_open {
            let gap = Gap::new("Namespace", format!("namespace {namespace}"));
            let gap = gap.cured_by("add its Namespace to the input");
            findings.push(gap.because("its labels are unknown, so a ClusterQuota may miss it"));
        }
    }
    findings
}

/// Labels that a quota selects objects by, and whose values are not known.
fn in_object_selectors(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    if run.release.objects.is_empty() {
        return findings;
    }
    for usage in run.quotas().wholes().filter(|usage| run.applies(usage.id)) {
        let mut requirements = usage.quota.object_selector().requirements();
        let varying = requirements.find(|requirement| {
            requirement.values.is_some()
                && Workload::VARYING_LABELS.contains(&requirement.key.as_str())
        });
        if let Some((requirement, written)) = varying.zip(usage.written) {
            let why = format!(
                "it selects by the value of {}, which only the cluster knows",
                requirement.key
            );
            findings.push(written.manifest.gap().because(&why));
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
        findings.push(if !usage.applied || usage.used.covers(saved) {
            ignored
        } else {
            let gap = Gap::new(&manifest.id.kind, format!("the status of {}", manifest.id));
            ignored.leaving_out(gap.at(manifest.place.clone()).cured_by("use --live"))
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
        let claims = Reach::Resources(vec![GroupResource::VOLUME_CLAIMS]);
        let why = match &new.ruled {
            Some(_) if !reach::matters_in(run, Some(new.id.namespace()), &claims) => continue,
            Some(_) => "its claims change, and those that exist are counted at their old size",
            None => {
                "its volumeClaimTemplates change, which the API server refuses in an update; \
                the claims that exist keep their size"
            }
        };
        findings.push(new.gap().because(why));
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
