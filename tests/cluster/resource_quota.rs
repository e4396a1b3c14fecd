//! `serve --resource-quotas`, with in-tree quota off.

use futures::future::join_all;
use kquota_testkit::objects::{
    collection_path, deployment, namespace, object, pod, resource_quota,
};
use kquota_testkit::{
    Client, ControlPlane, InTree, Replica, amounts, eventually, repository, without_echoes,
};
use serde_json::{Value, json};

use crate::{KQUOTA, LEDGERS, assert_refused, holds, read_with_kubectl, wait_for_used};

async fn served(controllers: &str) -> (ControlPlane, Replica, Client) {
    let plane = ControlPlane::start(InTree::Off)
        .await
        .with_controllers(controllers);
    let replica = Replica::start(KQUOTA, &plane, &["--resource-quotas"]).await;
    let client = plane.client.clone();
    (plane, replica, client)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deployment_fills_a_quota_and_a_deleted_or_finished_pod_frees_its_room() {
    let (plane, replica, client) = served("deployment,replicaset").await;
    let quota = resource_quota("a/compute", json!({"pods": "5", "requests.cpu": "1"}));
    client.create([namespace("a", "")]).await;
    client.enforce(&quota).await;
    client
        .create([pod("a/first", "250m"), deployment("a/web", 3, "250m")])
        .await;
    wait_for_used(&client, &quota, "pods=4,requests.cpu=1").await;

    let refused = client.try_create(&pod("a/next", "250m")).await.unwrap_err();
    let words = r#"pods "next" is forbidden: exceeded quota: compute, requested: requests.cpu=250m, used: requests.cpu=1, limited: requests.cpu=1"#;
    assert_eq!(refused.by_kquota(), (403, words));
    let described = plane
        .kubectl("describe quota -n a")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(
        described.contains("pods 4 5 requests.cpu 1 1"),
        "{described}"
    );

    client.delete(&pod("a/first", "")).await.unwrap();
    wait_for_used(&client, &quota, "pods=3,requests.cpu=750m").await;
    client.create([pod("a/next", "250m")]).await;
    wait_for_used(&client, &quota, "pods=4,requests.cpu=1").await;
    client
        .patch(
            &pod("a/next", ""),
            "/status",
            json!({"status": {"phase": "Succeeded"}}),
        )
        .await
        .unwrap();
    wait_for_used(&client, &quota, "pods=3,requests.cpu=750m").await;
    client.create([pod("a/last", "250m")]).await;

    client.delete(&quota).await.unwrap();
    eventually(0, async || client.items(LEDGERS).await.len()).await;
    assert!(!replica.process.log().contains("in-tree"));
}

#[tokio::test(flavor = "multi_thread")]
async fn updates_are_charged_their_growth_and_a_dry_run_reserves_nothing() {
    let (_plane, _replica, client) = served("serviceaccount").await;
    let quota = resource_quota(
        "a/q",
        json!({"cpu": "3", "services.nodeports": "1", "requests.storage": "2Gi"}),
    );
    let mut deadlined = resource_quota("a/deadlined", json!({"pods": "0"}));
    deadlined["spec"]["scopes"] = json!(["Terminating"]);
    client.create([namespace("a", "")]).await;
    client.enforce(&quota).await;
    client.enforce(&deadlined).await;

    let dry_run = async |cpu| {
        client
            .send(
                "POST",
                "/api/v1/namespaces/a/pods?dryRun=All",
                &pod("a/dry", cpu),
            )
            .await
    };
    for _ in 0..3 {
        dry_run("3").await.unwrap();
    }
    assert_refused(dry_run("4").await, "exceeded quota: q, requested: cpu=4");
    assert_eq!(holds(&client).await, 0);

    let app = pod("a/app", "1");
    client.create([app.clone()]).await;
    let resize = async |cpu| {
        client
            .patch(&app, "/resize", json!({"spec": pod("a/app", cpu)["spec"]}))
            .await
    };
    resize("2").await.unwrap();
    assert_refused(
        resize("4").await,
        "exceeded quota: q, requested: cpu=2, used: cpu=2, limited: cpu=3",
    );
    assert_refused(
        client
            .patch(&app, "", json!({"spec": {"activeDeadlineSeconds": 60}}))
            .await,
        "exceeded quota: deadlined",
    );

    let service = object(
        "v1",
        "Service",
        "a/web",
        json!({"ports": [{"name": "a", "port": 80}, {"name": "b", "port": 81}]}),
    );
    let size = |size: &str| json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "big", "resources": {"requests": {"storage": size}}});
    let claim = object("v1", "PersistentVolumeClaim", "a/data", size("1Gi"));
    let mut class = object("storage.k8s.io/v1", "StorageClass", "big", Value::Null);
    (class["provisioner"], class["allowVolumeExpansion"]) =
        (json!("example.com/disk"), json!(true));
    client.create([class, service.clone(), claim.clone()]).await;
    assert_refused(
        client
            .patch(&service, "", json!({"spec": {"type": "NodePort"}}))
            .await,
        "exceeded quota: q, requested: services.nodeports=2",
    );
    client
        .patch(&claim, "/status", json!({"status": {"phase": "Bound"}}))
        .await
        .unwrap();
    assert_refused(
        client.patch(&claim, "", json!({"spec": size("3Gi")})).await,
        "exceeded quota: q, requested: requests.storage=2Gi",
    );
    client
        .patch(&claim, "", json!({"spec": size("2Gi")}))
        .await
        .unwrap();

    // No kubelet confirms the deletion, so only the timer can release this pod.
    let mut stuck = pod("a/stuck", "1");
    (
        stuck["spec"]["nodeName"],
        stuck["spec"]["terminationGracePeriodSeconds"],
    ) = (json!("lost"), json!(1));
    client.create([stuck.clone()]).await;
    wait_for_used(
        &client,
        &quota,
        "cpu=3,requests.storage=2Gi,services.nodeports=0",
    )
    .await;
    client.delete(&stuck).await.unwrap();
    wait_for_used(
        &client,
        &quota,
        "cpu=2,requests.storage=2Gi,services.nodeports=0",
    )
    .await;
    assert!(client.read(&stuck).await.is_object());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_in_tree_controller_is_warned_of() {
    let (_plane, replica, _) = served("resourcequota").await;
    eventually(true, async || {
        replica
            .process
            .log()
            .contains("the in-tree resourcequota controller is still running")
    })
    .await;
}

/// Every recorded case whose outcome needs no controller to make objects.
#[tokio::test(flavor = "multi_thread")]
async fn the_recorded_cases_get_their_verdicts_through_the_webhook() {
    const POLICY: [&str; 7] = [
        "CustomResourceDefinition",
        "Namespace",
        "PriorityClass",
        "RuntimeClass",
        "StorageClass",
        "LimitRange",
        "ResourceQuota",
    ];
    let (_plane, _replica, client) = served("serviceaccount,root-ca-cert-publisher").await;
    let paths = std::fs::read_dir(repository().join("tests/conformance"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut cases = Vec::new();
    for path in paths.filter(|path| path.extension().unwrap() == "yaml") {
        let expected: Value =
            serde_json::from_slice(&std::fs::read(path.with_extension("expected.json")).unwrap())
                .unwrap();
        let text = std::fs::read_to_string(&path).unwrap();
        let makes_objects = [
            "  template:",
            "volumeClaimTemplate",
            "resourceClaimTemplateName",
            "count/endpoints",
        ]
        .iter()
        .any(|mark| text.contains(mark));
        if !makes_objects {
            let reaches_all_namespaces =
                text.contains("globalDefault: true") || text.contains("is-default-class");
            cases.push((
                reaches_all_namespaces,
                read_with_kubectl(&path),
                without_echoes(&expected),
            ));
        }
    }
    assert!(cases.len() >= 100, "{}", cases.len());

    let run = async |(_, objects, expected): &(bool, Vec<Value>, Value)| {
        let path = |object: &Value| {
            let definition = objects
                .iter()
                .find(|other| other["spec"]["names"]["kind"] == object["kind"]);
            let usual = collection_path(object);
            definition.map_or(usual.clone(), |crd| {
                format!(
                    "{}/{}",
                    usual.rsplit_once('/').unwrap().0,
                    crd["spec"]["names"]["plural"].as_str().unwrap()
                )
            })
        };
        for kind in POLICY {
            let mut batch: Vec<_> = objects
                .iter()
                .filter(|object| object["kind"] == kind)
                .collect();
            batch.sort_by_key(|object| {
                object["spec"]["hard"]
                    .to_string()
                    .contains("resourcequotas")
            });
            for object in batch {
                client.try_create(object).await.unwrap();
                if kind == "Namespace" {
                    // Controllers give each namespace one of each, and a quota may count them.
                    for resource in ["serviceaccounts", "configmaps"] {
                        let name = object["metadata"]["name"].as_str().unwrap();
                        let path = format!("/api/v1/namespaces/{name}/{resource}");
                        eventually(1, async || client.items(&path).await.len()).await;
                    }
                }
            }
        }
        let quotas = expected["quotas"].as_array().unwrap().iter().map(|quota| {
            (
                resource_quota(
                    &format!(
                        "{}/{}",
                        quota["namespace"].as_str().unwrap(),
                        quota["name"].as_str().unwrap()
                    ),
                    Value::Null,
                ),
                amounts(&quota["used"]),
            )
        });
        for (quota, used) in quotas.clone() {
            eventually(used.names().count(), async || {
                client.used(&quota).await.names().count()
            })
            .await;
        }
        // The API server's own caches of LimitRanges and classes.
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        let others = objects
            .iter()
            .filter(|object| !POLICY.iter().any(|kind| object["kind"] == *kind));
        for (object, want) in others.zip(expected["objects"].as_array().unwrap()) {
            let got = client
                .send("POST", &path(object), object)
                .await
                .err()
                .map(|refused| refused.message);
            // In-tree quota's total changes its notation on the way through etcd. The totals are
            // compared below.
            let up_to_used = |message: &str| {
                message
                    .rsplit("denied the request: ")
                    .next()
                    .unwrap()
                    .split(", used: ")
                    .next()
                    .unwrap()
                    .to_owned()
            };
            assert_eq!(
                got.as_deref().map(up_to_used),
                want["message"].as_str().map(up_to_used),
                "{want}"
            );
            // Which resources a refusal names depends on the watch having shown what was admitted
            // before it.
            tokio::time::sleep(std::time::Duration::from_millis(if got.is_none() {
                300
            } else {
                0
            }))
            .await;
        }
        for (quota, used) in quotas {
            eventually(used, async || client.used(&quota).await).await;
        }
    };
    let (alone, together): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.0);
    for batch in together.chunks(24) {
        join_all(batch.iter().map(|case| run(case))).await;
    }
    for case in alone {
        run(case).await;
        for class in case
            .1
            .iter()
            .filter(|object| object["kind"].as_str().unwrap().ends_with("Class"))
        {
            client.delete(class).await.unwrap();
        }
    }
}
