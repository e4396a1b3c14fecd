//! Each value of the chart reaches its object, and values that an earlier chart stored still work.

use std::path::PathBuf;
use std::process::Command;

use kquota_testkit::{ControlPlane, InTree, repository};
use serde_json::{Value, json};

use crate::chart::of_kind;
use crate::read_with_kubectl;

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/kquota-system/deployments/kquota";

/// A copy of the chart whose defaults are those of the first release.
fn chart_with_first_defaults(plane: &ControlPlane) -> PathBuf {
    let chart = plane.folder().join("chart");
    let mut copy = Command::new("cp");
    copy.arg("-r").arg(repository().join("charts/kquota"));
    assert!(copy.arg(&chart).status().unwrap().success());
    let defaults = repository().join("tests/stored/6f51143/values.yaml");
    std::fs::copy(defaults, chart.join("values.yaml")).unwrap();
    chart
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn the_released_values_can_be_reused_and_each_further_one_reaches_its_object() {
    let plane = ControlPlane::start(InTree::On).await;
    let client = &plane.client;
    let earlier = chart_with_first_defaults(&plane);
    let install = format!("install kquota {} -n kquota-system", earlier.display());
    plane
        .try_helm(&format!("{install} --create-namespace"))
        .unwrap();
    let upgrade = "upgrade kquota charts/kquota -n kquota-system --reuse-values";
    let notes = plane.try_helm(upgrade).unwrap();
    assert!(notes.contains("kquota crds | kubectl apply"), "{notes}");
    let pod = client.get(DEPLOYMENT).await["spec"]["template"]["spec"].take();
    assert_eq!(
        pod["securityContext"],
        json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}})
    );
    assert_eq!(pod["containers"][0]["ports"][0]["containerPort"], 8443);
    assert_eq!(pod["priorityClassName"], "system-cluster-critical");

    let digest = format!("sha256:{}", "a".repeat(64));
    let term = json!({"topologyKey": "rack", "labelSelector": {}});
    let affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let spread =
        json!([{"topologyKey": "rack", "maxSkew": 2, "whenUnsatisfiable": "ScheduleAnyway"}]);
    let values = json!({
        "image": {"digest": digest, "pullPolicy": "Always"},
        "extraEnv": [{"name": "KQUOTA_WORKERS", "value": "2"}],
        "hostNetwork": true, "webhookPort": 9443, "opsPort": 9080,
        "affinity": affinity, "topologySpreadConstraints": spread,
        "priorityClassName": "platform",
        "podSecurityContext": {"runAsUser": 1234},
        "securityContext": {"readOnlyRootFilesystem": false},
        "commonLabels": {"owner": "platform"},
        "podLabels": {"tier": "1", "app.kubernetes.io/name": "other"},
        "podAnnotations": {"note": "a: \"b\" {{ c }}"},
        "deploymentAnnotations": {"note": "d"}, "serviceAnnotations": {"note": "s"},
        "dashboard": {"enabled": true},
    });
    let file = crate::file(&plane, "values.json", &[values]);
    plane.try_helm(&format!("{upgrade} -f {file}")).unwrap();

    let stored = client.get(DEPLOYMENT).await;
    let template = &stored["spec"]["template"];
    let container = &template["spec"]["containers"][0];
    let service = client
        .get("/api/v1/namespaces/kquota-system/services/kquota")
        .await;
    let labels = json!({"app.kubernetes.io/name": "kquota", "owner": "platform", "tier": "1"});
    let confined = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": false});
    for (got, want) in [
        (&stored["metadata"]["annotations"]["note"], json!("d")),
        (
            &stored["spec"]["strategy"]["rollingUpdate"]["maxSurge"],
            json!(0),
        ),
        (&template["metadata"]["labels"], labels),
        (
            &template["metadata"]["annotations"]["note"],
            json!("a: \"b\" {{ c }}"),
        ),
        (&template["spec"]["hostNetwork"], json!(true)),
        (&template["spec"]["affinity"], affinity),
        (&template["spec"]["topologySpreadConstraints"], spread),
        (&template["spec"]["priorityClassName"], json!("platform")),
        (
            &template["spec"]["securityContext"]["runAsUser"],
            json!(1234),
        ),
        (
            &template["spec"]["securityContext"]["runAsNonRoot"],
            json!(true),
        ),
        (&container["securityContext"], confined),
        (&container["image"], json!(format!("kquota@{digest}"))),
        (&container["imagePullPolicy"], json!("Always")),
        (&container["env"][0]["name"], json!("KQUOTA_WORKERS")),
        (&container["ports"][1]["containerPort"], json!(9080)),
        (&service["metadata"]["annotations"]["note"], json!("s")),
    ] {
        assert_eq!(*got, want);
    }

    let manifest = plane
        .try_helm("get manifest kquota -n kquota-system")
        .unwrap();
    std::fs::write(&file, manifest).unwrap();
    let objects = read_with_kubectl(file.as_ref());
    for object in &objects {
        assert_eq!(
            object["metadata"]["labels"]["owner"], "platform",
            "{object}"
        );
    }
    let dashboard = of_kind(&objects, "ConfigMap")["data"]["kquota.json"].as_str();
    let dashboard: Value = serde_json::from_str(dashboard.unwrap()).unwrap();
    assert_eq!(dashboard["uid"], "kquota");
}
