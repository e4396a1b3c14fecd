//! What piles up, what has ended, and what runs only later.

use crate::{check, deployment, needed, quota, workload};

fn cron_job(cpu: &str, spec: &str) -> String {
    workload(
        "CronJob",
        "nightly",
        cpu,
        &format!("schedule: '@daily', {spec}"),
    )
}

#[test]
fn worst_holds_all_that_piles_up() {
    let chart = |name: &str| {
        let labels = format!(
            "labels: {{app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: {name}}}"
        );
        format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, {labels}}}}}\n")
    };
    let in_batches = cron_job("1", "").replace(
        "jobTemplate: {spec: {",
        "jobTemplate: {spec: {completions: 3, backoffLimit: 0, ",
    );
    let cases = [
        (deployment("1", ""), "count/replicasets.apps", "12"),
        (
            deployment("1", "revisionHistoryLimit: 0,"),
            "count/replicasets.apps",
            "2",
        ),
        (
            workload("StatefulSet", "db", "1", "revisionHistoryLimit: 3,"),
            "count/controllerrevisions.apps",
            "5",
        ),
        (
            workload("DaemonSet", "agent", "1", ""),
            "count/controllerrevisions.apps",
            "12",
        ),
        (
            cron_job(
                "1",
                "successfulJobsHistoryLimit: 7, failedJobsHistoryLimit: 0,",
            ),
            "count/jobs.batch",
            "8",
        ),
        (cron_job("1", "suspend: true,"), "count/jobs.batch", "0"),
        // Three runs that succeeded, one that failed seven times, and the present one.
        (cron_job("1", ""), "count/pods", "11"),
        (cron_job("1", ""), "pods", "1"),
        (in_batches, "count/pods", "15"),
        (
            workload("Job", "once", "1", "completions: 6, parallelism: 2,"),
            "count/pods",
            "6",
        ),
        (chart("a"), "secrets", "11"),
        (chart("a") + &chart("b"), "secrets", "22"),
        (deployment("1", ""), "secrets", "0"),
    ];
    for (release, name, want) in cases {
        let result = check(quota(&format!("{name}: 99")) + &release, &["--nodes", "1"]);
        assert_eq!(needed(&result, name)[3], want, "{name} of {release}");
    }
}

#[test]
fn a_cron_job_fails_the_run_if_it_fits_beside_nothing_that_always_runs() {
    let cases = [
        (deployment("900m", ""), "cpu: 1", 1),
        (deployment("800m", ""), "cpu: 1", 0),
        (workload("Job", "once", "900m", ""), "cpu: 1", 0),
        (String::new(), "count/jobs.batch: 0", 1),
    ];
    for (beside, hard, code) in cases {
        let result = check(quota(hard) + &beside + &cron_job("200m", ""), &[]);
        assert_eq!(result.code, code, "{hard} with {beside}");
    }
    let long = cron_job("1", "").replace(
        "jobTemplate: {spec: {",
        "jobTemplate: {spec: {completions: 5, ",
    );
    assert_eq!(
        [4, 5].map(|hard| check(quota(&format!("count/pods: {hard}")) + &long, &[]).code),
        [1, 0]
    );
}

#[test]
fn what_a_dump_shows_as_ended_is_stored_and_uses_nothing_else() {
    let job = |status: &str| workload("Job", "once", "1", "") + &format!("status: {{{status}}}\n");
    let pod = |metadata: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: p, {metadata}}}, spec: {{containers: [{{name: c, resources: {{requests: {{cpu: 1}}}}}}]}}, status: {{phase: Failed}}}}\n"
        )
    };
    for (dump, cpu, pods) in [
        (
            job("failed: 2, succeeded: 1, conditions: [{type: Complete, status: 'True'}]"),
            "0",
            "3",
        ),
        (
            job("failed: 7, conditions: [{type: Failed, status: 'True'}]"),
            "0",
            "7",
        ),
        (
            job("active: 1, conditions: [{type: Complete, status: 'False'}]"),
            "1",
            "1",
        ),
        (pod("uid: a"), "0", "1"),
        (pod(""), "1", "1"),
    ] {
        let report = check(quota("cpu: 9, count/pods: 9") + &dump, &[]).json();
        let used = &report["quotas"][0]["used"];
        assert_eq!([&used["cpu"], &used["count/pods"]], [cpu, pods], "{dump}");
    }
}
