//! What a report says that it left out.

use crate::{check, custom, deployment, kquota, last_line, quota, run, upgrade, workload};

#[test]
fn the_report_says_what_it_could_not_count() {
    let meshed = deployment("1", "").replace(
        "{labels:",
        "{annotations: {linkerd.io/inject: enabled}, labels:",
    );
    let postgres = "---\n{apiVersion: db.example.com/v1, kind: Postgres, metadata: {name: main}}\n";
    let result = check(
        quota("cpu: 9") + &workload("DaemonSet", "agent", "1", "") + &meshed + postgres,
        &[],
    );
    let notes = result.findings("NotCounted");
    assert!(
        notes[0].contains("--nodes")
            && notes[1].contains("linkerd.io/inject")
            && notes[2].contains("Postgres"),
        "{notes:?}"
    );
    assert_eq!(result.code, 1);
}

#[test]
fn a_pass_says_what_it_did_not_take_into_account() {
    let web = deployment("1", "");
    let set = |size: &str| {
        let claim = format!(
            "{{metadata: {{name: data}}, spec: {{resources: {{requests: {{storage: {size}}}}}}}}}"
        );
        workload(
            "StatefulSet",
            "db",
            "1",
            &format!("volumeClaimTemplates: [{claim}],"),
        )
    };
    for (result, want) in [
        (
            check(
                quota("cpu: 9") + "status: {used: {cpu: 600m}}\n" + &web,
                &[],
            ),
            "its status.used is ignored",
        ),
        (
            upgrade(
                &set("5Gi"),
                &(quota("requests.storage: 9Gi") + &set("50Gi")),
                &["--allow-uncounted"],
            ),
            "its volumeClaimTemplates change",
        ),
    ] {
        let notes = result.findings("NotCounted");
        assert!(
            result.code == 0 && notes.len() == 1 && notes[0].contains(want),
            "{want}: {notes:?}"
        );
        assert_eq!(result.findings("NoQuota"), [""; 0], "{want}");
    }
    let sized = run(
        kquota().args(["check", "-", "-o", "quota"]),
        workload("CronJob", "web", "1", "schedule: '@daily',"),
    );
    assert!(
        sized.stderr.contains("use --level worst"),
        "{}",
        sized.stderr
    );
    let scoped = quota("count/jobs.batch: 1").replace("spec: {", "spec: {scopes: [Terminating], ");
    assert!(
        check(scoped + &web, &[]).findings("UnknownResource")[0]
            .contains("the quota selects nothing that uses")
    );
}

#[test]
fn promise_10_a_run_names_what_it_did_not_see_in_its_last_line() {
    let reference = "workloadRef: {apiVersion: apps/v1, kind: Deployment, name: gone}";
    let by_index = "---\n{apiVersion: kquota.dev/v1alpha1, kind: ClusterQuota, metadata: {name: first}, spec: {namespaceSelector: {}, objectSelector: {matchLabels: {apps.kubernetes.io/pod-index: '1'}}, hard: {pods: 1}}}\n";
    let cases = [
        (
            custom("kafka.strimzi.io/v1", "Kafka", ""),
            "Kafka default/main",
        ),
        (
            custom("example.com/v1", "ScalingPolicy", "to: {replicas: 3}"),
            "ScalingPolicy default/main",
        ),
        (
            custom("argoproj.io/v1alpha1", "Rollout", reference),
            "Rollout default/main",
        ),
        (
            custom(
                "keda.sh/v1alpha1",
                "ScaledObject",
                "scaleTargetRef: {name: gone}",
            ),
            "ScaledObject default/main",
        ),
        (
            custom("template.openshift.io/v1", "Template", ""),
            "Template default/main",
        ),
        (custom("v1", "Template", ""), "Template default/main"),
        (
            workload("DaemonSet", "agent", "1", ""),
            "DaemonSet default/agent",
        ),
        (
            workload("StatefulSet", "db", "1", "") + by_index,
            "ClusterQuota first",
        ),
    ];
    for (unseen, what) in cases {
        let release = quota("pods: 9") + &unseen;
        assert_eq!(check(&release, &[]).uncounted(), [what]);
        let kind = what.split(' ').next().unwrap();
        let flag = format!("--allow-uncounted={kind}");
        let line = last_line(&release, &[]);
        assert!(
            line.starts_with(&format!("FAIL: incomplete, uncounted: {what};"))
                && line.contains(&flag),
            "{line}"
        );
        let line = last_line(&release, &[&flag]);
        assert!(
            line.starts_with(&format!("PASS: incomplete, uncounted: {what};")),
            "{line}"
        );
    }
    let template = check(custom("template.openshift.io/v1", "Template", ""), &[]);
    assert!(template.findings("NotCounted")[0].contains("oc process"));
}

#[test]
fn a_kind_that_makes_no_pods_gets_no_note_and_any_other_gets_one() {
    let harmless = [
        custom("cert-manager.io/v1", "Certificate", "secretName: tls"),
        custom("monitoring.coreos.com/v1", "ServiceMonitor", ""),
        custom("networking.istio.io/v1", "VirtualService", ""),
        custom("kafka.strimzi.io/v1", "KafkaTopic", "replicas: 3"),
        custom("example.com/v1", "RetryPolicy", "tries: 3"),
    ];
    let release = quota("pods: 9") + &deployment("1", "") + &harmless.concat();
    assert_eq!(
        check(&release, &["--fail-on", "uncounted"]).json()["findings"],
        serde_json::json!([])
    );

    let kafka = |name: &str| custom("kafka.strimzi.io/v1", "Kafka", "").replace("main", name);
    let release = release + &["a", "b", "c", "d", "e"].map(kafka).concat();
    let result = check(&release, &[]);
    assert_eq!(
        (
            result.findings("NotCounted").len(),
            result.uncounted().len()
        ),
        (1, 5)
    );
    assert!(last_line(&release, &[]).contains("Kafka default/c, and 2 more;"));
}

#[test]
fn the_last_line_says_why_a_run_failed() {
    let unsized_pod = deployment("1", "").replace("requests: {cpu: 1}", "");
    let unknown_class =
        deployment("1", "").replace("containers:", "priorityClassName: gold, containers:");
    for (release, flags, why) in [
        (
            deployment("1", "replicas: 3,"),
            "autoscaled",
            "ResourceQuota default/q is short of cpu by 2",
        ),
        (
            deployment("1", ""),
            "stuck",
            "a rollout of Deployment default/web would be stuck",
        ),
        (
            unsized_pod,
            "autoscaled",
            "ResourceQuota default/q demands cpu of every container",
        ),
        (
            unknown_class,
            "autoscaled",
            "Deployment default/web is not fully admitted",
        ),
    ] {
        let line = last_line(&(quota("cpu: 1") + &release), &["--fail-on", flags]);
        assert!(line.starts_with(&format!("FAIL: {why};")), "{line}");
    }
}

#[test]
fn advice_fits_the_case() {
    let web = deployment("1", "");
    let advice = |release: String| check(release, &[]).findings("NoQuota").concat();
    assert!(advice(quota("services: 1") + &web).ends_with("limit nothing that was counted"));
    assert!(
        advice(quota("cpu: 1").replace("name: q", "name: q, namespace: other") + &web)
            .ends_with("give the release's namespace with -n")
    );

    let shared = |hard: &str| {
        format!(
            "---\n{{apiVersion: kquota.dev/v1alpha1, kind: ClusterQuota, metadata: {{name: all}}, spec: {{namespaceSelector: {{}}, enforcement: Warn, warnAt: 80, hard: {{cpu: {hard}}}}}}}\n"
        )
    };
    let twice = web.clone() + &web.replace("{name: web}", "{name: web, namespace: shop}");
    assert_eq!(
        check(shared("2") + &twice, &[]).findings("NearLimit").len(),
        1
    );
    let over = check(shared("1600m") + &twice, &[]);
    assert_eq!(over.findings("NearLimit"), [""; 0]);
    assert!(
        over.findings("Short")[0]
            .ends_with("(largest: Deployment default/web 1, Deployment shop/web 1)")
    );
}

#[test]
fn an_annotation_on_piped_helm_output_names_the_template() {
    let web = deployment("2", "").replace("---\n", "---\n# Source: shop/templates/web.yaml\n");
    let release = quota("cpu: 1") + &web;
    let annotations = run(kquota().args(["check", "-", "-o", "github"]), &release).stdout;
    assert!(
        annotations.starts_with("::error file=shop/templates/web.yaml,line=1,"),
        "{annotations}"
    );
    let object = &check(&release, &[]).json()["objects"][0];
    assert_eq!(
        [&object["file"], &object["source"]],
        ["<stdin>", "shop/templates/web.yaml"]
    );
}
