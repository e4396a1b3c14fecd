//! Promise 11, with kquota and its clients under ServiceAccounts: what fits is admitted at the
//! first try, and what does not is refused in words that clients understand.

use std::time::Duration;

use kquota_testkit::objects::{cluster_quota, namespace, object, pod, resource_quota};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, eventually, webhook};
use serde_json::{Value, json};

use crate::load::{Answers, Load};
use crate::{KQUOTA, assert_refused, holds, wait_for_used};

/// `KQUOTA_BURSTS=20` is the long form.
fn rounds() -> usize {
    std::env::var("KQUOTA_BURSTS").map_or(1, |rounds| rounds.parse().unwrap())
}

/// A quota of so many pods over the namespaces `<team>-a` and `<team>-b`, which it returns.
async fn limit(client: &Client, team: &str, pods: usize) -> [String; 2] {
    let names = ["a", "b"].map(|suffix| format!("{team}-{suffix}"));
    let namespaces = names.iter().map(|name| namespace(name, team));
    client.create(namespaces).await;
    let quota = cluster_quota(team, json!({"pods": pods}));
    client.enforce(&quota).await;
    names
}

/// Sends so many creates at once, each once.
async fn burst(senders: &[Client], namespace: &str, creates: usize) -> Answers {
    let load = Load::bounded(senders, &[namespace], creates, None, creates);
    load.finish().await
}

/// A client under the account that Kubernetes' ReplicaSet controller has.
async fn replica_set_controller(plane: &ControlPlane) -> Client {
    let name = "kube-system/replicaset-controller";
    let account = object("v1", "ServiceAccount", name, Value::Null);
    plane.client.create([account]).await;
    let kubeconfig = plane.kubeconfig_of("kube-system", "replicaset-controller");
    Client::new(&kubeconfig.await).await
}

#[track_caller]
fn assert_all_created(answers: &Answers, creates: usize) {
    assert_eq!(answers.count(201), creates, "{answers:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_11_a_burst_of_400_fills_its_quota_on_one_to_three_replicas() {
    let plane = ControlPlane::start(InTree::On).await;
    let mut fleet = Fleet::start(KQUOTA, &plane, 0).await;
    // The API server queues only 300 requests of one account. It turns the rest away itself, if any
    // webhook at all keeps the first from finishing.
    let tenants = [plane.tenant("runner").await, plane.tenant("other").await];
    for replicas in 1..=3 {
        fleet.add(&plane.kquota_kubeconfig().await).await;
        for round in 0..rounds() {
            let team = format!("on{replicas}-{round}");
            let [own, _] = limit(&plane.client, &team, 400).await;
            assert_all_created(&burst(&tenants, &own, 400).await, 400);
            let more = pod(&format!("{own}/more"), "10m");
            assert_refused(tenants[0].try_create(&more).await, "exceeded quota");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_11_creates_that_another_webhook_keeps_waiting_are_not_taken_for_lost() {
    let plane = ControlPlane::start(InTree::On).await;
    let mut fleet = Fleet::start(KQUOTA, &plane, 0).await;
    let _slow = webhook::admit_slowly(&plane, Duration::from_secs(3)).await;
    let tenant = [plane.tenant("runner").await];
    for replicas in 1..=3 {
        fleet.add(&plane.kquota_kubeconfig().await).await;
        for round in 0..rounds() {
            let [own, _] = limit(&plane.client, &format!("on{replicas}-{round}"), 50).await;
            assert_all_created(&burst(&tenant, &own, 40).await, 40);
        }
    }
}

/// One namespace runs into its ResourceQuota of 20, and its sibling then takes the other 40.
async fn fill_siblings(plane: &ControlPlane, tenant: &[Client], team: &str) {
    let [own, sibling] = limit(&plane.client, team, 60).await;
    let in_tree = resource_quota(&format!("{own}/own"), json!({"pods": 20}));
    plane.client.enforce(&in_tree).await;
    let answers = burst(tenant, &own, 64).await;
    let counts = (answers.count(201), answers.count(403));
    assert_eq!(counts, (20, 44), "{answers:?}");
    assert_all_created(&burst(tenant, &sibling, 40).await, 40);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_11_a_burst_at_a_resource_quota_costs_its_sibling_nothing() {
    let plane = ControlPlane::start(InTree::On).await;
    let plane = plane.with_controllers("resourcequota");
    let mut fleet = Fleet::start(KQUOTA, &plane, 0).await;
    let tenant = [plane.tenant("runner").await];
    for replicas in 1..=3 {
        fleet.add(&plane.kquota_kubeconfig().await).await;
        for round in 0..rounds() {
            fill_siblings(&plane, &tenant, &format!("on{replicas}-{round}")).await;
        }
    }
    let _slow = webhook::admit_slowly(&plane, Duration::from_secs(1)).await;
    fill_siblings(&plane, &tenant, "slow").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_refused_create_does_not_free_what_one_in_flight_takes_of_a_resource_quota() {
    let plane = ControlPlane::start(InTree::On).await;
    let plane = plane.with_controllers("resourcequota");
    let _fleet = Fleet::start(KQUOTA, &plane, 1).await;
    let client = &plane.client;
    let tenant = plane.tenant("runner").await;
    let controller = replica_set_controller(&plane).await;
    let namespaces = [namespace("own", "team"), namespace("sibling", "team")];
    client.create(namespaces).await;
    let shared = cluster_quota("team", json!({"cpu": "30"}));
    let in_tree = resource_quota("own/own", json!({"cpu": "20"}));
    client.enforce(&shared).await;
    client.enforce(&in_tree).await;
    let _slow = webhook::admit_slowly(&plane, Duration::from_secs(1)).await;

    // The first pod fills the ResourceQuota, and is in flight while the other two arrive. kquota
    // turns a controller's create away without waiting for that pod.
    let first = tenant.create([pod("own/first", "20")]);
    let first_is_admitted = || eventually(true, async || holds(client).await > 0);
    let over_both = async {
        first_is_admitted().await;
        let answer = controller.try_create(&pod("own/over-both", "20")).await;
        assert_refused(answer, "exceeded quota");
    };
    let over_own = async {
        first_is_admitted().await;
        tokio::time::sleep(Duration::from_millis(300)).await;
        let answer = tenant.try_create(&pod("own/over-own", "4")).await;
        assert_refused(answer, "exceeded quota: own");
    };
    tokio::join!(first, over_both, over_own);
    tenant.create([pod("sibling/rest", "10")]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_7_reserved_room_is_refused_in_the_words_of_in_tree_quota_and_then_explained() {
    let plane = ControlPlane::start(InTree::On).await;
    let _fleet = Fleet::start(KQUOTA, &plane, 2).await;
    let tenant = plane.tenant("runner").await;
    let quota = cluster_quota("team", json!({"pods": 4}));
    plane.client.create([namespace("a", "team")]).await;
    plane.client.enforce(&quota).await;
    let stored = [pod("a/first", "1"), pod("a/second", "1")];
    tenant.create(stored.clone()).await;
    wait_for_used(&plane.client, &quota, "pods=2").await;
    for repeated in &stored {
        assert_eq!(tenant.try_create(repeated).await.unwrap_err().code, 409);
    }

    let words = "exceeded quota: team, requested: pods=1, used: pods=4, limited: pods=4; used \
        includes room that is reserved for requests that are not stored yet: held ";
    for _ in 0..4 {
        let refused = tenant.try_create(&pod("a/next", "1")).await.unwrap_err();
        assert!(refused.message.ends_with("at most 40s"), "{refused:?}");
        assert_refused(Err::<(), _>(refused), words);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_429_has_retry_after_for_everyone_but_kubernetes_controllers() {
    let plane = ControlPlane::start(InTree::On).await;
    let _fleet = Fleet::start(KQUOTA, &plane, 1).await;
    let client = &plane.client;
    client.create([namespace("a", "team")]).await;
    client
        .enforce(&cluster_quota("team", json!({"pods": 9})))
        .await;
    let senders = [
        (replica_set_controller(&plane).await, false),
        (plane.tenant("runner").await, true),
    ];
    plane.kubectl("delete rolebinding kquota -n kquota-system");
    let may_write = "auth can-i create quotaledgers -n kquota-system --as=system:serviceaccount:kquota-system:kquota";
    eventually(true, async || plane.try_kubectl(may_write, "").is_err()).await;

    // Later requests are turned away without a wait, in other words.
    for (sender, has_retry_after) in senders.iter().cycle().take(4) {
        let refused = sender.try_create(&pod("a/p", "1")).await.unwrap_err();
        let answer = (refused.by_kquota().0, refused.retry_after);
        assert_eq!(answer, (429, *has_retry_after), "{refused:?}");
    }
}
