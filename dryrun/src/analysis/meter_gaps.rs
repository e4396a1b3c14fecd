//! What keeps a Meter's charge from being known.

use std::collections::HashSet;
use std::sync::Arc;

use kquota_evaluators::{FieldTerm, GroupResource, Limit, Meter, Quota};
use kquota_workloads::{Controller, Pods};

use super::Run;
use super::meters::given;
use crate::finding::{Finding, Gap, Reason, Severity};
use crate::input::{Id, Manifest};
use crate::simulate::{Expansion, counted};

pub(super) fn list(run: &Run) -> Vec<Finding> {
    let mut findings = unknown(run);
    let given = given(run);
    for (manifest, quota) in &given {
        findings.extend(
            quota
                .meters()
                .flat_map(|meter| of_given(run, manifest, meter)),
        );
    }
    let mut said = HashSet::new();
    for applied in run.admitted().filter(|applied| !applied.is_dormant) {
        let expansion = applied.expansion;
        let covering = run.quotas().covering(expansion.namespace());
        let quotas = covering.map(|usage| usage.quota);
        for quota in quotas.chain(given.iter().map(|(_, quota)| quota)) {
            let limits = quota.limits().iter();
            for limit in limits.filter(|limit| limit.field_terms().next().is_some()) {
                if let Some(finding) = not_counted(run, quota, limit, expansion)
                    && said.insert((expansion.source_position(), limit.name.clone()))
                {
                    findings.push(finding);
                }
            }
        }
    }
    findings
}

/// A limit on a Meter that is not known must not pass for one that is not reached.
fn unknown(run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    for usage in run.quotas().wholes().filter(|usage| run.applies(usage.id)) {
        let Some(written) = usage.written.filter(|it| it.is_cluster_quota()) else {
            continue;
        };
        let Manifest { id, place, .. } = written.manifest;
        for meter in usage.quota.unknown_names().filter_map(|name| name.meter()) {
            findings.push(if place.is_some() {
                let gap = Gap::new("Meter", format!("meter/{meter}")).at(place.clone());
                gap.cured_by(format!("add Meter {meter} to the input"))
                    .because(&format!("{id} limits it, and its Meter is not known"))
            } else {
                // The cluster does not enforce it either, and that is not the input's to mend.
                let message = format!("{id}: meter/{meter} is not enforced, since it has no Meter");
                Finding::new(Severity::Warning, Reason::UnknownResource, None, message)
            });
        }
    }
    findings
}

/// Why the fields that a limit reads may come to more for a manifest than has been counted.
fn not_counted(run: &Run, quota: &Quota, limit: &Limit, expansion: &Expansion) -> Option<Finding> {
    let Limit { name, resource, .. } = limit;
    let manifest = expansion.manifest;
    let (own, _) = expansion.own.as_ref()?;
    let is_own = own == resource && !manifest.is_made();
    let gap = || manifest.gap();

    if has_unread_object(quota, limit, expansion) {
        let version = limit.field_terms().next()?.version();
        return Some(if is_own {
            let why =
                format!("{name} is not counted, since it reads another version of {resource}");
            gap()
                .cured_by(format!("write it as {version}"))
                .because(&why)
        } else {
            gap().because(&format!(
                "{name} is not counted for the {resource} that are made for it"
            ))
        });
    }
    if is_own && run.environment.autoscalers.contains_key(&manifest.id) {
        return Some(gap().because(&format!(
            "{name} reads its fields as they are written, and not as its autoscaler sets them"
        )));
    }
    if !run.environment.served().contains(resource) && may_be_plural(resource, &manifest.id) {
        let why = format!("{name} reads {resource}, and it is not known whether that is its kind");
        return Some(
            gap()
                .cured_by("add its CRD to the input, or use --live")
                .because(&why),
        );
    }
    None
}

fn has_unread_object(quota: &Quota, limit: &Limit, expansion: &Expansion) -> bool {
    let pods = expansion.pods.as_ref();
    let is_cron_job = pods.is_some_and(|it| it.workload().controller() == Controller::CronJob);
    let job = is_cron_job.then(|| counted("jobs.batch", &expansion.manifest.labels));
    let others = expansion.endpoints.iter().chain(&job).map(Arc::as_ref);
    let mut objects = expansion
        .objects()
        .chain(pods.and_then(Pods::revision))
        .chain(others);
    objects.any(|it| !limit.has_read(&it.cost) && quota.matches(&it.cost, &it.labels))
}

/// Without a CRD the plural of a kind is guessed, and that is wrong for a `Redis` or an `Index`.
fn may_be_plural(resource: &GroupResource, object: &Id) -> bool {
    let singular = object.kind.to_lowercase();
    let stem = singular
        .get(..singular.len().saturating_sub(2))
        .unwrap_or_default();
    let ending = resource.resource().strip_prefix(stem);
    resource.group() == object.group && ending.is_some_and(|ending| ending.len() <= "ices".len())
}

/// What is wrong with a Meter of the input, beside the other Meters and the cluster.
fn of_given(run: &Run, manifest: &Manifest, meter: &Meter) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut say = |severity, reason, message: String| {
        let message = format!("{}: {message}", manifest.id);
        findings.push(Finding::new(
            severity,
            reason,
            manifest.place.clone(),
            message,
        ));
    };
    let limited: Vec<_> = run
        .quotas()
        .wholes()
        .flat_map(|it| it.quota.meters())
        .collect();
    let is_limited = limited.iter().any(|it| it.name() == meter.name());
    let snapshot = run.baseline.snapshot();

    for term in meter.field_terms() {
        let (resource, version) = (term.resource(), term.version());
        let differs =
            |other: &Arc<FieldTerm>| other.resource() == resource && other.version() != version;
        let rival = limited
            .iter()
            .find(|other| other.field_terms().any(differs));
        let why = match rival {
            Some(rival) => format!("{} reads them at another version", rival.name()),
            None if snapshot.is_some_and(|it| it.unread_terms.contains(term)) => {
                "the cluster does not serve that version".into()
            }
            None => continue,
        };
        let severity = if is_limited {
            Severity::Error
        } else {
            Severity::Warning
        };
        say(
            severity,
            Reason::UnknownResource,
            format!("it cannot read {resource} at {version}, since {why}"),
        );
        break;
    }

    // A misspelt path would otherwise look like a quota that nobody uses.
    let stored = snapshot.into_iter().flat_map(|it| &it.stored);
    let mut unchargeable = stored.filter_map(|it| {
        Some((
            &it.manifest.id,
            meter.must_specify(&it.footprint.cost, None).next()?,
        ))
    });
    if let Some((first, field)) = unchargeable.next() {
        let count = 1 + unchargeable.count();
        let message = format!(
            "{count} of the stored objects cannot be charged in full; {first} must specify {field}"
        );
        say(Severity::Warning, Reason::MustSpecify, message);
    }
    if run.options.size_for.is_some() && !is_limited {
        let message = format!(
            "{} is sized only in a ClusterQuota of the input that limits it",
            meter.name()
        );
        say(Severity::Note, Reason::NoQuota, message);
    }
    findings
}
