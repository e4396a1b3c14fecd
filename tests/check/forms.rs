//! Files as people really have them.

use serde_json::{Value, json};

use crate::{check, kquota, run};

pub(crate) const QUOTA: &str = "apiVersion: v1
kind: ResourceQuota
metadata:
  name: q
spec:
  hard:
    pods: \"20\"
    requests.cpu: \"10\"
    requests.memory: 8Gi
";

pub(crate) const WEB: &str = "apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 8
  template:
    spec:
      containers:
        - name: app
          resources:
            requests:
              cpu: 500m
              memory: 64Mi
";

fn as_json() -> [Value; 2] {
    let container =
        json!({"name": "app", "resources": {"requests": {"cpu": "500m", "memory": "64Mi"}}});
    let hard = json!({"pods": "20", "requests.cpu": "10", "requests.memory": "8Gi"});
    [
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": 8, "template": {"spec": {"containers": [container]}}}}),
    ]
}

fn item(document: &str) -> String {
    format!("- {}\n", document.trim_end().replace('\n', "\n  "))
}

#[test]
fn every_form_of_one_release_gives_the_same_result() {
    let clean = format!("{QUOTA}---\n{WEB}");
    let edit = |from: &str, to: &str| {
        assert!(clean.contains(from), "{from}");
        clean.replace(from, to).into_bytes()
    };
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{}", clean.replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(bytes)
            .collect()
    };
    let [quota, web] = as_json();
    let owned = |version: &str, kind: &str, owner: &str, rest: &str| {
        format!(
            "- {{apiVersion: {version}, kind: {kind}, metadata: {{name: web-7d, labels: {{pod-template-hash: 7d}}, ownerReferences: [{{{owner}, controller: true}}]}}, {rest}}}\n"
        )
    };
    let pod = "spec: {containers: [{name: app}]}";
    let children = owned(
        "apps/v1",
        "ReplicaSet",
        "kind: Deployment, name: web",
        &format!("spec: {{replicas: 8, template: {{{pod}}}}}"),
    ) + &owned(
        "v1",
        "Pod",
        "kind: ReplicaSet, name: web-7d",
        &format!("{pod}, status: {{phase: Running}}"),
    );
    let exported = WEB.replace(
        "  name: web\n",
        "  name: web\n  uid: 1f\n  creationTimestamp: null\n",
    ) + "status:\n  replicas: 8\n";
    let forms: Vec<(&str, Vec<u8>)> = vec![
        ("helm template", format!("---\n# Source: a/quota.yaml\n{QUOTA}---\n# Source: a/off.yaml\n\n---\n# Source: a/web.yaml\n{WEB}").into()),
        ("kustomize build", format!("{WEB}---\n{QUOTA}").into()),
        ("kubectl get -o yaml", format!("apiVersion: v1\nitems:\n{}{}{children}kind: List\nmetadata:\n  resourceVersion: \"\"\n", item(QUOTA), item(&exported)).into()),
        ("kubectl get -o json", format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": [quota, web]})).into()),
        ("typed list", format!("{QUOTA}---\n{}", json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [{"metadata": web["metadata"], "spec": web["spec"]}]})).into()),
        ("concatenated JSON", format!("{quota}{web}\n").into()),
        ("tab-indented JSON", format!("{quota:#}\n{web:#}").replace("  ", "\t").into()),
        ("JSON between markers", format!("---\n{quota:#}\n---\n{web:#}\n").into()),
        ("CRLF", edit("\n", "\r\n")),
        ("BOM", format!("\u{feff}{clean}").into()),
        ("files with BOMs, joined", format!("\u{feff}---\n{QUOTA}\u{feff}---\n{WEB}").into()),
        ("UTF-16 LE", utf16(u16::to_le_bytes)),
        ("UTF-16 BE", utf16(u16::to_be_bytes)),
        ("Latin-1 comment", [b"# caf\xe9\n", clean.as_bytes()].concat()),
        ("comment-only documents", format!("# a\n---\n# b\n---\n---\n{clean}---\n# c").into()),
        ("comment on a marker", edit("---\n", "--- # web\n")),
        ("end markers and a directive", format!("%YAML 1.1\n---\n{QUOTA}...\n---\n{WEB}...\n").into()),
        ("no final newline", clean.trim_end().into()),
        ("anchors and merge keys", edit("            requests:\n              cpu: 500m\n", "            limits: &small {cpu: 500m, memory: 1Gi}\n            requests:\n              <<: *small\n")),
        ("bare numbers", clean.replace("500m", "0.5").replace("64Mi", "67108864").replace("\"10\"", "1e1").into()),
        ("YAML 1.1 octal", edit("replicas: 8", "replicas: 010")),
        ("YAML 1.1 booleans", edit("replicas: 8", "replicas: 8\n  paused: no")),
        ("YAML 1.1 underscores", edit("64Mi", "67_108_864")),
        ("quoted YAML 1.1 words", edit("  name: web\n", "  name: web\n  labels: {a: 'yes', b: \"010\", c: !!str on}\n")),
        ("null fields", edit("    spec:\n", "    metadata:\n      annotations:\n    spec:\n      volumes:\n      resources:\n")),
        ("empty fields", edit("  template:\n    spec:\n", "  strategy:\n    rollingUpdate:\n  template:\n    spec:\n      volumes: []\n")),
        ("mixed namespaces", edit("  name: web\n", "  name: web\n  namespace: default\n")),
        ("given twice", format!("{clean}---\n{WEB}---\n{QUOTA}").into()),
        ("given twice, changed", format!("{}---\n{WEB}", clean.replace("500m", "1")).into()),
    ];
    for (form, bytes) in forms {
        let result = check(bytes, &["--strict"]);
        assert_eq!((result.code, result.stderr.as_str()), (0, ""), "{form}");
        let used: kquota_evaluators::ResourceList =
            serde_json::from_value(result.json()["quotas"][0]["used"].clone()).unwrap();
        assert_eq!(
            used,
            serde_json::from_value(
                json!({"pods": "8", "requests.cpu": "4", "requests.memory": "512Mi"})
            )
            .unwrap(),
            "{form}"
        );
    }
}

#[test]
fn a_folder_may_hold_files_that_are_no_manifests() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("apps")).unwrap();
    let strangers = [
        ("kustomization.yaml", "resources: [quota.yml]\n"),
        ("Chart.yaml", "apiVersion: v2\nname: shop\n"),
        ("values.yaml", "replicas: 3\n"),
        ("package.json", "{\"name\": \"shop\"}"),
        ("README.md", "# Shop\n"),
    ];
    for (name, text) in [("quota.yml", QUOTA), ("apps/WEB.YAML", WEB)]
        .iter()
        .chain(&strangers)
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let result = run(
        kquota()
            .args(["check", "-o", "json", "--strict", "-f"])
            .arg(folder.path()),
        "",
    );
    assert_eq!(
        (result.code, &result.json()["quotas"][0]["used"]["pods"]),
        (0, &json!("8"))
    );
    for (name, _) in strangers {
        assert!(
            result.stderr.contains(&format!("{name}:1: skipped")),
            "{name}: {}",
            result.stderr
        );
    }
}
