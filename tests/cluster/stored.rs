//! What earlier releases stored opens whole. The objects are in `tests/stored`.

use kquota_testkit::objects::{collection_path, labelled, namespace, object, pod};
use kquota_testkit::{Client, ControlPlane, InTree, Replica, repository};
use serde_json::{Value, json};

use crate::{KQUOTA, LEDGERS, assert_refused, wait_for_ready};

const SECRET: &str = "/api/v1/namespaces/kquota-system/secrets/kquota-tls";

/// A stored object, without the metadata that only its own cluster could give it.
fn stored(release: &str, name: &str) -> Value {
    let path = repository().join(format!("tests/stored/{release}/{name}.json"));
    let mut object: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let metadata = object["metadata"].as_object_mut().unwrap();
    for field in ["uid", "resourceVersion", "ownerReferences"] {
        metadata.remove(field);
    }
    object
}

/// Stores a release's quota, ledger and Secret, and checks that today's CRDs prune none of them.
async fn restore(client: &Client, release: &str) -> (Value, Value) {
    for name in ["a", "b"] {
        let namespace = labelled(namespace(name, name), "department", "retail");
        client.create([namespace]).await;
    }
    let quota = stored(release, "clusterquota");
    let secret = stored(release, "secret");
    client.create([quota.clone(), secret.clone()]).await;
    let status = json!({"status": quota["status"]});
    client.patch(&quota, "/status", status).await.unwrap();
    let restored = client.read(&quota).await;
    assert_eq!(restored["spec"], {
        let mut spec = quota["spec"].clone();
        spec["failurePolicy"] = json!("Fail");
        spec
    });
    assert_eq!(restored["status"], quota["status"]);

    let mut ledger = stored(release, "quotaledger");
    ledger["metadata"]["name"] = restored["metadata"]["uid"].clone();
    let restored = client.send("POST", LEDGERS, &ledger).await.unwrap();
    assert_eq!(restored["spec"], ledger["spec"]);
    reach_versions(client, &ledger["spec"]["seen"]).await;
    (quota, secret)
}

/// Takes the cluster past the versions that a ledger has seen, as the cluster that stored it was.
async fn reach_versions(client: &Client, seen: &Value) {
    let number = |version: &Value| version.as_str().unwrap().parse::<u64>().unwrap();
    let highest = seen.as_object().unwrap().values().map(number).max();
    for index in 0.. {
        let filler = object("v1", "ConfigMap", &format!("default/c{index}"), Value::Null);
        let stored = client
            .send("POST", &collection_path(&filler), &filler)
            .await;
        if Some(number(&stored.unwrap()["metadata"]["resourceVersion"])) >= highest {
            return;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_stored_quota_is_enforced_with_its_ledgers_holds_and_its_certificate() {
    // Of 4 cores, each ledger holds a part under `amount`, and one core under `names`.
    for (release, free) in [("6f51143", 1_700), ("3f3ce4a", 2_400)] {
        let plane = ControlPlane::start(InTree::On).await;
        let client = &plane.client;
        plane.install().await;
        let (quota, secret) = restore(client, release).await;
        let _replica = Replica::start(KQUOTA, &plane, &[]).await;
        wait_for_ready(client, &quota, "True/Counted").await;

        let too_large = pod("a/too-large", &format!("{}m", free + 1));
        assert_refused(
            client.try_create(&too_large).await,
            "exceeded quota: retail",
        );
        client.create([pod("a/fits", &format!("{free}m"))]).await;

        // A certificate that is due for renewal stays in the Secret as the previous one.
        let data = client.get(SECRET).await["data"].take();
        let kept = [&data["tls.key"], &data["previous.key"]];
        assert!(kept.contains(&&secret["data"]["tls.key"]), "{release}");
    }
}
