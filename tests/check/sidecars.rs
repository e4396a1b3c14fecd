//! What service meshes add to pods.

use serde_json::json;

use crate::{check, deployment, quota, with_rules};

/// One pod of 1 CPU. Each argument holds fields of a `metadata`.
fn meshed(namespace: &str, pod: &str) -> String {
    let namespace = format!(
        "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: default, {namespace}}}}}\n"
    );
    quota("cpu: 9")
        + &namespace
        + &deployment("1", "").replace("{labels: {app: web}}", &format!("{{{pod}}}"))
}

const ISTIO: &str = "labels: {istio-injection: enabled}";
const LINKERD: &str =
    "annotations: {linkerd.io/inject: enabled, config.linkerd.io/proxy-cpu-request: 30m}";

#[test]
fn a_sidecar_is_counted_where_its_mesh_would_inject_it() {
    let injected = meshed(ISTIO, "").replace(
        "containers: [",
        "containers: [{name: istio-proxy, resources: {requests: {cpu: 7m}}}, ",
    );
    let cases = [
        (meshed(ISTIO, ""), "1100m"),
        (meshed("labels: {istio.io/rev: stable}", ""), "1100m"),
        (
            meshed("", "labels: {sidecar.istio.io/inject: 'true'}"),
            "1100m",
        ),
        (
            meshed(ISTIO, "annotations: {sidecar.istio.io/proxyCPU: 250m}"),
            "1250m",
        ),
        (
            meshed(ISTIO, "annotations: {sidecar.istio.io/proxyCPULimit: '2'}"),
            "3",
        ),
        (
            meshed(ISTIO, "labels: {sidecar.istio.io/inject: 'false'}"),
            "1",
        ),
        (
            meshed(
                "labels: {istio-injection: disabled}",
                "labels: {sidecar.istio.io/inject: 'true'}",
            ),
            "1",
        ),
        (
            meshed(ISTIO, "").replace("containers:", "hostNetwork: true, containers:"),
            "1",
        ),
        (injected, "1007m"),
        (meshed(LINKERD, ""), "1030m"),
        (
            meshed(
                LINKERD,
                "annotations: {config.linkerd.io/proxy-cpu-request: 40m}",
            ),
            "1040m",
        ),
        (
            meshed(LINKERD, "annotations: {linkerd.io/inject: disabled}"),
            "1",
        ),
    ];
    for (release, want) in cases {
        let result = check(&release, &["--fail-on", "uncounted"]);
        assert_eq!(
            (result.code, &result.json()["quotas"][0]["used"]["cpu"]),
            (0, &json!(want)),
            "{release}"
        );
    }
}

#[test]
fn a_sidecar_of_unknown_size_is_uncounted_until_a_rule_gives_one() {
    let vault = "sidecar: Vault\nmarks: [vault.hashicorp.com/agent-inject]\nthen: {containers: [{name: agent, resources: {requests: {cpu: 20m}}}]}";
    for (release, rule) in [
        (
            meshed("annotations: {linkerd.io/inject: enabled}", ""),
            "{sidecar: Linkerd, values: {requests: {cpu: 20m}}}",
        ),
        (
            meshed(
                "",
                "annotations: {vault.hashicorp.com/agent-inject: 'true'}",
            ),
            vault,
        ),
    ] {
        assert_eq!(
            check(&release, &[]).uncounted(),
            ["Deployment default/web"],
            "{release}"
        );
        let result = with_rules(rule, &release);
        assert_eq!(result.uncounted(), [""; 0]);
        assert_eq!(result.json()["quotas"][0]["used"]["cpu"], "1020m");
        assert_eq!(result.json()["objects"][0]["estimated"], true);
    }
}

#[test]
fn a_size_for_a_sidecar_is_uncounted_while_its_namespace_is_unknown() {
    for key in [
        "sidecar.istio.io/proxyCPU",
        "config.linkerd.io/proxy-cpu-request",
    ] {
        let size = format!("annotations: {{{key}: 500m}}");
        let alone = deployment("1", "").replace("labels: {app: web}", &size);
        assert_eq!(
            check(quota("cpu: 9") + &alone, &[]).uncounted(),
            ["Deployment default/web"],
            "{key}"
        );
        assert_eq!(check(meshed("", &size), &[]).uncounted(), [""; 0], "{key}");
    }
}

#[test]
fn a_pod_that_sizes_its_istio_proxy_patches_the_meshs_values() {
    let with_proxy = |pod: &str, resources: &str| {
        let proxy = format!("containers: [{{name: istio-proxy, resources: {{{resources}}}}}, ");
        let release = meshed(ISTIO, pod).replace("containers: [", &proxy);
        release
            .replace("{cpu: 9}", "{limits.cpu: 9}")
            .replace("{cpu: 1}", "{cpu: 1}, limits: {cpu: 1}")
    };
    let no_init = "annotations: {sidecar.istio.io/interceptionMode: NONE}";
    let gateway = "annotations: {inject.istio.io/templates: gateway}";
    for (pod, resources, want) in [
        ("", "requests: {cpu: 7m}", "3"),
        ("", "limits: {cpu: 200m}", "2"),
        (no_init, "limits: {cpu: 200m}", "1200m"),
        (gateway, "limits: {cpu: 200m}", "1200m"),
    ] {
        let result = check(with_proxy(pod, resources), &[]);
        let used = &result.json()["quotas"][0]["used"]["limits.cpu"];
        assert_eq!((result.code, used), (0, &json!(want)), "{pod} {resources}");
    }
}

#[test]
fn a_mark_makes_the_run_incomplete_only_if_it_asks_for_a_container() {
    for (mark, uncounted) in [
        ("gke-gcsfuse/volumes: 'true'", 1),
        ("gke-gcsfuse/volumes: 'false'", 0),
        ("appmesh.k8s.aws/sidecarInjectorWebhook: enabled", 1),
        ("vault.security.banzaicloud.io/vault-role: app", 1),
        ("admission.datadoghq.com/java-lib.version: v1", 1),
        ("secrets-webhook.security.bank-vaults.io/provider: vault", 1),
        ("ad.datadoghq.com/sidecar.logs: '[]'", 0),
        ("telegraf.influxdata.com/class: app", 1),
        ("vault.hashicorp.com/agent-inject: 'true'", 1),
        ("dapr.io/enabled: 'true'", 1),
        ("cert-manager.io/inject-ca-from: a/b", 0),
        ("service.beta.openshift.io/inject-cabundle: 'true'", 0),
        ("checksum/sidecar-config: abc", 0),
        ("traffic.sidecar.istio.io/excludeOutboundPorts: '53'", 0),
    ] {
        let marks = format!("annotations: {{{mark}}}");
        for release in [meshed(&marks, ""), meshed("", &marks)] {
            assert_eq!(check(release, &[]).uncounted().len(), uncounted, "{mark}");
        }
    }
}

#[test]
fn a_pod_can_opt_out_of_what_its_namespace_asks_for() {
    let mark = |value| format!("labels: {{kuma.io/sidecar-injection: {value}}}");
    for (own, uncounted) in [("enabled", 1), ("disabled", 0)] {
        let result = check(meshed(&mark("enabled"), &mark(own)), &[]);
        assert_eq!(result.uncounted().len(), uncounted, "{own}");
    }
}
