//! What the check could not count, so that a pass is not taken for more than it is.

use std::collections::{BTreeSet, HashMap, HashSet};

use kquota_evaluators::{Quantity, QuotaKind, cost};
use kquota_model::{Controller, Template, Workload, injection};

use super::Run;
use crate::finding::{Finding, Reason, Severity};
use crate::input::{Body, Manifest, kinds};
use crate::model::{Applied, Expansion};
use crate::{Baseline, Level};

/// `has_failed` is whether the run fails already.
pub(super) fn list(run: &Run, has_failed: bool) -> Vec<Finding> {
    let mut gaps = Gaps {
        run,
        findings: Vec::new(),
    };
    gaps.without_a_quota(has_failed);
    if let Some(reason) = run
        .baseline
        .snapshot()
        .and_then(|snapshot| snapshot.staleness.clone())
    {
        gaps.findings.push(Finding::new(
            Severity::Warning,
            Reason::StaleUsage,
            None,
            reason,
        ));
    }
    gaps.in_objects();
    gaps.in_labels();
    gaps.in_coverage();
    gaps.in_baseline();
    gaps.findings
}

struct Gaps<'a> {
    run: &'a Run<'a>,
    findings: Vec<Finding>,
}

impl Gaps<'_> {
    fn note(&mut self, message: String) {
        self.findings.push(Finding::new(
            Severity::Note,
            Reason::NotCounted,
            None,
            message,
        ));
    }

    fn note_at(&mut self, manifest: &Manifest, message: String) {
        self.findings.push(Finding::new(
            Severity::Note,
            Reason::NotCounted,
            manifest.place.clone(),
            message,
        ));
    }

    fn note_on(&mut self, manifest: &Manifest, message: &str) {
        self.note_at(manifest, format!("{}: {message}", manifest.id));
    }

    fn has_any_quota_applied(&self) -> bool {
        self.run
            .quotas()
            .iter()
            .any(|usage| usage.written.is_some() && usage.applied)
    }

    fn without_a_quota(&mut self, has_failed: bool) {
        let has_quotas = !self.run.environment.quotas.is_empty();
        // What is rejected on the way never reaches a quota.
        let may_not_have_reached_one = has_quotas && has_failed;
        if self.has_any_quota_applied()
            || may_not_have_reached_one
            || self.run.options.size_for.is_some()
        {
            return;
        }
        let cure = if has_quotas {
            "check that the quotas and the objects are in the same namespace (-n)"
        } else {
            "add a ResourceQuota or a ClusterQuota to the input, use --live, or size one with -o \
             quota"
        };
        let message = format!("no quota applied to any object; {cure}");
        self.findings.push(Finding::new(
            Severity::Warning,
            Reason::NoQuota,
            None,
            message,
        ));
    }

    fn in_objects(&mut self) {
        let run = self.run;
        let workloads = run
            .release
            .objects
            .iter()
            .filter(|expansion| expansion.pods.is_some());
        let workloads: HashSet<_> = workloads.map(|expansion| &expansion.manifest.id).collect();
        let mut custom_kinds = HashSet::new();
        for applied in run
            .actual
            .applied
            .iter()
            .filter(|applied| applied.rejection.is_none())
        {
            let manifest = applied.expansion.manifest;
            let id = &manifest.id;
            match &manifest.body {
                Body::Workload(workload) => self.in_workload(applied, workload),
                Body::Autoscaler { target, .. } if !workloads.contains(target) => {
                    self.note_on(
                        manifest,
                        &format!(
                            "the pods that it adds are not counted; add {target} to the input"
                        ),
                    );
                }
                Body::Other
                    if kinds::builtin(&id.group, &id.kind).is_none()
                        && custom_kinds.insert(id.group_kind()) =>
                {
                    let pods = format!("any pods that an operator makes for a {}", id.kind);
                    self.note_on(
                        manifest,
                        &format!("a custom resource; {pods} are not counted"),
                    );
                }
                _ => {}
            }
            if let Some(template) = manifest.body.template() {
                self.in_template(manifest, template);
            }
        }
    }

    fn in_workload(&mut self, applied: &Applied, workload: &Workload) {
        let is_sized_without_runs = self
            .run
            .options
            .size_for
            .is_some_and(|level| level != Level::Worst);
        let message = match workload.controller() {
            Controller::DaemonSet if applied.pods.is_none() => {
                "its pods are not counted; give the number of nodes with --nodes"
            }
            Controller::CronJob if is_sized_without_runs => {
                "its runs are not in this quota; use --level worst"
            }
            _ if workload.is_paused() => {
                "it is paused, so a rollout of its template is not counted"
            }
            _ => return,
        };
        self.note_on(applied.expansion.manifest, message);
    }

    fn in_template(&mut self, manifest: &Manifest, template: &Template) {
        if let Some(mark) = template.injection() {
            self.note_on(
                manifest,
                &format!("sidecars injected because of {mark} are not counted"),
            );
        }
        for name in template.device_claims() {
            if self
                .run
                .environment
                .claim_template(manifest.id.namespace(), name)
                .is_none()
            {
                let cure = format!("add ResourceClaimTemplate {name} to the input");
                self.note_on(manifest, &format!("its devices are not counted; {cure}"));
            }
        }
    }

    /// What follows from the labels of namespaces, or from not knowing them.
    fn in_labels(&mut self) {
        let Run {
            environment,
            baseline,
            ..
        } = *self.run;
        let mut selectors = environment
            .quotas
            .values()
            .filter_map(|written| written.quota.namespace_selector());
        let labels_matter = selectors.any(|selector| !selector.matches_everything());
        for (name, labels) in &environment.namespaces {
            if let Some(mark) = labels.and_then(|labels| injection(labels.iter())) {
                self.note(format!(
                    "namespace {name}: sidecars injected because of {mark} are not counted"
                ));
            } else if labels.is_none() && labels_matter {
                let risk = "its labels are unknown, so a ClusterQuota may miss it";
                self.note(format!(
                    "namespace {name}: {risk}; add its Namespace to the input"
                ));
            }
        }
        if baseline.snapshot().is_none() {
            return;
        }
        for (name, written) in &environment.quotas {
            let is_in_input = written.manifest.place.is_some();
            if name.kind == QuotaKind::ClusterQuota && is_in_input {
                let message = format!(
                    "{name}: where it has no status yet, only the input's namespaces are counted"
                );
                self.note_at(written.manifest, message);
            }
        }
    }

    /// The objects that no quota was asked about.
    fn in_coverage(&mut self) {
        let run = self.run;
        let objects = &run.release.objects;
        if self.has_any_quota_applied() {
            let with_pods = objects
                .iter()
                .filter(|expansion| expansion.manifest.body.template().is_some());
            let namespaces: BTreeSet<_> = with_pods.map(Expansion::namespace).collect();
            for name in namespaces
                .into_iter()
                .filter(|name| !run.quotas().covers(name))
            {
                self.note(format!(
                    "namespace {name}: no quota covers it, so its pods were not checked against any"
                ));
            }
        }
        let namespaces: BTreeSet<_> = objects.iter().map(Expansion::namespace).collect();
        for name in namespaces
            .into_iter()
            .filter(|name| run.quotas().only_counts(name))
        {
            self.note(format!(
                "namespace {name}: kquota exempts it, so ClusterQuotas count its objects and \
                 refuse none"
            ));
        }
        let generated = run.release.generated;
        if generated > 0 {
            self.note(format!(
                "{generated} objects that a controller makes from another object in the input are \
                 counted once, through their owner"
            ));
        }
    }

    fn in_baseline(&mut self) {
        match self.run.baseline {
            Baseline::Empty => self.in_ignored_status(),
            Baseline::Previous(_) => self.in_upgrade(),
            Baseline::Live(snapshot) => {
                for (kind, reason) in &snapshot.unreadable {
                    self.note(format!(
                        "the cluster's {kind} are not taken into account: {reason}"
                    ));
                }
                self.in_upgrade();
            }
        }
    }

    fn in_ignored_status(&mut self) {
        for manifest in &self.run.input.manifests {
            let Body::Quota { used, .. } = &manifest.body else {
                continue;
            };
            if used.iter().any(|(_, amount)| amount.is_positive()) {
                let cure = "only the input is counted; use --live to add what the cluster holds";
                self.note_on(manifest, &format!("its status.used is ignored, and {cure}"));
            }
        }
    }

    fn in_upgrade(&mut self) {
        let run = self.run;
        let next: HashMap<_, _> = run
            .input
            .manifests
            .iter()
            .map(|manifest| (&manifest.id, manifest))
            .collect();
        for old in run.baseline.manifests() {
            match next.get(&old.id) {
                Some(new) if claim_sizes(new) != claim_sizes(old) => {
                    let why = "which the API server refuses in an update; the claims that exist \
                        keep their size";
                    self.note_on(new, &format!("its volumeClaimTemplates change, {why}"));
                }
                // What else a live cluster holds was never part of the release.
                None if old.place.is_some()
                    && !old.body.is_prerequisite()
                    && old.owner.is_none() =>
                {
                    let message = format!(
                        "{} is not in the new release; it stays charged until it is deleted",
                        old.id
                    );
                    self.note_at(old, message);
                }
                _ => {}
            }
        }
    }
}

/// The name and the size of each of a StatefulSet's claim templates.
fn claim_sizes(manifest: &Manifest) -> Vec<(Option<&str>, Option<Quantity>)> {
    let claims = manifest
        .body
        .workload()
        .map_or(&[][..], Workload::claim_templates);
    let size = |claim| {
        Some(
            cost::volume_claim(claim)
                .ok()?
                .cost
                .amounts()
                .amount(&"requests.storage".into()),
        )
    };
    claims
        .iter()
        .map(|claim| (claim.metadata.name.as_deref(), size(claim)))
        .collect()
}
