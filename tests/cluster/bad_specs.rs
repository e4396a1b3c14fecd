//! What the CRD refuses, and what only the status can tell of.

use kquota_testkit::eventually;
use kquota_testkit::objects::{cluster_quota, namespace, pod};
use serde_json::{Value, json};

use crate::{assert_refused, condition, served};

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_spec_is_refused_at_apply_and_an_unknown_name_is_reported() {
    let (_plane, _replica, client) = served().await;
    let term = |scope: &str, operator: &str| json!({"matchExpressions": [{"scopeName": scope, "operator": operator}]});
    for (field, value, want) in [
        ("hard", json!({"memory": "2GB"}), "spec.hard.memory"),
        ("hard", json!({"pods": -1}), "spec.hard.pods"),
        ("hard", json!({"pods": "-1"}), "spec.hard.pods"),
        (
            "namespaceSelector",
            Value::Null,
            "spec.namespaceSelector: Required",
        ),
        (
            "namespaceSelector",
            json!({"matchExpressions": [{"key": "a", "operator": "In"}]}),
            "In and NotIn need values",
        ),
        (
            "namespaceSelector",
            json!({"matchLabels": {"a b": "c"}}),
            "must be a label name",
        ),
        (
            "objectSelector",
            json!({"matchExpressions": [{"key": "a", "operator": "Equals"}]}),
            "Unsupported value",
        ),
        (
            "namespaceSelector",
            json!({"matchExpressions": [{"key": "a", "operator": "In", "values": vec!["v"; 1_001]}]}),
            "must have at most 1000 items",
        ),
        ("scopes", json!(["Terminal"]), "Unsupported value"),
        (
            "scopes",
            json!(["BestEffort", "NotBestEffort"]),
            "conflicting scopes",
        ),
        (
            "scopeSelector",
            term("BestEffort", "DoesNotExist"),
            "take an operator other than Exists",
        ),
        (
            "scopes",
            json!(["BestEffort"]),
            "unsupported scope applied to resource",
        ),
        (
            "scopeSelector",
            term("VolumeAttributesClass", "Exists"),
            "unsupported scope applied to resource",
        ),
        ("enforcement", json!("deny"), "Unsupported value"),
        ("failurePolicy", json!("Open"), "Unsupported value"),
        ("warnAt", json!(101), "spec.warnAt"),
    ] {
        let mut quota = cluster_quota("bad", json!({"pods": "1", "cpu": "1"}));
        quota["spec"][field] = value;
        let refused = client.try_create(&quota).await.unwrap_err();
        assert!(
            refused.code == 422 && refused.message.contains(want),
            "{field}: {refused:?}"
        );
    }

    let quota = cluster_quota("typo", json!({"pods": 0, "limits.nvidia.com/gpu": "1"}));
    client.create([namespace("a", "typo"), quota.clone()]).await;
    eventually("False/UnknownResource".to_owned(), async || {
        condition(&client, &quota, "Ready").await
    })
    .await;
    assert_eq!(
        client.read(&quota).await["status"]["conditions"][0]["message"],
        "nothing counts limits.nvidia.com/gpu, so it limits nothing; did you mean \
         requests.nvidia.com/gpu?"
    );
    assert_refused(
        client.try_create(&pod("a/p", "1")).await,
        "exceeded quota: typo",
    );

    let mut scoped = cluster_quota("scoped", json!({"services": "0"}));
    scoped["spec"]["scopes"] = json!(["NotTerminating"]);
    assert!(
        client
            .try_create(&scoped)
            .await
            .unwrap_err()
            .message
            .contains("unsupported scope applied to resource")
    );
    scoped["spec"]["hard"] = json!({"count/services": "0"});
    client.create([scoped.clone()]).await;
    eventually("False/OutOfScope".to_owned(), async || {
        condition(&client, &scoped, "Ready").await
    })
    .await;
}
