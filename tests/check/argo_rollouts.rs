//! The room in which an Argo Rollout finishes. The answers follow from its controller's source.

use crate::operators::rollout;
use crate::{quota, upgrade};

#[test]
fn a_blue_green_release_is_stuck_without_room_for_all_its_new_pods() {
    for (strategy, hard, code) in [
        ("blueGreen: {}", 11, 1),
        ("blueGreen: {}", 12, 0),
        ("canary: {}", 9, 0),
    ] {
        let next = quota(&format!("cpu: {hard}")) + &rollout(strategy, "2");
        let result = upgrade(&rollout(strategy, "1"), &next, &[]);
        assert_eq!(result.code, code, "{strategy} in {hard}: {}", result.stdout);
    }
}

#[test]
fn a_canary_needs_room_for_each_of_its_steps() {
    let routed = "trafficRouting: {nginx: {}}";
    let shrinking = format!("{routed}, dynamicStableScale: true");
    // The fewest pods in which a rollout of four finishes.
    let cases = [
        ("steps: [{setWeight: 25}]".to_owned(), 4),
        ("steps: [{setWeight: 20}]".to_owned(), 5),
        ("maxSurge: 0, steps: [{setWeight: 20}]".to_owned(), 4),
        (format!("{routed}, steps: [{{setWeight: 50}}]"), 8),
        (
            format!("{routed}, steps: [{{setCanaryScale: {{replicas: 9}}}}]"),
            13,
        ),
        (format!("{shrinking}, steps: [{{setWeight: 50}}]"), 6),
        (format!("{shrinking}, steps: [{{setWeight: 25}}]"), 7),
        (shrinking.clone(), 8),
    ];
    for (canary, pods) in cases {
        let release = |cpu| rollout(&format!("canary: {{{canary}}}"), cpu);
        let under = |pods: u32| {
            let next = quota(&format!("pods: {pods}")) + &release("2");
            upgrade(&release("1"), &next, &[]).code
        };
        assert_eq!((under(pods), under(pods - 1)), (0, 1), "{canary}");
    }
}
