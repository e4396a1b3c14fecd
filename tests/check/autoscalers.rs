//! The built-in rules for KEDA and the VerticalPodAutoscaler, and an HPA on a custom resource.

use crate::operators::{assert_levels, rollout, vertical};
use crate::{check, custom, deployment, quota};

#[test]
fn autoscalers_move_the_workloads_that_they_name() {
    let keda = |spec: &str| {
        custom(
            "keda.sh/v1alpha1",
            "ScaledObject",
            &format!("scaleTargetRef: {{name: web}}, {spec}"),
        )
    };
    let asleep = deployment("1", "replicas: 0, strategy: {type: Recreate},");
    let of_rollout = "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: main}}}\n";
    let bounds = |more: &str| {
        format!(
            "resourcePolicy: {{containerPolicies: [{{containerName: '*', minAllowed: {{cpu: 1200m}}, maxAllowed: {{cpu: 4, memory: 1Gi}}, {more}}}]}}"
        )
    };
    assert_levels(&[
        (
            asleep.clone() + &keda("minReplicaCount: 2"),
            "cpu",
            ["2", "2", "100", "100"],
        ),
        (
            asleep.clone() + &keda("maxReplicaCount: 7"),
            "cpu",
            ["0", "0", "7", "7"],
        ),
        (
            asleep
                + &keda("").replace(
                    "{name: main}",
                    "{name: main, annotations: {autoscaling.keda.sh/paused-replicas: '3'}}",
                ),
            "cpu",
            ["3"; 4],
        ),
        (
            rollout("canary: {}", "1") + of_rollout,
            "cpu",
            ["4", "5", "9", "18"],
        ),
        (vertical(&bounds("")), "cpu", ["2400m", "2400m", "8", "8"]),
        (
            vertical(&bounds("")),
            "limits.cpu",
            ["3600m", "3600m", "12", "12"],
        ),
        (
            vertical(&bounds("controlledValues: RequestsOnly")),
            "cpu",
            ["2400m", "2400m", "3", "3"],
        ),
        (vertical(&bounds("mode: 'Off'")), "cpu", ["2"; 4]),
    ]);
    for (spec, uncounted) in [("", 1), ("updatePolicy: {updateMode: 'Off'}", 0)] {
        assert_eq!(
            check(quota("cpu: 9") + &vertical(spec), &[])
                .uncounted()
                .len(),
            uncounted,
            "{spec}"
        );
    }
}

#[test]
fn a_startup_boost_is_charged_in_every_update_mode() {
    let off = "updatePolicy: {updateMode: 'Off'}";
    let of_container = |fields: &str| {
        format!("resourcePolicy: {{containerPolicies: [{{containerName: app, {fields}}}]}}")
    };
    let triple = "startupBoost: {cpu: {type: Factor, factor: 3}}";
    let bounded = of_container("minAllowed: {cpu: 2}, maxAllowed: {cpu: 4, memory: 1Gi}");
    assert_levels(&[
        (vertical(&format!("{off}, {triple}")), "cpu", ["6"; 4]),
        (
            vertical(&format!("{off}, {triple}")),
            "limits.cpu",
            ["9"; 4],
        ),
        (
            vertical(&format!("{off}, {}", of_container(triple))),
            "cpu",
            ["6"; 4],
        ),
        (
            vertical(&format!("{triple}, {}", of_container("mode: 'Off'"))),
            "cpu",
            ["2"; 4],
        ),
        (
            vertical(&format!("{triple}, {bounded}")),
            "cpu",
            ["12", "12", "24", "24"],
        ),
    ]);
}
