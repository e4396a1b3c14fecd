//! ClusterQuota, beside in-tree quota.

use futures::future::join_all;
use kquota_testkit::objects::{
    cluster_quota, deployment, labelled, namespace, object, pod, pod_spec, resource_quota,
};
use kquota_testkit::{ControlPlane, Fleet, InTree, eventually};
use serde_json::{Value, json};

use crate::{
    KQUOTA, assert_refused, condition, events, kquota, kquota_json, served, wait_for_used,
};

#[tokio::test(flavor = "multi_thread")]
async fn deployments_scaled_in_three_namespaces_at_once_stop_exactly_at_the_limit() {
    let (plane, _replica, client) = served().await;
    let plane = plane.with_controllers("deployment,replicaset");
    let quota = cluster_quota("ml", json!({"pods": "25", "requests.cpu": "10"}));
    let names = ["ml-a", "ml-b", "ml-c"];
    client.create(names.map(|name| namespace(name, "ml"))).await;
    client.enforce(&quota).await;
    let peak = client.watch_peak("ml-").await;
    let deployments = names.map(|name| deployment(&format!("{name}/web"), 0, "100m"));
    client.create(deployments.clone()).await;
    let scaled = join_all(
        deployments
            .iter()
            .map(|web| client.patch(web, "/scale", json!({"spec": {"replicas": 30}}))),
    )
    .await;
    assert!(scaled.iter().all(Result::is_ok));
    wait_for_used(&client, &quota, "pods=25,requests.cpu=2500m").await;

    let events = async || {
        client
            .items("/api/v1/namespaces/default/events?fieldSelector=reason=Refused")
            .await
    };
    eventually(3, async || events().await.len()).await;
    assert_eq!(peak.most(), 25);
    let described = plane.kubectl("describe cquota ml");
    assert!(
        described.contains("Refused pods of Deployment/web in namespace ml-b: exceeded quota: ml, requested: pods=1"),
        "{described}"
    );
    let listed = plane
        .kubectl("get cquota")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(
        listed.contains("ml Deny 3 pods: 25/25 True False"),
        "{listed}"
    );

    let (code, table) = kquota(&plane.kubeconfig, &["status", "ml"]);
    assert!(
        code == 0
            && table.contains("[####################] 100%")
            && table.contains("Deployment ml-"),
        "{table}"
    );
    let status =
        &kquota_json(&plane.kubeconfig, &["status", "ml", "--context", "local"]).1["quotas"][0];
    let pods = |users: &Value| {
        users
            .as_array()
            .unwrap()
            .iter()
            .map(|user| user["used"]["pods"].as_str().unwrap().parse().unwrap())
            .collect::<Vec<u32>>()
    };
    assert!(
        pods(&status["namespaces"]).is_sorted_by(|a, b| a >= b)
            && pods(&status["workloads"]).iter().sum::<u32>() == 25,
        "{status}"
    );
    assert_eq!(kquota(&plane.kubeconfig, &["status", "absent"]).0, 2);

    client
        .create([object("v1", "ServiceAccount", "ml-a/tenant", Value::Null)])
        .await;
    let own = status["namespaces"][0]["name"].as_str().unwrap();
    plane.kubectl("create clusterrole quotas --verb=list,watch --resource=clusterquotas.kquota.dev,resourcequotas");
    plane.kubectl(
        "create clusterrolebinding quotas --clusterrole=quotas --serviceaccount=ml-a:tenant",
    );
    plane.kubectl(&format!(
        "create role pods -n {own} --verb=list --resource=pods"
    ));
    plane.kubectl(&format!(
        "create rolebinding pods -n {own} --role=pods --serviceaccount=ml-a:tenant"
    ));
    let tenant = plane.kubeconfig_of("ml-a", "tenant").await;
    eventually(true, async || {
        kquota(&tenant, &["status", "ml"])
            .1
            .contains(&format!("Deployment {own}/web"))
    })
    .await;
    assert_eq!(
        kquota(&tenant, &["status", "ml"])
            .1
            .matches("Deployment ")
            .count(),
        1,
        "only what it may list"
    );
    assert_eq!(events().await.len(), 3, "each workload is reported once");
}

#[tokio::test(flavor = "multi_thread")]
async fn namespaces_and_objects_join_and_leave_by_their_labels() {
    let (_plane, _replica, client) = served().await;
    let closed = cluster_quota("closed", json!({"pods": "0"}));
    client.enforce(&closed).await;
    for index in 0..10 {
        client
            .create([namespace(&format!("new-{index}"), "closed")])
            .await;
        assert_refused(
            client
                .try_create(&pod(&format!("new-{index}/first"), "1"))
                .await,
            "exceeded quota: closed",
        );
    }

    let outside = namespace("outside", "other");
    let relabel = |key: &str, value: &str| json!({"metadata": {"labels": {key: value}}});
    client
        .create([
            outside.clone(),
            pod("outside/a", "1"),
            pod("outside/b", "1"),
        ])
        .await;
    client
        .patch(&outside, "", relabel("team", "closed"))
        .await
        .unwrap();
    eventually("True/UsedAboveHard".to_owned(), async || {
        condition(&client, &closed, "Exceeded").await
    })
    .await;
    assert_eq!(
        client.read(&closed).await["status"]["namespaces"][0],
        json!({"name": "outside", "used": {"pods": "2"}})
    );
    client
        .patch(&outside, "", relabel("team", "batch"))
        .await
        .unwrap();
    wait_for_used(&client, &closed, "pods=0").await;

    let mut batch = cluster_quota("batch", json!({"pods": "1"}));
    batch["spec"]["objectSelector"] = json!({"matchLabels": {"tier": "batch"}});
    client.enforce(&batch).await;
    client
        .patch(&pod("outside/a", ""), "", relabel("tier", "batch"))
        .await
        .unwrap();
    wait_for_used(&client, &batch, "pods=1").await;
    for subresource in ["", "/status"] {
        assert_refused(
            client
                .patch(&pod("outside/b", ""), subresource, relabel("tier", "batch"))
                .await,
            "exceeded quota: batch",
        );
    }
    assert_refused(
        client
            .try_create(&labelled(pod("outside/c", "1"), "tier", "batch"))
            .await,
        "exceeded quota: batch",
    );
    client.mark_ready("outside", "a").await.unwrap();
    client
        .patch(&pod("outside/a", ""), "/status", relabel("tier", "web"))
        .await
        .unwrap();
    wait_for_used(&client, &batch, "pods=0").await;

    let system = namespace("kube-system", "");
    client
        .patch(&system, "", relabel("team", "closed"))
        .await
        .unwrap();
    client.create([pod("kube-system/dns", "1")]).await;
    wait_for_used(&client, &closed, "pods=1").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn warn_and_audit_admit_and_say_so() {
    let (_plane, replica, client) = served().await;
    let exceeded = "exceeded quota: warn, requested: pods=1, used: pods=2, limited: pods=2";
    let near = |name: &str| format!("quota {name} is above 50%: used: pods=2, limited: pods=2");
    for (name, enforcement, third) in [
        ("warn", "Warn", vec![exceeded.to_owned()]),
        ("audit", "Audit", vec![]),
    ] {
        let mut quota = cluster_quota(name, json!({"pods": "2"}));
        (quota["spec"]["enforcement"], quota["spec"]["warnAt"]) = (json!(enforcement), json!(50));
        client.create([namespace(name, name)]).await;
        client.enforce(&quota).await;
        for (index, want) in [vec![], vec![near(name)], third].into_iter().enumerate() {
            let warnings = client
                .try_create(&pod(&format!("{name}/p{index}"), "1"))
                .await
                .unwrap();
            assert_eq!(
                warnings,
                want.iter()
                    .map(|text| format!("299 - \"{text}\""))
                    .collect::<Vec<_>>()
            );
            wait_for_used(&client, &quota, &format!("pods={}", index + 1)).await;
        }
        let series = format!(
            r#"kquota_quota_violations_total{{kind="ClusterQuota",quota_namespace="",quota="{name}",enforcement="{enforcement}"}}"#
        );
        assert_eq!(replica.metric(&series).await, Some(1.0));
        let event = format!(
            "Would refuse pods/p2 in namespace {name}: exceeded quota: {name}, requested: pods=1"
        );
        eventually(true, async || {
            events(&client, "WouldRefuse")
                .await
                .iter()
                .any(|text| text.starts_with(&event))
        })
        .await;
    }
    let answer = crate::caller::Caller::new(&client, replica.port)
        .await
        .review(&pod("audit/more", "1"))
        .await;
    assert_eq!(
        answer["auditAnnotations"]["exceeded"],
        "exceeded quota: audit, requested: pods=1, used: pods=3, limited: pods=2"
    );
    assert_eq!(client.items(crate::LEDGERS).await, [Value::Null; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn a_resize_is_charged_although_the_node_called_an_earlier_one_infeasible() {
    let (_plane, _replica, client) = served().await;
    // Kubelets say which generation they judged only from 1.34.
    for (name, observed) in [("dated", Some(2)), ("undated", None)] {
        let quota = cluster_quota(name, json!({"cpu": "10"}));
        let app = pod(&format!("{name}/app"), "1");
        let others = pod(&format!("{name}/others"), "9");
        client.create([namespace(name, name)]).await;
        client.enforce(&quota).await;
        client.create([app.clone()]).await;
        let resize = async |cpu| {
            client
                .patch(&app, "/resize", json!({"spec": pod_spec(cpu)}))
                .await
        };
        resize("9").await.unwrap();
        wait_for_used(&client, &quota, "cpu=9").await;

        let pending = json!({"type": "PodResizePending", "status": "True", "reason": "Infeasible", "observedGeneration": observed});
        let running = json!({"name": "app", "resources": {"requests": {"cpu": "1"}}, "state": {"running": {}}});
        let status = json!({"status": {"conditions": [pending], "containerStatuses": [running]}});
        client.patch(&app, "/status", status).await.unwrap();
        wait_for_used(&client, &quota, "cpu=1").await;
        client.create([others.clone()]).await;
        wait_for_used(&client, &quota, "cpu=10").await;
        assert_refused(
            resize("7").await,
            &format!("exceeded quota: {name}, requested: cpu=6"),
        );
        // Any other change to the spec outdates the condition too, and must not bring the 9 back
        // unchecked.
        let debug = json!({"ephemeralContainers": [{"name": "debug", "image": "debug:1"}]});
        let image = json!({"containers": [{"name": "app", "image": "app:2"}]});
        for (subresource, spec) in [("", &image), ("/ephemeralcontainers", &debug)] {
            let changed = client.patch(&app, subresource, json!({"spec": spec})).await;
            assert_refused(
                changed,
                &format!("exceeded quota: {name}, requested: cpu=8"),
            );
            client
                .patch(&others, subresource, json!({"spec": spec}))
                .await
                .unwrap();
        }

        client.delete(&others).await.unwrap();
        wait_for_used(&client, &quota, "cpu=1").await;
        resize("7").await.unwrap();
        wait_for_used(&client, &quota, "cpu=7").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn creates_that_are_never_stored_do_not_block_the_quota() {
    let plane = ControlPlane::start(InTree::On)
        .await
        .with_controllers("deployment,replicaset,resourcequota");
    let _fleet = Fleet::start(KQUOTA, &plane, 3).await;
    let client = &plane.client;

    let repeated = cluster_quota("repeat", json!({"pods": "10"}));
    client.create([namespace("repeat", "repeat")]).await;
    client.enforce(&repeated).await;
    let taken = pod("repeat/taken", "1");
    client.create([taken.clone()]).await;
    wait_for_used(client, &repeated, "pods=1").await;
    // At once, so that they take different connections, and reach different replicas.
    for result in join_all([(); 9].map(|()| client.try_create(&taken))).await {
        assert_eq!(
            result.unwrap_err().message,
            r#"pods "taken" already exists"#
        );
    }
    // Each of the three replicas holds room for the name once, however often it was asked.
    client
        .create((0..6).map(|index| pod(&format!("repeat/p{index}"), "1")))
        .await;
    let reserved = async || {
        kquota_json(&plane.kubeconfig, &["status", "repeat"]).1["quotas"][0]["reserved"].to_string()
    };
    let once_a_replica = [1, 2, 3].map(|pods| format!(r#"{{"pods":"{pods}"}}"#));
    eventually(true, async || once_a_replica.contains(&reserved().await)).await;

    let shared = cluster_quota("shared", json!({"pods": "10"}));
    client
        .create([namespace("noisy", "shared"), namespace("quiet", "shared")])
        .await;
    client.enforce(&shared).await;
    client
        .enforce(&resource_quota("noisy/none", json!({"pods": "0"})))
        .await;
    client.create([deployment("noisy/web", 50, "1")]).await;
    let failures = async || {
        client
            .text("/api/v1/namespaces/noisy/events")
            .await
            .unwrap()
    };
    eventually(true, async || {
        failures().await.contains("exceeded quota: none")
    })
    .await;
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    let settings = object("v1", "ConfigMap", "quiet/settings", Value::Null);
    client
        .create(
            (0..3)
                .map(|index| pod(&format!("quiet/p{index}"), "1"))
                .chain([settings]),
        )
        .await;
}
