//! One resource that is counted from two kinds, each with a watch of its own.

use kquota_evaluators::ObjectKey;
use kquota_evaluators::{Rule, without};

use super::model::{ModelQuota, Spec};
use super::object::{CLAIMS, DEVICES};
use super::script::{A, B, NEVER, SOON, key};
use super::storm::{Also, assert_never_over, storm_of};
use super::world::World;

fn with_four_devices() -> World {
    let spec = Spec {
        devices: Some(4),
        ..Spec::of_cpu(100)
    };
    World::new(0, 2, vec![ModelQuota::new("q".into(), spec, ["a"])])
}

fn claim_key(name: &str) -> ObjectKey {
    ObjectKey {
        resource: CLAIMS,
        ..key(name)
    }
}

/// A claim takes all four devices and leaves its replica's hold, while another replica has not seen
/// it. Returns the violation, if a pod then gets them too.
fn pod_beside_an_unseen_claim() -> Option<String> {
    let mut world = with_four_devices();
    world.stall(B, &CLAIMS, 20_000);
    let claim = world.create(A, claim_key("claim"), (4, false), SOON);
    world.run(10_000);
    assert!(world.was_admitted(claim));

    world.pod(B, "pod", 4, SOON);
    world.run(30_000);
    world.violation.take()
}

#[test]
fn a_pod_gains_no_devices_on_a_replica_that_is_behind_on_claims() {
    assert_eq!(pod_beside_an_unseen_claim(), None);
    let violation = without(Rule::WaitForEveryResource, pod_beside_an_unseen_claim);
    assert!(violation.unwrap().contains("overrun"));
}

#[test]
fn a_pod_and_a_claim_of_one_name_do_not_share_their_room() {
    let mut world = with_four_devices();
    // The second time the names are taken, so both creates keep their room.
    for commit_delay in [SOON, NEVER] {
        let pod = world.pod(A, "same", 1, commit_delay);
        let claim = world.create(B, claim_key("same"), (1, false), commit_delay);
        world.run(5_000);
        assert!(world.was_admitted(pod) && world.was_admitted(claim));
    }
    let ledger = &world.state.quotas[0].ledger.as_ref().unwrap().ledger;
    let devices = format!("requests.{DEVICES}").as_str().into();
    assert_eq!(ledger.reserved().amount(&devices).to_string(), "2");
}

#[test]
fn promise_6_never_over_when_pods_and_claims_race_for_devices() {
    assert_never_over(Also::Devices);

    let fails =
        |seed| without(Rule::WaitForEveryResource, || storm_of(Also::Devices, seed)).is_err();
    assert!((0..2_000).any(fails), "no storm misses the rule");
}
