//! The rule for node pools, at the edges that the test against the real scheduler does not reach.
#![allow(clippy::unwrap_used, reason = "a failure here should stop the run")]

use kquota_evaluators::{
    ChargeContext, Demand, Footprint, Landing, Member, MemberHeadroom, Quota, ResourceList, cost,
};
use serde_json::{Value, json};

use Landing::{Bound, Outside, Possible, Unpinned};

fn quota(hard: Value, pool: Value) -> Quota {
    let spec = json!({"namespaceSelector": {}, "hard": hard, "nodePool": pool});
    serde_json::from_value::<kquota_api::ClusterQuotaSpec>(spec)
        .unwrap()
        .to_quota("q", Default::default())
        .unwrap()
}

/// `inside` is in the pool `memory=80`, `outside` is not, and `gone` was deleted unseen.
fn context() -> ChargeContext {
    let mut context = ChargeContext::default();
    let nodes = &mut context.nodes;
    nodes.insert("inside", [("memory", "80")].into_iter().collect());
    nodes.insert("outside", [("memory", "40")].into_iter().collect());
    nodes.note_absent("gone");
    context
}

fn pod(mut spec: Value, status: Value) -> Footprint {
    spec["containers"] = json!([{"name": "app", "resources": {"requests": {"cpu": "1"}}}]);
    cost::pod(
        &serde_json::from_value(json!({"spec": spec, "status": status})).unwrap(),
        Default::default(),
    )
    .unwrap()
}

fn landing(taints: Value, pod: &Footprint) -> Landing {
    let quota = quota(
        json!({"pods": "1"}),
        json!({"nodeLabels": {"memory": "80"}, "nodeTaints": taints}),
    );
    quota
        .landing(&pod.cost, &pod.placement, &context())
        .unwrap()
}

fn requiring(terms: Value) -> Value {
    let required =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    json!({"affinity": {"nodeAffinity": required}})
}

/// A term with these operators and values on `memory`.
fn memory(requirements: &[(&str, &[&str])]) -> Value {
    let all = requirements.iter();
    let all = all
        .map(|(operator, values)| json!({"key": "memory", "operator": operator, "values": values}));
    json!({"matchExpressions": Vec::from_iter(all)})
}

fn named(operator: &str, node: &str) -> Value {
    json!({"matchFields": [{"key": "metadata.name", "operator": operator, "values": [node]}]})
}

#[test]
fn a_pod_is_pinned_only_if_no_term_lets_it_out_and_is_charged_when_in_doubt() {
    let cases = [
        (json!([memory(&[("In", &["80"])])]), Possible),
        (json!([memory(&[("In", &["80", "40"])])]), Unpinned),
        (
            json!([memory(&[("In", &["80", "40"]), ("Gt", &["40"])])]),
            Possible,
        ),
        (
            json!([memory(&[("In", &["80"])]), memory(&[("In", &["40"])])]),
            Unpinned,
        ),
        // A node may have `memory: "080"`.
        (
            json!([memory(&[("Gt", &["79"]), ("Lt", &["81"])])]),
            Unpinned,
        ),
        (json!([memory(&[("Gt", &["80"])])]), Outside),
        (json!([memory(&[("Gt", &["many"])])]), Unpinned),
        (json!([memory(&[("Matches", &["4.*"])])]), Unpinned),
        (json!([{}, memory(&[("In", &["80"])])]), Possible),
        (json!([named("In", "inside")]), Possible),
        (json!([named("In", "outside")]), Outside),
        (json!([named("In", "unseen")]), Possible),
        (json!([named("NotIn", "inside")]), Unpinned),
        (
            json!([named("In", "inside"), named("In", "outside")]),
            Unpinned,
        ),
        (
            json!([named("In", "outside"), memory(&[("In", &["40"])])]),
            Outside,
        ),
    ];
    for (terms, want) in cases {
        let pod = pod(requiring(terms.clone()), Value::Null);
        assert_eq!(landing(json!([]), &pod), want, "{terms}");
    }
}

#[test]
fn a_gated_pod_is_charged_for_a_blank_term_which_may_yet_be_filled() {
    let mut spec = requiring(json!([{}, memory(&[("In", &["40"])])]));
    assert_eq!(landing(json!([]), &pod(spec.clone(), Value::Null)), Outside);
    spec["schedulingGates"] = json!([{"name": "queue"}]);
    assert_eq!(landing(json!([]), &pod(spec, Value::Null)), Unpinned);
}

#[test]
fn only_a_taint_that_surely_keeps_a_pod_out_spares_it_the_charge() {
    let taint = |key: &str, value: Option<&str>, effect: &str| json!([{"key": key, "value": value, "effect": effect}]);
    let equal = json!([{"key": "gpu", "value": "1"}]);
    let cases = [
        (taint("gpu", None, "NoSchedule"), json!([]), Outside),
        (taint("gpu", None, "NoSchedule"), equal.clone(), Unpinned),
        (taint("gpu", Some(""), "NoSchedule"), equal.clone(), Outside),
        (taint("gpu", Some("2"), "NoExecute"), equal, Outside),
        (
            taint("gpu", Some("2"), "NoExecute"),
            json!([{"key": "gpu", "operator": "Gt", "value": "1"}]),
            Unpinned,
        ),
        (taint("gpu", None, "PreferNoSchedule"), json!([]), Unpinned),
        (
            taint("node.kubernetes.io/not-ready", None, "NoExecute"),
            json!([]),
            Unpinned,
        ),
    ];
    for (taints, tolerations, want) in cases {
        let pod = pod(json!({"tolerations": tolerations}), Value::Null);
        assert_eq!(
            landing(taints.clone(), &pod),
            want,
            "{taints} {tolerations}"
        );
    }
}

#[test]
fn a_known_node_decides_and_only_a_pod_that_was_scheduled_there_is_freed_by_its_absence() {
    let scheduled = json!({"conditions": [{"type": "PodScheduled", "status": "True"}]});
    let cases = [
        ("inside", Some("40"), &Value::Null, Bound),
        ("outside", Some("80"), &Value::Null, Outside),
        ("unseen", None, &scheduled, Possible),
        ("unseen", Some("40"), &scheduled, Outside),
        ("gone", None, &scheduled, Outside),
        ("gone", Some("80"), &scheduled, Bound),
        ("gone", None, &Value::Null, Possible),
    ];
    for (node, selected, status, want) in cases {
        let selector = selected.map(|value| json!({"memory": value}));
        let pod = pod(
            json!({"nodeName": node, "nodeSelector": selector}),
            status.clone(),
        );
        let taints = json!([{"key": "gpu", "effect": "NoSchedule"}]);
        assert_eq!(landing(taints, &pod), want, "{node} {selected:?} {status}");
    }
}

#[test]
fn unpinned_deny_refuses_only_a_request_that_adds_to_a_limited_resource() {
    let pool = json!({"nodeLabels": {"memory": "80", "model": "h100"}, "unpinned": "Deny"});
    let unpinned = pod(json!({}), Value::Null);
    let answer = |hard: Value, old: Option<&Footprint>| {
        let quota = quota(hard, pool.clone());
        let asked = Vec::from_iter(Demand::new(
            (),
            &quota,
            Member::unlabelled(),
            &unpinned,
            old,
            &context(),
        ));
        let headroom = |(): &()| MemberHeadroom::of(&quota, ResourceList::none());
        Demand::first_refusal(&asked, |demand| headroom(&demand.key))
            .map(|(_, refusal)| refusal.to_string())
    };
    let want = "failed quota: q: must specify nodeSelector for: cpu; the pod could land both in this \
        node pool and outside it: nodeSelector {memory: \"80\", model: \"h100\"} would pin it there, \
        and one with another value of memory or model would rule the pool out";
    assert_eq!(answer(json!({"cpu": "9"}), None).unwrap(), want);
    assert_eq!(answer(json!({"cpu": "9"}), Some(&unpinned)), None);
    assert_eq!(answer(json!({"requests.nvidia.com/gpu": "9"}), None), None);
}

#[test]
fn a_pool_limits_nothing_that_is_not_on_a_node() {
    let quota = quota(
        json!({"pods": "1", "secrets": "1"}),
        json!({"nodeLabels": {"memory": "80"}}),
    );
    let names = Vec::from_iter(quota.names_out_of_scope().map(ToString::to_string));
    assert_eq!(names, ["secrets"]);
    let secret = cost::counted(quota.limits()[1].resource.clone(), Default::default());
    assert!(quota.charge_of(&secret, &context()).is_empty());
}
