//! `--rules`.

use serde_json::json;

use crate::{check, custom, needed, quota, template, with_rules};

/// The first YAML example of a page of the manual.
fn documented(page: &str) -> &str {
    page.split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap()
}

#[test]
fn the_rule_in_the_manual_counts_its_kind() {
    let rule = documented(include_str!("../../docs/rules.md"));
    let cache = custom(
        "cache.example.com/v1",
        "Cache",
        "shards: 2, resources: {requests: {cpu: 300m}}, disk: 4Gi",
    );
    let release = quota("cpu: 1, requests.storage: 99Gi") + &cache;
    assert_eq!(check(&release, &[]).uncounted(), ["Cache default/main"]);

    let result = with_rules(rule, &release);
    assert_eq!((result.code, result.uncounted()), (1, Vec::new()));
    assert_eq!(
        [
            &needed(&result, "cpu")[0],
            &needed(&result, "requests.storage")[0]
        ],
        ["1200m", "16Gi"]
    );
}

#[test]
fn a_later_rule_replaces_a_built_in_one() {
    let rollout = custom(
        "argoproj.io/v1alpha1",
        "Rollout",
        &format!("replicas: 2, template: {}", template("1")),
    );
    let result = with_rules(
        "{group: argoproj.io, kinds: [Rollout]}",
        &(quota("cpu: 1") + &rollout),
    );
    assert_eq!(
        (result.code, &result.json()["quotas"][0]["used"]["cpu"]),
        (0, &json!("0"))
    );
}

#[test]
fn values_alone_change_a_built_in_rule() {
    let smaller = "{group: monitoring.coreos.com, kinds: [Alertmanager], values: {reloader: {requests: {memory: 1Mi}}}}";
    let release = quota("memory: 1Gi") + &custom("monitoring.coreos.com/v1", "Alertmanager", "");
    assert_eq!(needed(&with_rules(smaller, &release), "memory")[0], "201Mi");
}

#[test]
fn a_mistake_in_a_rule_is_named_with_its_place() {
    let then = |fields: &str| format!("group: example.com\nthen:\n  {fields}\n");
    let cases = [
        (String::new(), ":1: this file has no rule"),
        (
            "group: example.com\nkind: Cache\n".into(),
            ":2: kind: unknown field `kind`",
        ),
        ("kinds: [Cache]\n".into(), "either `group` or `sidecar`"),
        ("group: apps\n".into(), "this group is built in"),
        ("group: example.com/v1\n".into(), "leave out the version"),
        (
            "{sidecar: Nothing, values: {a: 1}}".into(),
            "no earlier rule",
        ),
        (then("objects: ${spec.}"), ":3: then.objects: syntax error"),
        (then("objects: ${a}-b"), "must be the whole value"),
        (
            then("objects: ${sepc.parts}"),
            ":3: then.objects: sepc is unknown",
        ),
        (then("$for: []"), ":3: then.$for: unknown"),
        (then("pods: []"), ":3: then.pods: unknown field"),
        (
            then("workloads:\n  - like: Deployment\n    sepc: {}"),
            ":5: then.workloads[0].sepc: unknown field",
        ),
        (
            then("workloads:\n  - like: Deployment\n    spec:\n      replica: 3"),
            ":6: then.workloads[0].spec.replica: unknown field",
        ),
        (
            then("workloads:\n  - like: Deployment\n    spec:\n      replica: ${spec.size}"),
            ":6: then.workloads[0].spec.replica: unknown field",
        ),
        (
            then(
                "objects:\n  - {apiVersion: v1, kind: Service, metadata: {name: s},\n     spec: {typ: NodePort}}",
            ),
            ":5: then.objects[0].spec.typ: unknown field",
        ),
        (
            "sidecar: Own\nthen:\n  containers:\n  - name: c\n    resource: {}\n".into(),
            ":5: then.containers[0].resource: unknown field",
        ),
        (then("objects: ${spec.size | nothing}"), "unknown filter"),
        (
            then("workloads: [{like: Service, spec: {}}]"),
            "no built-in workload",
        ),
        (
            then("objects: [{apiVersion: example.com/v1, kind: Cache, metadata: {name: again}}]"),
            "no built-in kind",
        ),
        (
            then("uncounted: [{$each: [a: '${range(99999)}', b: '${range(99999)}'], $if: false}]"),
            "more than 16 MiB",
        ),
    ];
    for (rule, want) in cases {
        let result = with_rules(&rule, &custom("example.com/v1", "Cache", "size: 1"));
        assert!(
            result.code == 2 && result.stderr.contains(want),
            "{rule}: {}",
            result.stderr
        );
    }
}

#[test]
fn a_mistake_in_a_custom_resource_is_named_like_any_other() {
    let rollout = |replicas: &str, cpu| {
        custom(
            "argoproj.io/v1alpha1",
            "Rollout",
            &format!("replicas: {replicas}, template: {}", template(cpu)),
        )
    };
    for (release, want) in [
        (rollout("many", "1"), "spec.replicas: invalid type"),
        (rollout("1", "2GB"), "resources.requests.cpu: \"2GB\""),
    ] {
        let result = check(&release, &[]);
        assert!(
            result.code == 2 && result.stderr.contains(want),
            "{release}: {}",
            result.stderr
        );
    }
}
