//! What a warning says, and when there is none.

use kquota_testkit::objects::{
    cluster_quota, deployment, labelled, namespace, object, object_path, pod, resource_quota,
};
use kquota_testkit::{Client, eventually};
use serde_json::{Value, json};

use crate::nodes::{
    GPUS, add_nodes, gpu_spec, h100_quota, pinned_to, tolerating, two_of_each_model,
};
use crate::warned::{
    NONE, Warned, apply, claim_spec, dry_run, for_class, limit_range, limited, pod_of,
    priority_class, run, scale, with_new_image, workload,
};
use crate::{file, kquota, warning_updates};

#[tokio::test(flavor = "multi_thread")]
async fn a_warning_names_the_cause_and_the_cure() {
    let cluster = Warned::start().await;
    let client = &cluster.plane.client;
    add_nodes(client, &two_of_each_model()).await;
    tokio::join!(
        of_each_kind(client),
        warning_updates::all(&cluster),
        of_defaults(client),
        of_claims(client),
        of_shares(client),
        of_pools(client),
        of_long_names(client),
    );
    of_cluster_quotas(client).await;
    by_kubectl_and_helm(&cluster).await;
}

async fn of_each_kind(client: &Client) {
    let quota = limited(
        client,
        "kinds",
        json!({"requests.cpu": "1", "count/pods": "9"}),
    )
    .await;
    let fit = "fit ResourceQuota team; raise requests.cpu from 1 to";
    for (kind, want) in [
        ("Deployment", format!("3 of 5 pods {fit} 1500m")),
        ("StatefulSet", format!("3 of 5 pods {fit} 1500m")),
        ("Job", format!("3 of 5 pods {fit} 1500m")),
        ("DaemonSet", String::new()),
        ("CronJob", String::new()),
    ] {
        let want = Vec::from_iter((!want.is_empty()).then(|| format!("{kind} web: {want}")));
        let web = workload(kind, "kinds/web", 5, "300m");
        assert_eq!(dry_run(client, &web).await, want);
    }
    let mut agent = workload("DaemonSet", "kinds/agent", 1, "300m");
    pod_of(&mut agent)["tolerations"] = tolerating()["tolerations"].take();
    assert_eq!(
        dry_run(client, &agent).await,
        [format!("DaemonSet agent: 3 of 4 pods {fit} 1200m")]
    );

    let mut long = workload("Job", "kinds/long", 1, "100m");
    long["spec"]["completions"] = json!(12);
    assert_eq!(
        dry_run(client, &long).await,
        [
            "Job long: it keeps its finished pods, so 9 of 12 completions fit ResourceQuota team; raise count/pods from 9 to 12"
        ]
    );
    let mut large = workload("Job", "kinds/large", 1, "2");
    large["spec"]["suspend"] = json!(true);
    assert_eq!(apply(client, &large).await, NONE);
    large["spec"]["suspend"] = json!(false);
    assert_eq!(
        dry_run(client, &large).await,
        [format!("Job large: 0 of 1 pods {fit} 2")]
    );

    let mut elsewhere = workload("Job", "kinds/elsewhere", 1, "2");
    elsewhere["spec"]["managedBy"] = json!("example.com/other");
    assert_eq!(dry_run(client, &elsewhere).await, NONE);
    pod_of(&mut agent)["runtimeClassName"] = json!("absent");
    assert!(dry_run(client, &agent).await[0].contains("RuntimeClass \"absent\" not found"));
    pod_of(&mut agent)["nodeSelector"] = json!({"model": "none"});
    assert_eq!(dry_run(client, &agent).await, NONE, "no node wants a pod");

    // A Job's pods will have gone by some run of a CronJob, and a bare pod will not.
    client.create([pod("kinds/lasting", "300m")]).await;
    let passing = workload("Job", "kinds/passing", 1, "600m");
    run(client, &passing, &quota, "count/pods=2,requests.cpu=900m").await;
    let nightly = |cpu| workload("CronJob", "kinds/nightly", 1, cpu);
    assert_eq!(apply(client, &nightly("700m")).await, NONE);
    assert_eq!(
        dry_run(client, &nightly("800m")).await,
        [
            "CronJob nightly: one run does not fit ResourceQuota team beside what always runs; raise requests.cpu from 1 to 1100m"
        ]
    );
}

async fn of_defaults(client: &Client) {
    let quota = for_class(
        resource_quota("defaults/urgent", json!({"pods": "1"})),
        "urgent",
    );
    limited(client, "defaults", json!({"requests.cpu": "1"})).await;
    let mut web = deployment("defaults/web", 4, "1");
    pod_of(&mut web)["containers"][0]["resources"] = json!({});
    let refused = |why: &str| [format!("Deployment web: its pods will be refused: {why}")];
    assert_eq!(
        dry_run(client, &web).await,
        refused("failed quota: team: must specify requests.cpu for: app")
    );

    let item = json!({"defaultRequest": {"cpu": "300m"}, "min": {"cpu": "200m"}});
    client.create([limit_range("defaults", item)]).await;
    assert_eq!(
        dry_run(client, &web).await,
        ["Deployment web: 3 of 4 pods fit ResourceQuota team; raise requests.cpu from 1 to 1200m"]
    );
    let small = deployment("defaults/web", 1, "100m");
    let too_small = refused("minimum cpu usage per Container is 200m, but request is 100m");
    eventually(too_small.to_vec(), async || dry_run(client, &small).await).await;

    let mut urgent = deployment("defaults/web", 2, "200m");
    pod_of(&mut urgent)["priorityClassName"] = json!("urgent");
    assert_eq!(
        dry_run(client, &urgent).await,
        refused("no PriorityClass with name urgent was found")
    );
    client.create([priority_class("urgent")]).await;
    assert_eq!(dry_run(client, &urgent).await, NONE);
    client.enforce(&quota).await;
    let short = "Deployment web: 1 of 2 pods fit ResourceQuota urgent; raise pods from 1 to 2";
    eventually(vec![short.to_owned()], async || {
        dry_run(client, &urgent).await
    })
    .await;
}

async fn of_claims(client: &Client) {
    const DEVICES: &str = "gpu.example.com.deviceclass.resource.k8s.io/devices";
    let quota = limited(
        client,
        "claims",
        json!({"requests.storage": "5Gi", DEVICES: "1"}),
    )
    .await;
    let mut db = workload("StatefulSet", "claims/db", 2, "1");
    db["spec"]["volumeClaimTemplates"] =
        json!([{"metadata": {"name": "data"}, "spec": claim_spec("2Gi")}]);
    run(
        client,
        &db,
        &quota,
        &format!("{DEVICES}=0,requests.storage=4Gi"),
    )
    .await;
    assert_eq!(scale(client, &db, 1).await, NONE);
    assert_eq!(
        scale(client, &db, 2).await,
        NONE,
        "its claim is still there"
    );
    assert_eq!(
        scale(client, &db, 3).await,
        [
            "StatefulSet db: with their claims, 2 of 3 pods fit ResourceQuota team; raise requests.storage from 5Gi to 6Gi"
        ]
    );

    let claim =
        |index| json!({"metadata": {"name": format!("c{index}")}, "spec": claim_spec("1Gi")});
    let mut wide = workload("StatefulSet", "claims/wide", 2_000_000_000, "1");
    for (claims, warnings) in [(32, 1), (33, 0)] {
        wide["spec"]["volumeClaimTemplates"] = (0..claims).map(claim).collect();
        assert_eq!(
            dry_run(client, &wide).await.len(),
            warnings,
            "{claims} claims"
        );
    }

    let not_all = "Deployment web: not all of its pods' claims fit ResourceQuota team; raise";
    let mut web = deployment("claims/web", 2, "1");
    let scratch = json!({"volumeClaimTemplate": {"spec": claim_spec("1Gi")}});
    pod_of(&mut web)["volumes"] = json!([{"name": "scratch", "ephemeral": scratch}]);
    assert_eq!(
        dry_run(client, &web).await,
        [format!("{not_all} requests.storage from 5Gi to 6Gi")]
    );

    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu.example.com"}});
    let spec = json!({"spec": {"devices": {"requests": [request]}}});
    let template = object(
        "resource.k8s.io/v1",
        "ResourceClaimTemplate",
        "claims/gpu",
        spec,
    );
    client.create([template]).await;
    let mut web = deployment("claims/web", 2, "1");
    pod_of(&mut web)["resourceClaims"] =
        json!([{"name": "gpu", "resourceClaimTemplateName": "gpu"}]);
    assert_eq!(
        dry_run(client, &web).await,
        [format!("{not_all} {DEVICES} from 1 to 2")]
    );
}

async fn of_shares(client: &Client) {
    client
        .create([namespace("search", "retail"), namespace("rival", "retail")])
        .await;
    let mut quota = cluster_quota("retail", json!({"requests.cpu": "4"}));
    let cpu = |amount: &str| json!({"requests.cpu": amount});
    let members = json!({"rival": {"floor": cpu("2")}, "search": {"hard": cpu("3")}});
    quota["spec"]["shares"] = json!({"members": members});
    client.enforce(&quota).await;
    let web = |pods| deployment("search/web", pods, "1");
    assert_eq!(dry_run(client, &web(2)).await, NONE);
    assert_eq!(
        dry_run(client, &web(4)).await,
        [
            "Deployment web: 2 of 4 pods fit ClusterQuota retail; raise the cap of member search on requests.cpu from 3 to 4, requests.cpu from 4 to 6"
        ]
    );

    let unenforced = "Deployment web, if the quota were enforced: 2 of 3 pods fit ClusterQuota retail; raise requests.cpu from 4 to 5";
    for (enforcement, want) in [("Warn", vec![unenforced.to_owned()]), ("Audit", Vec::new())] {
        let patch = json!({"spec": {"enforcement": enforcement}});
        client.patch(&quota, "", patch).await.unwrap();
        eventually(want, async || dry_run(client, &web(3)).await).await;
    }
}

async fn of_pools(client: &Client) {
    client.create([namespace("ml", "h100")]).await;
    client.enforce(&h100_quota(2)).await;
    let short =
        format!("Deployment train: 2 of 3 pods fit ClusterQuota h100; raise {GPUS} from 2 to 3");
    for (fields, want) in [
        (pinned_to("h100"), vec![short.clone()]),
        (
            tolerating(),
            vec![format!("{short}, or keep the pods out of its node pool")],
        ),
        (pinned_to("a100"), Vec::new()),
    ] {
        let mut train = deployment("ml/train", 3, "1");
        *pod_of(&mut train) = gpu_spec(fields);
        assert_eq!(dry_run(client, &train).await, want);
    }
}

async fn of_long_names(client: &Client) {
    let long = "x".repeat(200);
    let names = Vec::from_iter((0..9).map(|index| format!("example.com/device-{index}")));
    let hard: Value = names
        .iter()
        .map(|name| (format!("requests.{name}"), 1))
        .collect();
    client.create([namespace("long", "")]).await;
    client
        .enforce(&resource_quota(&format!("long/{long}"), hard))
        .await;
    let mut web = deployment("long/web", 2, "1");
    web["metadata"]["name"] = json!(long);
    pod_of(&mut web)["containers"][0]["resources"]["limits"] =
        names.iter().map(|name| (name, 1)).collect();

    let cut = format!("{}...", &long[..60]);
    let want = format!(
        "Deployment {cut}: 1 of 2 pods fit ResourceQuota {cut}; raise requests.example.com/device-0 from 1 to 2 and 8 more"
    );
    // Kubernetes has a warning of its own for such a name.
    assert_eq!(dry_run(client, &web).await.pop(), Some(want));
}

async fn of_cluster_quotas(client: &Client) {
    let service = object("v1", "Service", "a/web", json!({"ports": [{"port": 80}]}));
    client
        .create([namespace("a", "new"), namespace("b", "new"), service])
        .await;
    client.create([pod("a/one", "1"), pod("b/two", "2")]).await;

    // Pods are watched, and Services are not.
    let hard = json!({"requests.cpus": "9", "count/pod": "9", "requests.cpu": "2", "services": "0", "pods": "2"});
    let mut quota = labelled(cluster_quota("new", hard), "version", "1");
    quota["spec"]["shares"] = json!({"default": {"hard": {"requests.cpu": "1500m"}}});
    let want = [
        "nothing counts count/pod, so it limits nothing; did you mean count/pods?",
        "nothing counts requests.cpus, so it limits nothing; did you mean requests.cpu?",
        "requests.cpu is 2 in spec.hard, below the present usage of 3",
        "services is 0 in spec.hard, below the present usage of 1",
        "requests.cpu is 1500m in spec.shares.default.hard, below the present usage of 2",
    ];
    let want = Vec::from_iter(want.map(|problem| format!("ClusterQuota new: {problem}")));
    eventually(want.clone(), async || dry_run(client, &quota).await).await;
    assert_eq!(apply(client, &quota).await, want);
    assert_eq!(
        apply(client, &labelled(quota.clone(), "version", "2")).await,
        NONE
    );
    client
        .send("DELETE", &object_path(&quota), &Value::Null)
        .await
        .unwrap();
    let ample = cluster_quota("new", json!({"requests.cpu": "3"}));
    assert_eq!(dry_run(client, &ample).await, NONE);
}

async fn by_kubectl_and_helm(cluster: &Warned) {
    let plane = &cluster.plane;
    let quota = limited(&plane.client, "shop", json!({"requests.cpu": "1"})).await;
    let short =
        "Deployment web: 3 of 5 pods fit ResourceQuota team; raise requests.cpu from 1 to 1500m";
    let gate = |pods| {
        let web = deployment("shop/web", pods, "300m").to_string();
        plane.try_kubectl("apply --dry-run=server --warnings-as-errors -f -", &web)
    };
    gate(3).unwrap();
    assert!(
        gate(5)
            .unwrap_err()
            .contains(&format!("Warning: {short}\n"))
    );

    let chart = plane.folder().join("chart");
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    std::fs::write(
        chart.join("Chart.yaml"),
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    )
    .unwrap();
    let helm = |verb: &str, web: &Value| {
        let path = file(plane, "chart/templates/web.yaml", std::slice::from_ref(web));
        let (code, _) = kquota(&plane.kubeconfig, &["check", "--live", &path]);
        let printed = plane.helm_warnings(&format!("{verb} shop {} -n shop", chart.display()));
        (code, printed)
    };
    let (code, printed) = helm("install", &deployment("shop/web", 5, "300m"));
    assert!(code == 1 && printed.contains(short), "{printed}");
    let web = deployment("shop/web", 3, "300m");
    let (code, printed) = helm("upgrade", &web);
    assert!(
        code == 0 && !printed.contains("Deployment web"),
        "{printed}"
    );
    run(&plane.client, &web, &quota, "requests.cpu=900m").await;
    let (code, printed) = helm("upgrade", &with_new_image(&web));
    assert!(
        code == 1 && printed.contains("Deployment web: this rollout will be stuck"),
        "{printed}"
    );
}
