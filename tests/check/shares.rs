//! Floors and caps: verdicts, levels, rollouts and advice.

use serde_json::json;

use crate::{check, deployment, kquota, needed, rolling, run, workload};

/// The input's namespace is `default`, and so is its member.
fn shared(hard: &str, shares: &str) -> String {
    format!(
        "---\napiVersion: kquota.dev/v1alpha1\nkind: ClusterQuota\nmetadata: {{name: q}}\n\
         spec: {{namespaceSelector: {{}}, warnAt: 90, hard: {{{hard}}}, shares: {{{shares}}}}}\n"
    )
}

#[test]
fn a_shortfall_names_the_field_to_raise() {
    let cases = [
        (
            "default: {hard: {cpu: 2}}",
            "used: cpu=2, limited: cpu=2; that is the cap of member default",
            "q, member default: cpu is short by 3; raise spec.shares.default.hard from 2 to 5",
        ),
        (
            "members: {default: {hard: {cpu: 2}}}",
            "used: cpu=2, limited: cpu=2; that is the cap of member default",
            "cpu is short by 3; raise spec.shares.members.default.hard from 2 to 5",
        ),
        (
            "members: {other: {floor: {cpu: 8}}, default: {floor: {cpu: 1}}}",
            "used: cpu=10, limited: cpu=10; cpu=8 is kept for other members' floors",
            "q: cpu is short by 3; raise spec.hard from 10 to 13, of which 8 is kept for other",
        ),
    ];
    for (shares, refusal, cure) in cases {
        let input = shared("cpu: 10", shares) + &deployment("1", "replicas: 5,");
        let result = check(&input, &[]);
        let web = &result.json()["objects"][0];
        assert_eq!(
            (result.code, &web["pods"]["admitted"]),
            (1, &json!(2)),
            "{shares}"
        );
        assert!(
            web["refusals"][0]["message"]
                .as_str()
                .unwrap()
                .ends_with(refusal),
            "{web}"
        );
        let short = result.findings("Short");
        assert!(short.len() == 1 && short[0].contains(cure), "{short:?}");

        let sized = run(kquota().args(["check", "-", "-o", "quota"]), &input).stdout;
        let again = check(sized.clone() + &deployment("1", "replicas: 5,"), &[]);
        assert_eq!(again.code, 0, "{sized}");
    }
}

#[test]
fn the_levels_hold_others_floors_only_where_a_member_goes_past_its_own() {
    let shares = "members: {other: {floor: {cpu: 6}}, default: {floor: {cpu: 4}}}";
    let result = check(
        shared("cpu: 10", shares) + &deployment("1", &rolling(4, "1", "0")),
        &[],
    );
    assert_eq!(needed(&result, "cpu"), json!(["4", "11", "4", "14"]));
    let member = &result.json()["quotas"][0]["members"][0];
    assert_eq!(
        (&member["member"], &member["floor"]),
        (&json!("default"), &json!({"cpu": "4"}))
    );
    assert_eq!(member["needed"]["rollout"], json!({"cpu": "5"}));
}

#[test]
fn a_rollout_is_stuck_at_a_cap_or_at_anothers_floor() {
    let cases = [
        (
            "default: {hard: {cpu: 4}}",
            Some("spec.shares.default.hard of ClusterQuota q to cpu=5"),
        ),
        (
            "members: {other: {floor: {cpu: 6}}}",
            Some("spec.hard of ClusterQuota q to cpu=11"),
        ),
        ("members: {other: {floor: {cpu: 5}, hard: {cpu: 5}}}", None),
    ];
    for (shares, cure) in cases {
        let result = check(
            shared("cpu: 10", shares) + &deployment("1", &rolling(4, "1", "0")),
            &[],
        );
        let stuck = result.findings("RolloutStuck");
        assert_eq!(
            (result.code, stuck.len()),
            (0, usize::from(cure.is_some())),
            "{shares}"
        );
        assert!(cure.is_none_or(|cure| stuck[0].contains(cure)), "{stuck:?}");
    }
}

#[test]
fn namespaces_of_one_member_share_its_cap_and_one_of_unknown_labels_is_named() {
    let namespace = |name: &str, team: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, labels: {{team: {team}}}}}}}\n"
        )
    };
    let web = |namespace: &str| {
        let metadata = format!("{{name: web, namespace: {namespace}}}");
        deployment("1", "replicas: 2,").replacen("{name: web}", &metadata, 1)
    };
    let mut input = shared("", "by: team, default: {hard: {pods: 3}}");
    input += &[
        namespace("a", "red"),
        namespace("b", "red"),
        namespace("c", "blue"),
    ]
    .concat();
    input += &["a", "b", "c", "unknown"].map(web).concat();
    let result = check(input, &[]);
    let admitted =
        [0, 1, 2, 3].map(|index| result.json()["objects"][index]["pods"]["admitted"].clone());
    assert_eq!(json!(admitted), json!([2, 1, 2, 2]));
    assert_eq!(result.uncounted(), ["namespace unknown"]);
}

#[test]
fn a_cap_warns_and_holds_back_a_cron_job_as_hard_does() {
    let capped = shared("cpu: 100", "default: {hard: {cpu: 4}}");
    let full = capped + &deployment("1", &rolling(4, "0", "1"));
    let near = check(&full, &[]).findings("NearLimit");
    assert!(
        near[0].contains("above 90% of the cap of member default"),
        "{near:?}"
    );

    let result = check(
        full + &workload("CronJob", "nightly", "1", "schedule: '@daily',"),
        &[],
    );
    let refused = result.findings("PodsRefused");
    assert!(
        refused[0].ends_with("that is the cap of member default"),
        "{refused:?}"
    );
}
