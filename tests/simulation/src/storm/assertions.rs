//! What must hold of a storm over many seeds.
//!
//! `KQUOTA_SEEDS=a..b` picks the seeds. A failure prints its own, and replays exactly.

use std::ops::Range;

use kquota_evaluators::{Rule, without};
use rayon::prelude::*;

use super::{Also, storm, storm_of};

pub(crate) fn seeds() -> Range<u64> {
    let seeds = std::env::var("KQUOTA_SEEDS").unwrap_or("0..200".into());
    let (from, to) = seeds
        .split_once("..")
        .expect("KQUOTA_SEEDS is a range, such as 0..1000000");
    from.parse().unwrap()..to.parse().unwrap()
}

/// Asserts that the storms of these seeds overrun no quota, and admit requests.
fn assert_never_over_in(also: Also, seeds: impl Iterator<Item = u64>) {
    let seeds = Vec::from_iter(seeds);
    let storms = seeds.par_iter().map(|seed| storm_of(also, *seed));
    let admitted = storms.sum::<Result<usize, String>>().unwrap();
    println!(
        "{} seeds: {admitted} requests admitted, no violation",
        seeds.len()
    );
    assert!(
        admitted >= seeds.len(),
        "a protocol that admits nothing is safe too"
    );
}

#[test]
fn promise_6_never_over_in_any_storm() {
    assert_never_over_in(Also::Nothing, seeds());
}

#[test]
fn a_storm_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(storm(seed), storm(seed));
    }
}

/// Asserts that a storm with something more in it overruns no quota, and admits requests.
pub(crate) fn assert_never_over(also: Also) {
    // A quarter as many as the main storm, which covers all that does not depend on `also`.
    assert_never_over_in(also, seeds().step_by(4));
}

/// Asserts that some seed of a storm fails without a rule, and holds with it.
pub(crate) fn assert_notices<T>(
    rule: Rule,
    mut seeds: Range<u64>,
    storm: impl Fn(u64) -> Result<T, String>,
) {
    let failure = |seed| Some((seed, without(rule, || storm(seed)).err()?));
    let caught = seeds.find_map(failure);
    let (seed, violation) = caught.unwrap_or_else(|| panic!("no storm misses {rule:?}"));
    println!("without {rule:?}: {violation}");
    assert!(storm(seed).is_ok(), "seed {seed} fails with {rule:?} too");
}

#[test]
fn the_storms_notice_each_rule_being_taken_out() {
    // Each with a seed that is known to show it. If a change moves that, the search goes on from there.
    let rules = [
        (Rule::SettleCreatesByUid, 10),
        (Rule::SettleUpdatesByVersion, 261),
        (Rule::GiveUpBeforeSending, 387),
        (Rule::ListBeforeRemoving, 131),
        (Rule::SpendInItsEpoch, 15_352),
        (Rule::ListOnNewEpoch, 3_104),
        (Rule::WaitForSeen, 111),
    ];
    for (rule, first) in rules {
        assert_notices(rule, first..first + 20_000, storm);
    }
}
