//! What only a stored pod can show: status, deletion and updates. `tests/conformance` covers the
//! specs.
#![allow(clippy::unwrap_used, reason = "a failure here should stop the run")]

use k8s_openapi::api::core::v1::Pod;
use kquota_evaluators::{Demand, Footprint, Member, MemberHeadroom, Quota, ResourceList, cost};
use serde_json::{Value, json};

fn pod(cpu: &str, metadata: Value, status: Value) -> Pod {
    let spec = json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

fn footprint(cpu: &str, metadata: Value, status: Value) -> Footprint {
    cost::pod(&pod(cpu, metadata, status), Default::default()).unwrap()
}

#[test]
fn promise_1_conversion_keeps_only_what_is_charged_and_reads_no_clock() {
    let plain = footprint(
        "250m",
        json!({"labels": {"app": "web"}}),
        json!({"phase": "Running"}),
    );
    assert_eq!(
        plain.cost.amounts().to_string(),
        "count/pods=1,pods=1,requests.cpu=250m"
    );

    let filler = "x".repeat(100_000);
    let metadata = json!({"name": "other", "uid": "u", "labels": {"app": "web"}, "annotations": {"note": filler}});
    let mut large = pod(
        "250m",
        metadata,
        json!({"phase": "Running", "message": filler, "podIP": "10.0.0.1"}),
    );
    large.spec.as_mut().unwrap().containers[0].args = Some(vec![filler]);
    assert_eq!(cost::pod(&large, Default::default()).unwrap(), plain);

    // Its grace ran out long ago, but only the caller can say what time it is.
    let deleted =
        json!({"deletionTimestamp": "2001-01-01T00:00:00Z", "deletionGracePeriodSeconds": 30});
    let deleted = footprint("250m", deleted, json!({"phase": "Running"}));
    assert_eq!(deleted.cost, plain.cost);
    assert_eq!(
        deleted.at("2002-01-01T00:00:00Z".parse().unwrap()).cost,
        plain.cost.finished()
    );
}

#[test]
fn a_resize_is_charged_the_larger_side_unless_it_is_infeasible() {
    let cases = [
        ("1", "3", "3", "Deferred", "3"),
        ("3", "1", "1", "Deferred", "3"),
        ("1", "1", "2", "", "2"),
        ("9", "1", "1", "Infeasible", "1"),
    ];
    for (spec, actual, allocated, reason, want) in cases {
        let status = json!({
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
            "containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": actual}}, "allocatedResources": {"cpu": allocated}}],
        });
        let charged = footprint(spec, json!({}), status)
            .cost
            .amounts()
            .amount(&"requests.cpu".into());
        assert_eq!(
            charged.to_string(),
            want,
            "spec {spec}, actual {actual}, allocated {allocated}, {reason}"
        );
    }
}

#[test]
fn infeasible_hides_only_the_size_that_the_node_judged() {
    let deleted = Some("2030-01-01T00:00:00Z");
    let cases = [
        (2, Some(2), None, "1"),
        (3, Some(2), None, "7"),
        (3, Some(3), None, "1"),
        (2, None, None, "1"),
        (3, None, None, "7"),
        (3, Some(2), deleted, "1"),
        (4, Some(2), deleted, "7"),
    ];
    for (generation, observed, deletion, want) in cases {
        let metadata = json!({"generation": generation, "deletionTimestamp": deletion});
        let condition = json!({"type": "PodResizePending", "status": "True", "reason": "Infeasible", "observedGeneration": observed});
        let container = json!({"name": "app", "resources": {"requests": {"cpu": "1"}}});
        let status = json!({"conditions": [condition], "containerStatuses": [container]});
        let charged = footprint("7", metadata, status)
            .cost
            .amounts()
            .amount(&"requests.cpu".into());
        assert_eq!(
            charged.to_string(),
            want,
            "generation {generation}, observed {observed:?}, deleted {deletion:?}"
        );
    }
}

#[test]
fn no_status_from_before_a_write_lowers_the_charge_of_its_spec() {
    let container = json!({"name": "app", "resources": {"requests": {"cpu": "1"}}, "allocatedResources": {"cpu": "1"}});
    for kind in ["PodResizePending", "PodResizeInProgress"] {
        for reason in ["Infeasible", "Deferred", "Error", ""] {
            let condition =
                json!({"type": kind, "status": "True", "reason": reason, "observedGeneration": 4});
            // The node may report the pod's new generation before it has judged the new size.
            let status = json!({"observedGeneration": 5, "conditions": [condition], "containerStatuses": [container]});
            let charged = footprint("7", json!({"generation": 5}), status).cost;
            assert_eq!(
                charged.amounts().amount(&"requests.cpu".into()).to_string(),
                "7",
                "{kind}: {reason}"
            );
        }
    }

    let claim = json!({
        "spec": {"resources": {"requests": {"storage": "7Gi"}}},
        "status": {"allocatedResources": {"storage": "1Gi"}, "allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"}},
    });
    let charged = cost::volume_claim(&serde_json::from_value(claim).unwrap())
        .unwrap()
        .cost;
    assert_eq!(
        charged
            .amounts()
            .amount(&"requests.storage".into())
            .to_string(),
        "7Gi"
    );
}

#[test]
fn a_pod_is_only_counted_once_it_finishes_or_outlives_its_grace() {
    let deleted =
        json!({"deletionTimestamp": "2030-01-01T00:00:00Z", "deletionGracePeriodSeconds": 30});
    let cases = [
        (json!({}), "Succeeded", "2030-01-01T00:00:00Z", false),
        (json!({}), "Failed", "2030-01-01T00:00:00Z", false),
        (deleted.clone(), "Running", "2030-01-01T00:00:30Z", true),
        (deleted, "Running", "2030-01-01T00:00:31Z", false),
    ];
    for (metadata, phase, now, live) in cases {
        let charged = footprint("1", metadata, json!({"phase": phase})).at(now.parse().unwrap());
        let want = if live {
            "count/pods=1,pods=1,requests.cpu=1"
        } else {
            "count/pods=1"
        };
        assert_eq!(charged.cost.amounts().to_string(), want, "{phase} at {now}");
    }
}

fn batch_quota() -> Quota {
    let spec = json!({"namespaceSelector": {}, "objectSelector": {"matchLabels": {"tier": "batch"}}, "hard": {"cpu": "4"}, "warnAt": 75});
    serde_json::from_value::<kquota_api::ClusterQuotaSpec>(spec)
        .unwrap()
        .to_quota("batch", Default::default())
        .unwrap()
}

fn demands<'q>(quota: &'q Quota, new: &Footprint, old: Option<&Footprint>) -> Vec<Demand<'q, ()>> {
    Vec::from_iter(Demand::new(
        (),
        quota,
        Member::unlabelled(),
        new,
        old,
        &Default::default(),
    ))
}

fn tiered(tier: &str, cpu: &str) -> Footprint {
    footprint(cpu, json!({"labels": {"tier": tier}}), Value::Null)
}

#[test]
fn an_update_asks_for_its_growth_and_a_side_outside_the_quota_is_zero() {
    let quota = batch_quota();
    let cases = [
        ("batch", "1", "batch", "3", "cpu=2"),
        ("batch", "3", "batch", "1", ""),
        ("web", "3", "batch", "3", "cpu=3"),
        ("batch", "1", "web", "3", ""),
    ];
    for (old_tier, old_cpu, new_tier, new_cpu, want) in cases {
        let asked = demands(
            &quota,
            &tiered(new_tier, new_cpu),
            Some(&tiered(old_tier, old_cpu)),
        );
        let asked = asked
            .first()
            .map(|demand| demand.amount.to_string())
            .unwrap_or_default();
        assert_eq!(asked, want, "{old_tier} {old_cpu} to {new_tier} {new_cpu}");
    }
}

#[test]
fn a_request_may_fill_a_quota_but_not_pass_it_and_is_warned_above_warn_at() {
    let quota = batch_quota();
    let used: ResourceList = serde_json::from_value(json!({"cpu": "2"})).unwrap();
    for (cpu, refused, warned) in [
        ("1", false, false),
        ("1001m", false, true),
        ("2", false, true),
        ("2001m", true, true),
    ] {
        let asked = demands(&quota, &tiered("batch", cpu), None);
        assert_eq!(
            Demand::first_refusal(&asked, |_| MemberHeadroom::of(&quota, &used)).is_some(),
            refused,
            "{cpu}"
        );
        assert_eq!(
            MemberHeadroom::of(&quota, &used)
                .near_limit(&asked[0].amount)
                .is_some(),
            warned,
            "{cpu}"
        );
    }
}
