//! A webhook that allows everything: the least that any webhook can cost.

use std::path::Path;
use std::process::Command;

use kquota_testkit::{ControlPlane, Process, webhook};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Watch {
    Nothing,
    Pods,
}

/// Runs [`serve`] in a process of its own.
pub(crate) fn spawn(plane: &ControlPlane, port: u16, watch: Watch) -> Process {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--baseline", &port.to_string()])
        .arg(&plane.kubeconfig)
        .args((watch == Watch::Pods).then_some("--watch"));
    Process::spawn(
        &mut command,
        plane.folder().join(format!("baseline-{port}.log")),
    )
}

/// It ends if its watch fails, so that the creates fail and are not measured without one.
pub(crate) async fn serve(port: u16, kubeconfig: &Path, watch: Watch) {
    let webhook = tokio::spawn(webhook::serve(
        port,
        kubeconfig.parent().unwrap().into(),
        true,
    ));
    match watch {
        Watch::Pods => discard_pods(kubeconfig).await,
        Watch::Nothing => webhook.await.unwrap(),
    }
}

/// The least that knowing of each stored pod can cost.
async fn discard_pods(kubeconfig: &Path) {
    let client =
        kube::Client::try_from(kube::config::Kubeconfig::read_from(kubeconfig).unwrap()).unwrap();
    let get = |query: &str| {
        let request = http::Request::get(format!("/api/v1/pods?{query}"));
        request.body(Vec::new()).unwrap()
    };
    // The API server ends a watch that falls behind a burst.
    loop {
        let page: Value = client.request(get("limit=1")).await.unwrap();
        let version = page["metadata"]["resourceVersion"].as_str().unwrap();
        let watch = get(&format!("watch=true&resourceVersion={version}"));
        let events = client.request_stream(watch).await.unwrap();
        futures::io::copy_buf(events, &mut futures::io::sink())
            .await
            .unwrap();
    }
}
