//! Files as people really have them.

use std::process::Command;

use serde_json::{Value, json};

use crate::{check, kquota, quota, run};

const QUOTA: &str = "apiVersion: v1
kind: ResourceQuota
metadata:
  name: q
spec:
  hard:
    pods: \"20\"
    requests.cpu: \"10\"
    requests.memory: 8Gi
";

const WEB: &str = "apiVersion: apps/v1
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
    let container = json!({"name": "app", "resources": {"requests": {"cpu": "500m", "memory": "64Mi"}}});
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
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).encode_utf16().flat_map(bytes).collect()
    };
    let [quota, web] = as_json();
    let owned = |version: &str, kind: &str, owner: &str, rest: &str| {
        format!(
            "- {{apiVersion: {version}, kind: {kind}, metadata: {{name: web-7d, labels: {{pod-template-hash: 7d}}, ownerReferences: [{{{owner}, controller: true}}]}}, {rest}}}\n"
        )
    };
    let pod = "spec: {containers: [{name: app}]}";
    let children =
        owned(
            "apps/v1",
            "ReplicaSet",
            "kind: Deployment, name: web",
            &format!("spec: {{replicas: 8, template: {{{pod}}}}}"),
        ) + &owned("v1", "Pod", "kind: ReplicaSet, name: web-7d", &format!("{pod}, status: {{phase: Running}}"));
    let exported = WEB.replace("  name: web\n", "  name: web\n  uid: 1f\n  creationTimestamp: null\n")
        + "status:\n  replicas: 8\n";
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
            serde_json::from_value(json!({"pods": "8", "requests.cpu": "4", "requests.memory": "512Mi"})).unwrap(),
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
    for (name, text) in [("quota.yml", QUOTA), ("apps/WEB.YAML", WEB)].iter().chain(&strangers) {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let result = run(kquota().args(["check", "-o", "json", "--strict", "-f"]).arg(folder.path()), "");
    assert_eq!((result.code, &result.json()["quotas"][0]["used"]["pods"]), (0, &json!("8")));
    for (name, _) in strangers {
        assert!(result.stderr.contains(&format!("{name}:1: skipped")), "{name}: {}", result.stderr);
    }
}

#[test]
fn every_bad_file_is_reported_in_one_run_with_its_line_and_cure() {
    let cases = [
        (
            WEB.replace("64Mi", "2GB"),
            ":14: spec.template.spec.containers[0].resources.requests.memory: \"2GB\" is not a quantity; use a form like 2G",
        ),
        (
            format!("{QUOTA}---\n{}", WEB.replace("kind: Deployment", "kind: deployment")),
            ":12: kind: \"deployment\" is not a kind; kinds are case-sensitive, so use Deployment",
        ),
        (WEB.replace("kind: Deployment\n", ""), ":1: kind: missing"),
        (WEB.replace("apiVersion: apps/v1\n", ""), ":1: apiVersion: missing; add `apiVersion: apps/v1`"),
        (
            WEB.replace("apps/v1", "extensions/v1beta1"),
            ":1: apiVersion: \"extensions/v1beta1\" has no kind Deployment; use apps/v1",
        ),
        (WEB.replace("  name: web\n", ""), ":3: metadata.name: missing"),
        (WEB.replace("8", "{{ .Values.replicas }}"), ":6: an unrendered {{ }} template"),
        (WEB.replace("web", "{{ .Release.Name }}-web"), ":4: an unrendered {{ }} template"),
        (WEB.replace("web", "web-{{ .Values.colour }}"), ":4: metadata.name: an unrendered {{ }} template"),
        (format!("{{{{- if .Values.web }}}}\n{WEB}{{{{- end }}}}\n"), ":1: an unrendered {{ }} template"),
        (WEB.replace("  replicas", "\treplicas"), ":6: a tab in the indentation"),
        (WEB.replace("kind: ", "kind:\u{a0}"), ":2: a no-break space"),
        (format!("```yaml\n{WEB}```\n"), ":1: a Markdown code fence"),
        (format!("{QUOTA}{WEB}"), ":11: kind: given twice; put a line of ---"),
        (WEB.replace("8", "\"8\""), ":6: spec.replicas: invalid type: string \"8\", expected a whole number"),
        (WEB.replace("8", "-1"), ":6: spec.replicas: must be greater than or equal to 0"),
        (
            WEB.replace("  name: web\n", "  name: web\n  labels:\n    app.kubernetes.io/on: yes\n"),
            ":6: metadata.labels.app.kubernetes.io/on: invalid type: boolean `true`, expected a string; put it in quotes",
        ),
        (format!("{QUOTA}  scopes: [Terminal]\n"), ":10: spec.scopes[0]: \"Terminal\" is not a scope"),
        ("{\n \"kind\": \"Pod\",\n \"spec\": [}\n".into(), ":3: invalid JSON"),
        ("replicas: 3\n".into(), ":1: this document is not a Kubernetes object"),
    ];
    let (folder, mut command) = (tempfile::tempdir().unwrap(), kquota());
    command.current_dir(&folder).args(["check", "absent.yaml"]);
    for (index, (text, _)) in cases.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{index}.yaml")), text).unwrap();
        command.arg(format!("{index}.yaml"));
    }
    let result = run(&mut command, "");
    assert_eq!((result.code, result.stdout.as_str()), (2, ""));
    assert!(result.stderr.contains("error: absent.yaml: No such file"));
    for (index, (_, want)) in cases.iter().enumerate() {
        assert!(result.stderr.contains(&format!("error: {index}.yaml{want}")), "{index}.yaml{want}\n{}", result.stderr);
    }
}

#[test]
fn input_without_objects_is_an_error() {
    for input in ["", "# nothing\n---\n", "{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": []}"] {
        let result = check(input, &[]);
        assert!(
            result.code == 2 && result.stderr.contains("no Kubernetes objects in <stdin>"),
            "{input}: {}",
            result.stderr
        );
    }
}

#[test]
fn an_empty_pipe_does_not_pass_because_a_quota_is_named_beside_it() {
    let result = check("", &["manifests/examples/quota.yaml"]);
    assert!(result.code == 2 && result.stderr.contains("<stdin>, which is empty"), "{}", result.stderr);
}

#[test]
fn what_is_legal_but_surely_wrong_is_a_warning_and_with_strict_an_error() {
    let cases = [
        (
            WEB.replace("64Mi", "512m"),
            "<stdin>:14: spec.template.spec.containers[0].resources.requests.memory: \"512m\" is in thousandths of a byte; you probably mean 512Mi",
        ),
        (
            WEB.replace("requests:", "limit:"),
            "<stdin>:12: spec.template.spec.containers[0].resources.limit: unknown field",
        ),
        (WEB.replace(" 500m", ""), "<stdin>:13: spec.template.spec.containers[0].resources.requests.cpu: has no value"),
        (WEB.replace("  replicas: 8\n", "  replicas: 8\n  replicas: 2\n"), "<stdin>:7: replicas: given twice"),
    ];
    for (input, want) in cases {
        for (flags, code, severity) in [(&[][..], 0, "warning"), (&["--strict"], 2, "error")] {
            let result = check(input.clone() + &quota("pods: 99"), flags);
            assert!(
                result.code == code && result.stderr.contains(&format!("{severity}: {want}")),
                "{want}\n{}",
                result.stderr
            );
        }
    }
}

/// The limits on memory and CPU time stop a regression from taking the machine with it.
#[test]
fn input_past_a_limit_is_refused() {
    let bomb: String = (1..=60).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    let cases = [
        ("[".repeat(1_000_000), "nested more than 100 levels"),
        ("[\"]\",".repeat(300_000), "nested more than 100 levels"),
        ("{\"a\":".repeat(300_000), "nested more than 100 levels"),
        ("- ".repeat(200_000), "nested more than 100 levels"),
        (format!("a0: &a0 x\n{bomb}"), "aliases expand this document"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(100_000)), "aliases expand this document"),
        ("a: &a [*a]".into(), "nested more than 100 levels"),
        (format!("a: {}", "x".repeat(33 << 20)), "larger than 32 MiB"),
    ];
    let capped = |path: &str, input: &str| {
        let script = "ulimit -v 1048576 2>/dev/null; ulimit -t 60; exec \"$0\" check \"$1\"";
        run(
            Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_kquota"), path]).env("RAYON_NUM_THREADS", "2"),
            input,
        )
    };
    for (input, want) in cases {
        let result = capped("-", &input);
        assert!(result.code == 2 && result.stderr.contains(want), "{}: {}", &input[..10], result.stderr);
    }
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(4 << 30).unwrap();
    assert!(capped(huge.path().to_str().unwrap(), "").stderr.contains("larger than 256 MiB"));
}

#[test]
fn no_damage_to_a_file_causes_a_crash() {
    let (mut rng, folder) = (fastrand::Rng::with_seed(5), tempfile::tempdir().unwrap());
    let pieces = [
        "",
        "null",
        "[]",
        "{}",
        "-1",
        "1e99",
        "&a ",
        "*a",
        "<<: ",
        "\u{e9}",
        "\n",
        ": ",
        "- ",
        "\"",
        "!x ",
        "~",
        "99999999999",
    ];
    let corpus = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance")).unwrap();
    let mut corpus: Vec<_> =
        corpus.map(|entry| entry.unwrap().path()).filter(|path| path.extension().unwrap() == "yaml").collect();
    corpus.sort();
    let mut codes = [0; 3];
    for round in 0..400 {
        let text = std::fs::read_to_string(rng.choice(&corpus).unwrap()).unwrap();
        let mut words: Vec<_> = text.split(' ').collect();
        let damaged = rng.usize(..words.len());
        let newline = words[damaged].contains('\n').then(|| &words[damaged][words[damaged].find('\n').unwrap()..]);
        let replacement = format!("{}{}", rng.choice(pieces).unwrap(), newline.unwrap_or_default());
        words[damaged] = &replacement;
        let path = folder.path().join("damaged.yaml");
        std::fs::write(&path, words.join(" ")).unwrap();
        let result = run(kquota().arg("check").arg(&path), "");
        assert!(result.code <= 2, "round {round}: {}", result.stderr);
        codes[result.code as usize] += 1;
    }
    assert!(codes.iter().all(|count| *count > 10), "{codes:?}");
}
