//! The rules of shares, against the design's own formulas.
#![allow(clippy::unwrap_used, reason = "a failure here should stop the run")]

use kquota_evaluators::{Demand, Member, MemberHeadroom, MemberUsage, Quota, ResourceList, cost};
use serde_json::{Value, json};

fn quota(hard: Value, shares: Value) -> Quota {
    let spec = json!({"namespaceSelector": {}, "hard": hard, "shares": shares, "warnAt": 50});
    serde_json::from_value::<kquota_api::ClusterQuotaSpec>(spec)
        .unwrap()
        .to_quota("q", Default::default())
        .unwrap()
}

fn pods(count: u64) -> ResourceList {
    serde_json::from_value(json!({"pods": count})).unwrap()
}

fn usage(quota: &Quota, used: &[(&str, u64)]) -> (MemberUsage, ResourceList) {
    let mut usage = MemberUsage::new(quota);
    for (member, count) in used {
        // Up and then down, so that the running totals move both ways.
        usage.adjust(quota, &(*member).into(), &pods(0), &pods(count + 3));
        usage.adjust(quota, &(*member).into(), &pods(3), &pods(0));
    }
    (usage, pods(used.iter().map(|(_, count)| count).sum()))
}

#[test]
fn a_request_is_denied_exactly_when_it_breaks_one_of_the_three_rules() {
    let mut rng = fastrand::Rng::with_seed(9);
    let mut denied = 0;
    for _ in 0..5_000 {
        let hard = rng.u64(0..20);
        let floors = [rng.u64(0..8), rng.u64(0..8), 0];
        let caps = [rng.u64(0..20), rng.u64(0..20), rng.u64(0..20)];
        let mut used = [rng.u64(0..6), rng.u64(0..6), rng.u64(0..6)];
        let named = |n: usize| json!({"floor": {"pods": floors[n]}, "hard": {"pods": caps[n]}});
        let members = json!({"a": named(0), "b": named(1)});
        let shares = json!({"members": members, "default": {"hard": {"pods": caps[2]}}});
        let quota = quota(json!({"pods": hard}), shares);
        let names = ["a", "b", "c"];
        let (usage, total) = usage(&quota, &[0, 1, 2].map(|n| (names[n], used[n])));

        let asker = rng.usize(0..3);
        let asked = rng.u64(1..6);
        used[asker] += asked;
        let committed: u64 = (0..3).map(|n| used[n].max(floors[n])).sum();
        let fits = used[asker] <= caps[asker]
            && used.iter().sum::<u64>() <= hard
            && (used[asker] <= floors[asker] || committed <= hard);

        let member = names[asker].into();
        let headroom = MemberHeadroom::of_member(&quota, &total, &usage, &member);
        let case = format!("{asker} to {used:?} of {hard}, floors {floors:?}, caps {caps:?}");
        assert_eq!(headroom.refusal(&pods(asked)).is_none(), fits, "{case}");
        assert_eq!(headroom.available().covers(&pods(asked)), fits, "{case}");
        denied += usize::from(!fits);
    }
    assert!((1_000..4_000).contains(&denied), "{denied}");
}

#[test]
fn a_denial_or_a_warning_says_which_limit_it_comes_from() {
    let members = json!({"a": {"floor": {"pods": 4}}, "b": {}});
    let shares = json!({"default": {"hard": {"pods": 2}}, "members": members});
    let quota = quota(json!({"pods": 10}), shares);
    let (usage, total) = usage(&quota, &[("a", 1), ("b", 2), ("c", 1)]);
    let cases = [
        (
            "c",
            2,
            "pods=2, used: pods=1, limited: pods=2; that is the cap of member c",
        ),
        (
            "b",
            4,
            "pods=4, used: pods=7, limited: pods=10; pods=3 is kept for other members' floors",
        ),
        ("a", 7, "pods=7, used: pods=4, limited: pods=10"),
    ];
    for (member, asked, want) in cases {
        let member = member.into();
        let refusal =
            MemberHeadroom::of_member(&quota, &total, &usage, &member).refusal(&pods(asked));
        let want = format!("exceeded quota: q, requested: {want}");
        assert_eq!(refusal.unwrap().to_string(), want);
    }
    let member = "c".into();
    let warning = MemberHeadroom::of_member(&quota, &total, &usage, &member).near_limit(&pods(1));
    let want = "quota q is above 50% of the cap of member c: used: pods=2, limited: pods=2";
    assert_eq!(warning.unwrap(), want);
}

#[test]
fn a_resource_that_only_one_member_has_a_cap_on_is_not_demanded_of_the_others() {
    let quota = quota(
        json!({}),
        json!({"members": {"a": {"hard": {"limits.cpu": 1}}}}),
    );
    let pod = json!({"spec": {"containers": [{"name": "app"}]}});
    let pod = cost::pod(&serde_json::from_value(pod).unwrap(), Default::default()).unwrap();
    let of = |member: &str| {
        Demand::new(
            (),
            &quota,
            &Member::from(member),
            &pod,
            None,
            &Default::default(),
        )
    };
    let headroom = MemberHeadroom::of(&quota, ResourceList::none());
    let refusal = of("a").unwrap().refusal(&headroom).unwrap().to_string();
    assert_eq!(refusal, "failed quota: q: must specify limits.cpu for: app");
    assert!(of("b").is_none());
}
