//! Any paths are refused, or read any JSON without a panic. The input is three paths, each on a line,
//! and then the object.
#![no_main]

use std::sync::Arc;

use kquota_evaluators::{
    ChargeContext, Demand, Factor, FieldPath, FieldTerm, GroupResource, Labels, Member,
    MemberHeadroom, Meter, Quantity, Quota, QuotaKind, QuotaName, QuotaSpec, ResourceList, Weight,
    cost,
};
use serde_json::value::RawValue;

const WIDGETS: GroupResource = GroupResource::from_static("widgets.example.com");

/// A path prints as text that parses back to it.
fn path(text: &str) -> Option<FieldPath> {
    let path: FieldPath = text.parse().ok()?;
    let printed = path.to_string();
    let is_bare = printed.is_empty() || printed.starts_with('[');
    let again = format!("{}{printed}", if is_bare { "$" } else { "$." });
    assert_eq!(again.parse().as_ref(), Ok(&path));
    Some(path)
}

/// A factor is a path, and perhaps a space and a default.
fn factor(line: &str) -> Option<Factor> {
    let (text, default) = line.split_once(' ').unwrap_or((line, ""));
    let default = default.parse().ok();
    Some(Factor {
        path: path(text)?,
        default: default.filter(|amount| *amount >= Quantity::ZERO),
    })
}

fn quota(each: &str, factors: [&str; 2]) -> Option<Quota> {
    let factors = vec![factor(factors[0])?, factor(factors[1])?];
    // The defaults serve as a weight's amount and its `per` too.
    let [amount, per] = [0, 1].map(|index| factors[index].default.unwrap_or(Quantity::ONE));
    let weight = Weight::new(&"count/widgets.example.com".into(), amount, per).ok();
    let term = FieldTerm::new(WIDGETS, "v1", path(each)?, factors).ok()?;
    let meter = Arc::new(Meter::new("m", Vec::from_iter(weight), vec![term]).ok()?);
    let name = QuotaName {
        kind: QuotaKind::ClusterQuota,
        namespace: None,
        name: "q".into(),
    };
    let spec = QuotaSpec {
        hard: [(meter.name().clone(), Quantity::ZERO)]
            .into_iter()
            .collect(),
        ..QuotaSpec::default()
    };
    Some(Quota::new(name, spec, Default::default()).with_meters(&[meter], Default::default()))
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [each, first, second, object] = Vec::from_iter(text.splitn(4, '\n'))[..] else {
        return;
    };
    let Some(quota) = quota(each, [first, second]) else {
        return;
    };
    let Ok(object) = serde_json::from_str::<&RawValue>(object) else {
        return;
    };
    let readings = quota.field_terms().read(object);
    let widget = cost::counted(WIDGETS, Labels::default()).with_readings(readings);
    let context = ChargeContext::default();

    let charge = quota.charge_of(&widget, &context).amount(&"meter/m".into());
    assert!(charge >= Quantity::ZERO && charge == charge.ceil_to_milli());

    // A limit of zero refuses any charge, and an update that changes nothing is always admitted.
    let ask = |old| Demand::new((), &quota, Member::unlabelled(), &widget, old, &context);
    let headroom = MemberHeadroom::of(&quota, ResourceList::none());
    let refusal = ask(None).and_then(|demand| demand.refusal(&headroom));
    assert!(charge.is_zero() || refusal.is_some_and(|it| it.to_string().contains("meter/m")));
    assert!(ask(Some(&widget)).is_none());
});
