//! An incomplete run fails, so a run is incomplete only where a quota could be affected.

use serde_json::json;

use crate::{check, custom, deployment, kquota, last_line, quota, run, with_metadata, workload};

fn in_namespace(object: &str, namespace: &str) -> String {
    with_metadata(object, &format!("namespace: {namespace}"))
}

fn kafka() -> String {
    custom("kafka.strimzi.io/v1", "Kafka", "")
}

#[test]
fn only_the_kinds_that_are_allowed_may_stay_uncounted() {
    let release = quota("pods: 9") + &kafka() + &workload("DaemonSet", "agent", "1", "");
    let cases: [(&[&str], i32); 8] = [
        (&[], 1),
        (&["--fail-on", "uncounted"], 1),
        (&["--allow-uncounted"], 0),
        (&["--allow-uncounted=Kafka"], 1),
        (&["--allow-uncounted=kafka,DaemonSet"], 0),
        (
            &["--allow-uncounted=Kafka", "--allow-uncounted=DaemonSet"],
            0,
        ),
        (&["--allow-uncounted=Kafka", "--nodes", "3"], 0),
        (&["--allow-uncounted", "--nodes", "10"], 1),
    ];
    for (flags, want) in cases {
        let result = check(&release, flags);
        assert_eq!(
            (result.code, &result.json()["passed"]),
            (want, &json!(want == 0)),
            "{flags:?}"
        );
    }
    let before_a_path = run(kquota().args(["check", "--allow-uncounted", "-"]), &release);
    assert_eq!(before_a_path.code, 0, "{}", before_a_path.stderr);

    let line = last_line(&release, &["--allow-uncounted=Kafka"]);
    let want = "FAIL: incomplete, uncounted: DaemonSet default/agent; give the number of nodes with \
        --nodes; or pass --allow-uncounted=DaemonSet to accept that;";
    assert!(line.starts_with(want), "{line}");
}

#[test]
fn a_workload_that_no_quota_covers_has_not_been_checked() {
    let web = deployment("1", "");
    let in_shop = in_namespace(&quota("pods: 9, secrets: 9"), "shop");
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}}\n";
    let by_label = |app: &str| {
        let spec = format!(
            "namespaceSelector: {{}}, objectSelector: {{matchLabels: {{app: {app}}}}}, hard: {{pods: 9}}"
        );
        custom("kquota.dev/v1alpha1", "ClusterQuota", &spec)
    };
    let cases: [(&str, String, &[&str], i32); 13] = [
        ("no quota", web.clone(), &[], 1),
        (
            "no quota, accepted",
            web.clone(),
            &["--allow-uncounted=ResourceQuota"],
            0,
        ),
        ("-n forgotten", in_shop.clone() + &web, &[], 1),
        ("-n given", in_shop.clone() + &web, &["-n", "shop"], 0),
        (
            "-n forgotten for a Secret",
            in_shop.clone() + secret,
            &[],
            1,
        ),
        (
            "-n mistyped for a Secret",
            in_shop.clone() + secret,
            &["-n", "shpo"],
            1,
        ),
        (
            "-n mistyped for an operator",
            in_shop.clone() + &kafka(),
            &["-n", "shpo"],
            1,
        ),
        (
            "a Secret elsewhere",
            in_shop.clone() + &in_namespace(&web, "shop") + secret,
            &["-n", "other"],
            0,
        ),
        ("-n forgotten for an operator", in_shop + &kafka(), &[], 1),
        ("no quota for an operator", kafka(), &["-n", "shop"], 1),
        ("selected", by_label("web") + &web, &[], 0),
        ("not selected", by_label("wbe") + &web, &[], 1),
        (
            "covered, and not limited",
            quota("services: 1") + &web,
            &[],
            0,
        ),
    ];
    for (case, release, flags, want) in cases {
        assert_eq!(check(release, flags).code, want, "{case}");
    }
    assert_eq!(
        run(kquota().args(["check", "-", "-o", "quota"]), web).code,
        0
    );
}

#[test]
fn what_no_quota_could_charge_leaves_a_run_complete() {
    let agent = workload("DaemonSet", "agent", "1", "");
    let meshed = deployment("1", "").replace("{labels: {", "{labels: {dapr.io/enabled: 'true', ");
    let release = |target: &str| {
        let spec = format!("targetNamespace: {target}");
        in_namespace(
            &custom("helm.toolkit.fluxcd.io/v2", "HelmRelease", &spec),
            "flux-system",
        )
    };
    let stream = custom("image.openshift.io/v1", "ImageStream", "");
    let cases = [
        ("pods: 9", agent.clone(), 1),
        ("requests.storage: 9Gi", agent, 0),
        ("cpu: 9", meshed.clone(), 1),
        ("pods: 9", meshed, 0),
        ("pods: 9", kafka(), 1),
        ("pods: 9", in_namespace(&kafka(), "other"), 0),
        ("count/kafkas.kafka.strimzi.io: 9", kafka(), 0),
        ("pods: 9", release("default"), 1),
        ("pods: 9", release("other"), 0),
        ("pods: 9", release("'${NS}'"), 1),
        (
            "pods: 9",
            release("''").replace("flux-system", "default"),
            1,
        ),
        ("openshift.io/imagestreams: 1", stream.clone(), 1),
        ("pods: 9", stream, 0),
        (
            "pods: 9",
            custom("operators.coreos.com/v1", "OperatorGroup", ""),
            0,
        ),
        (
            "pods: 9",
            custom("tekton.dev/v1", "Task", "steps: [{image: a}]"),
            0,
        ),
        ("pods: 9", custom("tekton.dev/v1", "TaskRun", ""), 1),
        ("pods: 9", custom("user.openshift.io/v1", "Group", ""), 0),
        (
            "pods: 9",
            custom("cilium.io/v1alpha1", "CiliumConfig", ""),
            1,
        ),
        (
            "pods: 9",
            custom("resource.k8s.io/v1alpha3", "SomethingNew", ""),
            0,
        ),
    ];
    for (hard, object, uncounted) in cases {
        let covered = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}\n";
        let result = check(quota(hard) + covered + &object, &[]);
        assert_eq!(result.uncounted().len(), uncounted, "{hard} with {object}");
        assert_eq!(result.findings("UnknownResource"), [""; 0], "{hard}");
    }
}

#[test]
fn what_stands_for_other_manifests_names_the_command_that_renders_them() {
    for (version, kind, command) in [
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helm template"),
        (
            "kustomize.toolkit.fluxcd.io/v1",
            "Kustomization",
            "flux build kustomization",
        ),
        (
            "argoproj.io/v1alpha1",
            "Application",
            "argocd app manifests",
        ),
        (
            "operators.coreos.com/v1alpha1",
            "Subscription",
            "opm render",
        ),
    ] {
        let line = last_line(&(quota("pods: 9") + &custom(version, kind, "")), &[]);
        assert!(line.starts_with("FAIL") && line.contains(command), "{line}");
    }
}

#[test]
fn a_default_class_must_be_known_where_a_quota_depends_on_it() {
    let on_fast = quota("fast.storageclass.storage.k8s.io/requests.storage: 1Gi");
    let claim = |fields: &str| {
        format!(
            "{{metadata: {{name: data}}, spec: {{{fields} resources: {{requests: {{storage: 5Gi}}}}}}}}"
        )
    };
    let db = |fields| {
        workload(
            "StatefulSet",
            "db",
            "1",
            &format!("volumeClaimTemplates: [{}],", claim(fields)),
        )
    };
    let storage_class = |name: &str, is_default: bool| {
        let mark = format!("{{storageclass.kubernetes.io/is-default-class: '{is_default}'}}");
        format!(
            "---\n{{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {{name: {name}, annotations: {mark}}}}}\n"
        )
    };
    let scoped = |term: &str| {
        let scope =
            format!("scopeSelector: {{matchExpressions: [{{scopeName: PriorityClass, {term}}}]}}");
        quota("pods: 0").replace("spec: {", &format!("spec: {{{scope}, "))
    };
    let on_high = scoped("operator: In, values: [high]");
    let priority_class = |name: &str, is_default: bool| {
        format!(
            "---\n{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: {name}}}, value: 1, globalDefault: {is_default}}}\n"
        )
    };
    let web = deployment("1", "");
    let low = web.replace("containers:", "priorityClassName: low, containers:")
        + &priority_class("low", false);
    let cases = [
        (on_fast.clone() + &db(""), (1, 1)),
        (on_fast.clone() + &db("storageClassName: slow,"), (0, 0)),
        (on_fast.clone() + &db("storageClassName: '',"), (0, 0)),
        (on_fast.clone() + &db("storageClassName: '${C}',"), (1, 1)),
        (
            on_fast.clone() + &db("") + &storage_class("slow", true),
            (0, 0),
        ),
        (
            on_fast.clone() + &db("") + &storage_class("fast", false),
            (0, 0),
        ),
        (on_fast + &db("") + &storage_class("fast", true), (1, 0)),
        (quota("requests.storage: 9Gi") + &db(""), (0, 0)),
        (on_high.clone() + &web, (1, 1)),
        (on_high.clone() + &low, (0, 0)),
        (
            on_high.clone() + &web + &priority_class("low", true),
            (0, 0),
        ),
        (
            on_high.clone() + &web + &priority_class("high", false),
            (0, 0),
        ),
        (on_high + &web + &priority_class("high", true), (1, 0)),
        (scoped("operator: Exists") + &web, (1, 1)),
        (
            scoped("operator: In, values: [system-node-critical]") + &web,
            (0, 0),
        ),
    ];
    for (release, want) in cases {
        let result = check(&release, &[]);
        assert_eq!((result.code, result.uncounted().len()), want, "{release}");
    }
}

#[test]
fn a_certificate_needs_room_for_what_issues_it() {
    let certificate = custom(
        "cert-manager.io/v1",
        "Certificate",
        "secretName: tls, issuerRef: {name: main}",
    );
    let issuer = |spec| custom("cert-manager.io/v1", "Issuer", spec);
    let solving = |solver: &str| {
        custom(
            "cert-manager.io/v1",
            "Issuer",
            &format!("acme: {{solvers: [{{{solver}: {{}}}}]}}"),
        )
    };
    let ingress = custom(
        "networking.k8s.io/v1",
        "Ingress",
        "tls: [{secretName: tls}]",
    );
    let ingress = with_metadata(
        &ingress,
        "annotations: {cert-manager.io/cluster-issuer: main}",
    );
    let without_node_port =
        issuer("acme: {solvers: [{http01: {ingress: {serviceType: ClusterIP}}}]}");
    let cluster_issuer = custom(
        "cert-manager.io/v1",
        "ClusterIssuer",
        "ca: {secretName: ca}",
    );
    let cases = [
        (
            "pods: 1, services.nodeports: 1, secrets: 2",
            certificate.clone(),
            0,
        ),
        ("pods: 0", certificate.clone(), 1),
        (
            "secrets: 1",
            certificate.clone() + &issuer("selfSigned: {}"),
            1,
        ),
        (
            "services.nodeports: 0",
            certificate.clone() + &solving("http01"),
            1,
        ),
        (
            "services.nodeports: 0",
            certificate.clone() + &solving("dns01"),
            0,
        ),
        (
            "pods: 0",
            certificate.clone() + &issuer("selfSigned: {}"),
            0,
        ),
        (
            "services.nodeports: 0",
            certificate.clone() + &without_node_port,
            0,
        ),
        ("pods: 0", certificate + &without_node_port, 1),
        ("pods: 0", ingress.clone(), 1),
        ("pods: 0", ingress.clone() + &cluster_issuer, 0),
        ("secrets: 0", ingress + &cluster_issuer, 1),
    ];
    for (hard, release, want) in cases {
        assert_eq!(
            check(quota(hard) + &release, &[]).code,
            want,
            "{hard} with {release}"
        );
    }
}

#[test]
fn a_namespace_that_cannot_exist_is_bad_input() {
    let web = deployment("1", "");
    let too_long = "a".repeat(64);
    for name in ["SHOP", "my_shop", "shop.eu", "-shop", &too_long] {
        let namespace =
            format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}\n");
        let runs = [
            check(in_namespace(&web, name), &[]),
            check(namespace, &[]),
            check(&web, &[&format!("--namespace={name}")]),
        ];
        assert_eq!(runs.map(|run| run.code), [2; 3], "{name}");
    }
}

#[test]
fn a_quota_that_only_reports_says_what_deny_would_do() {
    let bare = workload("Deployment", "bare", "1", "").replace("requests: {cpu: 1}", "");
    for mode in ["Audit", "Warn"] {
        let spec = format!("namespaceSelector: {{}}, enforcement: {mode}, hard: {{cpu: 1}}");
        let budget = custom("kquota.dev/v1alpha1", "ClusterQuota", &spec);
        let result = check(
            budget.clone() + &bare + &deployment("1", ""),
            &["--fail-on", "stuck"],
        );
        let found = [
            result.findings("PodsRefused"),
            result.findings("RolloutStuck"),
        ]
        .concat();
        assert!(
            result.code == 0
                && found[0]
                    .starts_with("Deployment default/bare: under Deny, every pod would be refused")
                && found[1].starts_with(
                    "Deployment default/web: under Deny, its next rollout would be stuck"
                ),
            "{found:?}"
        );
        let line = last_line(&(budget + &deployment("12", "")), &[]);
        assert!(
            line.ends_with("found: ClusterQuota main is short of cpu by 11"),
            "{line}"
        );
    }
}
