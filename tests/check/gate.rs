//! Will it fit, will it roll out, and what must be raised.

use serde_json::{Value, json};

use crate::{Run, check, kquota, quota, run, workload};

fn deployment(cpu: &str, spec: &str) -> String {
    workload("Deployment", "web", cpu, spec)
}

fn rolling(replicas: u32, surge: &str, unavailable: &str) -> String {
    format!("replicas: {replicas}, strategy: {{rollingUpdate: {{maxSurge: {surge}, maxUnavailable: {unavailable}}}}},")
}

fn autoscaler(kind: &str, min: u32, max: u32) -> String {
    let spec = format!("{{scaleTargetRef: {{kind: {kind}, name: web}}, minReplicas: {min}, maxReplicas: {max}}}");
    format!("---\napiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {{name: web}}\nspec: {spec}\n")
}

fn upgrade(previous: &str, next: &str, flags: &[&str]) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, previous).unwrap();
    check(next, &[&["--previous", file.path().to_str().unwrap()], flags].concat())
}

fn needed(run: &Run, resource: &str) -> Value {
    json!(
        ["steady", "rollout", "autoscaled", "worst"]
            .map(|level| run.json()["quotas"][0]["needed"][level][resource].clone())
    )
}

#[test]
fn each_level_adds_what_it_says() {
    let cases = [
        (deployment("1", "replicas: 10,"), ["10", "13", "10", "20"]),
        (deployment("1", "replicas: 10, strategy: {type: Recreate},"), ["10", "10", "10", "10"]),
        (deployment("1", &rolling(2, "5", "0")), ["2", "4", "2", "4"]),
        (deployment("1", "replicas: 4,") + &autoscaler("Deployment", 2, 9), ["4", "5", "9", "18"]),
        (deployment("1", "") + &autoscaler("Deployment", 3, 5), ["3", "4", "5", "10"]),
        (workload("StatefulSet", "web", "1", "replicas: 3,") + &autoscaler("StatefulSet", 1, 5), ["3", "3", "5", "5"]),
        (workload("CronJob", "web", "2", "schedule: '@daily',"), ["0", "0", "0", "2"]),
        (workload("CronJob", "web", "2", "schedule: '@daily', suspend: true,"), ["0", "0", "0", "0"]),
        (workload("DaemonSet", "web", "1", ""), ["7", "7", "7", "7"]),
        (
            workload("DaemonSet", "web", "1", "updateStrategy: {rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}},"),
            ["7", "8", "7", "14"],
        ),
    ];
    for (release, want) in cases {
        // What is needed does not depend on what the quota allows.
        for hard in ["cpu: 1", "cpu: 100"] {
            assert_eq!(needed(&check(quota(hard) + &release, &["--nodes", "7"]), "cpu"), json!(want), "{release}");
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
        (4, "replicas: 4, strategy: {type: Recreate},".to_owned(), "fits"),
    ];
    for (replicas, spec, want) in cases {
        let input = quota(&format!("pods: {replicas}")) + &deployment("1", &spec);
        let result = check(&input, &[]);
        assert_eq!((result.code, &result.json()["objects"][0]["rollout"]), (0, &json!(want)), "{spec}");
        assert_eq!(check(&input, &["--fail-on", "stuck"]).code, i32::from(want == "stuck"), "{spec}");
        assert_eq!(check(&input, &["--fail-on", "slow,autoscaled"]).code, i32::from(want != "fits"), "{spec}");
    }
    let stuck = check(quota("pods: 1") + &deployment("1", ""), &[]).findings("RolloutStuck");
    assert!(stuck[0].ends_with("raise ResourceQuota default/q to pods=2, or set maxUnavailable: 1"), "{stuck:?}");
}

#[test]
fn an_autoscaler_that_cannot_reach_its_maximum_can_fail_the_run() {
    let input = quota("pods: 6") + &deployment("1", "replicas: 2,") + &autoscaler("Deployment", 1, 7);
    assert_eq!((check(&input, &[]).code, check(&input, &["--fail-on", "autoscaled"]).code), (0, 1));
    assert!(check(&input, &[]).findings("AutoscaledShort")[0].ends_with("raise it to pods=7"));
}

#[test]
fn an_upgrade_that_would_be_stuck_fails() {
    let (old, new) = (deployment("100m", &rolling(4, "1", "0")), deployment("200m", &rolling(4, "1", "0")));
    for (hard, next, code, rollout) in
        [("800m", &new, 1, "stuck"), ("900m", &new, 0, "fits"), ("400m", &old, 0, "stuck")]
    {
        let result = upgrade(&old, &(quota(&format!("cpu: {hard}")) + next), &[]);
        assert_eq!((result.code, &result.json()["objects"][0]["rollout"]), (code, &json!(rollout)), "{hard}");
        assert_eq!(result.json()["quotas"][0]["before"]["cpu"], "400m");
    }
    assert_eq!(needed(&upgrade(&old, &(quota("cpu: 1") + &new), &[]), "cpu"), json!(["800m", "900m", "800m", "1200m"]));
}

#[test]
fn an_upgrade_is_charged_its_difference_whatever_the_order() {
    let release = |a: u32, b: u32| {
        workload("Deployment", "a", "1", &format!("replicas: {a},"))
            + &workload("StatefulSet", "b", "1", &format!("replicas: {b},"))
    };
    let result =
        upgrade(&(release(1, 4) + &workload("ReplicaSet", "gone", "1", "")), &(quota("pods: 6") + &release(4, 1)), &[]);
    assert_eq!((result.code, &result.json()["quotas"][0]["used"]["pods"]), (0, &json!("6")));
    assert!(result.findings("NotCounted")[0].starts_with("ReplicaSet default/gone is not in the new release"));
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
    let set =
        workload("StatefulSet", "db", "1m", &format!("replicas: 2000000000, podManagementPolicy: Parallel, {claims}"));
    let result = check(
        quota("pods: 3G, requests.storage: 4Ei") + existing + &deployment("1", "replicas: 2000000000,") + &set,
        &[],
    )
    .json();
    assert_eq!(result["objects"][2]["pods"], json!({"wanted": 2_000_000_000, "admitted": 1_000_000_000}));
    assert_eq!(result["quotas"][0]["needed"]["steady"], json!({"pods": "4G", "requests.storage": "2000000002Gi"}));
}

#[test]
fn a_cluster_quota_spans_the_namespaces_that_it_selects() {
    let namespace = |name: &str, team: &str| {
        let web = deployment("1", "replicas: 2,").replace("{name: web}", &format!("{{name: web, namespace: {name}}}"));
        format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, labels: {{team: {team}}}}}}}\n{web}")
    };
    for (enforcement, code, used) in [("Deny", 1, "3"), ("Warn", 0, "4"), ("Audit", 0, "4")] {
        let spec = format!(
            "{{namespaceSelector: {{matchLabels: {{team: ml}}}}, hard: {{pods: 3}}, enforcement: {enforcement}}}"
        );
        let budget =
            format!("{{apiVersion: kquota.dev/v1alpha1, kind: ClusterQuota, metadata: {{name: ml}}, spec: {spec}}}\n");
        let result = check(budget + &namespace("a", "ml") + &namespace("b", "web") + &namespace("c", "ml"), &[]);
        assert_eq!((result.code, &result.json()["quotas"][0]["used"]["pods"]), (code, &json!(used)), "{enforcement}");
        assert_eq!(result.findings("Short").len(), 1, "{enforcement}");
    }
}

#[test]
fn the_report_says_what_it_could_not_count() {
    let meshed = deployment("1", "").replace("{labels:", "{annotations: {linkerd.io/inject: enabled}, labels:");
    let custom = "---\n{apiVersion: db.example.com/v1, kind: Postgres, metadata: {name: main}}\n";
    let result = check(workload("DaemonSet", "agent", "1", "") + &meshed + custom, &[]);
    let notes = result.findings("NotCounted");
    assert!(
        notes[0].contains("--nodes") && notes[1].contains("linkerd.io/inject") && notes[2].contains("Postgres"),
        "{notes:?}"
    );
    assert!(result.findings("NoQuota")[0].starts_with("no quota applied"));
    assert_eq!(result.code, 0);
    assert_eq!(check(quota("pods: 9") + &meshed, &[]).findings("NoQuota"), [""; 0]);
}

#[test]
fn a_sized_quota_admits_the_input_with_or_without_a_quota_of_its_own() {
    let release = deployment("250m", "replicas: 4,");
    for (own, level, hard) in [
        (String::new(), "steady", json!({"pods": "4", "requests.cpu": "1"})),
        (String::new(), "worst", json!({"pods": "8", "requests.cpu": "2"})),
        (quota("cpu: 1m"), "rollout", json!({"cpu": "1250m"})),
    ] {
        // `no` is a boolean to kubectl unless it is quoted.
        let sized =
            run(kquota().args(["check", "-", "-n", "no", "-o", "quota", "--level", level]), own + &release).stdout;
        let result = check(format!("{sized}{release}"), &["-n", "no"]);
        assert_eq!((result.code, &result.json()["quotas"][0]["hard"]), (0, &hard), "{sized}");
    }
}

#[test]
fn a_sized_quota_comes_with_a_default_for_a_container_that_requests_nothing() {
    let release = deployment("250m", "").replace("{containers:", "{initContainers: [{name: wait}], containers:");
    for own in [String::new(), quota("requests.cpu: 1m")] {
        let sized = run(kquota().args(["check", "-", "-o", "quota"]), own + &release).stdout;
        let result = check(format!("{sized}{release}"), &[]);
        assert_eq!((result.code, &result.json()["quotas"][0]["hard"]["requests.cpu"]), (0, &json!("250m")), "{sized}");
    }
}

#[test]
fn upgrades_that_look_alike_on_paper_are_told_apart() {
    let pair = |cpu| workload("Deployment", "a", cpu, "") + &workload("Deployment", "b", cpu, "");
    let limits = |item: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: LimitRange, metadata: {{name: l}}, spec: {{limits: [{{type: Container, {item}}}]}}}}\n"
        )
    };
    let limited = |cpu| deployment(cpu, "").replace("requests:", "limits:");
    let bare = deployment("1", "replicas: 4,").replace("requests: {cpu: 1}", "");
    let set = |cpu, partition| {
        workload(
            "StatefulSet",
            "db",
            cpu,
            &format!("replicas: 4, updateStrategy: {{rollingUpdate: {{partition: {partition}}}}},"),
        )
    };
    let cases = [
        ("each waits for the other to shrink", pair("500m"), pair("250m"), "1", 1),
        ("one shrinks, and then the other can", pair("500m"), pair("250m"), "1250m", 0),
        ("old pods outlive a new maximum", limited("1"), limits("max: {cpu: 500m}") + &limited("500m"), "1", 1),
        (
            "the next pods get a new default",
            limits("defaultRequest: {cpu: 100m}") + &bare,
            limits("defaultRequest: {cpu: 500m}") + &bare,
            "1",
            1,
        ),
        ("a partition keeps old pods", set("100m", 0), set("200m", 3), "500m", 0),
        ("a partition keeps old pods", set("100m", 0), set("200m", 2), "500m", 1),
        ("the last migration has finished", workload("Job", "m1", "1", ""), workload("Job", "m2", "1", ""), "1", 0),
    ];
    for (case, previous, next, hard, code) in cases {
        let flags = if case.contains("default") { &["--fail-on", "stuck"][..] } else { &[] };
        let result = upgrade(&previous, &(quota(&format!("cpu: {hard}")) + &next), flags);
        assert_eq!(result.code, code, "{case}: {}", result.stdout);
    }
}

#[test]
fn pods_that_come_later_fail_the_run_if_no_quota_could_admit_them() {
    let bare = |kind, spec| workload(kind, "web", "1", spec).replace("requests: {cpu: 1}", "");
    let hook = |hook: &str| {
        bare("Job", "").replace("{name: web}", &format!("{{name: web, annotations: {{helm.sh/hook: '{hook}'}}}}"))
    };
    let cases = [
        (bare("DaemonSet", ""), 1),
        (bare("CronJob", "schedule: '@daily',"), 1),
        (bare("CronJob", "schedule: '@daily', suspend: true,"), 0),
        (hook("test"), 0),
        (hook("pre-delete, pre-upgrade"), 1),
    ];
    for (release, code) in cases {
        assert_eq!(check(quota("cpu: 9") + &release, &[]).code, code, "{release}");
    }
    assert!(
        check(quota("cpu: 9") + &autoscaler("Deployment", 1, 9), &[]).findings("NotCounted")[0]
            .ends_with("add Deployment default/web to the input")
    );
}

#[test]
fn an_upgrade_that_does_not_fit_is_told_at_once_what_its_rollout_needs() {
    let (old, new) = (deployment("100m", &rolling(4, "1", "0")), deployment("200m", &rolling(4, "1", "0")));
    let result = upgrade(&old, &(quota("cpu: 500m") + &new), &[]);
    assert!(result.findings("Short")[0].contains("raise it from 500m to 800m"));
    assert!(result.findings("RolloutStuck")[0].ends_with("raise ResourceQuota default/q to cpu=900m"));
    let recreated = |cpu| deployment(cpu, "replicas: 4, strategy: {type: Recreate},");
    assert_eq!(
        upgrade(&recreated("100m"), &(quota("cpu: 500m") + &recreated("200m")), &[]).findings("RolloutStuck"),
        [""; 0]
    );
}

#[test]
fn a_workload_whose_next_pods_a_new_quota_would_refuse_is_stuck() {
    let bare = deployment("1", "").replace("requests: {cpu: 1}", "");
    for (flags, code) in [(&[][..], 0), (&["--fail-on", "stuck"], 1)] {
        let result = upgrade(&bare, &(quota("requests.cpu: 9") + &bare), flags);
        assert_eq!((result.code, &result.json()["objects"][0]["rollout"]), (code, &json!("stuck")));
        assert!(result.findings("RolloutStuck")[0].ends_with("must specify requests.cpu for: app"));
    }
}

#[test]
fn a_pass_says_what_it_did_not_take_into_account() {
    let web = deployment("1", "");
    let set = |size: &str| {
        let claim = format!("{{metadata: {{name: data}}, spec: {{resources: {{requests: {{storage: {size}}}}}}}}}");
        workload("StatefulSet", "db", "1", &format!("volumeClaimTemplates: [{claim}],"))
    };
    let elsewhere = web.replace("{name: web}", "{name: web, namespace: shop}");
    for (result, want) in [
        (check(quota("cpu: 9") + "status: {used: {cpu: 600m}}\n" + &web, &[]), "its status.used is ignored"),
        (check(quota("cpu: 9") + &web + &elsewhere, &[]), "namespace shop: no quota covers it"),
        (
            upgrade(&set("5Gi"), &(quota("requests.storage: 9Gi") + &set("50Gi")), &[]),
            "its volumeClaimTemplates change",
        ),
    ] {
        let notes = result.findings("NotCounted");
        assert!(result.code == 0 && notes.len() == 1 && notes[0].contains(want), "{want}: {notes:?}");
        assert_eq!(result.findings("NoQuota"), [""; 0], "{want}");
    }
    let sized =
        run(kquota().args(["check", "-", "-o", "quota"]), workload("CronJob", "web", "1", "schedule: '@daily',"));
    assert!(sized.stderr.contains("use --level worst"), "{}", sized.stderr);
    let scoped = quota("count/jobs.batch: 1").replace("spec: {", "spec: {scopes: [Terminating], ");
    assert!(check(scoped + &web, &[]).findings("UnknownResource")[0].contains("its scopes select nothing that uses"));
}
