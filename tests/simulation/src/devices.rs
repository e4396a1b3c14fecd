//! One resource that is counted from two kinds, each with a watch of its own.

use kquota_evaluators::ObjectKey;
use kquota_ledger::simulation::{Rule, without};
use rayon::prelude::*;

use super::model::{Budget, CLAIMS, Spec};
use super::script::{A, B, SOON, key};
use super::storm::{Devices, seeds, storm_of};
use super::world::World;

/// A claim takes all four devices and leaves its replica's hold, while another replica has not seen
/// it. Returns the violation, if a pod then gets them too.
fn pod_beside_an_unseen_claim() -> Option<String> {
    let spec = Spec {
        devices: Some(4),
        ..Spec::of_cpu(100)
    };
    let mut world = World::new(0, 2, vec![Budget::new("q".into(), spec, ["a"])]);
    world.stall(B, &CLAIMS, 20_000);
    let claim = ObjectKey {
        kind: CLAIMS,
        ..key("claim")
    };
    let claim = world.create(A, claim, (4, false), SOON);
    world.run(10_000);
    assert!(world.was_admitted(claim));

    world.pod(B, "pod", 4, SOON);
    world.run(30_000);
    world.violation.take()
}

#[test]
fn a_pod_gains_no_devices_on_a_replica_that_is_behind_on_claims() {
    assert_eq!(pod_beside_an_unseen_claim(), None);
    let violation = without(Rule::WaitForEveryKind, pod_beside_an_unseen_claim);
    assert!(violation.unwrap().contains("overrun"));
}

#[test]
fn promise_6_never_over_when_pods_and_claims_race_for_devices() {
    // A quarter as many as the main storm, which covers all that does not depend on the kind.
    let seeds = Vec::from_iter(seeds().step_by(4));
    let storms = seeds.par_iter().map(|seed| storm_of(Devices::With, *seed));
    let admitted = storms.sum::<Result<usize, String>>().unwrap();
    println!(
        "{} seeds: {admitted} requests admitted, no violation",
        seeds.len()
    );
    assert!(admitted >= seeds.len());

    let fails = |seed| without(Rule::WaitForEveryKind, || storm_of(Devices::With, seed)).is_err();
    assert!((0..2_000).any(fails), "no storm misses the rule");
}
