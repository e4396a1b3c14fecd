//! What a Meter charges, and what it demands.
#![allow(clippy::unwrap_used, reason = "a failure here should fail the test")]

use std::sync::Arc;

use kquota_api::{ClusterQuotaSpec, MeterSpec};
use kquota_evaluators::cost::link_payers;
use kquota_evaluators::stored::evaluate;
use kquota_evaluators::{
    ChargeContext, Demand, FieldPath, Footprint, GroupResource, KeptFields, KubernetesVersion,
    Member, MemberHeadroom, Quota, ResourceList,
};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

const WIDGETS: GroupResource = GroupResource::from_static("widgets.example.com");

fn version() -> KubernetesVersion {
    "1.36".parse().unwrap()
}

/// A quota of 10 on the Meter `m`, with these further fields.
fn quota_with(meter: Value, mut spec: Value) -> Quota {
    let meter: MeterSpec = serde_json::from_value(meter).unwrap();
    spec["namespaceSelector"] = json!({});
    spec["hard"] = json!({"meter/m": "10"});
    let spec: ClusterQuotaSpec = serde_json::from_value(spec).unwrap();
    let meters = [Arc::new(meter.to_meter("m").unwrap())];
    spec.to_quota("q", version())
        .unwrap()
        .with_meters(&meters, version())
}

fn quota(meter: Value) -> Quota {
    quota_with(meter, json!({}))
}

fn over_widgets(each: &str, multiply: Value) -> Quota {
    let term = json!({"resource": WIDGETS, "version": "v1", "each": each, "multiply": multiply});
    quota(json!({"fields": [term]}))
}

fn read(quota: &Quota, resource: &GroupResource, object: &RawValue) -> Footprint {
    let (_, footprint) = evaluate(version(), resource, object, Default::default()).unwrap();
    footprint.with_readings(quota.field_terms().read(object))
}

/// `spec` is JSON text, so that a number stays as it is written.
fn widget(quota: &Quota, spec: &str) -> Footprint {
    let text = format!(r#"{{"metadata": {{}}, "spec": {spec}}}"#);
    read(quota, &WIDGETS, &RawValue::from_string(text).unwrap())
}

fn pod(quota: &Quota, spec: Value, status: Value) -> Footprint {
    let pod = json!({"metadata": {}, "spec": spec, "status": status});
    read(quota, &GroupResource::PODS, &to_raw_value(&pod).unwrap())
}

fn container(name: &str, requests: Value) -> Value {
    json!({"name": name, "resources": {"requests": requests}})
}

fn charge(quota: &Quota, object: &Footprint) -> String {
    let charge = quota.charge_of(object, &ChargeContext::new(version()));
    charge.amount(&"meter/m".into()).to_string()
}

/// What an empty quota answers. It is empty if the request is admitted.
fn answer(quota: &Quota, new: &Footprint, old: Option<&Footprint>) -> String {
    let context = ChargeContext::new(version());
    let demand = Demand::new((), quota, Member::unlabelled(), new, old, &context);
    let headroom = MemberHeadroom::of(quota, ResourceList::none());
    let refusal = demand.and_then(|demand| demand.refusal(&headroom));
    refusal
        .map(|refusal| refusal.to_string())
        .unwrap_or_default()
}

#[test]
fn a_path_has_only_names_indexes_and_wildcards() {
    let longest = format!("$.{}", "a".repeat(254));
    let deepest = format!("${}", ".a".repeat(16));
    let cases = [
        ("$", Some("")),
        ("$.spec.disks[*].size", Some("spec.disks[*].size")),
        ("$.a-b_c[999]", Some("a-b_c[999]")),
        (r#"$["a"]['example.com/gpu']"#, Some("a['example.com/gpu']")),
        (&longest, Some(&longest[2..])),
        (&deepest, Some(&deepest[2..])),
        (&format!("{longest}a"), None),
        (&format!("{deepest}.a"), None),
    ];
    for (text, want) in cases {
        let path = text.parse::<FieldPath>().ok().map(|path| path.to_string());
        assert_eq!(path.as_deref(), want, "{text}");
    }
    let bad = "|.a|a|{.a}|$.|$..a|$.*|$[]|$['']|$['a\"]|$[-1]|$[+1]|$[1000]|$[0:2]|$[?(@.a)]|$.a b|$.é|$[*|$.a/b";
    for text in bad.split('|') {
        assert!(text.parse::<FieldPath>().is_err(), "{text}");
    }
}

#[test]
fn a_charge_is_exact_and_rounded_up_once() {
    let third = json!({"resource": "cpu", "per": 3, "amount": 1});
    let per_byte = json!({"resource": "memory", "amount": "1n"});
    let cases = [
        (json!([third, third, third]), "1"),
        (json!([third]), "334m"),
        (json!([per_byte, per_byte, per_byte]), "4m"),
        (
            json!([{"resource": "requests.memory", "per": "1Gi", "amount": "4096"}]),
            "4",
        ),
        (json!([{"resource": "pods", "amount": "10Gi"}]), "10Gi"),
        (
            json!([{"resource": "count/pods", "per": "1n", "amount": "1e40"}]),
            "10000000000000000000000E",
        ),
        (
            json!([{"resource": "requests.example.com/gpu", "amount": 5}]),
            "0",
        ),
    ];
    for (weights, want) in cases {
        let quota = quota(json!({"weights": weights}));
        let spec = json!({"containers": [container("app", json!({"cpu": "1", "memory": "1Mi"}))]});
        assert_eq!(
            charge(&quota, &pod(&quota, spec, json!({}))),
            want,
            "{weights}"
        );
    }
}

#[test]
fn weights_and_fields_are_added_before_they_are_rounded() {
    let multiply = json!([{"path": "$.spec.size"}]);
    let quota = quota(json!({
        "weights": [{"resource": "count/widgets.example.com", "amount": "400u"}],
        "fields": [{"resource": WIDGETS, "version": "v1", "multiply": multiply}],
    }));
    assert_eq!(charge(&quota, &widget(&quota, r#"{"size": "600u"}"#)), "1m");
}

#[test]
fn a_weight_follows_the_charge_that_it_weighs() {
    let quota = quota(json!({"weights": [{"resource": "requests.cpu", "amount": 2}]}));
    let app = container("app", json!({"cpu": "1"}));
    let init = container("init", json!({"cpu": "3"}));
    let resized =
        json!({"containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": "4"}}}]});
    let cases = [
        (
            json!({"containers": [app], "initContainers": [init]}),
            json!({}),
            "6",
        ),
        (
            json!({"containers": [app], "overhead": {"cpu": "500m"}}),
            json!({}),
            "3",
        ),
        (json!({"containers": [app]}), resized, "8"),
        (
            json!({"containers": [app]}),
            json!({"phase": "Succeeded"}),
            "0",
        ),
    ];
    for (spec, status, want) in cases {
        assert_eq!(
            charge(&quota, &pod(&quota, spec.clone(), status)),
            want,
            "{spec}"
        );
    }
}

#[test]
fn a_pod_pays_for_the_devices_of_its_claim_and_for_nothing_else_of_it() {
    let devices = "requests.deviceclass.resource.kubernetes.io/gpu";
    let quota = quota(json!({"weights": [
        {"resource": "cpu", "amount": 100},
        {"resource": devices, "amount": 10},
        {"resource": "count/resourceclaims.resource.k8s.io", "amount": 1},
    ]}));
    let requests = json!({"cpu": "1", "deviceclass.resource.kubernetes.io/gpu": "2"});
    let mut pod = pod(
        &quota,
        json!({"containers": [container("app", requests)]}),
        json!({}),
    );
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "p", "controller": true});
    let claim = json!({
        "metadata": {"annotations": {"resource.kubernetes.io/extended-resource-claim": "true"}, "ownerReferences": [owner]},
        "spec": {"devices": {"requests": [{"name": "a", "exactly": {"deviceClassName": "gpu", "count": 3}}]}},
    });
    let mut claim = read(
        &quota,
        &GroupResource::RESOURCE_CLAIMS,
        &to_raw_value(&claim).unwrap(),
    );
    assert_eq!(charge(&quota, &claim), "31");
    link_payers([(&"p".into(), &mut pod), (&"c".into(), &mut claim)]);
    assert_eq!(
        [charge(&quota, &pod), charge(&quota, &claim)],
        ["120", "11"]
    );
}

#[test]
fn a_weight_on_cpu_demands_that_request() {
    let quota = quota(json!({"weights": [{"resource": "cpu", "amount": 2}]}));
    let pod = pod(&quota, json!({"containers": [{"name": "app"}]}), json!({}));
    let want = "failed quota: q: must specify requests.cpu for: app";
    assert_eq!(answer(&quota, &pod, None), want);
}

#[test]
fn a_large_pod_keeps_the_resources_that_a_meter_weighs() {
    let quota = quota(json!({"weights": [{"resource": "requests.example.com/gpu", "amount": 2}]}));
    let spec = json!({"containers": [container("app", json!({"example.com/gpu": "3"}))]});
    let mut pod = pod(&quota, spec, json!({}));
    let mut kept = KeptFields::default();
    assert!(!kept.serves(&quota, &quota.limits()[0]));
    kept.keep_for(&quota);
    kept.apply(&mut pod);
    assert_eq!(charge(&quota, &pod), "6");
}

#[test]
fn a_quota_counts_only_the_kinds_of_a_meter_that_its_scopes_reach() {
    let weight = |resource| json!({"resource": resource, "amount": 1});
    let meter = json!({"weights": [weight("cpu"), weight("requests.storage"), weight("services")]});
    let kinds = |spec| {
        Vec::from_iter(
            quota_with(meter.clone(), spec)
                .resources()
                .iter()
                .map(ToString::to_string),
        )
    };
    assert_eq!(
        kinds(json!({})),
        ["persistentvolumeclaims", "pods", "services"]
    );
    assert_eq!(kinds(json!({"scopes": ["Terminating"]})), ["pods"]);
    assert_eq!(
        kinds(json!({"nodePool": {"nodeLabels": {"a": "b"}}})),
        ["pods"]
    );
}

#[test]
fn fields_are_multiplied_for_each_item_and_added_up() {
    let size_and_count = json!([{"path": "$.size"}, {"path": "$.count", "default": 1}]);
    let all_sizes =
        json!([{"path": "$.spec.disks[*].size", "default": 0}, {"path": "$.spec.count"}]);
    let cases = [
        (
            "$.spec",
            &size_and_count,
            r#"{"size": "10Gi", "count": 3}"#,
            "30Gi",
        ),
        (
            "$.spec",
            &size_and_count,
            r#"{"size": 0.1, "count": 3e1}"#,
            "3",
        ),
        (
            "$.spec",
            &size_and_count,
            r#"{"size": "2", "count": null}"#,
            "2",
        ),
        (
            "$.spec.disks[*]",
            &size_and_count,
            r#"{"disks": [{"size": 1, "count": 2}, {"size": 5}]}"#,
            "7",
        ),
        (
            "$.spec.disks[*]",
            &size_and_count,
            r#"{"disks": {"a": {"size": 1}, "b": {"size": 5}}}"#,
            "6",
        ),
        (
            "$.spec.disks[1]",
            &size_and_count,
            r#"{"disks": [{"size": 1}, {"size": 5}]}"#,
            "5",
        ),
        ("$.spec.disks[*]", &size_and_count, "{}", "0"),
        (
            "$",
            &all_sizes,
            r#"{"count": 2, "disks": [{"size": 1}, {}, {"size": 2}]}"#,
            "6",
        ),
    ];
    for (each, multiply, spec, want) in cases {
        let quota = over_widgets(each, multiply.clone());
        assert_eq!(
            charge(&quota, &widget(&quota, spec)),
            want,
            "{each} of {spec}"
        );
    }
}

#[test]
fn nesting_beside_a_field_does_not_hide_it() {
    let quota = over_widgets("$", json!([{"path": "$.spec.size"}]));
    let spec = format!(
        r#"{{"junk": {}{}, "size": 7}}"#,
        "[".repeat(9_000),
        "]".repeat(9_000)
    );
    assert_eq!(charge(&quota, &widget(&quota, &spec)), "7");
}

#[test]
fn a_field_that_gives_no_quantity_must_be_specified() {
    let quota = over_widgets("$.spec.disks[*]", json!([{"path": "$.size"}]));
    let disks = |count| format!("[{}]", vec![r#"{"size": 0}"#; count].join(","));
    let cases = [
        ("[{}]", "spec.disks[*].size"),
        (r#"[{"size": null}]"#, "spec.disks[*].size"),
        (r#"[{"size": -1}]"#, "spec.disks[*].size as zero or more"),
        (r#"[{"size": "2GB"}]"#, "spec.disks[*].size as a quantity"),
        (r#"[{"size": "Gi"}]"#, "spec.disks[*].size as a quantity"),
        (r#"[{"size": true}]"#, "spec.disks[*].size as a quantity"),
        (r#"[{"size": [1]}]"#, "spec.disks[*].size as a quantity"),
        (r#"["big"]"#, "spec.disks[*].size in that shape"),
        (r#""big""#, "spec.disks[*] in that shape"),
        (&disks(1_001), "spec.disks[*] in at most 1000 items"),
    ];
    for (disks, want) in cases {
        let widget = widget(&quota, &format!(r#"{{"disks": {disks}}}"#));
        let want = format!("failed quota: q: must specify {want} for: meter/m");
        assert_eq!(answer(&quota, &widget, None), want, "{disks:.40}");
    }
    let most = widget(&quota, &format!(r#"{{"disks": {}}}"#, disks(1_000)));
    assert_eq!(answer(&quota, &most, None), "");
}

#[test]
fn an_update_may_keep_a_field_unspecified_but_gains_nothing_by_it() {
    let quota = over_widgets("$.spec", json!([{"path": "$.size"}, {"path": "$.count"}]));
    let cases = [
        (r#"{"count": 2}"#, r#"{"count": 2, "other": 1}"#, true),
        (r#"{"count": 2}"#, r#"{"count": 1}"#, true),
        (r#"{"count": 2}"#, r#"{"count": 2, "size": 5}"#, true),
        (r#"{"count": 2}"#, r#"{"count": 3}"#, false),
        (r#"{"count": 2, "size": 5}"#, r#"{"count": 2}"#, false),
    ];
    for (old, new, is_admitted) in cases {
        let answer = answer(&quota, &widget(&quota, new), Some(&widget(&quota, old)));
        assert_eq!(answer.is_empty(), is_admitted, "{old} to {new}: {answer}");
    }
}

#[test]
fn one_faulty_value_does_not_make_the_others_free() {
    let quota = over_widgets("$", json!([{"path": "$.spec[*].size"}]));
    let old = r#"[{}, {"size": "2GB"}, {"size": 1}]"#;
    assert_eq!(charge(&quota, &widget(&quota, old)), "1");
    let cases = [
        (old, true),
        (r#"[{}, {"size": 2}]"#, true),
        (r#"[{}, {"size": "2GB"}, {"size": 9}]"#, true),
        (r#"[{}, {"size": "2GB"}, {}, {"size": 0}]"#, false),
        (r#"[{}, {"size": "9000GB"}, {"size": 1}]"#, false),
    ];
    for (new, is_admitted) in cases {
        let answer = answer(&quota, &widget(&quota, new), Some(&widget(&quota, old)));
        assert_eq!(answer.is_empty(), is_admitted, "{new}: {answer}");
    }
}

#[test]
fn a_refusal_names_the_terms_that_made_the_charge() {
    let multiply = json!([{"path": "$.sizeLimit"}]);
    let quota = quota(json!({
        "weights": [
            {"resource": "requests.example.com/gpu", "amount": 4},
            {"resource": "requests.example.com/other", "amount": 9},
            {"resource": "memory", "per": "1Gi", "amount": "500m"},
        ],
        "fields": [{"resource": "pods", "version": "v1", "each": "$.spec.volumes[*].emptyDir", "multiply": multiply}],
    }));
    let requests = json!({"example.com/gpu": "2", "memory": "3Gi"});
    let volumes = json!([{"name": "a", "emptyDir": {"sizeLimit": "1"}}, {"name": "b"}]);
    let spec = json!({"containers": [container("app", requests)], "volumes": volumes});
    assert_eq!(
        answer(&quota, &pod(&quota, spec.clone(), json!({})), None),
        "exceeded quota: q, requested: meter/m=10500m, used: meter/m=0, limited: meter/m=10; \
         meter/m charges it for 2 of requests.example.com/gpu at 4 each (8) \
         + 3Gi of requests.memory at 500m per 1Gi (1500m) + spec.volumes[*].emptyDir.sizeLimit (1)"
    );
    assert_eq!(
        charge(&quota, &pod(&quota, spec, json!({"phase": "Failed"}))),
        "0"
    );
}
