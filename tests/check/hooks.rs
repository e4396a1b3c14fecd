//! Helm's and Argo CD's hooks, in their phases, weights and waves.

use serde_json::json;

use crate::{check, deployment, kquota, needed, quota, run, upgrade, with_metadata, workload};

fn annotated(object: &str, annotations: &str) -> String {
    with_metadata(object, &format!("annotations: {{{annotations}}}"))
}

fn job(name: &str, cpu: &str, annotations: &str) -> String {
    annotated(&workload("Job", name, cpu, ""), annotations)
}

fn web(replicas: u32) -> String {
    deployment(
        "400m",
        &format!("replicas: {replicas}, strategy: {{type: Recreate}},"),
    )
}

#[test]
fn the_peak_of_an_install_decides_its_verdict_and_its_quota() {
    let helm = |name, hook: &str| job(name, "900m", &format!("helm.sh/hook: '{hook}'"));
    let argo = |name, hook: &str, wave: i8| {
        job(
            name,
            "900m",
            &format!("argocd.argoproj.io/hook: {hook}, argocd.argoproj.io/sync-wave: '{wave}'"),
        )
    };
    let in_wave = |wave: i8| {
        job(
            "a",
            "900m",
            &format!("argocd.argoproj.io/sync-wave: '{wave}'"),
        )
    };
    let pod = "---\n{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, resources: {requests: {cpu: 900m}}}]}}\n";
    let cases = [
        ("before", helm("a", "pre-install"), 900),
        ("after", helm("a", "post-install"), 1700),
        ("both", helm("a", "Pre-Install, post-install"), 1700),
        (
            "Helm runs one at a time",
            helm("a", "pre-install") + &helm("b", "pre-install"),
            900,
        ),
        (
            "a Pod ends too",
            annotated(pod, "helm.sh/hook: pre-install"),
            900,
        ),
        (
            "not at an install",
            helm("a", "pre-upgrade,post-upgrade"),
            800,
        ),
        ("never", helm("a", "test,pre-rollback,post-delete"), 800),
        ("an ordinary Job", job("a", "900m", ""), 1700),
        (
            "one wave at once",
            argo("a", "PreSync", 0) + &argo("b", "PreSync", 0),
            1800,
        ),
        (
            "two waves",
            argo("a", "PreSync", 0) + &argo("b", "PreSync", 1),
            900,
        ),
        ("beside the sync", argo("a", "Sync", 0), 1700),
        ("in an earlier wave", argo("a", "Sync", -1), 900),
        ("after the sync", argo("a", "PostSync", -1), 1700),
        (
            "left out",
            argo("a", "SyncFail", 0) + &argo("b", "Skip", 0) + &argo("c", "PostDelete", 0),
            800,
        ),
        ("an earlier wave's Job ends", in_wave(-1), 900),
        ("a later wave's runs beside", in_wave(1), 1700),
        (
            "Argo CD runs Helm's too",
            in_wave(-1) + &helm("b", "post-upgrade"),
            1700,
        ),
    ];
    for (case, hooks, peak) in cases {
        let release = web(2) + &hooks;
        // Some of these hooks would not fit at an upgrade.
        let first_install = ["--allow-uncounted=Job"];
        let under = |milli: u32| check(quota(&format!("cpu: {milli}m")) + &release, &first_install);
        assert_eq!((under(peak).code, under(peak - 1).code), (0, 1), "{case}");
        let sized = run(kquota().args(["check", "-", "-o", "quota"]), &release).stdout;
        assert!(
            sized.contains(&format!("requests.cpu: {peak}m")),
            "{case}: {sized}"
        );
    }
}

#[test]
fn a_hook_stays_stored_until_its_policy_deletes_it() {
    let hooks = |policy: &str| {
        let marks = format!("helm.sh/hook: pre-install, helm.sh/hook-delete-policy: {policy}");
        job("a", "1", &marks) + &job("b", "1", &marks)
    };
    for (policy, used, peak) in [
        ("hook-succeeded", "1", "2"),
        ("before-hook-creation", "3", "3"),
    ] {
        let result = check(quota("count/pods: 9") + &web(1) + &hooks(policy), &[]);
        let figures = (
            &result.json()["quotas"][0]["used"]["count/pods"],
            &needed(&result, "count/pods")[0],
        );
        assert_eq!(figures, (&json!(used), &json!(peak)), "{policy}");
    }
}

#[test]
fn a_lighter_hook_runs_first_and_what_it_leaves_running_counts() {
    let database = |weight: i8| {
        let marks = format!(
            "helm.sh/hook: pre-install, helm.sh/hook-weight: '{weight}', helm.sh/hook-delete-policy: hook-succeeded"
        );
        annotated(&workload("Deployment", "db", "500m", ""), &marks)
    };
    for (weight, peak) in [(-1, "1100m"), (1, "600m")] {
        let release = job("a", "600m", "helm.sh/hook: pre-install") + &database(weight);
        assert_eq!(
            needed(&check(quota("cpu: 9") + &release, &[]), "cpu")[0],
            peak,
            "{weight}"
        );
    }
}

#[test]
fn an_upgrade_runs_its_hook_again_before_it_frees_anything() {
    let migrate = |hook: &str| job("migrate", "500m", &format!("helm.sh/hook: '{hook}'"));
    for (hook, code, peak) in [
        ("pre-install,pre-upgrade", 1, "1300m"),
        ("pre-install", 0, "400m"),
        ("post-upgrade", 0, "900m"),
    ] {
        let result = upgrade(
            &(web(2) + &migrate(hook)),
            &(quota("cpu: 1") + &web(1) + &migrate(hook)),
            &[],
        );
        assert_eq!(
            (result.code, &needed(&result, "cpu")[0]),
            (code, &json!(peak)),
            "{hook}"
        );
    }
}

#[test]
fn a_hook_that_would_fail_an_upgrade_passes_only_if_this_is_known_to_be_an_install() {
    let release = quota("cpu: 1") + &web(2) + &job("migrate", "500m", "helm.sh/hook: pre-upgrade");
    let unknown = check(&release, &[]);
    assert_eq!(
        (unknown.code, unknown.uncounted()),
        (1, vec!["Job default/migrate".into()])
    );
    assert_eq!(upgrade(&web(2), &release, &["--allow-uncounted"]).code, 1);

    let result = check(&release, &["--allow-uncounted=Job"]);
    assert_eq!(
        (result.code, needed(&result, "cpu")),
        (0, json!(["800m", "1300m", "800m", "1300m"]))
    );
    assert!(result.findings("RolloutStuck")[0].contains("the next upgrade would fail"));
    assert_eq!(result.json()["objects"][1]["skipped"], true);
    for cpu in ["500m", "2"] {
        assert_eq!(
            check(
                release.replace("500m", cpu),
                &["--allow-uncounted", "--fail-on", "stuck"]
            )
            .code,
            1,
            "{cpu}"
        );
    }
}

#[test]
fn a_quota_that_the_chart_raises_comes_too_late_for_its_hook() {
    let rest = web(2) + &job("migrate", "500m", "helm.sh/hook: pre-upgrade");
    for (source, code) in [("# Source: shop/templates/quota.yaml\n", 1), ("", 0)] {
        let raised = quota("cpu: 2").replace("---\n", &format!("---\n{source}"));
        let result = upgrade(&(quota("cpu: 1") + &rest), &(raised + &rest), &[]);
        assert_eq!(result.code, code, "{}", result.stdout);
    }
}

fn in_chart(object: &str) -> String {
    object.replace("---\n", "---\n# Source: shop/templates/policy.yaml\n")
}

#[test]
fn what_a_chart_brings_is_not_there_for_its_early_hooks() {
    let bare = |hook: &str| {
        job("a", "1", &format!("helm.sh/hook: {hook}")).replace("requests: {cpu: 1}", "")
    };
    let defaults = "---\n{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, defaultRequest: {cpu: 1}}]}}\n";
    for (case, release, code) in [
        (
            "the cluster's defaults",
            quota("cpu: 1") + defaults + &bare("pre-install"),
            0,
        ),
        (
            "the chart's defaults",
            quota("cpu: 1") + &in_chart(defaults) + &bare("pre-install"),
            1,
        ),
        (
            "a later hook has them",
            quota("cpu: 1") + &in_chart(defaults) + &bare("post-install"),
            0,
        ),
        (
            "the chart's quota",
            in_chart(&quota("cpu: 1")) + &bare("pre-install"),
            0,
        ),
        (
            "a later hook meets it",
            in_chart(&quota("cpu: 1")) + &bare("post-install"),
            1,
        ),
    ] {
        assert_eq!(check(release, &[]).code, code, "{case}");
    }
}

#[test]
fn a_hook_that_the_two_tools_run_differently_needs_the_deployer_named() {
    for argo in ["PreSync", "Skip"] {
        let both = job(
            "a",
            "900m",
            &format!("helm.sh/hook: post-install, argocd.argoproj.io/hook: {argo}"),
        );
        let release = quota("cpu: 1") + &web(2) + &both;
        let roomy = release.replace("{cpu: 1}", "{cpu: 2}");
        assert_eq!(check(&roomy, &[]).uncounted(), ["Job default/a"]);
        for (deployer, code) in [("helm", 1), ("argo-cd", 0)] {
            assert_eq!(check(&roomy, &["--deployer", deployer]).code, 0);
            let result = check(&release, &["--deployer", deployer, "--allow-uncounted"]);
            assert_eq!(result.code, code, "{argo} under {deployer}");
        }
    }
}

#[test]
fn a_hook_that_leaves_one_more_behind_at_each_sync_is_uncounted() {
    for (policy, uncounted) in [("BeforeHookCreation", 1), ("HookSucceeded", 0)] {
        let marks = format!(
            "argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/hook-delete-policy: {policy}"
        );
        let hook = job("a", "1", &marks).replace("name: a}", "generateName: a-}");
        assert_eq!(
            check(quota("count/jobs.batch: 9") + &hook, &[])
                .uncounted()
                .len(),
            uncounted,
            "{policy}"
        );
    }
}

#[test]
fn helm_needs_room_for_a_secret_of_its_own_only_where_it_is_known_to_deploy() {
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: login}}\n";
    let helm = ["--deployer", "helm"];
    for chart in [secret.to_owned(), in_chart(secret)] {
        let under = |secrets: u8| quota(&format!("secrets: {secrets}")) + &chart;
        let codes = [
            check(under(1), &[]),
            check(under(1), &["--deployer", "argo-cd"]),
            check(under(1), &helm),
            check(under(2), &helm),
            upgrade(&chart, &under(2), &helm),
            upgrade(&chart, &under(3), &helm),
        ];
        assert_eq!(codes.map(|run| run.code), [0, 0, 1, 0, 1, 0], "{chart}");
    }
}

#[test]
fn helms_secret_goes_to_the_namespace_that_it_is_given() {
    let elsewhere =
        "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: other}}\n";
    for (secrets, code) in [(0, 1), (1, 0)] {
        let release = quota(&format!("secrets: {secrets}")) + elsewhere;
        let result = check(release, &["-n", "shop", "--deployer", "helm"]);
        assert_eq!(result.code, code, "{}", result.stdout);
    }
}
