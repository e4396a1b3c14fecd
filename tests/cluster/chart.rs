//! The Helm chart.

use kquota_testkit::{ControlPlane, InTree, released, tool};
use serde_json::{Value, json};

use crate::read_with_kubectl;

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/kquota-system/deployments/kquota";
const TEMPLATE: &str =
    "template kquota charts/kquota --namespace kquota-system --include-crds --kube-version 1.34.0";

/// The objects that a program prints, or its errors.
fn printed(program: &str, arguments: &str) -> Result<Vec<Value>, String> {
    let output = tool(program).args(arguments.split(' ')).output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, output.stdout).unwrap();
    let mut objects = read_with_kubectl(file.path());
    // Helm makes the namespace itself, with --create-namespace.
    objects.retain(|object| object["kind"] != "Namespace");
    objects.sort_by_key(Value::to_string);
    Ok(objects)
}

fn rendered(values: &str) -> Result<Vec<Value>, String> {
    printed("helm", &format!("{TEMPLATE} --set {values}"))
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind);
    found.unwrap_or(&Value::Null)
}

#[test]
fn the_chart_installs_what_the_kustomization_does() {
    let kustomized = printed("kubectl", "kustomize manifests").unwrap();
    assert!(kustomized.len() > 15);
    assert_eq!(printed("helm", TEMPLATE).unwrap(), kustomized);
    let is_kept_from_aks = |object: &&Value| {
        object["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true"
    };
    assert_eq!(kustomized.iter().filter(is_kept_from_aks).count(), 2);

    let with_options = rendered("resourceQuotas=true,serviceMonitor.enabled=true,prometheusRule.enabled=true,namespaceMetrics=true,tls.secretName=own,tls.clientCAConfigMap=ca,count[0].apiGroups={apps},count[0].resources={deployments},imagePullSecrets[0].name=registry,exemptNamespaces={calico-system}").unwrap();
    for name in [
        "resource-quotas",
        "service-monitor",
        "alerts",
        "resource-hours",
    ] {
        let optional = read_with_kubectl(format!("manifests/optional/{name}.yaml").as_ref());
        let is_in_chart = |object| with_options.contains(object);
        assert!(optional.iter().all(is_in_chart), "{name}");
    }
    let text = json!(with_options).to_string();
    for part in [
        "--resource-quotas",
        "--namespace-metrics",
        "--exempt-namespace=calico-system",
        "--client-ca=/tls/client-ca.crt",
        r#""secret":{"name":"own"}"#,
        r#"["deployments"]"#,
        r#""imagePullSecrets":[{"name":"registry"}]"#,
    ] {
        assert!(text.contains(part), "{part}");
    }

    let service = of_kind(&with_options, "Service");
    let monitor = &of_kind(&with_options, "ServiceMonitor")["spec"];
    assert_eq!(
        monitor["selector"]["matchLabels"],
        service["metadata"]["labels"]
    );
    assert_eq!(
        monitor["endpoints"][0]["port"],
        service["spec"]["ports"][1]["name"]
    );
}

#[test]
fn a_mistake_in_the_values_is_refused_by_name() {
    for (values, words) in [
        ("replica=3", "'replica' not allowed"),
        ("serviceMonitor.enable=true", "'enable' not allowed"),
        ("replicas=two", "/replicas"),
        ("podLabels.tier=1", "/podLabels/tier"),
        ("exemptNamespaces={Calico}", "/exemptNamespaces/0"),
        ("image.repository=host:5000/kquota:1", "must have no tag"),
        ("webhookPort=443", "/webhookPort"),
        ("webhookPort=8080", "must differ"),
        ("hostNetwork=true,webhookPort=10250", "is the kubelet's"),
    ] {
        let error = rendered(values).unwrap_err();
        assert!(error.contains(words), "{values}: {error}");
    }
}

#[test]
fn digits_in_a_tag_or_a_namespace_stay_as_they_are() {
    let image = r#"image={"repository":"host:5000/kquota","tag":20261230}"#;
    let values = format!("--set-json {image},exemptNamespaces=[12345678]");
    let objects = printed("helm", &format!("{TEMPLATE} {values}")).unwrap();
    let container = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "host:5000/kquota:20261230");
    let arguments = container["args"].as_array().unwrap();
    assert!(arguments.contains(&json!("--exempt-namespace=12345678")));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_released_values_can_be_reused_and_each_further_one_reaches_its_object() {
    let plane = ControlPlane::start(InTree::On).await;
    let client = &plane.client;
    let earlier = released().join("charts/kquota");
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
        "priorityClassName": "system-cluster-critical",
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
        (
            &template["spec"]["priorityClassName"],
            json!("system-cluster-critical"),
        ),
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
    let classes = plane.kubectl("get priorityclasses -o name");
    assert!(!classes.contains("kquota"), "{classes}");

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
