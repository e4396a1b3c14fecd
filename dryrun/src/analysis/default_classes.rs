//! Pods and claims whose class is not known, where a quota depends on it. Most get the default.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kquota_evaluators::{GroupResource, Quota, cost};
use kquota_workloads::{Pods, Template, Workload};

use super::Run;
use crate::finding::{Finding, Gap};
use crate::input::Body;
use crate::simulate::Expansion;

pub(super) fn list(run: &Run) -> Vec<Finding> {
    let defaults = &run.environment.defaults;
    let is_unread = |kind| {
        run.baseline
            .snapshot()
            .is_none_or(|it| it.is_unreadable(&kind))
    };
    let lacks_storage =
        is_unread(GroupResource::STORAGE_CLASSES) && !defaults.has_default_storage_class();
    let lacks_priority =
        is_unread(GroupResource::PRIORITY_CLASSES) && !defaults.has_default_priority_class();
    // A class that the input gives, and does not mark as the default, is not the default.
    let classes = run
        .input
        .manifests
        .iter()
        .filter(|it| it.id.kind == "StorageClass");
    let storage_classes: HashSet<_> = classes.map(|it| it.id.name.as_str()).collect();

    let may_limit_claims = |quota: &Quota| {
        let mut named = classes_of(quota, &GroupResource::STORAGE_CLASSES).into_iter();
        named.any(|class| !storage_classes.contains(class))
    };
    let may_limit_pods = |quota: &Quota| {
        let mut named = classes_of(quota, &GroupResource::PRIORITY_CLASSES).into_iter();
        quota.needs_any_priority_class() || named.any(|class| !defaults.has_priority_class(class))
    };

    let mut findings = Vec::new();
    let mut said = HashSet::new();
    for applied in run.admitted().filter(|applied| !applied.is_dormant) {
        let expansion = applied.expansion;
        if expansion.pods.as_ref().is_some_and(Pods::is_asleep) {
            continue;
        }
        let mut report = |kind: &'static str, may_limit: &dyn Fn(&Quota) -> bool| {
            let selecting = run
                .quotas()
                .selecting(expansion.namespace(), expansion.labels());
            let limiting = selecting
                .iter()
                .find(|it| it.written.is_some() && may_limit(it.quota));
            if let Some(quota) = limiting
                && said.insert((expansion.source_position(), kind))
            {
                findings.push(finding(run, expansion, kind, &quota.name()));
            }
        };
        if lacks_storage && claims_of(&expansion.manifest.body).any(cost::takes_default_class) {
            report("StorageClass", &may_limit_claims);
        }
        let template = expansion.manifest.body.template();
        if lacks_priority && template.is_some_and(|it| it.priority_class().is_none()) {
            report("PriorityClass", &may_limit_pods);
        }
        findings.extend(with_variable_for_class(run, expansion));
    }
    findings
}

fn classes_of<'q>(quota: &'q Quota, kind: &GroupResource) -> Vec<&'q str> {
    let named = quota.named_classes().into_iter();
    named
        .filter(|(own, _)| own == kind)
        .map(|(_, name)| name)
        .collect()
}

fn claims_of(body: &Body) -> impl Iterator<Item = &PersistentVolumeClaim> {
    let own = match body {
        Body::VolumeClaim(claim) => Some(&**claim),
        _ => None,
    };
    let numbered = body.workload().map_or(&[][..], Workload::claim_templates);
    let ephemeral = body.template().map_or(&[][..], Template::ephemeral_volumes);
    own.into_iter().chain(numbered).chain(ephemeral)
}

/// A class that Flux has yet to fill in may be any.
fn with_variable_for_class(run: &Run, expansion: &Expansion) -> Option<Finding> {
    let manifest = expansion.manifest;
    let mut classes =
        claims_of(&manifest.body).filter_map(|it| it.spec.as_ref()?.storage_class_name.as_ref());
    let variable = classes.find(|class| class.contains("${"))?;
    let mut covering = run.quotas().covering(expansion.namespace());
    let quota =
        covering.find(|it| !classes_of(it.quota, &GroupResource::STORAGE_CLASSES).is_empty())?;
    let gap = Gap::new("StorageClass", manifest.source()).at(manifest.place.clone());
    let why = format!("its class is {variable}, which {} may limit", quota.name());
    Some(gap.cured_by("run flux envsubst first").because(&why))
}

fn finding(run: &Run, expansion: &Expansion, kind: &str, quota: &str) -> Finding {
    let manifest = expansion.manifest;
    let mut cure = format!("add the cluster's default {kind} to the input");
    if run.baseline.snapshot().is_none() {
        cure += ", or use --live";
    }
    let gap = Gap::new(kind, manifest.source()).at(manifest.place.clone());
    let why = format!("it names no {kind}, and {quota} may limit the default one");
    gap.cured_by(cure).because(&why)
}
