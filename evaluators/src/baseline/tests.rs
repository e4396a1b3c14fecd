use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::*;
use crate::{Quota, ResourceList};
use PodState::{Leaving, Live};

const START: Timestamp = Timestamp::UNIX_EPOCH;

fn cpu(cores: u64) -> ResourceList {
    let mut list = ResourceList::from_iter([("cpu".into(), cores.into())]);
    list.retain(|_, amount| amount.is_positive());
    list
}

fn minutes(count: i64) -> Timestamp {
    START + SignedDuration::from_mins(count)
}

fn quota() -> Quota {
    let spec = serde_json::from_str(r#"{"hard": {"cpu": "9"}}"#).unwrap();
    Quota::from_resource_quota("a", "q", &spec, Default::default()).unwrap()
}

type Pod = (&'static str, PodState, u64);

impl Baseline {
    fn running(desired: u64, sizes: &[u64]) -> Self {
        let mut baseline = Self::new(desired);
        for size in sizes {
            baseline.step(None, Some(("old", Live, *size)), START);
        }
        baseline
    }

    fn step(&mut self, before: Option<Pod>, after: Option<Pod>, now: Timestamp) {
        let charges = [before, after].map(|pod| cpu(pod.map_or(0, |(.., size)| size)));
        let pod = |pod: Option<Pod>, charge| {
            pod.map(|(revision, state, _)| PodCharge {
                revision,
                state,
                charge,
            })
        };
        self.change_pod(pod(before, &charges[0]), pod(after, &charges[1]), now);
    }

    fn lose(&mut self, size: u64, now: Timestamp) {
        self.step(Some(("old", Live, size)), Some(("old", Leaving, size)), now);
        self.step(Some(("old", Leaving, size)), None, now);
    }

    fn surge_for(&self, revision: &str, size: u64) -> ResourceList {
        let pod = NewPod {
            revision,
            charge: &cpu(size),
            in_flight: &Pods::default(),
        };
        self.replacement(pod, &cpu(100), ResourceList::none(), &self.outgoing())
            .surge
    }
}

#[test]
fn a_pod_gets_the_surge_only_as_far_as_another_will_go_for_it() {
    let cases = [
        ("the same size", 3, vec![1, 1, 1], "new", 1, 100),
        ("smaller", 3, vec![2, 2, 2], "new", 1, 100),
        ("larger", 3, vec![1, 1, 1], "new", 3, 1),
        ("scaled up", 4, vec![1, 1, 1], "new", 1, 0),
        ("scaled up, and not seen yet", 3, vec![1, 1, 1], "old", 1, 0),
        ("deleted", 0, vec![1, 1, 1], "new", 1, 0),
        ("partly outside a pool", 3, vec![1, 0, 0], "new", 1, 100),
        ("wholly outside a pool", 3, vec![0, 0, 0], "new", 1, 0),
    ];
    for (case, desired, sizes, revision, size, want) in cases {
        let baseline = Baseline::running(desired, &sizes);
        assert_eq!(baseline.surge_for(revision, size), cpu(want), "{case}");
    }
}

#[test]
fn a_larger_pod_that_takes_kept_room_does_not_raise_the_baseline() {
    let mut baseline = Baseline::running(3, &[1, 1, 1]);
    for _ in 0..3 {
        baseline.lose(1, START);
    }
    baseline.step(None, Some(("new", Live, 2)), START);
    assert_eq!(baseline.kept(), cpu(1));
}

#[test]
fn smaller_pods_give_the_difference_back_once_the_workload_is_whole() {
    let mut baseline = Baseline::running(2, &[3, 3]);
    baseline.lose(3, START);
    baseline.lose(3, START);
    baseline.step(None, Some(("new", Live, 1)), START);
    assert_eq!(baseline.kept(), cpu(3));
    baseline.step(None, Some(("new", Live, 1)), START);
    assert_eq!(baseline.kept(), cpu(0));
    assert!(baseline.is_at_rest());
}

#[test]
fn a_workload_that_was_refused_its_growth_keeps_only_what_it_had() {
    let mut baseline = Baseline::running(10, &[1, 1]);
    assert_eq!(baseline.kept(), cpu(0));
    baseline.lose(1, START);
    assert_eq!(baseline.kept(), cpu(1));
}

#[test]
fn a_pod_that_changes_in_place_neither_leaves_kept_room_nor_uses_any() {
    for (from, to) in [(2, 0), (2, 1), (2, 3)] {
        let mut baseline = Baseline::running(10, &[2, 2, 2]);
        baseline.lose(2, START);
        baseline.step(Some(("old", Live, from)), Some(("old", Live, to)), START);
        assert_eq!(baseline.kept(), cpu(2), "{from} to {to}");
    }
}

#[test]
fn each_pods_room_lapses_ten_minutes_after_it_went_however_other_pods_come_and_go() {
    let mut baseline = Baseline::running(4, &[1, 1, 1, 1]);
    baseline.lose(1, minutes(0));
    baseline.lose(1, minutes(4));
    baseline.lose(1, minutes(9));
    baseline.step(None, Some(("old", Live, 1)), minutes(9));
    for (at, want) in [(9, 2), (10, 1), (13, 1), (14, 0)] {
        baseline.pass_time(minutes(at));
        assert_eq!(baseline.kept(), cpu(want), "after {at} minutes");
    }
}

#[test]
fn an_adopted_baseline_lapses_when_it_would_have() {
    let mut watched = Baseline::running(1, &[2]);
    watched.lose(2, START);
    let mut started = Baseline::new(1);
    started.adopt(&watched.published(), &quota(), minutes(9));
    assert_eq!(started.kept(), cpu(2));
    started.pass_time(minutes(10));
    assert!(started.amount().is_empty());
}

#[test]
fn room_that_has_lapsed_on_another_replica_does_not_lapse_twice() {
    let mut first = Baseline::running(2, &[1, 1]);
    first.lose(1, START);
    first.lose(1, minutes(9));
    let mut second = first.clone();
    first.pass_time(minutes(10));
    second.adopt(&first.published(), &quota(), minutes(10));
    second.pass_time(minutes(18));
    assert_eq!(second.kept(), cpu(1));
    second.pass_time(minutes(19));
    assert_eq!(second.kept(), cpu(0));
}

#[test]
fn a_surge_inside_a_pool_is_not_evident_beside_pods_outside_it() {
    let mut baseline = Baseline::running(4, &[0, 0, 1, 1]);
    assert!(baseline.is_evident());
    baseline.step(None, Some(("new", Live, 1)), START);
    assert_eq!(baseline.surging(), cpu(1));
    assert!(!baseline.is_evident());
}
