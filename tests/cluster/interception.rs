//! Which requests depend on kquota.

use kquota_testkit::objects::{cluster_quota, deployment, labelled, namespace, object, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, eventually};
use serde_json::{Value, json};

use crate::install::installed;
use crate::{
    CONFIGURATIONS, KQUOTA, active_webhooks, assert_refused, file, kquota_json, served,
    wait_for_ready, wait_for_used, webhook_calls,
};

fn service(path: &str) -> Value {
    object("v1", "Service", path, json!({"ports": [{"port": 80}]}))
}

/// A quota on the namespaces with one label, and further fields of its spec.
pub(crate) fn quota_on(
    name: &str,
    (key, value): (&str, &str),
    hard: Value,
    fields: Value,
) -> Value {
    let mut quota = cluster_quota(name, hard);
    quota["spec"]["namespaceSelector"] = json!({"matchLabels": {key: value}});
    for (field, value) in fields.as_object().into_iter().flatten() {
        quota["spec"][field] = value.clone();
    }
    quota
}

async fn relabel(client: &Client, object: &Value) -> Result<(), kquota_testkit::Refused> {
    client
        .patch(
            object,
            "",
            json!({"metadata": {"labels": {"touched": "yes"}}}),
        )
        .await
}

#[tokio::test(flavor = "multi_thread")]
async fn promise_8_with_every_replica_killed_only_the_namespaces_of_deny_quotas_are_closed() {
    let (plane, fleet) = installed(KQUOTA, 2, &["--exempt-namespace=calico-system"]).await;
    let client = &plane.client;
    let one_pod = json!({"pods": "1"});
    let one_pod_in = |name, label, rest| quota_on(name, label, one_pod.clone(), rest);
    let lenient = one_pod_in(
        "lenient",
        ("team", "lenient"),
        json!({"failurePolicy": "Ignore"}),
    );
    let quotas = [
        cluster_quota("strict", one_pod.clone()),
        cluster_quota("network", json!({"services": "1"})),
        one_pod_in("production", ("env", "production"), json!({})),
        one_pod_in("audit", ("team", "audit"), json!({"enforcement": "Audit"})),
        one_pod_in("warn", ("team", "warn"), json!({"enforcement": "Warn"})),
        lenient.clone(),
    ];
    client
        .create(
            ["strict", "network", "audit", "warn", "lenient", "uncovered"]
                .map(|name| namespace(name, name)),
        )
        .await;
    client.create([namespace("calico-system", "strict")]).await;
    for name in ["kube-system", "kquota-system"] {
        let labels = json!({"team": "strict", "pod-security.kubernetes.io/enforce": null});
        client
            .patch(
                &namespace(name, ""),
                "",
                json!({"metadata": {"labels": labels}}),
            )
            .await
            .unwrap();
    }
    for quota in &quotas {
        client.enforce(quota).await;
    }
    client.create([pod("lenient/first", "1")]).await;
    wait_for_used(client, &lenient, "pods=1").await;
    assert_refused(
        client.try_create(&pod("lenient/second", "1")).await,
        "exceeded quota: lenient",
    );

    drop(fleet);
    for name in [
        "uncovered",
        "calico-system",
        "kube-system",
        "kquota-system",
        "network",
        "audit",
        "warn",
        "lenient",
    ] {
        let created = pod(&format!("{name}/p"), "1");
        assert_eq!(client.try_create(&created).await, Ok(vec![]), "{name}");
        assert_eq!(relabel(client, &created).await, Ok(()), "{name}");
    }
    client.create([service("strict/not-limited")]).await;

    client
        .create([
            namespace("late", "strict"),
            labelled(namespace("audited", "audit"), "env", "production"),
        ])
        .await;
    for closed in [
        pod("strict/p", "1"),
        pod("late/p", "1"),
        pod("audited/p", "1"),
        service("network/s"),
    ] {
        let refused = client.try_create(&closed).await.unwrap_err();
        assert!(
            refused.code == 500 && refused.message.contains("failed calling webhook"),
            "{refused:?}"
        );
    }
    for webhook in active_webhooks(client, "kquota-fail-open").await {
        assert_eq!(
            (&webhook["failurePolicy"], &webhook["timeoutSeconds"]),
            (&json!("Ignore"), &json!(2))
        );
    }

    plane.kubectl("delete validatingwebhookconfiguration kquota");
    eventually(true, async || {
        client.try_create(&pod("late/p", "1")).await.is_ok()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_request_is_sent_once_however_its_quotas_overlap_and_change() {
    let (_plane, replica, client) = served().await;
    let hard = json!({"pods": "100"});
    let by_team = cluster_quota("a", hard.clone());
    let by_env = quota_on(
        "dev",
        ("env", "dev"),
        hard.clone(),
        json!({"enforcement": "Warn"}),
    );
    client
        .create([namespace("team", "a"), namespace("neither", "")])
        .await;
    client
        .create(
            [("env", ""), ("both", "a")]
                .map(|(name, team)| labelled(namespace(name, team), "env", "dev")),
        )
        .await;
    client.enforce(&by_team).await;
    client.enforce(&by_env).await;

    let steps = [
        (json!({}), 2),
        (json!({"enforcement": "Deny"}), 0),
        (json!({"failurePolicy": "Ignore"}), 2),
    ];
    for (step, (change, open)) in steps.into_iter().enumerate() {
        client
            .patch(&by_env, "", json!({"spec": change}))
            .await
            .unwrap();
        eventually(open, async || {
            active_webhooks(&client, "kquota-fail-open").await.len()
        })
        .await;
        eventually(4 - open, async || {
            active_webhooks(&client, "kquota").await.len()
        })
        .await;
        wait_for_ready(&client, &by_env, "True/Counted").await;
        // The API server's own watch of its configurations.
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        for (name, want) in [("team", 1), ("env", 1), ("both", 1), ("neither", 0)] {
            let before = webhook_calls(&client).await;
            client.create([pod(&format!("{name}/p{step}"), "1")]).await;
            assert_eq!(
                webhook_calls(&client).await - before,
                want,
                "step {step}, namespace {name}"
            );
        }
    }
    assert_eq!(replica.metric("kquota_webhook_widened").await, Some(0.0));

    client
        .create((0..16).map(|label| {
            quota_on(
                &format!("q{label}"),
                (&format!("l{label}"), "x"),
                hard.clone(),
                json!({}),
            )
        }))
        .await;
    eventually(Some(1.0), async || {
        replica.metric("kquota_webhook_widened").await
    })
    .await;
    assert!(
        replica
            .process
            .log()
            .contains("also intercepts namespaces that no quota covers")
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn no_rule_is_registered_until_a_call_from_the_api_server_arrives() {
    let plane = ControlPlane::start(InTree::On).await;
    let fleet = Fleet::start(KQUOTA, &plane, 1).await;
    let client = &plane.client;
    let port = fleet.replicas[0].port;
    fleet.proxy.remove(port);
    let quota = cluster_quota("team", json!({"pods": "1"}));
    client.create([namespace("a", "team"), quota.clone()]).await;
    wait_for_ready(client, &quota, "False/WebhookUnreachable").await;
    assert_eq!(active_webhooks(client, "kquota").await, [Value::Null; 0]);
    client.create([pod("a/first", "1")]).await;

    fleet.proxy.add(port);
    wait_for_ready(client, &quota, "True/Counted").await;
    assert_refused(
        client.try_create(&pod("a/second", "1")).await,
        "exceeded quota: team",
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn an_addition_to_the_selector_is_kept_and_the_namespaces_that_it_leaves_out_are_reported() {
    let (plane, _replica, client) = served().await;
    let quota = cluster_quota("team", json!({"pods": "1"}));
    client
        .create([namespace("a", "team"), namespace("b", "team")])
        .await;
    client.enforce(&quota).await;

    // What AKS's admissions enforcer does.
    let addition = json!({"key": "control-plane", "operator": "DoesNotExist"});
    let path = |index| format!("/webhooks/{index}/namespaceSelector/matchExpressions/-");
    let patch =
        json!([0, 1].map(|index| json!({"op": "add", "path": path(index), "value": addition})));
    plane.kubectl(&format!(
        "patch validatingwebhookconfiguration kquota --type=json -p {patch}"
    ));
    let set_label = async |value: Option<&str>| {
        client
            .patch(
                &namespace("b", ""),
                "",
                json!({"metadata": {"labels": {"control-plane": value}}}),
            )
            .await
            .unwrap();
    };
    set_label(Some("manager")).await;
    wait_for_ready(&client, &quota, "False/NamespacesNotIntercepted").await;
    let message = client.read(&quota).await["status"]["conditions"][0]["message"].to_string();
    assert!(
        message.ends_with("1 of the quota's namespaces: b\""),
        "{message}"
    );

    client
        .enforce(&cluster_quota("other", json!({"pods": "1"})))
        .await;
    let stored = client.get(&format!("{CONFIGURATIONS}/kquota")).await;
    let requirements = stored["webhooks"][0]["namespaceSelector"]["matchExpressions"]
        .as_array()
        .unwrap();
    assert_eq!(
        (&requirements[0]["values"], requirements.last()),
        (&json!(["other", "team"]), Some(&addition))
    );
    set_label(None).await;
    wait_for_ready(&client, &quota, "True/Counted").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn deleting_the_crd_lets_every_namespace_go() {
    let (plane, replica, client) = served().await;
    let quota = cluster_quota("team", json!({"pods": "0"}));
    client.create([namespace("a", "team")]).await;
    client.enforce(&quota).await;
    plane.kubectl("delete crd clusterquotas.kquota.dev");
    client.create([pod("default/p", "1")]).await;
    eventually(0, async || active_webhooks(&client, "kquota").await.len()).await;
    client.create([pod("a/p", "1")]).await;
    replica.ready().await;

    plane.install_crds();
    client.enforce(&quota).await;
    assert_refused(
        client.try_create(&pod("a/q", "1")).await,
        "exceeded quota: team",
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn check_live_exempts_what_the_server_does() {
    let (plane, _fleet) = installed(KQUOTA, 1, &["--exempt-namespace=calico-system"]).await;
    let client = &plane.client;
    client
        .create([namespace("calico-system", "team"), namespace("a", "team")])
        .await;
    client
        .enforce(&cluster_quota("team", json!({"pods": "0"})))
        .await;
    for (name, admitted) in [("calico-system", true), ("a", false)] {
        let release = file(
            &plane,
            "release.json",
            &[deployment(&format!("{name}/node"), 1, "1")],
        );
        assert_eq!(
            kquota_json(&plane.kubeconfig, &["check", "--live", &release]).1["passed"],
            admitted,
            "{name}"
        );
        assert_eq!(
            client
                .try_create(&pod(&format!("{name}/p"), "1"))
                .await
                .is_ok(),
            admitted,
            "{name}"
        );
    }
}
