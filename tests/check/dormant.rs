//! Workloads at zero, which something will wake.

use crate::{autoscaler, check, custom, deployment, quota, template, with_metadata, workload};

const QUEUE: &str = "labels: {kueue.x-k8s.io/queue-name: team}";

/// Each of these has pods of 2 CPUs, and none of them yet.
fn woken() -> Vec<String> {
    let web = deployment("2", "replicas: 0,");
    let pod = template("2");
    let jobs = format!(
        "suspend: true, replicatedJobs: [{{name: w, template: {{spec: {{template: {pod}}}}}}}]"
    );
    let ray = format!("suspend: true, headGroupSpec: {{template: {pod}}}");
    let runs =
        format!("jobTemplate: {{metadata: {{{QUEUE}}}, spec: {{suspend: true, template: {pod}}}}}");
    vec![
        web.clone()
            + &custom(
                "keda.sh/v1alpha1",
                "ScaledObject",
                "scaleTargetRef: {name: web}",
            ),
        web.clone()
            + &custom(
                "http.keda.sh/v1alpha1",
                "HTTPScaledObject",
                "scaleTargetRef: {name: web}",
            ),
        web + &autoscaler("Deployment", 0, 3),
        with_metadata(&workload("Job", "train", "2", "suspend: true,"), QUEUE),
        with_metadata(&custom("jobset.x-k8s.io/v1alpha2", "JobSet", &jobs), QUEUE),
        with_metadata(&custom("ray.io/v1", "RayCluster", &ray), QUEUE),
        custom("batch/v1", "CronJob", &runs),
    ]
}

#[test]
fn a_workload_that_will_be_woken_must_be_able_to_get_a_pod() {
    let other = workload("Deployment", "other", "1", "");
    for release in woken() {
        for (case, beside, refused) in [
            ("it fits", quota("cpu: 2"), 0),
            ("it is too large", quota("cpu: 1"), 1),
            ("it lacks a request", quota("memory: 9Gi"), 1),
            ("the room is taken", quota("cpu: 2") + &other, 1),
        ] {
            let result = check(beside + &release, &[]);
            let got = (result.code, result.findings("PodsRefused").len());
            assert_eq!(got, (i32::from(refused > 0), refused), "{case}: {release}");
        }
    }
}

#[test]
fn a_workload_that_nothing_wakes_asks_for_nothing() {
    let web = deployment("2", "replicas: 0,");
    for release in [
        web.clone(),
        web + &autoscaler("Deployment", 1, 3),
        workload("Job", "train", "2", "suspend: true,"),
    ] {
        assert_eq!(check(quota("cpu: 1") + &release, &[]).code, 0, "{release}");
    }
}

#[test]
fn a_stateful_set_that_will_be_woken_must_be_able_to_get_its_claims() {
    let claims = "replicas: 0, volumeClaimTemplates: [{metadata: {name: d}, spec: {resources: {requests: {storage: 5Gi}}}}],";
    let release = workload("StatefulSet", "web", "1", claims) + &autoscaler("StatefulSet", 0, 1);
    let under = |hard| check(quota(hard) + &release, &[]).code;
    assert_eq!(
        (
            under("requests.storage: 5Gi"),
            under("requests.storage: 4Gi")
        ),
        (0, 1)
    );
}

#[test]
fn all_that_is_asked_for_on_waking_must_fit_beside_what_always_runs() {
    let storage = "{resources: {requests: {storage: 2Gi}}}";
    let claims =
        format!("replicas: 0, volumeClaimTemplates: [{{metadata: {{name: d}}, spec: {storage}}}],");
    let other = format!(
        "---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: o}}, spec: {storage}}}\n"
    );
    let set =
        workload("StatefulSet", "web", "1", &claims) + &autoscaler("StatefulSet", 0, 1) + &other;
    let job = with_metadata(
        &workload("Job", "train", "1", "suspend: true, parallelism: 8,"),
        QUEUE,
    );
    for (release, enough, too_little) in [
        (set, "requests.storage: 4Gi", "requests.storage: 3Gi"),
        (job, "cpu: 8", "cpu: 7"),
    ] {
        let under = |hard| check(quota(hard) + &release, &[]).code;
        assert_eq!((under(enough), under(too_little)), (0, 1), "{release}");
    }
}
