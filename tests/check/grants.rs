//! QuotaGrants in the input, `--at`, and `-o grant`.

use serde_json::json;

use crate::{Run, check, deployment, kquota, quota, rolling, run};

/// Ten CPUs, of which four are another member's floor. The release's member has a cap of four.
const SHARED: &str =
    "hard: {cpu: 10}, shares: {default: {hard: {cpu: 4}}, members: {other: {floor: {cpu: 4}}}}";

fn cluster_quota(fields: &str) -> String {
    format!(
        "---\napiVersion: kquota.dev/v1alpha1\nkind: ClusterQuota\nmetadata: {{name: q}}\n\
         spec: {{namespaceSelector: {{}}, {fields}}}\n"
    )
}

fn grant(name: &str, fields: &str, [from, until]: [&str; 2]) -> String {
    format!(
        "---\napiVersion: kquota.dev/v1alpha1\nkind: QuotaGrant\nmetadata: {{name: {name}}}\n\
         spec: {{quota: q, notBefore: {from}T00:00:00Z, notAfter: {until}T00:00:00Z, {fields}}}\n"
    )
}

fn web(replicas: u32) -> String {
    deployment("1", &rolling(replicas, "0", "1"))
}

/// Checks manifests, and has it print grants or quotas.
fn printing(format: &str, manifests: impl AsRef<[u8]>) -> Run {
    run(kquota().args(["check", "-", "-o", format]), manifests)
}

const WEEKEND: [&str; 2] = ["2999-11-26", "2999-11-30"];
const ALWAYS: [&str; 2] = ["2000-01-01", "2999-12-31"];

#[test]
fn a_grant_counts_for_just_its_term_and_a_release_that_needs_it_is_told_when_that_ends() {
    let input = cluster_quota("hard: {cpu: 4}") + &grant("sale", "hard: {cpu: 2}", WEEKEND);
    let cases = [
        ("2999-11-25T23:59:59Z", 6, 1, false),
        ("2999-11-26", 6, 0, true),
        ("2999-11-26", 4, 0, false),
        ("2999-11-26", 7, 1, false),
        ("2999-11-30T00:30:00+01:00", 6, 0, true),
        ("2999-11-30", 6, 1, false),
    ];
    for (time, replicas, code, is_warned) in cases {
        let result = check(input.clone() + &web(replicas), &["--at", time]);
        let warning = "ClusterQuota q: the release fits only by QuotaGrant sale, until \
                       2999-11-30T00:00:00Z; it is then short of cpu=2";
        let want = Vec::from_iter(is_warned.then_some(warning));
        assert_eq!(result.code, code, "{replicas} at {time}");
        let mut findings = result.findings("FitsByGrant");
        let coming =
            "ClusterQuota q: the release fits from 2999-11-26T00:00:00Z, by QuotaGrant sale";
        let is_coming = findings.pop_if(|it| *it == coming).is_some();
        assert_eq!(is_coming, time.starts_with("2999-11-25"), "{time}");
        assert_eq!(findings, want, "{replicas} at {time}");
    }
}

#[test]
fn the_warning_names_the_first_end_after_which_the_release_does_not_fit() {
    let grants = [
        grant("first", "hard: {cpu: 2}", WEEKEND),
        grant("next", "hard: {cpu: 2}", ["2999-11-30", "2999-12-07"]),
        grant("later", "hard: {cpu: 2}", ["2999-12-08", "2999-12-14"]),
    ];
    let input = cluster_quota("hard: {cpu: 4}") + &grants.concat() + &web(6);
    let warnings = check(input, &["--at", "2999-11-26"]).findings("FitsByGrant");
    assert!(
        warnings[0].contains("QuotaGrant next, until 2999-12-07"),
        "{warnings:?}"
    );
}

#[test]
fn another_members_granted_floor_leaves_less_room() {
    let floor = grant("g", "member: {name: other, floor: {cpu: 3}}", WEEKEND);
    let input = cluster_quota(SHARED) + &floor + &web(4);
    assert_eq!(check(&input, &[]).code, 0);
    assert_eq!(check(&input, &["--at", "2999-11-27"]).code, 1);
}

#[test]
fn a_bad_grant_is_named_and_adds_nothing() {
    let cases = [
        (
            grant("g", "hard: {cpu: 9, requests.cpu: 9}", ALWAYS),
            1,
            "no limit on requests.cpu; use cpu",
        ),
        (
            grant("g", "member: {name: other, floor: {cpu: 7}}", ALWAYS),
            1,
            "would sum to cpu=11",
        ),
        (
            grant("g", "hard: {cpu: 9}", ["2000-01-01", "2000-01-02"]),
            0,
            "had passed already",
        ),
        (
            grant("g", "hard: {cpu: 9}", ALWAYS).replace("quota: q", "quota: r"),
            0,
            "is named r",
        ),
    ];
    for (grant, code, cause) in cases {
        let result = check(cluster_quota(SHARED) + &grant + &web(1), &[]);
        assert_eq!(result.code, code, "{grant}");
        assert!(
            result.findings("InvalidGrant")[0].contains(cause),
            "{}",
            result.stdout
        );
        assert_eq!(result.json()["quotas"][0]["hard"], json!({"cpu": "10"}));
    }
    let unreadable = [
        (grant("g", "reason: none", ALWAYS), "must add to hard"),
        (
            grant("g", "hard: {cpu: 1}", ["2999-01-02", "2999-01-01"]),
            "must be after notBefore",
        ),
        (
            grant("g", "hard: {cpu: 1}", ["2999-01-02", "Monday"]),
            "is not a time",
        ),
    ];
    for (grant, cause) in unreadable {
        let result = check(cluster_quota(SHARED) + &grant, &[]);
        assert!(
            result.code == 2 && result.stderr.contains(cause),
            "{}",
            result.stderr
        );
    }
}

#[test]
fn the_printed_grant_is_the_smallest_with_which_the_release_fits() {
    let cases = [
        ("hard: {cpu: 4}", 7, "hard: cpu: '3'"),
        (SHARED, 6, "member: hard: cpu: '2' name: default"),
        (
            SHARED,
            9,
            "hard: cpu: '3' member: hard: cpu: '5' name: default",
        ),
    ];
    for (limits, replicas, want) in cases {
        let input = cluster_quota(limits) + &web(replicas);
        let printed = printing("grant", &input).stdout;
        let words = Vec::from_iter(printed.split_whitespace()).join(" ");
        assert!(
            words.contains(&format!("spec: {want} notAfter")),
            "{printed}"
        );

        let granted = format!("{input}---\n{printed}");
        assert_eq!(check(&granted, &[]).code, 0, "{printed}");
        assert_eq!(printing("grant", &granted).stdout, "");

        // A further grant must not replace the first.
        let larger = cluster_quota(limits) + &web(replicas + 1) + "---\n" + &printed;
        assert_eq!(check(&larger, &[]).code, 1, "{printed}");
        let further = printing("grant", &larger).stdout;
        assert_eq!(check(larger + "---\n" + &further, &[]).code, 0, "{further}");
    }
}

#[test]
fn the_printed_grant_lasts_its_term_and_leaves_out_what_the_surge_gives() {
    let asked = |input: String, flags: &[&str]| {
        let result = run(
            kquota().args(["check", "-", "-o", "grant"]).args(flags),
            input,
        );
        Vec::from_iter(result.stdout.split_whitespace()).join(" ")
    };
    let ending =
        cluster_quota("hard: {cpu: 4}") + &grant("old", "hard: {cpu: 2}", WEEKEND) + &web(7);
    for (until, want) in [("2999-11-30", "cpu: '1'"), ("2999-12-24", "cpu: '3'")] {
        let printed = asked(ending.clone(), &["--at", "2999-11-28", "--until", until]);
        assert!(printed.contains(want), "{printed}");
    }
    for (surge, want) in [(0, "cpu: '3'"), (2, "cpu: '1'")] {
        let quota = cluster_quota(&format!("hard: {{cpu: 4}}, surge: {{cpu: {surge}}}"));
        let printed = asked(
            quota + &deployment("1", &rolling(4, "3", "0")),
            &["--level", "rollout"],
        );
        assert!(printed.contains(want), "{printed}");
    }
    assert_eq!(asked(ending, &["--at", "2000-01-01"]), "");
}

#[test]
fn a_grant_that_will_have_ended_lets_no_rollout_through() {
    let web = deployment("1", &rolling(4, "1", "0"));
    let input = cluster_quota("hard: {cpu: 4}") + &grant("sale", "hard: {cpu: 2}", WEEKEND) + &web;
    for (time, code) in [("2999-11-27", 0), ("2999-12-24", 1)] {
        assert_eq!(
            check(&input, &["--fail-on", "stuck", "--at", time]).code,
            code,
            "{time}"
        );
    }
}

#[test]
fn no_grant_is_printed_for_a_resource_quota_and_none_is_sized_into_a_quota() {
    let result = printing("grant", quota("cpu: 1") + &web(2));
    assert_eq!((result.code, result.stdout.as_str()), (1, ""));
    assert!(
        result.stderr.contains("only a ClusterQuota has grants"),
        "{}",
        result.stderr
    );

    let input = cluster_quota(SHARED) + &web(9);
    let granted = grant(
        "g",
        "hard: {cpu: 9}, member: {name: default, hard: {cpu: 9}}",
        ALWAYS,
    );
    let sized = |input| printing("quota", input).stdout;
    assert_eq!(sized(input.clone() + &granted), sized(input));
}
