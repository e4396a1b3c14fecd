//! A webhook that allows everything: the least that any webhook can cost.

use std::path::Path;
use std::process::Command;

use kquota_testkit::{ControlPlane, Process, webhook};

/// Runs [`serve`] in a process of its own.
pub(crate) fn spawn(plane: &ControlPlane, port: u16, watch: Option<&str>) -> Process {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--floor", &port.to_string()])
        .arg(&plane.kubeconfig)
        .args(watch);
    Process::spawn(
        &mut command,
        plane.folder().join(format!("floor-{port}.log")),
    )
}

/// It ends if its watch does, so that the creates fail and are not measured without one.
pub(crate) async fn serve(port: u16, kubeconfig: &Path, watch: Option<&str>) {
    let webhook = tokio::spawn(webhook::serve(
        port,
        kubeconfig.parent().unwrap().into(),
        true,
    ));
    match watch {
        Some(media) => discard_pods(kubeconfig, media).await,
        None => webhook.await.unwrap(),
    }
}

/// The least that knowing of each stored pod can cost.
async fn discard_pods(kubeconfig: &Path, media: &str) {
    let client =
        kube::Client::try_from(kube::config::Kubeconfig::read_from(kubeconfig).unwrap()).unwrap();
    let request = http::Request::get("/api/v1/pods?watch=true&resourceVersion=0")
        .header("accept", media)
        .body(Vec::new());
    let events = client.request_stream(request.unwrap()).await.unwrap();
    futures::io::copy_buf(events, &mut futures::io::sink())
        .await
        .unwrap();
}
