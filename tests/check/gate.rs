//! Will it fit, will it roll out, and what must be raised.

use serde_json::json;

use crate::{autoscaler, check, deployment, needed, quota, rolling, workload};

#[test]
fn each_level_adds_what_it_says() {
    let cases = [
        (deployment("1", "replicas: 10,"), ["10", "13", "10", "20"]),
        (
            deployment("1", "replicas: 10, strategy: {type: Recreate},"),
            ["10", "10", "10", "10"],
        ),
        (deployment("1", &rolling(2, "5", "0")), ["2", "4", "2", "4"]),
        (
            deployment("1", "replicas: 4,") + &autoscaler("Deployment", 2, 9),
            ["4", "5", "9", "18"],
        ),
        (
            deployment("1", "") + &autoscaler("Deployment", 3, 5),
            ["3", "4", "5", "10"],
        ),
        (
            workload("StatefulSet", "web", "1", "replicas: 3,") + &autoscaler("StatefulSet", 1, 5),
            ["3", "3", "5", "5"],
        ),
        (
            workload("CronJob", "web", "2", "schedule: '@daily',"),
            ["0", "0", "0", "2"],
        ),
        (
            workload("CronJob", "web", "2", "schedule: '@daily', suspend: true,"),
            ["0", "0", "0", "0"],
        ),
        (workload("DaemonSet", "web", "1", ""), ["7", "7", "7", "7"]),
        (
            workload(
                "DaemonSet",
                "web",
                "1",
                "updateStrategy: {rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}},",
            ),
            ["7", "8", "7", "14"],
        ),
    ];
    for (release, want) in cases {
        // What is needed does not depend on what the quota allows.
        for hard in ["cpu: 1", "cpu: 100"] {
            assert_eq!(
                needed(&check(quota(hard) + &release, &["--nodes", "7"]), "cpu"),
                json!(want),
                "{release}"
            );
        }
    }
}

#[test]
fn a_rollout_in_a_full_quota_is_a_warning_unless_asked_to_fail() {
    let cases = [
        (1, "replicas: 1,".to_owned(), "stuck"),
        (4, "replicas: 4,".to_owned(), "slow"),
        (4, rolling(4, "1", "0"), "stuck"),
        (4, rolling(4, "0", "1"), "fits"),
        (3, rolling(3, "0", "25%"), "fits"),
        (
            4,
            "replicas: 4, strategy: {type: Recreate},".to_owned(),
            "fits",
        ),
    ];
    for (replicas, spec, want) in cases {
        let input = quota(&format!("pods: {replicas}")) + &deployment("1", &spec);
        let result = check(&input, &[]);
        assert_eq!(
            (result.code, &result.json()["objects"][0]["rollout"]),
            (0, &json!(want)),
            "{spec}"
        );
        assert_eq!(
            check(&input, &["--fail-on", "stuck"]).code,
            i32::from(want == "stuck"),
            "{spec}"
        );
        assert_eq!(
            check(&input, &["--fail-on", "slow,autoscaled"]).code,
            i32::from(want != "fits"),
            "{spec}"
        );
    }
    let stuck = check(quota("pods: 1") + &deployment("1", ""), &[]).findings("RolloutStuck");
    assert!(
        stuck[0].ends_with(
            "raise ResourceQuota default/q to pods=2, or set maxSurge: 0 and maxUnavailable: 1"
        ),
        "{stuck:?}"
    );
}

#[test]
fn an_autoscaler_that_cannot_reach_its_maximum_can_fail_the_run() {
    let input =
        quota("pods: 6") + &deployment("1", "replicas: 2,") + &autoscaler("Deployment", 1, 7);
    assert_eq!(
        (
            check(&input, &[]).code,
            check(&input, &["--fail-on", "autoscaled"]).code
        ),
        (0, 1)
    );
    assert!(check(&input, &[]).findings("AutoscaledShort")[0].ends_with("raise it to pods=7"));
}

#[test]
fn every_short_resource_is_named_with_its_cure_and_its_largest_users() {
    let input = quota("cpu: 1, pods: 2, services: 1")
        + &workload("Deployment", "small", "100m", "replicas: 3,")
        + &deployment("1", "");
    let result = check(input, &[]);
    assert_eq!(result.code, 1);
    assert_eq!(
        result.findings("Short"),
        [
            "ResourceQuota default/q: cpu is short by 300m; raise it from 1 to 1300m (largest: Deployment/web 1, Deployment/small 300m)",
            "ResourceQuota default/q: pods is short by 2; raise it from 2 to 4 (largest: Deployment/small 3, Deployment/web 1)",
        ]
    );
}

#[test]
fn two_billion_replicas_are_counted_exactly() {
    let claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}],";
    let existing = "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-7}, spec: {resources: {requests: {storage: 3Gi}}}}\n";
    let set = workload(
        "StatefulSet",
        "db",
        "1m",
        &format!("replicas: 2000000000, podManagementPolicy: Parallel, {claims}"),
    );
    let result = check(
        quota("pods: 3G, requests.storage: 4Ei")
            + existing
            + &deployment("1", "replicas: 2000000000,")
            + &set,
        &[],
    )
    .json();
    assert_eq!(
        result["objects"][2]["pods"],
        json!({"wanted": 2_000_000_000, "admitted": 1_000_000_000})
    );
    assert_eq!(
        result["quotas"][0]["needed"]["steady"],
        json!({"pods": "4G", "requests.storage": "2000000002Gi"})
    );
}

#[test]
fn a_cluster_quota_spans_the_namespaces_that_it_selects() {
    let namespace = |name: &str, team: &str| {
        let web = deployment("1", "replicas: 2,")
            .replace("{name: web}", &format!("{{name: web, namespace: {name}}}"));
        format!(
            "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, labels: {{team: {team}}}}}}}\n{web}"
        )
    };
    for (enforcement, code, used) in [("Deny", 1, "3"), ("Warn", 0, "4"), ("Audit", 0, "4")] {
        let spec = format!(
            "{{namespaceSelector: {{matchLabels: {{team: ml}}}}, hard: {{pods: 3}}, enforcement: {enforcement}}}"
        );
        let budget = format!(
            "{{apiVersion: kquota.dev/v1alpha1, kind: ClusterQuota, metadata: {{name: ml}}, spec: {spec}}}\n"
        );
        let result = check(
            budget + &namespace("a", "ml") + &namespace("b", "web") + &namespace("c", "ml"),
            &["--allow-uncounted=ResourceQuota"],
        );
        assert_eq!(
            (result.code, &result.json()["quotas"][0]["used"]["pods"]),
            (code, &json!(used)),
            "{enforcement}"
        );
        assert_eq!(result.findings("Short").len(), 1, "{enforcement}");
    }
}

#[test]
fn pods_that_come_later_fail_the_run_if_no_quota_could_admit_them() {
    let bare = |kind, spec| workload(kind, "web", "1", spec).replace("requests: {cpu: 1}", "");
    let hook = |hook: &str| {
        bare("Job", "").replace(
            "{name: web}",
            &format!("{{name: web, annotations: {{helm.sh/hook: '{hook}'}}}}"),
        )
    };
    let cases = [
        (bare("DaemonSet", ""), 1),
        (bare("CronJob", "schedule: '@daily',"), 1),
        (bare("CronJob", "schedule: '@daily', suspend: true,"), 0),
        (hook("test"), 0),
        (hook("pre-delete, pre-upgrade"), 1),
    ];
    for (release, code) in cases {
        assert_eq!(
            check(quota("cpu: 9") + &release, &[]).code,
            code,
            "{release}"
        );
    }
    assert!(
        check(quota("cpu: 9") + &autoscaler("Deployment", 1, 9), &[]).findings("NotCounted")[0]
            .ends_with("add Deployment default/web to the input")
    );
}

#[test]
fn a_cluster_quota_counts_an_exempt_namespace_and_refuses_nothing_in_it() {
    let cluster_quota = "---\n{apiVersion: kquota.dev/v1alpha1, kind: ClusterQuota, metadata: {name: all}, \
                         spec: {namespaceSelector: {}, hard: {pods: 1}}}\n";
    let release = deployment("1", "replicas: 3,");
    let cases: [(&[&str], i32); 6] = [
        (&["-n", "kube-system"], 0),
        (&["-n", "kquota-system"], 0),
        (&["-n", "calico-system"], 1),
        (
            &["-n", "calico-system", "--exempt-namespace", "calico-system"],
            0,
        ),
        (&["-n", "quota", "--server-namespace", "quota"], 0),
        (&["-n", "kquota-system", "--server-namespace", "quota"], 1),
    ];
    for (flags, want) in cases {
        let result = check(
            cluster_quota.to_owned() + &release,
            &[flags, &["--fail-on", "slow"]].concat(),
        );
        assert_eq!(result.code, want, "{flags:?}");
        if want == 0 {
            assert_eq!(result.json()["quotas"][0]["used"]["pods"], "3", "{flags:?}");
            assert!(
                result.findings("NotCounted")[0].contains("kquota exempts it"),
                "{flags:?}"
            );
        }
    }
    assert_eq!(
        check(quota("pods: 1") + &release, &["-n", "kube-system"]).code,
        1,
        "in-tree quota exempts nothing"
    );
}
