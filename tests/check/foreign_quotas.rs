//! Quotas that another tool makes. The answers follow from their makers' source.

use serde_json::json;

use crate::{check, custom, deployment, kquota, quota, run, with_metadata};

/// Two pods of one CPU, in a namespace with these fields in its `metadata`.
fn two_pods_in(name: &str, fields: &str) -> String {
    let namespace =
        format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, {fields}}}}}\n");
    let web = deployment("1", "replicas: 2, strategy: {type: Recreate},");
    namespace + &with_metadata(&web, &format!("namespace: {name}"))
}

fn tenant(scope: &str, cpu: u32) -> String {
    let items = format!("[{{hard: {{pods: 9}}}}, {{hard: {{cpu: {cpu}}}}}]");
    let spec = format!("resourceQuotas: {{scope: {scope}, items: {items}}}");
    let label = "labels: {capsule.clastix.io/tenant: main}";
    custom("capsule.clastix.io/v1beta2", "Tenant", &spec)
        + &two_pods_in("a", label)
        + &two_pods_in("b", label)
}

fn profile(cpu: u32) -> String {
    let spec = format!("resourceQuotaSpec: {{hard: {{cpu: {cpu}}}}}");
    custom("kubeflow.org/v1", "Profile", &spec) + &two_pods_in("main", "")
}

/// `a` is the parent of `main`, and that of `c`.
fn tree(cpu: u32) -> String {
    let hnc = |kind, spec: &str, namespace: &str| {
        with_metadata(
            &custom("hnc.x-k8s.io/v1alpha2", kind, spec),
            &format!("namespace: {namespace}"),
        )
    };
    hnc(
        "HierarchicalResourceQuota",
        &format!("hard: {{cpu: {cpu}}}"),
        "a",
    ) + &hnc("SubnamespaceAnchor", "", "a")
        + &hnc("HierarchyConfiguration", "parent: main", "c")
        + &two_pods_in("a", "")
        + &two_pods_in("c", "")
        + &two_pods_in("d", "annotations: {hnc.x-k8s.io/subnamespace-of: c}")
}

fn rancher(cpu: u32) -> String {
    let limit = json!({"limit": {"requestsCpu": format!("{cpu}000m")}});
    two_pods_in(
        "a",
        &format!("annotations: {{field.cattle.io/resourceQuota: '{limit}'}}"),
    )
}

#[test]
fn each_is_a_quota_on_its_namespaces_and_is_sized_as_it_was_written() {
    let cases: [(&dyn Fn(u32) -> String, u32); 5] = [
        (&|cpu| tenant("Tenant", cpu), 4),
        (&|cpu| tenant("Namespace", cpu), 2),
        (&profile, 2),
        (&tree, 6),
        (&rancher, 2),
    ];
    for (release, cpu) in cases {
        let too_small = release(cpu - 1);
        let fitting = check(release(cpu), &[]);
        assert_eq!(fitting.code, 0, "{}", fitting.stdout);
        assert!(
            !check(&too_small, &[]).findings("Short").is_empty(),
            "{too_small}"
        );

        let sized = run(kquota().args(["check", "-", "-o", "quota"]), &too_small).stdout;
        assert_eq!(sized.matches("\nkind: ").count(), 1, "{sized}");
        assert_eq!(check(too_small + "---\n" + &sized, &[]).code, 0, "{sized}");
    }
}

#[test]
fn ranchers_default_size_applies_to_a_container_without_one() {
    let annotations = r#"annotations: {field.cattle.io/containerDefaultResourceLimit: '{"requestsCpu": "300m"}'}"#;
    let release = two_pods_in("default", annotations).replace("requests: {cpu: 1}", "");
    let report = check(quota("cpu: 1") + &release, &[]).json();
    assert_eq!(report["quotas"][0]["used"]["cpu"], "600m");
}

#[test]
fn what_may_set_limits_and_has_no_rule_makes_any_run_incomplete() {
    let generating = |kind: &str| {
        let rules = format!("rules: [{{name: r, generate: {{kind: {kind}}}}}]");
        custom("kyverno.io/v1", "ClusterPolicy", &rules)
    };
    let policy = |action: &str, container: &str| {
        let pod = format!("{{spec: {{containers: [{{name: c, {container}}}]}}}}");
        let rules = format!("rules: [{{name: r, {action}: {{patchStrategicMerge: {pod}}}}}]");
        custom("kyverno.io/v1", "ClusterPolicy", &rules)
    };
    let unknown = custom("example.com/v1", "BudgetPolicy", "quota: {hard: {pods: 1}}");
    for (object, uncounted) in [
        (generating("ResourceQuota"), 1),
        (generating("LimitRange"), 1),
        (generating("Deployment"), 1),
        (generating("NetworkPolicy"), 0),
        (policy("mutate", "image: proxy"), 1),
        (policy("mutate", "resources: {requests: {cpu: 1}}"), 1),
        (policy("mutate", "imagePullPolicy: Always"), 0),
        (policy("validate", "image: proxy"), 0),
        (custom("policies.kyverno.io/v1", "GeneratingPolicy", ""), 1),
        (
            custom(
                "example.com/v1",
                "RawPolicy",
                "objects: 'kind: ResourceQuota'",
            ),
            1,
        ),
        (with_metadata(&unknown, "namespace: other"), 1),
    ] {
        let result = check(quota("pods: 9") + &deployment("1", "") + &object, &[]);
        assert_eq!(result.uncounted().len(), uncounted, "{object}");
    }
}

#[test]
fn an_openshift_quota_selects_by_annotation_and_is_sized_as_its_own_kind() {
    let shared = custom(
        "quota.openshift.io/v1",
        "ClusterResourceQuota",
        "selector: {annotations: {owner: maps}}, quota: {hard: {pods: 1}}",
    );
    let release = |owner: &str| {
        let namespace = format!(
            "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: default, annotations: {{owner: {owner}}}}}}}\n"
        );
        namespace + &deployment("1", "replicas: 3,")
    };
    let flags = ["--allow-uncounted"];
    assert_eq!(check(release("other") + &shared, &flags).code, 0);
    assert_eq!(check(release("maps") + &shared, &flags).code, 1);

    let sized = run(
        kquota().args(["check", "-", "-o", "quota"]),
        release("maps") + &shared,
    )
    .stdout;
    let result = check(sized + &release("maps"), &[]);
    let quota = &result.json()["quotas"][0];
    assert_eq!(
        (result.code, &quota["kind"], &quota["hard"]["pods"]),
        (0, &json!("ClusterResourceQuota"), &json!("3"))
    );
}
