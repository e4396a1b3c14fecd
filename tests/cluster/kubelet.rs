//! Plays the kubelet, one pod at a time. Pods without a node stop at once, and so need no help.

use std::time::{Duration, Instant};

use kquota_evaluators::{Quantity, ResourceList};
use kquota_testkit::{Client, amounts, eventually};
use serde_json::{Value, json};

/// Marks a pod as ready, and returns whether one was waiting for that.
pub(crate) async fn ready_one_pod(client: &Client, namespace: &str) -> bool {
    let Some(name) = pending_pod(client, namespace).await else {
        return false;
    };
    ready_unless_gone(client, namespace, &name).await;
    true
}

/// As [`ready_one_pod`], once the [`recounted`] `cpu` of a ResourceQuota is what its pods request.
/// Each pod must have one container, and none may have finished.
///
/// In a rollout of one pod at a time, a ready pod lets the next be created. If in-tree quota has
/// not counted that pod, it admits the next without room for it, and a rollout that should be stuck
/// goes on. See kubernetes/kubernetes#123434.
pub(crate) async fn ready_one_counted_pod(client: &Client, quota: &Value) -> bool {
    let namespace = quota["metadata"]["namespace"].as_str().unwrap();
    let Some(name) = pending_pod(client, namespace).await else {
        return false;
    };
    eventually(Quantity::ZERO, async || {
        let requested = requested_cpu(client, namespace).await;
        requested - recounted(client, quota).await.amount(&"cpu".into())
    })
    .await;
    ready_unless_gone(client, namespace, &name).await;
    true
}

/// Whether a Deployment's rollout under a ResourceQuota on `cpu` finishes before it has made no
/// progress for `patience`.
pub(crate) async fn rolls_out(
    client: &Client,
    web: &Value,
    quota: &Value,
    patience: Duration,
) -> bool {
    // Each nudge raises the generation, so the controller may never catch up with the latest.
    let generation = client.read(web).await["metadata"]["generation"].as_u64();
    let generation = generation.unwrap();
    let mut progressed = Instant::now();
    while progressed.elapsed() < patience {
        // After many refusals the ReplicaSet controller backs off for minutes, which would look
        // like being stuck. A change has it try again.
        let idle_seconds = progressed.elapsed().as_secs();
        if idle_seconds >= 2 {
            let nudge = json!({"metadata": {"annotations": {"nudge": idle_seconds.to_string()}}});
            client.patch(web, "", nudge).await.unwrap();
        }
        if ready_one_counted_pod(client, quota).await {
            progressed = Instant::now();
        }
        let Value::Object(stored) = client.read(web).await else {
            continue;
        };
        let at_goal = |field: &str| stored["status"][field] == stored["spec"]["replicas"];
        if stored["status"]["observedGeneration"].as_u64() >= Some(generation)
            && ["replicas", "updatedReplicas", "readyReplicas"]
                .into_iter()
                .all(at_goal)
        {
            return true;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    false
}

/// Changes a ResourceQuota's loose limit on `pods`, which makes in-tree quota count it again,
/// and returns its usage. Any count leaves out an admitted pod that is not yet in the controller's
/// cache, so a caller that expects one must ask until it is there.
pub(crate) async fn recounted(client: &Client, quota: &Value) -> ResourceList {
    client
        .patch(
            quota,
            "",
            json!({"spec": {"hard": {"pods": fastrand::u16(30..)}}}),
        )
        .await
        .unwrap();
    eventually(true, async || {
        client
            .read(quota)
            .await
            .as_object()
            .is_some_and(|q| q["status"]["hard"] == q["spec"]["hard"])
    })
    .await;
    client.used(quota).await
}

async fn pending_pod(client: &Client, namespace: &str) -> Option<String> {
    let path = format!("/api/v1/namespaces/{namespace}/pods?fieldSelector=status.phase=Pending");
    let pending = client.items(&path).await;
    let name = pending.first()?["metadata"]["name"].as_str().unwrap();
    Some(name.to_owned())
}

async fn ready_unless_gone(client: &Client, namespace: &str, name: &str) {
    if let Err(refused) = client.mark_ready(namespace, name).await {
        assert_eq!(refused.code, 404, "{refused:?}");
    }
}

async fn requested_cpu(client: &Client, namespace: &str) -> Quantity {
    let path = format!("/api/v1/namespaces/{namespace}/pods");
    let mut total = ResourceList::default();
    for pod in client.items(&path).await {
        let requests = &pod["spec"]["containers"][0]["resources"]["requests"];
        total.add(&amounts(requests));
    }
    total.amount(&"cpu".into())
}
