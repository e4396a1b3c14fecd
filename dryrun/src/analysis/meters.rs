//! What the input's Meters charge its objects, and what keeps a Meter's charge from being known.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use kquota_evaluators::{
    GroupResource, Limit, Meter, Quantity, Quota, QuotaKind, QuotaName, QuotaSpec,
};
use kquota_workloads::{Controller, Pods};

use super::Run;
use super::results::{MeterCharge, MeterResult};
use crate::finding::{Finding, Gap, Reason, Severity};
use crate::input::{Id, Manifest};
use crate::simulate::{Applied, Expansion, counted};

/// Each Meter of the input, whether or not a quota limits it. Of two with one name, the later counts.
fn given<'r>(run: &'r Run) -> Vec<(&'r Manifest, Quota)> {
    let mut by_name = IndexMap::new();
    for manifest in &run.input.manifests {
        if let Some(meter) = manifest.body.meter() {
            by_name.insert(meter.name(), (manifest, on_its_own(run, meter)));
        }
    }
    by_name.into_values().collect()
}

/// A quota that counts a Meter for every object.
fn on_its_own(run: &Run, meter: &Arc<Meter>) -> Quota {
    let name = QuotaName {
        kind: QuotaKind::ClusterQuota,
        namespace: None,
        name: Default::default(),
    };
    let spec = QuotaSpec {
        hard: [(meter.name().clone(), Quantity::ZERO)]
            .into_iter()
            .collect(),
        ..QuotaSpec::default()
    };
    let version = run.environment.version;
    Quota::new(name, spec, version).with_meters(std::slice::from_ref(meter), version)
}

pub(super) fn results(run: &Run) -> Vec<MeterResult> {
    let mut results = Vec::new();
    for (manifest, quota) in given(run) {
        let Some(meter) = quota.meters().next() else {
            continue;
        };
        // An operator's parts are charged to the object that they are made for.
        let mut by_source = IndexMap::<_, MeterCharge>::new();
        for applied in &run.unlimited.applied {
            let source = applied.expansion.manifest.source();
            let charge = by_source.entry(applied.expansion.source_position());
            let charge = charge.or_insert_with(|| MeterCharge::none(source.clone()));
            add_charge(run, &quota, meter, applied, charge);
        }
        let mut charges: Vec<_> = by_source.into_values().collect();
        charges.retain(|it| it.amount.is_positive() || !it.must_specify.is_empty());
        charges.sort_by_key(|it| (it.must_specify.is_empty(), Reverse(it.amount)));
        results.push(MeterResult {
            name: manifest.id.name.clone(),
            place: manifest.place.clone(),
            total: charges
                .iter()
                .fold(Quantity::ZERO, |sum, it| sum + it.amount),
            charges,
        });
    }
    results
}

fn add_charge(
    run: &Run,
    quota: &Quota,
    meter: &Meter,
    applied: &Applied,
    charge: &mut MeterCharge,
) {
    let context = run.quotas().context();

    let at_rest = applied.record.map(|id| run.unlimited.cluster.record(id));
    if let Some(record) = applied.at_peak.as_deref().or(at_rest) {
        let mut amounts = record.owned.charge_of(quota, context);
        amounts.add(&quota.charge_of_all(record.own.as_deref(), context));
        charge.amount = charge.amount + amounts.amount(meter.name());
    }
    let mut terms = IndexSet::<String>::from_iter(std::mem::take(&mut charge.terms));
    for object in applied.expansion.objects() {
        let of_object = quota.terms_of(meter.name(), &object.cost, context);
        terms.extend(of_object);
        for field in meter.unspecified(object) {
            if !charge.must_specify.contains(&field) {
                charge.must_specify.push(field);
            }
        }
    }
    charge.terms = terms.into_iter().collect();
}

pub(super) fn findings(run: &Run) -> Vec<Finding> {
    let mut findings = unknown(run);
    let given = given(run);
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
