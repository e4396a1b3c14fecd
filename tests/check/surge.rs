//! Rollouts under a ClusterQuota's surge: verdicts, advice and sizing.

use crate::{check, deployment, kquota, quota, rolling, run, upgrade, workload};

fn cluster_quota(fields: &str) -> String {
    format!(
        "---\napiVersion: kquota.dev/v1alpha1\nkind: ClusterQuota\nmetadata: {{name: q}}\n\
         spec: {{namespaceSelector: {{}}, {fields}}}\n"
    )
}

fn web(replicas: u32, cpu: &str) -> String {
    deployment(cpu, &rolling(replicas, "1", "0"))
}

#[test]
fn the_first_cure_for_a_stuck_rollout_is_the_surge_with_which_it_fits() {
    let capped = "hard: {cpu: 9}, shares: {default: {hard: {cpu: 3}}}";
    let beside_a_floor = "hard: {cpu: 5}, shares: {members: {other: {floor: {cpu: 2}}}}";
    for limits in ["hard: {cpu: 3}", capped, beside_a_floor] {
        let stuck = check(cluster_quota(limits) + &web(3, "1"), &[]).findings("RolloutStuck");
        let cure = "fits; set spec.surge of ClusterQuota q to cpu=1, or raise ";
        assert!(
            stuck.len() == 1 && stuck[0].contains(cure),
            "{limits}: {stuck:?}"
        );

        let cured = cluster_quota(&format!("{limits}, surge: {{cpu: 1}}"));
        let result = check(cured + &web(3, "1"), &["--fail-on", "slow"]);
        assert_eq!(result.code, 0, "{limits}: {}", result.stdout);
    }
}

#[test]
fn a_surge_cures_neither_a_resource_quota_nor_a_limit_on_revisions() {
    let both = cluster_quota("hard: {cpu: 3}") + &quota("cpu: 3");
    let stuck = check(both + &web(3, "1"), &[]).findings("RolloutStuck");
    let cure =
        "set spec.surge of ClusterQuota q to cpu=1 and raise ResourceQuota default/q to cpu=4, or";
    assert!(stuck[0].contains(cure), "{stuck:?}");

    let on_revisions = cluster_quota("hard: {count/replicasets.apps: 1}");
    let stuck = check(on_revisions + &web(3, "1"), &[]).findings("RolloutStuck");
    assert!(!stuck[0].contains("spec.surge"), "{stuck:?}");
}

#[test]
fn an_upgrade_may_use_the_surge_only_if_it_fits_without_it_in_the_end() {
    let cases = [
        ("a new sidecar that fits", 6, web(3, "1"), web(3, "2"), 0),
        ("larger pods that do not", 5, web(3, "1"), web(3, "2"), 1),
        ("a scale-up that does not", 3, web(3, "1"), web(4, "1"), 1),
        ("smaller pods", 6, web(3, "2"), web(3, "1"), 0),
        (
            "more pods, for which no old one goes",
            6,
            web(3, "2"),
            web(6, "1"),
            1,
        ),
    ];
    for (case, hard, previous, next, want) in cases {
        let quota = cluster_quota(&format!("hard: {{cpu: {hard}}}, surge: {{cpu: 9}}"));
        let result = upgrade(&(quota.clone() + &previous), &(quota + &next), &[]);
        assert_eq!(result.code, want, "{case}: {}", result.stdout);
    }
}

#[test]
fn a_rollout_that_also_grows_is_advised_to_raise_hard_only_for_its_growth() {
    let stuck = |limits: &str, next: String| {
        let quota = cluster_quota(limits);
        upgrade(&(quota.clone() + &web(2, "1")), &(quota + &next), &[]).findings("RolloutStuck")
    };
    let larger = stuck("hard: {cpu: 2}", web(2, "1500m"));
    let cure = "set spec.surge of ClusterQuota q to cpu=1 and raise ClusterQuota q to cpu=3, or \
                raise ClusterQuota q to cpu=4";
    assert!(larger[0].contains(cure), "{larger:?}");
    assert_eq!(
        stuck("hard: {cpu: 3}, surge: {cpu: 1}", web(2, "1500m")),
        [""; 0]
    );

    // The raise for the third pod is reported already, and the surge does the rest.
    assert_eq!(
        stuck(
            "hard: {cpu: 2}, surge: {cpu: 1}",
            web(3, "1").replace("image: app", "image: app2")
        ),
        [""; 0]
    );
}

#[test]
fn a_sized_surge_lets_every_workload_roll_out_and_leaves_hard_at_rest() {
    let release = web(3, "1") + &workload("Deployment", "api", "2", "replicas: 8,");
    let input = cluster_quota("hard: {cpu: 1, pods: 1}") + &release;
    let sized = run(
        kquota().args(["check", "-", "-o", "quota", "--surge"]),
        input,
    )
    .stdout;
    for part in [
        "hard:\n    cpu: '19'\n    pods: '11'",
        "surge:\n    cpu: '5'\n    pods: '3'",
    ] {
        assert!(sized.contains(part), "{sized}");
    }
    assert_eq!(check(sized + &release, &["--fail-on", "slow"]).code, 0);

    let plain = run(
        kquota().args(["check", "-", "-o", "quota", "--surge"]),
        release,
    );
    assert!(plain.stderr.contains("gets no surge"), "{}", plain.stderr);
}

#[test]
fn a_surge_under_another_name_than_its_limit_is_a_mistake() {
    let misnamed = cluster_quota("hard: {requests.cpu: 3}, surge: {cpu: 1}");
    let result = check(misnamed + &web(3, "1"), &[]);
    let words =
        "spec.surge has cpu, which is no limit of this quota on pods; did you mean requests.cpu?";
    assert!(result.stdout.contains(words), "{}", result.stdout);
    assert_eq!(result.findings("RolloutStuck").len(), 1);
}

#[test]
fn an_argo_rollout_gets_no_surge() {
    let rollout = deployment(
        "1",
        "replicas: 4, strategy: {blueGreen: {activeService: web}},",
    )
    .replace("apps/v1", "argoproj.io/v1alpha1")
    .replace("kind: Deployment", "kind: Rollout");
    let full = cluster_quota("hard: {cpu: 4}, surge: {cpu: 4}");
    let stuck = check(full + &rollout, &[]).findings("RolloutStuck");
    assert!(
        stuck.len() == 1 && stuck[0].contains("; raise ClusterQuota q to cpu=8"),
        "{stuck:?}"
    );
}
