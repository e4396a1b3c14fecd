//! Charges of releases after 1.34. No such server can be run, so the right values are worked out
//! from Kubernetes' source.
#![allow(clippy::unwrap_used, reason = "a failure here should stop the run")]

use kquota_evaluators::stored::evaluate;
use kquota_evaluators::{ChargeContext, Footprint, GroupResource, Payer, Quota};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

const OF_CLASS: &str = "deviceclass.resource.kubernetes.io/gpu";

fn footprint(version: &str, kind: GroupResource, mut object: Value) -> Footprint {
    object["metadata"]["generation"] = json!(2);
    let object = to_raw_value(&object).unwrap();
    evaluate(version.parse().unwrap(), &kind, &object, Default::default())
        .unwrap()
        .1
}

fn quota(version: &str, mut spec: Value) -> Quota {
    spec["namespaceSelector"] = json!({});
    let quota = serde_json::from_value::<kquota_api::ClusterQuotaSpec>(spec)
        .unwrap()
        .to_quota("q", version.parse().unwrap());
    quota.unwrap()
}

fn context(version: &str) -> ChargeContext {
    let class = |name| json!({"metadata": {"name": name}, "spec": {"extendedResourceName": "example.com/gpu"}});
    let classes = ["gpu", "other-gpu"].map(|name| serde_json::from_value(class(name)).unwrap());
    ChargeContext {
        device_classes: classes.iter().collect(),
        ..ChargeContext::new(version.parse().unwrap())
    }
}

fn claim(counts: &[(&str, u32)], status: Value) -> Footprint {
    let request = |(class, count): &(&str, u32)| json!({"name": class, "exactly": {"deviceClassName": class, "count": count}});
    let spec = json!({"devices": {"requests": Vec::from_iter(counts.iter().map(request))}});
    footprint(
        "1.36",
        GroupResource::RESOURCE_CLAIMS,
        json!({"spec": spec, "status": status}),
    )
}

/// One for two devices, which names this pod.
fn claim_of(pod: &Footprint) -> Footprint {
    let mut claim = claim(&[("gpu", 2)], Value::Null);
    let payer = Payer::new(&pod.cost, &pod.labels, &pod.placement);
    claim.cost = claim.cost.paid_by(Some(payer));
    claim
}

fn pod(resource: &str, count: u32) -> Footprint {
    let container =
        json!({"name": "app", "resources": {"requests": {resource: count.to_string()}}});
    footprint(
        "1.36",
        GroupResource::PODS,
        json!({"spec": {"containers": [container]}}),
    )
}

#[test]
fn from_1_36_devices_count_as_requests_under_both_names_of_their_class() {
    let spec = json!({"hard": {"requests.example.com/gpu": "9", format!("requests.{OF_CLASS}"): "9", "count/resourceclaims.resource.k8s.io": "9"}});
    let charge = |version, object: &Footprint| {
        let mut charge = quota(version, spec.clone()).charge_of(object, &context(version));
        charge.retain(|name, _| name.as_str().starts_with("requests."));
        charge.to_string()
    };
    let claim = claim(&[("gpu", 2), ("other-gpu", 3), ("unknown", 7)], Value::Null);
    assert_eq!(charge("1.35", &claim), "");
    assert_eq!(
        charge("1.36", &claim),
        format!("requests.{OF_CLASS}=2,requests.example.com/gpu=5")
    );
    assert_eq!(charge("1.35", &pod(OF_CLASS, 4)), "");
    assert_eq!(
        charge("1.36", &pod(OF_CLASS, 4)),
        format!("requests.{OF_CLASS}=4")
    );
    let unknown = |version| quota(version, spec.clone()).unknown_names().count();
    assert_eq!([unknown("1.35"), unknown("1.36")], [1, 0]);
}

#[test]
fn a_pod_pays_for_its_claim_under_the_name_that_it_asked_by_and_no_further() {
    let cases = [
        (pod("example.com/gpu", 2), format!("requests.{OF_CLASS}=2")),
        (pod(OF_CLASS, 2), "requests.example.com/gpu=2".into()),
        (
            pod("example.com/gpu", 1),
            format!("requests.{OF_CLASS}=2,requests.example.com/gpu=1"),
        ),
    ];
    for (pod, want) in cases {
        let hard = json!({"requests.example.com/gpu": "9", format!("requests.{OF_CLASS}"): "9"});
        let quota = quota("1.36", json!({"hard": hard}));
        let charge = quota.charge_of(&claim_of(&pod), &context("1.36"));
        assert_eq!(charge.to_string(), want);
    }
}

#[test]
fn a_pod_pays_for_its_claim_only_in_a_quota_that_counts_it() {
    let container = json!({"name": "app", "resources": {"requests": {"example.com/gpu": "2"}}});
    let spec = json!({"containers": [container], "nodeSelector": {"model": "a100"}});
    let pod = json!({"metadata": {"labels": {"tier": "free"}}, "spec": spec});
    let claim = claim_of(&footprint("1.36", GroupResource::PODS, pod));
    let without_tier = json!({"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]});
    let cases = [
        (json!({"nodePool": {"nodeLabels": {"model": "a100"}}}), "0"),
        (json!({"nodePool": {"nodeLabels": {"model": "h100"}}}), "2"),
        (json!({"objectSelector": without_tier}), "2"),
    ];
    for (mut spec, want) in cases {
        spec["hard"] = json!({"requests.example.com/gpu": "9"});
        let charge = quota("1.36", spec.clone()).charge_of(&claim, &context("1.36"));
        let gpus = charge.amount(&"requests.example.com/gpu".into());
        assert_eq!(gpus.to_string(), want, "{spec}");
    }
}

#[test]
fn a_claim_is_charged_to_a_pool_until_its_devices_are_found_elsewhere_and_to_no_scope() {
    let hard = json!({"requests.example.com/gpu": "9"});
    let pool = quota(
        "1.36",
        json!({"hard": hard, "nodePool": {"nodeLabels": {"model": "h100"}}}),
    );
    let mut context = context("1.36");
    for model in ["h100", "a100"] {
        context
            .nodes
            .insert(model, [("model", model)].into_iter().collect());
    }
    for (node, is_charged) in [(None, true), (Some("h100"), true), (Some("a100"), false)] {
        let term =
            json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        let status =
            node.map(|_| json!({"allocation": {"nodeSelector": {"nodeSelectorTerms": [term]}}}));
        assert_eq!(
            pool.counts(&claim(&[("gpu", 2)], json!(status)), &context),
            is_charged,
            "{node:?}"
        );
    }
    let scoped = quota("1.36", json!({"hard": hard, "scopes": ["Terminating"]}));
    assert_eq!(scoped.resources(), [GroupResource::PODS].into());
}

#[test]
fn from_1_37_what_one_container_gives_up_in_a_resize_pays_for_anothers_growth() {
    // Each container's spec, allocation and size in effect; then the charge before 1.37, and from it.
    let cases = [
        ([["1", "3", "3"], ["3", "1", "1"]], "Deferred", ["6", "4"]),
        ([["1", "1", "3"], ["1", "4", "1"]], "Deferred", ["7", "5"]),
        ([["9", "1", "2"], ["9", "2", "1"]], "Infeasible", ["4", "3"]),
    ];
    for (containers, reason, want) in cases {
        let size = |cpu: &str| json!({"requests": {"cpu": cpu}, "limits": {"cpu": cpu}});
        let (mut spec, mut statuses) = (Vec::new(), Vec::new());
        for (name, [asked, allocated, actual]) in ["a", "b"].into_iter().zip(containers) {
            spec.push(json!({"name": name, "resources": size(asked)}));
            statuses.push(json!({"name": name, "allocatedResources": {"cpu": allocated}, "resources": size(actual)}));
        }
        let conditions = json!([{"type": "PodResizePending", "status": "True", "reason": reason}]);
        let pod = json!({"spec": {"containers": spec}, "status": {"containerStatuses": statuses, "conditions": conditions}});
        let charge = |version| {
            let pod = footprint(version, GroupResource::PODS, pod.clone());
            pod.cost
                .amounts()
                .amount(&"requests.cpu".into())
                .to_string()
        };
        assert_eq!([charge("1.36"), charge("1.37")], want, "{containers:?}");
    }
}
