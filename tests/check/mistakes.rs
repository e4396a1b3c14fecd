//! Mistakes in the input: each is named, with its place and its cure.

use crate::forms::{QUOTA, WEB};
use crate::{check, kquota, quota, run};

#[test]
fn every_bad_file_is_reported_in_one_run_with_its_line_and_cure() {
    let cases = [
        (
            WEB.replace("64Mi", "2GB"),
            ":14: spec.template.spec.containers[0].resources.requests.memory: \"2GB\" is not a quantity; use a form like 2G",
        ),
        (
            format!(
                "{QUOTA}---\n{}",
                WEB.replace("kind: Deployment", "kind: deployment")
            ),
            ":12: kind: \"deployment\" is not a kind; kinds are case-sensitive, so use Deployment",
        ),
        (WEB.replace("kind: Deployment\n", ""), ":1: kind: missing"),
        (
            WEB.replace("apiVersion: apps/v1\n", ""),
            ":1: apiVersion: missing; add `apiVersion: apps/v1`",
        ),
        (
            WEB.replace("apps/v1", "extensions/v1beta1"),
            ":1: apiVersion: \"extensions/v1beta1\" has no kind Deployment; use apps/v1",
        ),
        (
            WEB.replace("  name: web\n", ""),
            ":3: metadata.name: missing",
        ),
        (
            WEB.replace("8", "{{ .Values.replicas }}"),
            ":6: an unrendered {{ }} template",
        ),
        (
            WEB.replace("web", "{{ .Release.Name }}-web"),
            ":4: an unrendered {{ }} template",
        ),
        (
            WEB.replace("web", "web-{{ .Values.colour }}"),
            ":4: metadata.name: an unrendered {{ }} template",
        ),
        (
            format!("{{{{- if .Values.web }}}}\n{WEB}{{{{- end }}}}\n"),
            ":1: an unrendered {{ }} template",
        ),
        (
            WEB.replace("  replicas", "\treplicas"),
            ":6: a tab in the indentation",
        ),
        (WEB.replace("kind: ", "kind:\u{a0}"), ":2: a no-break space"),
        (format!("```yaml\n{WEB}```\n"), ":1: a Markdown code fence"),
        (
            format!("{QUOTA}{WEB}"),
            ":11: kind: given twice; put a line of ---",
        ),
        (
            WEB.replace("8", "\"8\""),
            ":6: spec.replicas: invalid type: string \"8\", expected a whole number",
        ),
        (
            WEB.replace("8", "-1"),
            ":6: spec.replicas: must be greater than or equal to 0",
        ),
        (
            WEB.replace(
                "  name: web\n",
                "  name: web\n  labels:\n    app.kubernetes.io/on: yes\n",
            ),
            ":6: metadata.labels.app.kubernetes.io/on: invalid type: boolean `true`, expected a string; put it in quotes",
        ),
        (
            format!("{QUOTA}  scopes: [Terminal]\n"),
            ":10: spec.scopes[0]: \"Terminal\" is not a scope",
        ),
        (
            "{\n \"kind\": \"Pod\",\n \"spec\": [}\n".into(),
            ":3: invalid JSON",
        ),
        (
            "replicas: 3\n".into(),
            ":1: this document is not a Kubernetes object",
        ),
    ];
    let folder = tempfile::tempdir().unwrap();
    let mut command = kquota();
    command.current_dir(&folder).args(["check", "absent.yaml"]);
    for (index, (text, _)) in cases.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{index}.yaml")), text).unwrap();
        command.arg(format!("{index}.yaml"));
    }
    let result = run(&mut command, "");
    assert_eq!((result.code, result.stdout.as_str()), (2, ""));
    assert!(result.stderr.contains("error: absent.yaml: No such file"));
    for (index, (_, want)) in cases.iter().enumerate() {
        assert!(
            result
                .stderr
                .contains(&format!("error: {index}.yaml{want}")),
            "{index}.yaml{want}\n{}",
            result.stderr
        );
    }
}

#[test]
fn input_without_objects_is_an_error() {
    for input in [
        "",
        "# nothing\n---\n",
        "{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": []}",
    ] {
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
    for input in [
        "",
        "---\n# Source: shop/off.yaml\n",
        "{apiVersion: v1, kind: List, items: []}",
    ] {
        let result = check(input, &["manifests/examples/quota.yaml"]);
        assert!(
            result.code == 2 && result.stderr.contains("<stdin>, which is empty"),
            "{input}: {}",
            result.stderr
        );
    }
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
        (
            WEB.replace(" 500m", ""),
            "<stdin>:13: spec.template.spec.containers[0].resources.requests.cpu: has no value",
        ),
        (
            WEB.replace("  replicas: 8\n", "  replicas: 8\n  replicas: 2\n"),
            "<stdin>:7: replicas: given twice",
        ),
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
