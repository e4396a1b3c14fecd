//! Who may place a namespace in a quota, under `protect-labels.yaml`.

use kquota_testkit::objects::{labelled, object, object_path};
use kquota_testkit::{Client, ControlPlane, InTree, eventually};
use serde_json::{Value, json};

fn namespace(name: &str, labels: &Value) -> Value {
    let labels = labels.as_object().unwrap().iter();
    labels.fold(
        object("v1", "Namespace", name, Value::Null),
        |it, (key, value)| labelled(it, key, value.as_str().unwrap()),
    )
}

/// The quota that the bot lacks the right on, if it is refused.
async fn refused_by(bot: &Client, verb: &str, path: &str, body: &Value) -> Option<String> {
    let refused = bot
        .send(verb, &format!("{path}?dryRun=All"), body)
        .await
        .err()?;
    let (_, quota) = refused
        .message
        .split_once("relabel on ClusterQuota ")
        .unwrap_or_else(|| panic!("{refused:?}"));
    Some(quota.split(';').next().unwrap().to_owned())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_right_on_the_quotas_that_select_a_namespace_decides_at_creation_and_later() {
    let plane = ControlPlane::start(InTree::On).await;
    plane.install_crds();
    let term = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let selectors = [
        ("previews", json!({"matchLabels": {"purpose": "preview"}})),
        (
            "production",
            term("purpose", "In", &["production", "staging"]),
        ),
        ("gpus", term("gpus", "Exists", &[])),
        ("all", json!({})),
        ("trusted", term("trust", "NotIn", &["full"])),
    ];
    for (name, selector) in selectors {
        let mut spec = json!({"namespaceSelector": selector, "hard": {"pods": "1"}});
        if name == "all" {
            spec["shares"] = json!({"by": "team"});
        }
        plane
            .client
            .create([object("kquota.dev/v1alpha1", "ClusterQuota", name, spec)])
            .await;
    }
    let mut role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "bot",
        Value::Null,
    );
    role["rules"] = json!([
        {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create", "patch"]},
        {"apiGroups": ["kquota.dev"], "resources": ["clusterquotas"], "resourceNames": ["previews"], "verbs": ["relabel"]},
    ]);
    let bare = namespace("bare", &json!({}));
    let staged = namespace("staged", &json!({"purpose": "staging"}));
    plane
        .client
        .create([role, bare.clone(), staged.clone()])
        .await;
    plane.account("bot", &["bot"]).await;
    plane.kubectl("apply -f manifests/optional/protect-labels.yaml");
    let bot = Client::new(&plane.kubeconfig_of("default", "bot").await).await;
    let create = async |labels: &Value| {
        refused_by(
            &bot,
            "POST",
            "/api/v1/namespaces",
            &namespace("new", labels),
        )
        .await
    };
    let label = async |namespace: &Value, labels: &Value| {
        let patch = json!({"metadata": {"labels": labels}});
        refused_by(&bot, "PATCH", &object_path(namespace), &patch).await
    };
    eventually(true, async || create(&json!({"gpus": "a"})).await.is_some()).await;

    let cases = [
        (json!({}), None, None),
        (json!({"colour": "green", "purpose": "other"}), None, None),
        (json!({"purpose": "preview"}), None, None),
        (
            json!({"purpose": "production"}),
            Some("production"),
            Some("production"),
        ),
        (
            json!({"purpose": "preview", "gpus": ""}),
            Some("gpus"),
            Some("gpus"),
        ),
        (json!({"team": "checkout"}), Some("all"), Some("all")),
        // A new namespace leaves no quota, since it was in none.
        (json!({"trust": "full"}), None, Some("trusted")),
    ];
    for (labels, at_creation, later) in cases {
        assert_eq!(create(&labels).await.as_deref(), at_creation, "{labels}");
        assert_eq!(label(&bare, &labels).await.as_deref(), later, "{labels}");
    }
    let moved = label(&staged, &json!({"purpose": "preview"})).await;
    assert_eq!(moved.as_deref(), Some("production"));
    assert_eq!(
        label(&staged, &json!({"purpose": "production"})).await,
        None
    );
}
