//! What a warning's forecast lists, by the API server's own count.

use kquota_testkit::objects::{deployment, labelled, namespace, pod, resource_quota};
use kquota_testkit::{ControlPlane, InTree, Replica, eventually};
use serde_json::json;

use crate::warned::{NONE, dry_run, is_warning, with_new_image};
use crate::{KQUOTA, wait_for_used};

#[tokio::test(flavor = "multi_thread")]
async fn an_update_that_fits_is_judged_by_cached_pods_unless_one_of_them_has_no_owner() {
    let plane = ControlPlane::start(InTree::On).await;
    let client = &plane.client;
    let controllers = plane.controller_manager("deployment,replicaset,resourcequota");
    let mut web = deployment("team/web", 3, "1");
    web["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    client.create([namespace("team", ""), web.clone()]).await;
    let pods = async || client.items("/api/v1/namespaces/team/pods").await.len();
    eventually(3, pods).await;
    let quota = resource_quota("team/q", json!({"requests.cpu": 4}));
    client.enforce(&quota).await;
    wait_for_used(client, &quota, "requests.cpu=3").await;
    drop(controllers);
    let _replica = Replica::start(KQUOTA, &plane, &["--warn-workloads"]).await;
    eventually(true, async || is_warning(client).await).await;

    let next = with_new_image(&web);
    let lists_for_an_update = async || {
        let before = client.pod_lists("namespace").await;
        assert_eq!(dry_run(client, &next).await, NONE);
        client.pod_lists("namespace").await - before
    };
    // The replica may have yet to list the ResourceQuotas.
    eventually(0.0, lists_for_an_update).await;

    let mut larger = next.clone();
    larger["spec"]["replicas"] = json!(4);
    let stuck = dry_run(client, &larger).await;
    assert!(stuck[0].contains("this rollout will be stuck"), "{stuck:?}");

    let orphan = labelled(pod("team/orphan", "0"), "app", "web");
    client.create([orphan]).await;
    eventually(1.0, lists_for_an_update).await;
}
