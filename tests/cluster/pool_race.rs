//! Promise 6 for a node pool, with three replicas and the real scheduler. The peak is taken from a
//! watch that is not kquota's.

use std::collections::{BTreeMap, HashSet};
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kquota_testkit::objects::namespace;
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, eventually};
use kube::ResourceExt;
use kube_runtime::watcher::Event;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::nodes::{
    GPUS, add_nodes, gpu_pod, h100_quota, pinned_to, preferring, tolerating, two_of_each_model,
};
use crate::pools::tolerate;
use crate::{KQUOTA, assert_refused, wait_for_used};

const LIMIT: usize = 10;
const CLIENTS: u64 = 24;
const CREATES_EACH: usize = 30;
/// The name of the pod that comes after all the others.
const LAST: &str = "last";

/// The most pods that were ever on the pool's nodes at once, and how many have been there.
async fn peak_on_h100s(client: &Client) -> (usize, usize) {
    let mut events = pin!(client.watch::<Pod>());
    let (mut present, mut all, mut most) = (HashSet::new(), HashSet::new(), 0);
    let is_on_h100 = |pod: &Pod| {
        let node = pod.spec.as_ref().unwrap().node_name.as_ref();
        node.is_some_and(|name| name.starts_with("h100"))
    };
    loop {
        match events.next().await.unwrap() {
            Event::Apply(pod) | Event::InitApply(pod) if pod.name_any() == LAST => {
                return (most, all.len());
            }
            Event::Apply(pod) | Event::InitApply(pod) if is_on_h100(&pod) => {
                present.insert(pod.uid());
                all.insert(pod.uid());
            }
            Event::Delete(pod) => _ = present.remove(&pod.uid()),
            _ => {}
        }
        most = most.max(present.len());
    }
}

/// Creates pods of every sort. Each is deleted only once the next has its answer, so the clients want
/// more than the limit however slow the answers are. Returns each sort and status code.
async fn churn(client: &Client, seed: u64) -> Vec<(&'static str, u16)> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut answers = Vec::new();
    let mut stored = None;
    for index in 0..CREATES_EACH {
        let sorts = [
            ("pinned", pinned_to("h100")),
            ("on a node", json!({"nodeName": "h100-0"})),
            ("tolerating", preferring("h100")),
            ("tolerating", tolerating()),
            (
                "tolerating later",
                json!({"nodeSelector": {"model": "h100"}}),
            ),
            ("elsewhere", pinned_to("a100")),
            ("elsewhere", json!({})),
        ];
        let (sort, fields) = rng.choice(sorts).unwrap();
        let pod = gpu_pod(&format!("ml/p{seed}-{index}"), fields);
        let mut answer = client.try_create(&pod).await.map(drop);
        let is_stored = answer.is_ok();
        if sort == "tolerating later" {
            answer = tolerate(client, &pod).await;
        }
        answers.push((sort, answer.map_or_else(|refused| refused.code, |()| 200)));
        if let Some(earlier) = std::mem::replace(&mut stored, is_stored.then_some(pod)) {
            client.delete(&earlier).await.unwrap();
        }
        sleep(Duration::from_millis(rng.u64(0..800))).await;
    }
    if let Some(last) = stored {
        client.delete(&last).await.unwrap();
    }
    answers
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_6_the_pods_on_a_pools_nodes_never_pass_its_limit_and_binding_elsewhere_frees_room()
{
    let plane = ControlPlane::start(InTree::On).await;
    let _fleet = Fleet::start(KQUOTA, &plane, 3).await;
    let client = &plane.client;
    add_nodes(client, &two_of_each_model()).await;
    client.create([namespace("ml", "h100")]).await;
    let quota = h100_quota(LIMIT as u32);
    client.enforce(&quota).await;

    // Without a scheduler, pods that will go elsewhere hold all the room.
    let waiting = (0..LIMIT).map(|index| gpu_pod(&format!("ml/w{index}"), preferring("a100")));
    client.create(waiting).await;
    wait_for_used(client, &quota, &format!("{GPUS}={LIMIT}")).await;
    let pinned = gpu_pod("ml/pinned", pinned_to("h100"));
    assert_refused(client.try_create(&pinned).await, "exceeded quota: h100");
    let _scheduler = plane.scheduler();
    let first_waiting = gpu_pod("ml/w0", json!({}));
    eventually(true, async || {
        client.read(&first_waiting).await["spec"]["nodeName"].is_string()
    })
    .await;
    let bound = Instant::now();
    eventually(true, async || client.try_create(&pinned).await.is_ok()).await;
    println!(
        "the room was free {:?} after a binding elsewhere",
        bound.elapsed()
    );
    wait_for_used(client, &quota, &format!("{GPUS}=1")).await;

    let race = async {
        let answers = join_all((0..CLIENTS).map(|seed| churn(client, seed))).await;
        client
            .create([gpu_pod(&format!("ml/{LAST}"), json!({}))])
            .await;
        answers.concat()
    };
    let ((most, all), answers) = tokio::join!(peak_on_h100s(client), race);
    let mut counts = BTreeMap::<_, usize>::new();
    for answer in answers {
        *counts.entry(answer).or_default() += 1;
    }
    println!("peak {most} of {LIMIT}; {all} pods were on the pool's nodes; {counts:?}");
    assert!(most <= LIMIT, "{most} pods were on the pool's nodes");
    assert!(all > 3 * LIMIT, "only {all} pods ever reached the pool");
    for sort in ["pinned", "on a node", "tolerating", "tolerating later"] {
        let got = |code| counts.contains_key(&(sort, code));
        assert!(
            got(200) && got(403),
            "{sort} pods did not race for the limit"
        );
    }
    let codes_of = |wanted| counts.keys().filter(move |(sort, _)| *sort == wanted);
    assert_eq!(Vec::from_iter(codes_of("elsewhere")), [&("elsewhere", 200)]);
    assert!(
        counts
            .keys()
            .all(|(_, code)| [200, 403, 429].contains(code))
    );
    let status = async || client.read(&quota).await["status"]["nodePool"].clone();
    let want: Value = json!({"nodeCount": 2, "bound": {GPUS: "1"}, "mayLand": {GPUS: "0"}});
    eventually(want, status).await;
}
