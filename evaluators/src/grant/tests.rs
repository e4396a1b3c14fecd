use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Grant, GrantPhase, GrantRecord, GrantUsage, InvalidGrant, MemberGrant, MemberLimits, Occupancy,
    Quota, QuotaKind, QuotaName, QuotaSpec, RecordedGrant, ResourceList, Schedule, Shares,
    StoredGrant,
};

fn list(amounts: Value) -> ResourceList {
    serde_json::from_value(amounts).unwrap()
}

fn cpu(amount: u64) -> Value {
    match amount {
        0 => json!({}),
        amount => json!({"cpu": amount.to_string()}),
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Ten CPUs. Red has a floor of 4 and a cap of 6, blue a floor of 4, and any other member a cap of 1.
fn quota() -> Quota {
    let limits = |floor, cap| MemberLimits {
        floor: list(cpu(floor)),
        cap: list(cpu(cap)),
    };
    let named = [("red".into(), limits(4, 6)), ("blue".into(), limits(4, 0))];
    let spec = QuotaSpec {
        hard: list(cpu(10)),
        shares: Some(Shares::new("team".into(), list(cpu(1)), named.into())),
        ..QuotaSpec::default()
    };
    let name = QuotaName {
        kind: QuotaKind::ClusterQuota,
        namespace: None,
        name: "q".into(),
    };
    Quota::new(name, spec, Default::default())
}

fn grant(member: &str, [hard, floor, cap]: [u64; 3], [begins, ends]: [i64; 2]) -> Grant {
    Grant {
        name: format!("{member}-{begins}"),
        hard: list(cpu(hard)),
        member: Some(MemberGrant {
            name: member.into(),
            floor: list(cpu(floor)),
            hard: list(cpu(cap)),
        }),
        not_before: Some(Time(at(begins))),
        not_after: Time(at(ends)),
    }
}

#[test]
fn a_grant_raises_the_limits_that_there_are_and_adds_none() {
    let mut to_blue = grant("blue", [1, 1, 5], [0, 9]);
    to_blue.hard.add(&list(json!({"pods": "1"})));
    let grants = [
        grant("red", [4, 0, 4], [0, 9]),
        grant("red", [0, 1, 1], [0, 9]),
        grant("green", [0, 2, 3], [0, 9]),
        to_blue,
    ];
    let raised = quota().with_grants(grants.iter().map(|it| (it, GrantPhase::Active)));
    assert_eq!(raised.hard().to_string(), "cpu=15");
    assert_eq!(raised.granted().to_string(), "cpu=5");
    assert_eq!(*raised.without_grants(), quota());
    let shares = raised.shares().unwrap();
    for (member, floor, cap) in [
        ("red", 5, 11),
        ("green", 2, 4),
        ("blue", 5, 0),
        ("pink", 0, 1),
    ] {
        let member = member.into();
        assert_eq!(*shares.floor(&member), list(cpu(floor)), "{member}");
        assert_eq!(*shares.cap(&member), list(cpu(cap)), "{member}");
    }
}

#[test]
fn a_grant_is_valid_only_if_the_floors_fit_throughout_its_term() {
    let more_hard = grant("red", [5, 0, 0], [10, 20]);
    let floor = |amount, term| grant("blue", [0, amount, 0], term);
    let above = Some("FloorsAboveHard");
    let cases = [
        ("the free room", vec![floor(2, [0, 9])], None),
        ("more than that", vec![floor(3, [0, 9])], above),
        (
            "with its own hard",
            vec![grant("blue", [1, 3, 0], [0, 9])],
            None,
        ),
        (
            "within another's term",
            vec![more_hard.clone(), floor(7, [10, 20])],
            None,
        ),
        (
            "before that begins",
            vec![more_hard.clone(), floor(7, [9, 20])],
            above,
        ),
        (
            "after that ends",
            vec![more_hard.clone(), floor(7, [10, 21])],
            above,
        ),
        (
            "after another floor",
            vec![floor(2, [0, 9]), floor(2, [9, 20])],
            None,
        ),
        (
            "into a later floor",
            vec![floor(2, [8, 20]), floor(1, [0, 9])],
            above,
        ),
        (
            "above the cap",
            vec![grant("green", [0, 2, 0], [0, 9])],
            Some("FloorAboveCap"),
        ),
        (
            "beside an earlier floor",
            vec![floor(2, [0, 9]), grant("blue", [1, 2, 0], [0, 9])],
            above,
        ),
        (
            "under another's cap",
            vec![
                grant("red", [0, 0, 9], [0, 9]),
                grant("red", [4, 4, 0], [0, 9]),
            ],
            None,
        ),
        (
            "of a member that a view does not name",
            vec![grant("(other)", [9, 9, 0], [0, 9])],
            None,
        ),
        (
            "with the cap",
            vec![grant("green", [0, 2, 1], [0, 9])],
            None,
        ),
    ];
    for (case, grants, want) in cases {
        let mut results = Schedule::judge(&quota(), &[], &Vec::from_iter(&grants), at(0));
        let last = results.pop().unwrap();
        assert_eq!(last.err().map(|why| why.reason()), want, "{case}");
        assert!(results.iter().all(Result::is_ok), "{case}");
    }
    let floor_first = [&floor(7, [10, 20]), &more_hard];
    assert_eq!(
        Schedule::judge(&quota(), &[], &floor_first, at(0)),
        [Ok(()), Ok(())]
    );
}

#[test]
fn a_new_floor_takes_nothing_from_a_recorded_one_that_rests_on_a_later_grant() {
    let recorded = [
        &grant("blue", [0, 6, 0], [0, 9]),
        &grant("red", [5, 1, 0], [0, 9]),
    ];
    let results = Schedule::judge(
        &quota(),
        &recorded,
        &[&grant("blue", [0, 1, 0], [0, 9])],
        at(0),
    );
    assert_eq!(
        Vec::from_iter(results.iter().map(Result::is_ok)),
        [true, true, false]
    );
}

#[test]
fn what_is_left_of_an_edited_grant_names_no_member_to_another() {
    let mut cluster = Cluster::with_red_using(10);
    cluster.follow(1, Some((1, grant("red", [4, 0, 4], [1, 50]))));
    cluster.follow(2, Some((2, grant("red", [1, 0, 4], [1, 50]))));
    let shown: Vec<_> = cluster
        .record
        .iter()
        .filter_map(|it| it.for_member(&"blue".into()))
        .collect();
    assert_eq!(shown.len(), 2);
    assert!(!json!(shown).to_string().contains("red"));
}

#[test]
fn grants_of_leads_do_not_crowd_out_one_of_the_owner() {
    let mut grants = vec![grant("red", [0, 0, 1], [0, 9]); 1_000];
    grants.push(grant("red", [1, 2, 0], [0, 9]));
    let results = Schedule::judge(&quota(), &[], &Vec::from_iter(&grants), at(0));
    assert_eq!(results[999], Err(InvalidGrant::TooMany));
    assert_eq!(results[1_000], Ok(()));
    assert!(results.iter().filter(|it| it.is_ok()).count() > 200);
}

/// A quota in which red uses so much, and its record.
struct Cluster {
    usage: GrantUsage,
    record: Vec<RecordedGrant>,
}

impl Cluster {
    fn with_red_using(used: u64) -> Self {
        let mut occupancy = Occupancy::new(&quota());
        occupancy.adjust_stored(
            &quota(),
            &"red".into(),
            ResourceList::none(),
            &list(cpu(used)),
        );
        let unknown = Default::default();
        Self {
            usage: GrantUsage { occupancy, unknown },
            record: Vec::new(),
        }
    }

    fn at<'a>(&'a self, quota: &'a Quota, now: i64) -> GrantRecord<'a> {
        GrantRecord {
            quota,
            entries: &self.record,
            usage: &self.usage,
            now: at(now),
        }
    }

    /// Takes in one QuotaGrant at some generation, or none, and gives the record in words.
    fn follow(&mut self, now: i64, grant: Option<(i64, Grant)>) -> String {
        let stored = grant.map(|(generation, grant)| StoredGrant {
            grant,
            uid: "u".into(),
            generation,
            created: at(0),
            has_ended: false,
        });
        (self.record, _) = self.at(&quota(), now).follow(&Vec::from_iter(&stored));
        let words = |it: &RecordedGrant| format!("{} {}", it.phase, it.grant.hard);
        Vec::from_iter(self.record.iter().map(words)).join(", ")
    }
}

#[test]
fn what_an_edit_or_a_deletion_takes_from_a_grant_drains() {
    let of = |amount, ends| grant("red", [amount, 0, amount], [1, ends]);
    let cases = [
        ("extended", Some((2, of(4, 99))), "Active cpu=4"),
        ("raised", Some((2, of(6, 50))), "Active cpu=6"),
        (
            "lowered",
            Some((2, of(1, 50))),
            "Draining cpu=3, Active cpu=1",
        ),
        ("cut short", Some((2, of(4, 5))), "Draining cpu=4"),
        ("deleted", None, "Draining cpu=4"),
    ];
    for (case, edited, want) in cases {
        let mut cluster = Cluster::with_red_using(10);
        assert_eq!(cluster.follow(0, Some((1, of(4, 50)))), "Pending cpu=4");
        assert_eq!(cluster.follow(1, Some((1, of(4, 50)))), "Active cpu=4");
        assert_eq!(cluster.follow(10, edited), want, "{case}");
    }
}

#[test]
fn no_run_of_edits_lends_more_than_was_ever_granted_at_once() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut cluster = Cluster::with_red_using(50);
        let mut stored = None;
        for now in 1..30 {
            if rng.u8(0..3) == 0 {
                let begins = now + rng.i64(0..3);
                let edited = grant(
                    "red",
                    [rng.u64(1..=4), 0, 4],
                    [begins, begins + rng.i64(1..4)],
                );
                stored = Some((now, edited));
            }
            if rng.bool() {
                cluster.follow(now, stored.clone());
            } else {
                cluster.record = cluster.at(&quota(), now).advance();
            }
            let limits = quota().with_record(&cluster.record);
            let lent = limits.granted().plus(limits.ended_grants());
            assert!(
                list(cpu(4)).covers(&lent),
                "seed {seed} lends {lent} at {now}"
            );
        }
    }
}

#[test]
fn a_grant_that_has_ended_drains_again_only_for_usage_that_no_other_accounts_for() {
    for (used, want) in [
        (10, "Ended cpu=2, Draining cpu=4"),
        (11, "Draining cpu=2, Draining cpu=4"),
    ] {
        let mut cluster = Cluster::with_red_using(used);
        cluster.follow(1, Some((1, grant("red", [4, 0, 4], [1, 50]))));
        let ended = RecordedGrant {
            grant: grant("red", [2, 0, 2], [0, 1]),
            uid: "earlier".into(),
            phase: GrantPhase::Ended,
            ..cluster.record[0].clone()
        };
        cluster.record.push(ended);
        assert_eq!(cluster.follow(2, None), want);
    }
}

#[test]
fn a_grant_drains_while_its_usage_is_unknown() {
    let mut cluster = Cluster::with_red_using(1);
    cluster.usage.unknown.insert("cpu".into());
    cluster.follow(1, Some((1, grant("red", [4, 0, 4], [1, 5]))));
    assert_eq!(cluster.follow(2, None), "Draining cpu=4");
    cluster.usage.unknown.clear();
    assert_eq!(cluster.follow(3, None), "Ended cpu=4");
    assert_eq!(cluster.follow(63, None), "");
}

#[test]
fn a_grant_is_in_use_unless_usage_fits_the_limits_at_its_end() {
    let cases = [
        (6, None, false),
        (7, None, true),
        (7, Some([5, 9]), false),
        (7, Some([6, 9]), true),
    ];
    for (used, successor, want) in cases {
        let mut cluster = Cluster::with_red_using(used);
        let ending = grant("red", [4, 0, 4], [1, 5]);
        cluster.follow(1, Some((1, ending.clone())));
        let next = successor.map(|term| RecordedGrant {
            grant: grant("red", [4, 0, 4], term),
            phase: GrantPhase::Pending,
            ..cluster.record[0].clone()
        });
        cluster.record.extend(next);
        let is_in_use = cluster.usage.rests_on(&quota(), &cluster.record, &ending);
        assert_eq!(is_in_use, want, "{used} with {successor:?}");
    }
}
