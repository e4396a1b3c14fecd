//! A seeded storm of rollouts, evictions, scaling and killed replicas, on real controllers.
//!
//! `KQUOTA_STORMS=n` runs the seeds below `n`.

use std::time::Duration;

use kquota_testkit::eventually;
use kquota_testkit::objects::{deployment, pod, workload};
use serde_json::{Value, json};

use crate::full_quota::FullQuota;

const FLOOR: usize = 3;
const SURGE: usize = 2;

impl FullQuota {
    /// Creates a pod within its member's floor. A call to a replica that was just killed can fail.
    async fn take_of_floor(&self, name: usize) {
        let pod = pod(&format!("q-idle/p{name}"), "1");
        let answered = async || match self.tenant.try_create(&pod).await {
            Err(refused) if refused.code == 403 => panic!("a floor was refused: {refused:?}"),
            result => result.is_ok(),
        };
        eventually(true, answered).await;
    }

    async fn evict_one_of(&self, workload: &Value, rng: &mut fastrand::Rng) {
        let Some(pod) = rng.choice(self.pods_of(workload).await) else {
            return;
        };
        let name = pod["metadata"]["name"].as_str().unwrap();
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let path = format!("/api/v1/namespaces/q-shop/pods/{name}/eviction");
        let result = self.client.send("POST", &path, &eviction).await;
        assert!(
            result.as_ref().err().is_none_or(|it| it.code == 404),
            "{result:?}"
        );
    }
}

async fn storm(seed: u64) {
    let mut recreated = deployment("q-shop/recreated", 2, "1");
    recreated["spec"]["strategy"] = json!({"type": "Recreate"});
    let workloads = [
        deployment("q-shop/one", 1, "1"),
        deployment("q-shop/web", 4, "1"),
        deployment("q-shop/api", 3, "1"),
        recreated,
        workload("StatefulSet", "q-shop/db", 2, "1"),
    ];
    // What each has, or has been scaled down to.
    let mut owed = [1, 4, 3, 2, 2];
    let hard = owed.iter().sum::<usize>() + FLOOR;
    let floor = json!({"floor": {"requests.cpu": FLOOR.to_string()}});
    let fields = json!({"surge": {"requests.cpu": SURGE.to_string()}, "shares": {"members": {"q-idle": floor}}});
    let mut full = FullQuota::start(hard, fields, &workloads).await;

    let mut rng = fastrand::Rng::with_seed(seed);
    for step in 0..30 {
        let index = rng.usize(..workloads.len());
        let workload = &workloads[index];
        match rng.u8(0..8) {
            0..3 => {
                full.change(workload, json!({"image": format!("app:{seed}-{step}")}))
                    .await;
            }
            3..6 => full.evict_one_of(workload, &mut rng).await,
            _ => {
                let replicas = (owed[index] + rng.usize(0..4)).saturating_sub(1).max(1);
                owed[index] = owed[index].min(replicas);
                full.scale(workload, replicas).await;
            }
        }
        match step % 10 {
            4 => full.replace_replica(rng.usize(..3)).await,
            8 => full.take_of_floor(step).await,
            _ => tokio::time::sleep(Duration::from_millis(rng.u64(0..1_000))).await,
        }
    }

    // A workload that was refused its growth is whole with what it had.
    for (workload, replicas) in workloads.iter().zip(owed) {
        full.scale(workload, replicas).await;
    }
    eventually(0, async || crate::holds(&full.client).await).await;
    full.wait_until_whole(&workloads).await;
    let spare = hard - FLOOR - owed.iter().sum::<usize>();
    eventually(spare, async || full.rivals_pods().await).await;
    assert_eq!(full.kubelets.running(), hard, "seed {seed}");
    assert!(
        full.kubelets.most_running() <= hard + SURGE,
        "seed {seed}: {}",
        full.kubelets.most_running()
    );
    println!(
        "seed {seed}: at most {} pods, and {hard} at rest",
        full.kubelets.most_running()
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_13_a_storm_never_passes_the_surge_and_leaves_every_workload_whole() {
    let seeds = std::env::var("KQUOTA_STORMS").map_or(1, |count| count.parse().unwrap());
    for seed in 0..seeds {
        storm(seed).await;
    }
}
