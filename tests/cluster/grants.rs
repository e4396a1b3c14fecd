//! QuotaGrants: which are valid, how they are shown, and how they outlast a restart.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kquota_testkit::objects::{cluster_quota, namespace, object, object_path, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, eventually};
use serde_json::{Value, json};

use crate::{KQUOTA, assert_refused, events, file, findings, kquota, kquota_json};

pub(crate) fn in_seconds(seconds: i64) -> String {
    format!(
        "{:.0}",
        Timestamp::now() + SignedDuration::from_secs(seconds)
    )
}

/// A grant to the quota `q` for an hour, unless the `spec` says otherwise.
pub(crate) fn grant(name: &str, spec: Value) -> Value {
    let defaults = json!({"quota": "q", "notAfter": in_seconds(3_600)});
    let mut grant = object("kquota.dev/v1alpha1", "QuotaGrant", name, defaults);
    for (field, value) in spec.as_object().unwrap() {
        grant["spec"][field] = value.clone();
    }
    grant
}

/// Waits for a phase, or for the reason why the grant is `Invalid`.
pub(crate) async fn wait_for_phase(client: &Client, grant: &Value, want: &str) {
    eventually(json!(want), async || {
        let stored = client.read(grant).await;
        let status = &stored["status"];
        if status["observedGeneration"] != stored["metadata"]["generation"] {
            return Value::Null;
        }
        status.get("reason").unwrap_or(&status["phase"]).clone()
    })
    .await;
}

/// Four pods, of which `red` has a floor of two. Any other namespace has a cap of one.
async fn divided(replicas: usize) -> (ControlPlane, Fleet, Value) {
    let plane = ControlPlane::start(InTree::On).await;
    let fleet = Fleet::start_with(KQUOTA, &plane, replicas, &["--warn-workloads"]).await;
    let mut quota = cluster_quota("q", json!({"pods": "4"}));
    quota["spec"]["shares"] =
        json!({"default": {"hard": {"pods": "1"}}, "members": {"red": {"floor": {"pods": "2"}}}});
    let client = &plane.client;
    client
        .create(["red", "green"].map(|name| namespace(name, "q")))
        .await;
    client.enforce(&quota).await;
    (plane, fleet, quota)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_grant_is_refused_or_warned_of_and_leaves_its_quota_as_it_is() {
    let (plane, _fleet, quota) = divided(1).await;
    let client = &plane.client;
    let pods = json!({"pods": "3"});
    let refused = [
        (json!({}), "must add to hard"),
        (json!({"member": {"name": "red"}}), "must add to hard"),
        (json!({"hard": {"pods": "-1"}}), "spec.hard.pods"),
        (json!({"hard": pods, "notAfter": "Monday"}), "spec.notAfter"),
        (
            json!({"hard": pods, "notAfter": null}),
            "spec.notAfter: Required",
        ),
        (
            json!({"hard": pods, "notBefore": in_seconds(9_000)}),
            "must be after notBefore",
        ),
        (
            json!({"member": {"name": "a b", "hard": pods}}),
            "spec.member.name",
        ),
    ];
    for (spec, cause) in refused {
        let refusal = client.try_create(&grant("bad", spec)).await.unwrap_err();
        assert!(
            refusal.code == 422 && refusal.message.contains(cause),
            "{refusal:?}"
        );
    }

    client.create([cluster_quota("flat", pods.clone())]).await;
    let floor = |name, pods| json!({"name": name, "floor": {"pods": pods}});
    let invalid = [
        (
            json!({"quota": "nosuch", "hard": pods}),
            "UnknownQuota",
            "is named nosuch",
        ),
        (
            json!({"hard": {"pods": "1", "cpu": "1"}}),
            "UnknownResource",
            "no limit on cpu",
        ),
        (
            json!({"quota": "flat", "member": floor("red", "1")}),
            "NoShares",
            "has no shares",
        ),
        (
            json!({"hard": pods, "notAfter": in_seconds(-60)}),
            "AlreadyEnded",
            "it ended at",
        ),
        (
            json!({"member": floor("red", "3")}),
            "FloorsAboveHard",
            "pods=5, above pods=4",
        ),
        (
            json!({"member": floor("green", "2")}),
            "FloorAboveCap",
            "above the cap of pods=1",
        ),
    ];
    for (spec, reason, cause) in invalid {
        let grant = grant(&reason.to_lowercase(), spec);
        let warnings = client.try_create(&grant).await.unwrap();
        assert!(warnings.concat().contains(cause), "{reason}: {warnings:?}");
        wait_for_phase(client, &grant, reason).await;
    }
    assert_eq!(client.read(&quota).await["status"]["grants"], Value::Null);
    client.create([pod("green/a", "1")]).await;
    assert_refused(
        client.try_create(&pod("green/b", "1")).await,
        "exceeded quota: q",
    );

    // A raise of `hard` makes room for the floor that did not fit, and takes it away again.
    let more = grant("more", json!({"hard": pods, "notAfter": in_seconds(7_200)}));
    assert_eq!(client.try_create(&more).await.unwrap(), [""; 0]);
    let dependent = grant("floorsabovehard", json!({}));
    wait_for_phase(client, &dependent, "Active").await;
    let moved = client
        .patch(&more, "", json!({"spec": {"quota": "flat"}}))
        .await;
    assert!(moved.unwrap_err().message.contains("cannot be changed"));
    let path = object_path(&quota) + "?dryRun=All";
    let renamed = json!({"spec": {"shares": null, "hard": {"pods": null, "count/pods": "4"}}});
    let warnings = client.warnings("PATCH", &path, &renamed).await.unwrap();
    assert!(
        warnings
            .concat()
            .contains("QuotaGrant more will be Invalid"),
        "{warnings:?}"
    );
    client.delete(&more).await.unwrap();
    wait_for_phase(client, &dependent, "FloorsAboveHard").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn grants_are_shown_and_checked_and_outlast_a_reapply_and_a_restart() {
    let (plane, mut fleet, quota) = divided(1).await;
    let client = &plane.client;
    let to_green =
        |pods| json!({"hard": {"pods": pods}, "member": {"name": "green", "hard": {"pods": pods}}});
    let mut first = grant("first", to_green("1"));
    first["metadata"]["finalizers"] = json!(["example.com/hold"]);
    let second = grant("second", to_green("2"));
    let mut later = grant("later", to_green("9"));
    later["spec"]["notBefore"] = json!(in_seconds(7_200));
    later["spec"]["notAfter"] = json!(in_seconds(9_000));
    client
        .create([first.clone(), second.clone(), later.clone()])
        .await;
    wait_for_phase(client, &second, "Active").await;
    wait_for_phase(client, &later, "Pending").await;

    plane
        .try_kubectl("replace -f -", &quota.to_string())
        .unwrap();
    let pods: Vec<_> = (0..5)
        .map(|index| pod(&format!("green/p{index}"), "1"))
        .collect();
    client.create(pods[..4].to_vec()).await;
    assert_refused(client.try_create(&pods[4]).await, "exceeded quota: q");
    eventually(2, async || events(client, "GrantEnding").await.len()).await;
    are_shown(&plane, &fleet, &quota).await;
    are_checked(&plane, &pods[4]);

    // One ends by its deletion, which a finalizer does not hold up, and one while kquota is away.
    client.delete(&first).await.unwrap();
    wait_for_phase(client, &first, "Draining").await;
    let ends = in_seconds(6);
    let patch = json!({"spec": {"notAfter": ends}});
    client.patch(&second, "", patch).await.unwrap();
    eventually(true, async || {
        client.read(&quota).await["status"]["grants"]
            .to_string()
            .contains(&ends)
    })
    .await;
    drop(fleet.take());
    eventually(true, async || Timestamp::now() > ends.parse().unwrap()).await;
    fleet.add(&plane.kquota_kubeconfig().await).await;
    wait_for_phase(client, &second, "Draining").await;
    eventually(2, async || events(client, "GrantDraining").await.len()).await;

    for pod in &pods[1..4] {
        client.delete(pod).await.unwrap();
    }
    wait_for_phase(client, &first, "Ended").await;
    wait_for_phase(client, &second, "Ended").await;
    assert_refused(client.try_create(&pods[4]).await, "exceeded quota: q");
}

async fn are_shown(plane: &ControlPlane, fleet: &Fleet, quota: &Value) {
    let client = &plane.client;
    let limits = |status: &Value| json!([status["hard"], status["granted"], status["used"]]);
    let want = json!([{"pods": "7"}, {"pods": "3"}, {"pods": "4"}]);
    eventually(want.clone(), async || {
        limits(&client.read(quota).await["status"])
    })
    .await;
    let (_, report) = kquota_json(&plane.kubeconfig, &["status", "q"]);
    assert_eq!(limits(&report["quotas"][0]), want);
    assert_eq!(report["quotas"][0]["grants"][1]["phase"], "Pending");

    let view = async |namespace: &str| {
        let view = object(
            "kquota.dev/v1alpha1",
            "AppliedClusterQuota",
            &format!("{namespace}/q"),
            Value::Null,
        );
        client.read(&view).await["status"].take()
    };
    for namespace in ["green", "red"] {
        eventually(want.clone(), async || limits(&view(namespace).await)).await;
    }
    let own = view("green").await;
    assert_eq!(own["member"]["hard"]["pods"], "4");
    assert_eq!(own["grants"][0]["name"], "first");
    let others = view("red").await.to_string();
    assert!(
        !others.contains("green") && !others.contains("first"),
        "{others}"
    );

    let labels = r#"kind="ClusterQuota",quota_namespace="",quota="q""#;
    let of_grant = format!(r#"{labels},grant="second",member="green""#);
    let series = [
        (
            format!(r#"kquota_quota_granted{{{labels},resource="pods"}}"#),
            3.0,
        ),
        (
            format!(r#"kquota_grant_amount{{{of_grant},limit="cap",resource="pods"}}"#),
            2.0,
        ),
        (format!("kquota_grant_in_use{{{of_grant}}}"), 1.0),
    ];
    for (series, want) in series {
        assert_eq!(
            fleet.replicas[0].metric(&series).await,
            Some(want),
            "{series}"
        );
    }
}

/// The pod does not fit now. It does under the grant that is to come, or under the one that is printed.
fn are_checked(plane: &ControlPlane, pod: &Value) {
    let release = file(plane, "pod.json", std::slice::from_ref(pod));
    let check = |more: &[&str]| {
        kquota_json(
            &plane.kubeconfig,
            &[&["check", "--live", &release], more].concat(),
        )
    };
    assert_eq!(check(&[]).0, 1);
    let (code, report) = check(&["--at", &in_seconds(8_000)]);
    assert_eq!(code, 0, "{report}");
    assert!(findings(&report, "FitsByGrant")[0].contains("only by QuotaGrant later, until "));

    let running = file(
        plane,
        "running.json",
        &[kquota_testkit::objects::pod("green/p0", "1")],
    );
    let later = ["check", "--live", &running, "--at", &in_seconds(5_000)];
    assert_eq!(kquota_json(&plane.kubeconfig, &later[..3]).0, 0);
    assert_eq!(kquota_json(&plane.kubeconfig, &later).0, 1);

    let lowered = grant(
        "second",
        json!({"hard": {"pods": "2"}, "member": {"name": "gren", "hard": {"pods": "2"}}}),
    );
    let applied = plane
        .try_kubectl("apply --dry-run=server -f -", &lowered.to_string())
        .unwrap();
    let lowered = file(plane, "lowered.json", &[lowered]);
    let (_, checked) = kquota(&plane.kubeconfig, &["check", "--live", &lowered]);
    for text in [applied, checked] {
        assert!(
            text.contains("did you mean green") && text.contains("below the present usage of 4"),
            "{text}"
        );
    }

    let (_, printed) = kquota(
        &plane.kubeconfig,
        &[
            "check",
            "--live",
            &release,
            "-o",
            "grant",
            "--until",
            &in_seconds(600),
        ],
    );
    assert!(
        !printed.contains("\n  hard:"),
        "only the cap is short: {printed}"
    );
    plane
        .try_kubectl("create --dry-run=server -f -", &printed)
        .unwrap();
    let path = plane.folder().join("grant.yaml");
    std::fs::write(&path, printed).unwrap();
    assert_eq!(check(&[path.to_str().unwrap()]).0, 0);
}
