//! What a tenant can make long or deep neither stays in a footprint nor changes a charge.
#![allow(clippy::unwrap_used, reason = "a failure here should stop the run")]

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::stored::{self, Meta};
use kquota_evaluators::{ChargeContext, Footprint, GroupResource, KeptFields, Quota};
use serde_json::value::RawValue;
use serde_json::{Value, json};

const DEEP: &str = "deep";

/// The text [`DEEP`] stands for JSON of 1,000 levels.
fn evaluate(kind: &GroupResource, object: &Value) -> (Meta, Footprint) {
    let nested = r#"{"f:a":"#.repeat(1_000) + "{}" + &"}".repeat(1_000);
    let text = object
        .to_string()
        .replace(&json!(DEEP).to_string(), &nested);
    let object = RawValue::from_string(text).unwrap();
    stored::evaluate(Default::default(), kind, &object, Timestamp::UNIX_EPOCH).unwrap()
}

fn quota(mut spec: Value) -> Quota {
    spec["namespaceSelector"] = json!({});
    serde_json::from_value::<kquota_api::ClusterQuotaSpec>(spec)
        .unwrap()
        .to_quota("q", Default::default())
        .unwrap()
}

fn many(prefix: &str, value: &str) -> Value {
    (0..200)
        .map(|index| (format!("{prefix}{index}"), value))
        .collect()
}

fn claim_spec() -> Value {
    let request = json!({"name": "r", "exactly": {"deviceClassName": "gpu", "count": 2}});
    let config = json!({"opaque": {"driver": "d", "parameters": DEEP}});
    json!({"devices": {"requests": [request], "config": [config]}})
}

#[test]
fn long_names_and_deep_fields_leave_a_charge_as_it_is_and_a_footprint_small() {
    let long = "x".repeat(200_000);
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": long, "uid": long, "controller": true});
    let metadata = json!({
        "managedFields": [{"fieldsV1": DEEP}],
        "ownerReferences": [owner],
        "annotations": {
            "volume.beta.kubernetes.io/storage-class": long,
            "resource.kubernetes.io/extended-resource-claim": "true",
        },
    });
    let storage = json!({"resources": {"requests": {"storage": "5"}}});
    for (kind, spec, want) in [
        (GroupResource::VOLUME_CLAIMS, storage, "requests.storage=5"),
        (
            GroupResource::from_static("services"),
            json!({"type": "LoadBalancer"}),
            "services.loadbalancers=1",
        ),
        (GroupResource::RESOURCE_CLAIMS, claim_spec(), "/devices=2"),
        (GroupResource::PODS, json!({}), ",pods=1"),
    ] {
        let (meta, footprint) = evaluate(&kind, &json!({"metadata": metadata, "spec": spec}));
        assert!(
            footprint.cost.amounts().to_string().contains(want),
            "{kind}"
        );
        assert!(!KeptFields::is_needed_for(&footprint), "{kind}");
        assert_eq!(meta.owner().unwrap().name.len(), 253);
    }
}

#[test]
fn a_trimmed_pod_is_charged_as_the_whole_one_under_each_limit_that_its_kept_fields_serve() {
    let mut requests = many("example.com/r", "1");
    requests["cpu"] = json!("3");
    let spec = json!({
        "containers": [{"name": "app", "resources": {"requests": requests}}],
        "nodeSelector": many("node", "a"),
    });
    let pod = json!({"metadata": {"labels": many("label", "a")}, "spec": spec});
    let (_, whole) = evaluate(&GroupResource::PODS, &pod);
    assert!(KeptFields::is_needed_for(&whole));

    let mut kept = KeptFields::default();
    let mut trimmed = whole.clone();
    kept.apply(&mut trimmed);
    assert!(!KeptFields::is_needed_for(&trimmed));
    let cpu = json!({"cpu": "9"});
    for (spec, is_served) in [
        (json!({"hard": cpu}), true),
        (json!({"hard": {"requests.example.com/r7": "9"}}), false),
        (
            json!({"hard": cpu, "objectSelector": {"matchLabels": {"label7": "a"}}}),
            false,
        ),
        (
            json!({"hard": cpu, "nodePool": {"nodeLabels": {"node7": "b"}}}),
            false,
        ),
    ] {
        let quota = quota(spec.clone());
        let is_charged_alike = |trimmed: &Footprint| {
            let charge = |pod| quota.charge_of(pod, &ChargeContext::default());
            charge(trimmed) == charge(&whole)
        };
        assert_eq!(kept.serves(&quota, &quota.limits()[0]), is_served, "{spec}");
        assert_eq!(is_charged_alike(&trimmed), is_served, "{spec}");

        kept.keep_for(&quota);
        trimmed = whole.clone();
        kept.apply(&mut trimmed);
        assert!(kept.serves(&quota, &quota.limits()[0]), "{spec}");
        assert!(is_charged_alike(&trimmed), "{spec}");
    }
}

#[test]
fn a_trimmed_claim_keeps_its_devices_although_no_quota_names_their_class() {
    let claim = json!({"metadata": {"labels": many("label", "a")}, "spec": claim_spec()});
    let (_, whole) = evaluate(&GroupResource::RESOURCE_CLAIMS, &claim);
    assert!(KeptFields::is_needed_for(&whole));
    let mut trimmed = whole.clone();
    KeptFields::default().apply(&mut trimmed);
    assert_eq!(trimmed.cost, whole.cost);
}
