//! What the input's Meters charge its objects.

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexMap;
use kquota_evaluators::{Meter, Quantity, Quota, QuotaKind, QuotaName, QuotaSpec};

use super::Run;
use super::results::{MeterCharge, MeterResult};
use crate::input::Manifest;
use crate::simulate::Applied;

/// Each Meter of the input, whether or not a quota limits it. Of two with one name, the later counts.
pub(super) fn given<'r>(run: &'r Run) -> Vec<(&'r Manifest, Quota)> {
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

    for object in applied.expansion.objects() {
        let of_object = quota.terms_of(meter.name(), &object.cost, context);
        // A workload's pods and claims may be alike.
        if !of_object.iter().all(|term| charge.terms.contains(term)) {
            charge.terms.extend(of_object);
        }
        for field in meter.unspecified(object) {
            if !charge.must_specify.contains(&field) {
                charge.must_specify.push(field);
            }
        }
    }
}
