//! Who may take the webhook's rules away, and what happens when something else does.

use std::time::Duration;

use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{ControlPlane, Fleet, InTree, Link, eventually};
use serde_json::json;

use crate::install::installed;
use crate::{KQUOTA, active_webhooks, assert_refused, events};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn rules_that_are_replaced_away_are_put_back_each_time_and_that_is_reported() {
    let (plane, fleet) = installed(KQUOTA, 1, &[]).await;
    let client = &plane.client;
    let tenant = plane.tenant("runner").await;
    client.create([namespace("a", "team")]).await;
    client
        .enforce(&cluster_quota("team", json!({"pods": 0})))
        .await;
    let repairs = async || fleet.metric("kquota_webhook_repairs_total").await;
    assert_eq!(repairs().await, 0.0);

    for replaced in 1..=3 {
        plane.kubectl("replace -f manifests/webhook.yaml");
        // Any other write that is undone is made again only after 5 s.
        let repaired = eventually(2, async || active_webhooks(client, "kquota").await.len());
        tokio::time::timeout(Duration::from_secs(4), repaired)
            .await
            .unwrap();
        eventually(f64::from(replaced), repairs).await;
    }
    eventually(1, async || events(client, "WebhookRepaired").await.len()).await;
    let (pods, pod) = ("/api/v1/namespaces/a/pods?dryRun=All", pod("a/p", "1"));
    eventually(true, async || {
        tenant.send("POST", pods, &pod).await.is_err()
    })
    .await;
    assert_refused(tenant.try_create(&pod).await, "exceeded quota: team");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_replica_that_was_frozen_past_its_term_never_takes_itself_for_the_leader() {
    let plane = ControlPlane::start(InTree::On).await;
    let mut fleet = Fleet::start(KQUOTA, &plane, 0).await;
    let link = Link::start(&plane).await;
    fleet.add(&link.kubeconfig).await;
    eventually(1.0, async || fleet.metric("kquota_leader").await).await;
    fleet.add(&plane.kquota_kubeconfig().await).await;
    let frozen = fleet.take();

    frozen.process.pause();
    link.cut();
    eventually(1.0, async || fleet.metric("kquota_leader").await).await;
    frozen.process.resume();
    assert_eq!(frozen.metric("kquota_leader").await, Some(0.0));
}
