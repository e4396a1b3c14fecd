//! The mistakes in the quotas themselves, as `kubectl apply` would warn of them.

use std::collections::BTreeSet;

use kquota_evaluators::lint::{self, Inventory, Mistake};
use kquota_evaluators::{GroupResource, Member, Quota};

use super::Run;
use crate::finding::{Finding, Gap, Reason, Severity};
use crate::input::{Manifest, QuotaManifest, kinds};
use crate::simulate::QuotaUsage;

pub(super) fn list(run: &Run) -> Vec<Finding> {
    let inventory = inventory(run);
    let mut findings = Vec::new();
    for usage in run.quotas().wholes().filter(|usage| run.applies(usage.id)) {
        let Some(written) = usage.written else {
            continue;
        };
        let manifest = written.manifest;
        let mut mistakes = lint::limits(usage.quota, &inventory);
        if !usage.is_cluster_quota() {
            mistakes.retain(|mistake| !is_of_openshift(mistake));
        }

        // A stored quota's status tells of the rest, and is not the input's to mend.
        if usage.is_cluster_quota() && (manifest.place.is_some() || written.body.has_other_meters())
        {
            mistakes.extend(lint::rights(usage.quota, &inventory));
        }
        if usage.is_cluster_quota()
            && manifest.place.is_some()
            && let Some(members) = members(run, usage.quota)
        {
            mistakes.extend(lint::selectors(usage.quota, &members));
        }
        mistakes.extend(by_status(run, usage));
        findings.extend(mistakes.iter().map(|mistake| finding(manifest, mistake)));
    }
    if let Some(reason) = run
        .baseline
        .snapshot()
        .and_then(|it| it.unknown_rights.as_ref())
    {
        let why = format!("cannot tell whether it may count the kinds that are limited: {reason}");
        findings.push(Gap::new("ServiceAccount", "kquota's account").because(&why));
    }
    findings
}

/// What the usage in a quota's status leaves too little for, where nothing else of it can be read.
fn by_status(run: &Run, usage: &QuotaUsage) -> Vec<Mistake> {
    let given = usage
        .written
        .filter(|it| it.manifest.place.is_some() && !it.checks_all_workloads);
    let stored = given.and_then(|written| written.status());
    let is_led = |stored: &&QuotaManifest| {
        let snapshot = run.baseline.snapshot();
        snapshot.is_some_and(|snapshot| snapshot.is_read_by_name(stored))
    };
    let Some(stored) = stored.filter(is_led) else {
        return Vec::new();
    };
    lint::amounts(usage.quota, &stored.usage_by_member())
}

/// OpenShift's API server counts further names than Kubernetes does.
fn is_of_openshift(mistake: &Mistake) -> bool {
    matches!(mistake, Mistake::UnknownResource { name, .. } if name.as_str().starts_with("openshift.io/"))
}

pub(super) fn finding(quota: &Manifest, mistake: &Mistake) -> Finding {
    let (severity, reason) = match mistake {
        Mistake::Forbidden { .. } => (Severity::Error, Reason::MissingRight),
        Mistake::NoNamespace | Mistake::UnknownMember { .. } => {
            (Severity::Warning, Reason::NoNamespace)
        }
        Mistake::BelowUsage { .. } | Mistake::TooLittleForFloors { .. } => {
            (Severity::Warning, Reason::Short)
        }
        _ => (Severity::Warning, Reason::UnknownResource),
    };
    let message = format!("{}: {mistake}", quota.id);
    let finding = Finding::new(severity, reason, quota.place.clone(), message);
    match mistake {
        Mistake::Forbidden { resource: kind } => {
            finding.in_brief(format!("kquota may not list {kind}"))
        }
        _ => finding,
    }
}

/// What the cluster has, once the input has brought its own CRDs and classes.
fn inventory(run: &Run) -> Inventory {
    let snapshot = run.baseline.snapshot();
    let mut inventory = snapshot.map(|it| it.inventory.clone()).unwrap_or_default();
    let served = run.environment.served();
    inventory.countable.extend(served.iter().cloned());
    for usage in run.quotas().wholes() {
        let unserved = &usage.quota.resources() - served;
        inventory.uncountable.extend(
            unserved
                .into_iter()
                .filter(|kind| is_known_to_lack(run, usage, kind)),
        );
    }

    let cluster_scoped = run
        .input
        .manifests
        .iter()
        .filter(|it| it.id.namespace.is_none());
    for Manifest { id, .. } in cluster_scoped {
        let kind = kinds::guess_resource(&id.group, &id.kind);
        if let Some(names) = inventory.classes.get_mut(&kind) {
            names.insert(id.name.clone());
        }
    }
    inventory
}

/// A custom kind that the input does not mention may well be in the cluster.
fn is_known_to_lack(run: &Run, usage: &QuotaUsage, kind: &GroupResource) -> bool {
    // The group of a CustomResourceDefinition has a dot.
    let could_be_custom = kind.group().contains('.') && !kinds::is_builtin_group(kind.group());
    let was_discovered = usage.checks_all_workloads()
        && run
            .baseline
            .snapshot()
            .is_some_and(|it| !it.is_unreadable(kind));
    !could_be_custom || was_discovered || run.environment.is_cluster_scoped(kind)
}

/// The member of each namespace that a quota will cover. `None` unless all namespaces are known.
fn members(run: &Run, quota: &Quota) -> Option<BTreeSet<Member>> {
    let mut members = BTreeSet::new();
    let mut add = |name: &str, labels: &_| {
        if quota.covers_namespace(name, labels) {
            members.insert(quota.member_of(labels));
        }
    };
    let in_play = &run.environment.namespaces;
    for (name, labels) in run.baseline.snapshot()?.all_namespaces.as_ref()? {
        if !in_play.contains_key(name.as_str()) {
            add(name, labels);
        }
    }
    for name in in_play.keys() {
        add(name, &run.environment.marks_of(name).labels);
    }
    Some(members)
}
