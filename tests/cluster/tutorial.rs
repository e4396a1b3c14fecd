//! The tutorial's commands give the output that it shows.

use kquota_testkit::{ControlPlane, Fleet, InTree, eventually, repository};

use crate::KQUOTA;
use crate::install::deployed;
use crate::kubelet::ready_one_pod;
use crate::page::steps;
use crate::release_gate::CONTROLLERS;

/// Plays the kubelet for kquota's own pods.
async fn start_pods(plane: &ControlPlane) -> Fleet {
    let fleet = deployed(plane, KQUOTA.as_ref(), 2, &[]).await;
    for _ in &fleet.replicas {
        let started = async || ready_one_pod(&plane.client, "kquota-system").await;
        eventually(true, started).await;
    }
    fleet
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tutorial_goes_as_it_says() {
    let plane = ControlPlane::start(InTree::On).await;
    let plane = plane.with_controllers(CONTROLLERS);
    let page = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let mut fleet = None;
    for step in steps(&page) {
        step.follow(&plane).await;
        if step.command.starts_with("helm install") {
            fleet = Some(start_pods(&plane).await);
        } else if step.command.starts_with("helm uninstall") {
            drop(fleet.take().unwrap());
        }
    }
}
