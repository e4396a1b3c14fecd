//! A release against the one before it.

use serde_json::json;

use crate::{deployment, needed, quota, rolling, upgrade, workload};

#[test]
fn an_upgrade_that_would_be_stuck_fails() {
    let old = deployment("100m", &rolling(4, "1", "0"));
    let new = deployment("200m", &rolling(4, "1", "0"));
    for (hard, next, code, rollout) in [
        ("800m", &new, 1, "stuck"),
        ("900m", &new, 0, "fits"),
        ("400m", &old, 0, "stuck"),
    ] {
        let result = upgrade(&old, &(quota(&format!("cpu: {hard}")) + next), &[]);
        assert_eq!(
            (result.code, &result.json()["objects"][0]["rollout"]),
            (code, &json!(rollout)),
            "{hard}"
        );
        assert_eq!(result.json()["quotas"][0]["before"]["cpu"], "400m");
    }
    assert_eq!(
        needed(&upgrade(&old, &(quota("cpu: 1") + &new), &[]), "cpu"),
        json!(["800m", "900m", "800m", "1200m"])
    );
}

#[test]
fn an_upgrade_is_charged_its_difference_whatever_the_order() {
    let release = |a: u32, b: u32| {
        workload("Deployment", "a", "1", &format!("replicas: {a},"))
            + &workload("StatefulSet", "b", "1", &format!("replicas: {b},"))
    };
    let result = upgrade(
        &(release(1, 4) + &workload("ReplicaSet", "gone", "1", "")),
        &(quota("pods: 6") + &release(4, 1)),
        &[],
    );
    assert_eq!(
        (result.code, &result.json()["quotas"][0]["used"]["pods"]),
        (0, &json!("6"))
    );
    assert!(
        result.findings("NotCounted")[0]
            .starts_with("ReplicaSet default/gone is not in the new release")
    );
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
        (
            "each waits for the other to shrink",
            pair("500m"),
            pair("250m"),
            "1",
            1,
        ),
        (
            "one shrinks, and then the other can",
            pair("500m"),
            pair("250m"),
            "1250m",
            0,
        ),
        (
            "old pods outlive a new maximum",
            limited("1"),
            limits("max: {cpu: 500m}") + &limited("500m"),
            "1",
            1,
        ),
        (
            "the next pods get a new default",
            limits("defaultRequest: {cpu: 100m}") + &bare,
            limits("defaultRequest: {cpu: 500m}") + &bare,
            "1",
            1,
        ),
        (
            "a partition keeps old pods",
            set("100m", 0),
            set("200m", 3),
            "500m",
            0,
        ),
        (
            "a partition keeps old pods",
            set("100m", 0),
            set("200m", 2),
            "500m",
            1,
        ),
        (
            "the last migration has finished",
            workload("Job", "m1", "1", ""),
            workload("Job", "m2", "1", ""),
            "1",
            0,
        ),
    ];
    for (case, previous, next, hard, code) in cases {
        let flags = if case.contains("default") {
            &["--fail-on", "stuck"][..]
        } else {
            &[]
        };
        let result = upgrade(&previous, &(quota(&format!("cpu: {hard}")) + &next), flags);
        assert_eq!(result.code, code, "{case}: {}", result.stdout);
    }
}

#[test]
fn an_upgrade_that_does_not_fit_is_told_at_once_what_its_rollout_needs() {
    let old = deployment("100m", &rolling(4, "1", "0"));
    let new = deployment("200m", &rolling(4, "1", "0"));
    let result = upgrade(&old, &(quota("cpu: 500m") + &new), &[]);
    assert!(result.findings("Short")[0].contains("raise it from 500m to 800m"));
    assert!(
        result.findings("RolloutStuck")[0].ends_with("raise ResourceQuota default/q to cpu=900m")
    );
    let recreated = |cpu| deployment(cpu, "replicas: 4, strategy: {type: Recreate},");
    assert_eq!(
        upgrade(
            &recreated("100m"),
            &(quota("cpu: 500m") + &recreated("200m")),
            &[]
        )
        .findings("RolloutStuck"),
        [""; 0]
    );
}

#[test]
fn a_workload_whose_next_pods_a_new_quota_would_refuse_is_stuck() {
    let bare = deployment("1", "").replace("requests: {cpu: 1}", "");
    for (flags, code) in [(&[][..], 0), (&["--fail-on", "stuck"], 1)] {
        let result = upgrade(&bare, &(quota("requests.cpu: 9") + &bare), flags);
        assert_eq!(
            (result.code, &result.json()["objects"][0]["rollout"]),
            (code, &json!("stuck"))
        );
        assert!(result.findings("RolloutStuck")[0].ends_with("must specify requests.cpu for: app"));
    }
}

#[test]
fn only_a_deployment_scales_its_old_pods_up_and_a_job_keeps_none() {
    for (kind, count, hard, code) in [
        ("Deployment", "replicas", "600m", 1),
        ("StatefulSet", "replicas", "600m", 0),
        ("StatefulSet", "replicas", "400m", 1),
        ("Job", "parallelism", "400m", 0),
    ] {
        let old = workload(kind, "web", "300m", &format!("{count}: 1,"));
        let new = workload(kind, "web", "100m", &format!("{count}: 3,"));
        let result = upgrade(&old, &(quota(&format!("cpu: {hard}")) + &new), &[]);
        assert_eq!(result.code, code, "{kind} in {hard}");
    }
}
