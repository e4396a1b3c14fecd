//! Kinds that come, go, or break.

use std::time::Instant;

use kquota_testkit::objects::{cluster_quota, namespace, object, pod};
use kquota_testkit::{Client, eventually, free_port};
use serde_json::{Value, json};

use crate::{assert_refused, served, wait_for_ready, wait_for_used};

fn definition() -> Value {
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "widgets.example.com",
        spec,
    )
}

async fn intercepted(client: &Client) -> Vec<Value> {
    let configuration = client
        .get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/kquota")
        .await;
    configuration["webhooks"][0]["rules"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|rule| rule["resources"][0].clone())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_custom_resource_is_counted_as_its_definition_comes_and_goes() {
    let (plane, replica, client) = served().await;
    plane.allow_counting("widgets.example.com").await;
    let quota = cluster_quota(
        "team",
        json!({"count/widgets.example.com": "1", "pods": "0"}),
    );
    let widget = |name: &str| {
        object(
            "example.com/v1",
            "Widget",
            &format!("a/{name}"),
            Value::Null,
        )
    };
    assert_eq!(intercepted(&client).await, [""; 0]);
    client.create([namespace("a", "team"), quota.clone()]).await;
    for _ in 0..2 {
        wait_for_ready(&client, &quota, "False/NotServed").await;
        wait_for_used(&client, &quota, "pods=0").await;
        assert_refused(
            client.try_create(&pod("a/p", "1")).await,
            "exceeded quota: team",
        );

        let began = Instant::now();
        client.create([definition()]).await;
        eventually(true, async || {
            client.try_create(&widget("first")).await.is_ok()
        })
        .await;
        wait_for_used(&client, &quota, "count/widgets.example.com=1,pods=0").await;
        println!(
            "enforced and counted {:.1?} after the CRD was created",
            began.elapsed()
        );
        assert_refused(
            client.try_create(&widget("second")).await,
            "exceeded quota: team, requested: count/widgets.example.com=1",
        );
        wait_for_ready(&client, &quota, "True/Counted").await;
        client.delete(&definition()).await.unwrap();
    }
    assert_eq!(intercepted(&client).await, ["pods", "widgets"]);
    client.delete(&quota).await.unwrap();
    eventually(0, async || intercepted(&client).await.len()).await;
    eventually(false, async || {
        replica.ops("/metrics").await.contains("widgets")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_broken_aggregated_api_affects_only_its_own_resource() {
    let (plane, _replica, client) = served().await;
    plane.allow_counting("widgets.example.com").await;
    // No Service has this name, so the API server has nowhere to send the group's requests.
    let service = json!({"namespace": "default", "name": "absent", "port": free_port()});
    let spec = json!({"group": "example.com", "version": "v1", "service": service, "groupPriorityMinimum": 9, "versionPriority": 9});
    let broken = object(
        "apiregistration.k8s.io/v1",
        "APIService",
        "v1.example.com",
        spec,
    );
    let quota = cluster_quota(
        "team",
        json!({"count/widgets.example.com": "1", "pods": "1"}),
    );
    client
        .create([broken.clone(), namespace("a", "team"), quota.clone()])
        .await;
    wait_for_ready(&client, &quota, "False/Unavailable").await;
    wait_for_used(&client, &quota, "pods=0").await;
    client.create([pod("a/p", "1")]).await;
    wait_for_used(&client, &quota, "pods=1").await;

    client.delete(&broken).await.unwrap();
    client.create([definition()]).await;
    wait_for_ready(&client, &quota, "True/Counted").await;
}
