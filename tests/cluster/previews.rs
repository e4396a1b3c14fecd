//! One quota over many namespaces: a cap on each, and the pace at which their views are written.

use std::time::Instant;

use futures::{StreamExt, stream};
use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{Client, eventually};
use serde_json::json;

use crate::shares::enforce;
use crate::tenants::read_view;
use crate::{assert_refused, served};

const PREVIEWS: usize = 200;
const VIEWS: &str = "/apis/kquota.dev/v1alpha1/appliedclusterquotas";

/// By the API server's own count.
async fn view_writes(client: &Client) -> u64 {
    let metrics = client.text("/metrics").await.unwrap();
    let is_write = |line: &&str| {
        line.starts_with("apiserver_request_total{")
            && line.contains(r#"resource="appliedclusterquotas""#)
            && ["POST", "PATCH", "DELETE"]
                .iter()
                .any(|verb| line.contains(verb))
    };
    let counts = metrics.lines().filter(is_write);
    counts
        .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
        .sum()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn each_of_200_preview_namespaces_is_capped_from_its_first_pod() {
    let (_plane, _replica, client) = served().await;
    let mut quota = cluster_quota("previews", json!({"requests.cpu": "1000"}));
    quota["spec"]["shares"] = json!({"default": {"hard": {"requests.cpu": "2"}}});
    enforce(&client, &quota).await;

    let began = Instant::now();
    let preview = async |index: usize| {
        let name = format!("pr-{index}");
        client.create([namespace(&name, "previews")]).await;
        let past_cap = format!(
            "exceeded quota: previews, requested: requests.cpu=3, used: requests.cpu=0, limited: requests.cpu=2; that is the cap of member {name}"
        );
        assert_refused(
            client.try_create(&pod(&format!("{name}/large"), "3")).await,
            &past_cap,
        );
        client.create([pod(&format!("{name}/web"), "1")]).await;
    };
    stream::iter(0..PREVIEWS)
        .for_each_concurrent(4, preview)
        .await;
    let showing_own_pod = async || {
        let views = client.items(VIEWS).await;
        views
            .iter()
            .filter(|view| view["status"]["summary"] == "requests.cpu=1")
            .count()
    };
    eventually(PREVIEWS, showing_own_pod).await;

    // Most views still have an earlier total, and wait for their turn.
    let changed = Instant::now();
    client.create([pod("pr-100/more", "1")]).await;
    eventually(json!("requests.cpu=0"), async || {
        read_view(&client, "pr-100/previews").await["status"]["summary"].clone()
    })
    .await;
    println!(
        "a namespace's own change showed after {:?}",
        changed.elapsed()
    );

    let writes = view_writes(&client).await;
    let elapsed = began.elapsed();
    println!("{writes} views written in {elapsed:?}");
    assert!(
        writes >= PREVIEWS as u64 && writes <= 20 * (elapsed.as_secs() + 1),
        "{writes} in {elapsed:?}"
    );
    let status = &client.read(&quota).await["status"];
    assert_eq!(status["members"].as_array().unwrap().len(), PREVIEWS);
}
