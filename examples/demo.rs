//! A throwaway cluster with kquota on it, and a refusal. `scripts/demo` builds and runs this.

use kquota_testkit::objects::{cluster_quota, deployment, namespace};
use kquota_testkit::{ControlPlane, InTree, Replica, eventually};
use serde_json::json;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let kquota = std::env::current_exe()?.with_file_name("../kquota");
    println!("Starting etcd, kube-apiserver, kube-controller-manager and kquota on loopback...");
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers("deployment,replicaset");
    let _replica = Replica::start(&kquota, &plane, &[]).await;
    let client = &plane.client;

    println!("Team ml gets 4 CPUs. Its namespaces train and serve each deploy 4 pods of 500m.");
    let quota = cluster_quota("ml", json!({"requests.cpu": "4", "pods": "20"}));
    client
        .create([namespace("train", "ml"), namespace("serve", "ml")])
        .await;
    client.enforce(&quota).await;
    client
        .create([
            deployment("train/trainer", 4, "500m"),
            deployment("serve/model", 4, "500m"),
        ])
        .await;
    eventually("pods=8,requests.cpu=4".to_owned(), async || {
        client.used(&quota).await.to_string()
    })
    .await;

    println!("\n$ kubectl create -f one-more-pod.json");
    let pod = kquota_testkit::objects::pod("serve/one-more", "500m").to_string();
    let refusal = plane
        .try_kubectl("create -f -", &pod)
        .err()
        .ok_or(anyhow::anyhow!("the pod was admitted"))?;
    println!("{refusal}\n$ kquota status ml");
    let status = std::process::Command::new(kquota)
        .args(["status", "ml", "--kubeconfig"])
        .arg(&plane.kubeconfig)
        .status()?;
    anyhow::ensure!(status.success(), "kquota status failed");
    Ok(())
}
