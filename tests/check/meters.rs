//! Meters in the input.

use serde_json::json;

use crate::{check, custom, deployment, needed, upgrade};

const NAMESPACE: &str = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: default}}\n";

fn meter(spec: &str) -> String {
    format!(
        "---\n{{apiVersion: kquota.dev/v1alpha1, kind: Meter, metadata: {{name: m}}, spec: {spec}}}\n"
    )
}

fn limiting(amount: &str) -> String {
    let spec = format!("{{namespaceSelector: {{}}, hard: {{meter/m: {amount}}}}}");
    format!(
        "{NAMESPACE}---\n{{apiVersion: kquota.dev/v1alpha1, kind: ClusterQuota, metadata: {{name: q}}, spec: {spec}}}\n"
    )
}

fn per_cpu(amount: u32) -> String {
    meter(&format!(
        "{{weights: [{{resource: cpu, amount: {amount}}}]}}"
    ))
}

fn field(resource: &str, path: &str) -> String {
    meter(&format!(
        "{{fields: [{{resource: {resource}, version: v1, multiply: [{{path: '{path}'}}]}}]}}"
    ))
}

#[test]
fn a_meter_can_be_tried_without_a_quota() {
    let input = per_cpu(3) + &deployment("500m", "replicas: 4,");
    let run = check(&input, &["--allow-uncounted"]);
    let meter = &run.json()["meters"][0];
    assert_eq!((run.code, &meter["total"]), (0, &json!("6")));
    assert_eq!(
        meter["charges"][0]["terms"],
        json!(["500m of requests.cpu at 3 each (1500m)"])
    );
}

#[test]
fn a_meter_has_levels_as_any_resource_has_wherever_it_stands_in_the_input() {
    let web = deployment("1", "replicas: 4,");
    for input in [
        per_cpu(3) + &limiting("12") + &web,
        web.clone() + &limiting("12") + &per_cpu(3),
    ] {
        let run = check(&input, &[]);
        assert_eq!(run.code, 0);
        assert_eq!(needed(&run, "meter/m"), json!(["12", "15", "12", "24"]));
    }
    let short = check(per_cpu(3) + &limiting("11") + &web, &[]);
    assert_eq!(short.code, 1);
    assert!(short.findings("Short")[0].contains("meter/m is short by 1; raise it from 11 to 12"));
}

#[test]
fn a_meter_that_is_not_known_is_not_taken_for_zero() {
    let run = check(limiting("0") + &deployment("1", "replicas: 1,"), &[]);
    assert_eq!((run.code, run.uncounted()), (1, vec!["meter/m".to_owned()]));
}

#[test]
fn an_upgrade_is_counted_by_the_meter_of_either_release() {
    let widget = |size: u32| custom("example.com/v1", "Widget", &format!("size: {size}"));
    let rules = field("widgets.example.com", "$.spec.size") + &limiting("5");
    for (previous, next) in [
        (rules.clone() + &widget(4), widget(5)),
        (widget(4), rules.clone() + &widget(5)),
    ] {
        let run = upgrade(&previous, &next, &[]);
        let quota = &run.json()["quotas"][0];
        let figures = [&quota["before"]["meter/m"], &quota["used"]["meter/m"]];
        assert_eq!((run.code, figures), (0, [&json!("4"), &json!("5")]));
    }
}

#[test]
fn what_a_meter_cannot_read_is_refused_or_uncounted() {
    let rules = field("widgets.example.com", "$.spec.size") + &limiting("5");
    let missing = check(
        rules.clone() + &custom("example.com/v1", "Widget", "other: 1"),
        &[],
    );
    assert!(missing.findings("Refused")[0].contains("must specify spec.size for: meter/m"));

    let other_version = check(rules + &custom("example.com/v2", "Widget", "size: 1"), &[]);
    assert_eq!(
        (other_version.code, other_version.uncounted().len()),
        (1, 1)
    );
    assert!(other_version.findings("NotCounted")[0].contains("write it as v1"));

    let made = field("replicasets.apps", "$.spec.replicas") + &limiting("5");
    let made = check(made + &deployment("1", "replicas: 9,"), &[]);
    assert!(made.findings("NotCounted")[0].contains("the replicasets.apps that are made for it"));
}

#[test]
fn the_claims_of_a_stateful_set_are_read() {
    let claim = "{metadata: {name: data}, spec: {resources: {requests: {storage: 2Gi}}}}";
    let set = crate::workload(
        "StatefulSet",
        "db",
        "1",
        &format!("replicas: 3, volumeClaimTemplates: [{claim}],"),
    );
    let meter = field(
        "persistentvolumeclaims",
        "$.spec.resources.requests.storage",
    );
    let run = check(meter + &limiting("6Gi") + &set, &[]);
    assert_eq!(
        (run.code, &run.json()["meters"][0]["total"]),
        (0, &json!("6Gi"))
    );
}

#[test]
fn fields_have_the_api_servers_own_defaults() {
    let pod = |spec: &str| custom("v1", "Pod", spec);
    let limited = pod("containers: [{name: a, image: a, resources: {limits: {cpu: 8}}}]");
    let bare_volume = pod("containers: [{name: a, image: a}], volumes: [{name: v, emptyDir: }]");
    let empty_dirs = meter(
        "{fields: [{resource: pods, version: v1, each: '$.spec.volumes[*].emptyDir', multiply: [{path: $.sizeLimit, default: 3}]}]}",
    );
    let cases = [
        (
            field("deployments.apps", "$.spec.replicas"),
            deployment("1", ""),
            "1",
        ),
        (
            field("pods", "$.spec.containers[*].resources.requests.cpu"),
            limited,
            "8",
        ),
        (empty_dirs, bare_volume, "3"),
    ];
    for (meter, object, want) in cases {
        let run = check(meter + &limiting("9") + &object, &[]);
        assert_eq!(
            (run.code, &run.json()["meters"][0]["total"]),
            (0, &json!(want)),
            "{object}"
        );
    }
}

#[test]
fn fields_that_an_autoscaler_sets_or_whose_kind_is_a_guess_are_uncounted() {
    let scaled = deployment("1", "replicas: 2,") + &crate::autoscaler("Deployment", 20, 50);
    let cases = [
        (
            field("deployments.apps", "$.spec.replicas"),
            scaled,
            "its autoscaler",
        ),
        (
            field("redis.example.com", "$.spec.size"),
            custom("example.com/v1", "Redis", "size: 50"),
            "add its CRD",
        ),
    ];
    for (meter, objects, want) in cases {
        let run = check(meter + &limiting("9") + &objects, &[]);
        assert_eq!(run.code, 1, "{objects}");
        assert!(
            run.findings("NotCounted").concat().contains(want),
            "{objects}"
        );
    }
}
