//! What `kquota suggest` makes of each sort of workload, namespace and quota. No controller runs, so
//! a workload has only the pods that the test gives it.

use std::path::PathBuf;

use kquota_testkit::objects::{
    cluster_quota, definition, deployment, labelled, object, pod, pod_spec, resource_quota,
    workload,
};
use kquota_testkit::{ControlPlane, InTree, eventually};
use serde_json::{Value, json};

use crate::{kquota, read_with_kubectl};

pub(crate) fn in_department(name: &str, department: &str) -> Value {
    labelled(
        object("v1", "Namespace", name, Value::Null),
        "department",
        department,
    )
}

pub(crate) fn autoscaler(target: &Value, most: u32) -> Value {
    let name = &target["metadata"]["name"];
    let reference = json!({"apiVersion": "apps/v1", "kind": target["kind"], "name": name});
    let metadata = json!({"namespace": target["metadata"]["namespace"], "name": name});
    let spec = json!({"scaleTargetRef": reference, "maxReplicas": most});
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec})
}

fn job_spec(cpu: &str) -> Value {
    let mut pod = pod_spec(cpu);
    pod["restartPolicy"] = json!("Never");
    json!({"template": {"spec": pod}})
}

pub(crate) fn cron_job(path: &str, cpu: &str) -> Value {
    let spec = json!({"schedule": "0 3 1 1 *", "jobTemplate": {"spec": job_spec(cpu)}});
    object("batch/v1", "CronJob", path, spec)
}

fn owned_by(mut object: Value, owner: &Value) -> Value {
    let name = &owner["metadata"]["name"];
    object["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": name, "controller": true}]);
    object
}

/// The kubeconfig of an account that has `view` in every namespace, and no other right.
pub(crate) async fn viewer(plane: &ControlPlane) -> PathBuf {
    plane.account("viewer", &["system:aggregate-to-view"]).await;
    let kubeconfig = plane.kubeconfig_of("default", "viewer").await;
    eventually(0, async || kquota(&kubeconfig, &["status", "-A"]).0).await;
    kubeconfig
}

fn suggest(plane: &ControlPlane, arguments: &[&str]) -> (String, Vec<Value>) {
    let (code, text) = kquota(
        &plane.kubeconfig,
        &[&["suggest", "--by=department"], arguments].concat(),
    );
    assert_eq!(code, 0, "{text}");
    let path = plane.folder().join("suggested.yaml");
    std::fs::write(&path, &text).unwrap();
    (text, read_with_kubectl(&path))
}

#[tokio::test(flavor = "multi_thread")]
async fn each_figure_is_the_rounded_sum_that_its_comment_gives() {
    let plane = ControlPlane::start(InTree::Off).await;
    let in_team = |name, team| labelled(in_department(name, "retail"), "team", team);
    let web = deployment("cart/web", 4, "500m");
    let mut db = workload("StatefulSet", "cart/db", 2, "1");
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
    db["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    let mut batch = resource_quota("index/batch", json!({"requests.cpu": "500"}));
    batch["spec"]["scopes"] = json!(["Terminating"]);
    let mut bare = deployment("tools/bare", 1, "0");
    bare["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({});
    let done = object("batch/v1", "Job", "index/done", job_spec("64"));
    let objects = [
        in_team("cart", "checkout"),
        in_team("index", "search"),
        in_department("tools", "retail"),
        in_department("empty", "legal"),
        object("v1", "Namespace", "stray", Value::Null),
        autoscaler(&web, 12),
        web,
        owned_by(pod("cart/db-0", "1"), &db),
        object("v1", "PersistentVolumeClaim", "cart/data-db-0", claim),
        db,
        resource_quota("cart/compute", json!({"cpu": "4", "pods": "50"})),
        pod("index/one", "250m"),
        cron_job("index/nightly", "2"),
        done.clone(),
        resource_quota("index/compute", json!({"requests.cpu": "8"})),
        batch,
        bare,
    ];
    plane.client.create(objects).await;
    let conditions =
        ["SuccessCriteriaMet", "Complete"].map(|it| json!({"type": it, "status": "True"}));
    let time = "2027-01-01T00:00:00Z";
    let ended = json!({"status": {"succeeded": 1, "startTime": time, "completionTime": time, "conditions": conditions}});
    plane.client.patch(&done, "/status", ended).await.unwrap();

    let arguments = ["suggest", "--by=department", "--shares-by=team"];
    let (code, text) = kquota(&viewer(&plane).await, &arguments);
    assert_eq!((code, text.as_str()), (0, include_str!("suggested.yaml")));

    // 8 for checkout, and the 8 that the ResourceQuota of search allows.
    for (spare, want) in [("0", "16"), ("50%", "24")] {
        let (_, manifests) = suggest(&plane, &["--spare", spare]);
        let spec = &manifests.last().unwrap()["spec"];
        assert_eq!(spec["hard"]["requests.cpu"], want);
        let members = spec["shares"]["members"].as_object().unwrap();
        assert_eq!(Vec::from_iter(members.keys()), ["cart", "index"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn any_value_of_a_label_gives_a_quota_that_applies_and_replaces_none_that_was_written_by_hand()
 {
    let plane = ControlPlane::start(InTree::On).await;
    plane.install_crds();
    let values = [
        "", "007", "0x1F", "1_000", "1e3", "R.and..D", "Retail", "no", "null", "retail", "y",
    ];
    for (index, value) in values.iter().enumerate() {
        let name = format!("n{index}");
        let namespace = labelled(in_department(&name, value), "team", value);
        plane
            .client
            .create([namespace, pod(&format!("{name}/p"), "1")])
            .await;
    }
    let enforced = cluster_quota("retail", json!({"pods": "5"}));
    let mut by_hand = cluster_quota("y", json!({"pods": "5"}));
    by_hand["spec"]["enforcement"] = json!("Audit");
    by_hand["spec"]["namespaceSelector"] = json!({"matchLabels": {"department": "y"}});
    plane.client.create([enforced.clone(), by_hand]).await;

    // The second time, the first suggestion is in the cluster.
    for _ in 0..2 {
        let (text, manifests) = suggest(&plane, &["--shares-by=team"]);
        let names = manifests
            .iter()
            .map(|it| it["metadata"]["name"].as_str().unwrap());
        assert_eq!(
            Vec::from_iter(names).join(" "),
            "department 007 0x1f 1-000 1e3 r-and-d retail-2 no null retail-3 y-2"
        );
        for (manifest, value) in manifests.iter().zip(values) {
            assert_eq!(
                manifest["spec"]["namespaceSelector"]["matchLabels"]["department"],
                value
            );
            assert_eq!(
                manifest["spec"]["shares"]["members"][value]["floor"]["requests.cpu"],
                "1"
            );
        }
        assert!(
            text.contains("# ClusterQuota retail covers some of these namespaces"),
            "{text}"
        );
        plane.apply(&text);
    }
    assert_eq!(
        plane.client.read(&enforced).await["spec"]["enforcement"],
        "Deny"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_suggested_for_a_label_that_is_not_there_or_from_a_part_of_the_cluster() {
    let plane = ControlPlane::start(InTree::On).await;
    plane
        .client
        .create([in_department("cart", "retail"), pod("cart/p", "1")])
        .await;
    let rules = json!([{"apiGroups": [""], "resources": ["namespaces", "resourcequotas"], "verbs": ["get", "list"]}]);
    let mut role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "little",
        Value::Null,
    );
    role["rules"] = rules;
    plane.client.create([role]).await;
    plane.account("little", &["little"]).await;
    let little = plane.kubeconfig_of("default", "little").await;

    let cases = [
        (
            &plane.kubeconfig,
            "--by=dept",
            "no namespace has the label \"dept\"; label them first, or give --by one of: department, kubernetes.io/metadata.name",
        ),
        (
            &plane.kubeconfig,
            "--by=",
            "no namespace has the label \"\"",
        ),
        (
            &plane.kubeconfig,
            "--by=department --shares-by=team",
            "has the label \"team\"",
        ),
        (
            &plane.kubeconfig,
            "--by=department --spare=1.5",
            "use a whole number from 0 to 1000",
        ),
        (&little, "--by=department", "cannot read the cluster's"),
    ];
    for (kubeconfig, flags, want) in cases {
        let arguments = Vec::from_iter(["suggest"].into_iter().chain(flags.split(' ')));
        let (code, text) = kquota(kubeconfig, &arguments);
        assert!(code == 2 && text.contains(want), "{flags}: {text}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn operators_jobs_and_rollouts_under_way_are_each_counted_once() {
    let plane = ControlPlane::start(InTree::Off).await;
    plane
        .client
        .create([definition("argoproj.io", "Rollout", &["v1alpha1"])])
        .await;
    plane.kubectl("wait --for=condition=Established crd --all");
    let mut rollout = workload("Rollout", "argo/web", 4, "1");
    rollout["apiVersion"] = json!("argoproj.io/v1alpha1");
    rollout["spec"]["strategy"] = json!({"blueGreen": {"activeService": "web"}});
    let revision = owned_by(workload("ReplicaSet", "argo/web-1", 4, "1"), &rollout);

    let nightly = cron_job("running/nightly", "8");
    let run = owned_by(
        object("batch/v1", "Job", "running/nightly-1", job_spec("8")),
        &nightly,
    );

    let mut with_volume = cron_job("volumes/nightly", "1");
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let job = &mut with_volume["spec"]["jobTemplate"]["spec"];
    job["backoffLimit"] = json!(1);
    job["template"]["spec"]["volumes"] =
        json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]);

    let mut without_history = with_volume.clone();
    without_history["metadata"]["namespace"] = json!("wiped");
    let job = &mut without_history["spec"]["jobTemplate"]["spec"];
    job["ttlSecondsAfterFinished"] = json!(0);
    job["completions"] = json!(3);

    let doubled = deployment("surging/web", 2, "1");
    let names = ["argo", "running", "surging", "volumes", "wiped"];
    let mut objects = Vec::from(names.map(|name| in_department(name, name)));
    for index in 0..4 {
        objects.push(owned_by(
            labelled(pod(&format!("argo/p{index}"), "1"), "app", "web"),
            &revision,
        ));
        objects.push(owned_by(pod(&format!("surging/p{index}"), "1"), &doubled));
    }
    objects.push(owned_by(pod("running/p", "8"), &run));
    objects.extend([
        rollout,
        revision,
        nightly,
        run,
        with_volume,
        without_history,
        doubled,
    ]);
    plane.client.create(objects).await;

    let (text, manifests) = suggest(&plane, &["--spare=0"]);
    let figures = manifests
        .iter()
        .map(|it| json!([it["spec"]["hard"], it["spec"]["surge"]]));
    let cpus = |count: &str| json!({"requests.cpu": count});
    // The volumes are those of the next run, of three that succeeded, and of two tries that failed.
    // Without a history, they are those of the three pods of one run.
    let want = json!([
        [cpus("8"), null],
        [cpus("8"), null],
        [cpus("4"), cpus("2")],
        [{"requests.cpu": "1", "requests.storage": "6Gi"}, null],
        [{"requests.cpu": "1", "requests.storage": "3Gi"}, null],
    ]);
    assert_eq!(Value::from_iter(figures), want, "{text}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_later_suggestion_keeps_the_defaults_that_an_earlier_one_gave() {
    let plane = ControlPlane::start(InTree::On).await;
    plane.install_crds();
    let requesting = |path: &str, requests: Value| {
        let mut web = deployment(path, 1, "0");
        web["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"] = requests;
        web
    };
    plane.kubectl("label namespace kube-system department=retail");
    let no_memory = requesting("cart/no-memory", json!({"cpu": "1"}));
    let whole = requesting("cart/whole", json!({"cpu": "1", "memory": "1Gi"}));
    let exempt = requesting("kube-system/dns", json!({}));
    plane
        .client
        .create([
            in_department("cart", "retail"),
            no_memory.clone(),
            whole,
            exempt,
        ])
        .await;
    let apply_suggestion = || {
        let (text, manifests) = suggest(&plane, &[]);
        plane.apply(&text);
        let [limit_range, _] = manifests.as_slice() else {
            panic!("{text}");
        };
        (
            text.contains("# Deployment/no-memory"),
            limit_range["spec"]["limits"][0]["defaultRequest"].clone(),
        )
    };
    for _ in 0..2 {
        assert_eq!(apply_suggestion(), (true, json!({"memory": "0"})));
    }
    plane
        .client
        .create([requesting("cart/no-cpu", json!({"memory": "1Gi"}))])
        .await;
    plane.client.delete(&no_memory).await.unwrap();
    assert_eq!(
        apply_suggestion(),
        (false, json!({"cpu": "0", "memory": "0"}))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resource_quota_whose_status_has_missed_a_pod_is_still_named_as_too_small() {
    let plane = ControlPlane::start(InTree::Off).await;
    let hard = json!({"requests.cpu": "2"});
    let quota = resource_quota("cart/compute", hard.clone());
    let objects = [
        in_department("cart", "retail"),
        quota.clone(),
        pod("cart/one", "2"),
        cron_job("cart/nightly", "1"),
    ];
    plane.client.create(objects).await;
    let behind = json!({"status": {"hard": hard, "used": {"requests.cpu": "0"}}});
    plane.client.patch(&quota, "/status", behind).await.unwrap();

    let (text, _) = suggest(&plane, &[]);
    let remark = "it is too small for its workloads, which need requests.cpu=3 to";
    assert!(text.contains(remark), "{text}");
}
