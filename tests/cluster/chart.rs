//! What the Helm chart renders.

use kquota_testkit::{output_or_errors, tool};
use serde_json::{Value, json};

use crate::read_with_kubectl;

const TEMPLATE: &str =
    "template kquota charts/kquota --namespace kquota-system --include-crds --kube-version 1.34.0";

/// The objects that a program prints, or its errors.
fn printed(program: &str, arguments: &str) -> Result<Vec<Value>, String> {
    let output = tool(program).args(arguments.split(' ')).output().unwrap();
    let text = output_or_errors(output)?;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut objects = read_with_kubectl(file.path());
    // Helm makes the namespace itself, with --create-namespace.
    objects.retain(|object| object["kind"] != "Namespace");
    objects.sort_by_key(Value::to_string);
    Ok(objects)
}

fn rendered(values: &str) -> Result<Vec<Value>, String> {
    printed("helm", &format!("{TEMPLATE} --set {values}"))
}

pub(crate) fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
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

    let with_options = rendered("resourceQuotas=true,serviceMonitor.enabled=true,prometheusRule.enabled=true,namespaceMetrics=true,tls.secretName=own,tls.clientCAConfigMap=ca,count[0].apiGroups={apps},count[0].resources={deployments},imagePullSecrets[0].name=registry,exemptNamespaces={calico-system},networkPolicy.enabled=true,networkPolicy.apiServerCIDRs={192.0.2.0/28}").unwrap();
    for name in [
        "network-policy",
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
fn the_metrics_can_be_scraped_with_the_token_of_a_secret_or_with_none() {
    let secret = "serviceMonitor.enabled=true,serviceMonitor.authorization.credentials.name=s";
    let objects = rendered(secret).unwrap();
    let endpoint = &of_kind(&objects, "ServiceMonitor")["spec"]["endpoints"][0];
    assert_eq!(endpoint["authorization"]["credentials"]["name"], "s");
    assert_eq!(endpoint["bearerTokenFile"], Value::Null);

    let objects = rendered("insecureMetrics=true,serviceMonitor.enabled=true").unwrap();
    let deployment = of_kind(&objects, "Deployment").to_string();
    assert!(deployment.contains("--insecure-metrics"));
    assert_eq!(
        of_kind(&objects, "ServiceMonitor")["spec"]["endpoints"],
        json!([{"port": "ops", "interval": "30s"}])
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
        ("networkPolicy.enabled=true", "apiServerCIDRs must list"),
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
