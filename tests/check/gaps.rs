//! What a report says that it left out.

use crate::{check, deployment, kquota, quota, run, upgrade, workload};

#[test]
fn the_report_says_what_it_could_not_count() {
    let meshed = deployment("1", "").replace(
        "{labels:",
        "{annotations: {linkerd.io/inject: enabled}, labels:",
    );
    let custom = "---\n{apiVersion: db.example.com/v1, kind: Postgres, metadata: {name: main}}\n";
    let result = check(
        workload("DaemonSet", "agent", "1", "") + &meshed + custom,
        &[],
    );
    let notes = result.findings("NotCounted");
    assert!(
        notes[0].contains("--nodes")
            && notes[1].contains("linkerd.io/inject")
            && notes[2].contains("Postgres"),
        "{notes:?}"
    );
    assert!(result.findings("NoQuota")[0].starts_with("no quota applied"));
    assert_eq!(result.code, 0);
    assert_eq!(
        check(quota("pods: 9") + &meshed, &[]).findings("NoQuota"),
        [""; 0]
    );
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
    let elsewhere = web.replace("{name: web}", "{name: web, namespace: shop}");
    for (result, want) in [
        (
            check(
                quota("cpu: 9") + "status: {used: {cpu: 600m}}\n" + &web,
                &[],
            ),
            "its status.used is ignored",
        ),
        (
            check(quota("cpu: 9") + &web + &elsewhere, &[]),
            "namespace shop: no quota covers it",
        ),
        (
            upgrade(
                &set("5Gi"),
                &(quota("requests.storage: 9Gi") + &set("50Gi")),
                &[],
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
            .contains("its scopes select nothing that uses")
    );
}
