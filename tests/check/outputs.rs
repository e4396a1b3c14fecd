//! The forms of the report, and the files that are generated from the program.

use std::process::Stdio;

use crate::{kquota, quota, run, workload};

fn repository_file(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn refused_release() -> String {
    quota("pods: 1") + &workload("Deployment", "web", "1", "replicas: 2,")
}

#[test]
fn users_text_stays_text_in_every_output() {
    let name = r#""\e[31m\x9b2J\u202e<b>&|`*[x](y)%0A\n::error::z""#;
    let input = quota("configmaps: 0")
        + &format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}\n");
    let cases = [
        (
            "table",
            r"default/\u001b[31m\u009b2J\u202e<b>&|`*[x](y)%0A\u000a::error::z",
        ),
        (
            "json",
            r#""name": "\u001b[31m\u009b2J\u202e<b>&|`*[x](y)%0A\n::error::z""#,
        ),
        ("markdown", r"&lt;b&gt;&amp;\|\`\*\[x\](y)%0A"),
        ("junit", "&lt;b&gt;&amp;|`*[x](y)%0A"),
        ("github", "[x](y)%250A%0A::error::z"),
    ];
    for (format, want) in cases {
        let result = run(
            kquota()
                .args(["check", "-", "-o", format])
                .env("CLICOLOR_FORCE", if format == "table" { "" } else { "1" }),
            &input,
        );
        assert_eq!(result.code, 1, "{format}");
        assert!(result.stdout.contains(want), "{format}: {}", result.stdout);
        assert!(
            !result
                .stdout
                .contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{format}"
        );
        assert!(!result.stdout.contains("\n::error::z"), "{format}");
    }
}

#[test]
fn a_refusal_has_its_file_and_line_in_every_output() {
    let refusal = "Deployment default/web: 1 of 2 pods admitted; pods refused: exceeded quota: q, requested: pods=1";
    let cases = [
        ("table", format!("error: <stdin>:7: {refusal}")),
        (
            "markdown",
            format!("- **error** &lt;stdin&gt;:7: {refusal}"),
        ),
        (
            "github",
            format!("::error file=<stdin>,line=7,title=kquota Refused::{refusal}"),
        ),
        (
            "junit",
            "<testcase name=\"Deployment default/web\" classname=\"&lt;stdin&gt;:7\">".to_owned(),
        ),
        ("junit", format!("<failure message=\"{refusal}")),
    ];
    for (format, want) in cases {
        let result = run(
            kquota().args(["check", "-"]).env("KQUOTA_OUTPUT", format),
            refused_release(),
        );
        assert!(
            result.code == 1 && result.stdout.contains(&want),
            "{format}: {}",
            result.stdout
        );
    }
    let bad = run(
        kquota().args(["check", "-", "-o", "github"]),
        quota("cpu: 2GB"),
    );
    assert!(
        bad.code == 2 && bad.stdout.starts_with("::error file=<stdin>,line=5,"),
        "{}",
        bad.stdout
    );
}

#[test]
fn a_variable_for_one_command_does_not_break_another() {
    // It gets past its flags only to find that there is no cluster.
    let no_cluster = "no cluster is configured";
    for (variables, words) in [
        (&[("KQUOTA_OUTPUT", "markdown")][..], no_cluster),
        (&[("KQUOTA_OUTPUT", "json")], no_cluster),
        (&[("KQUOTA_CHECK_OUTPUT", "yaml")], no_cluster),
        (&[("KQUOTA_OUTPUT", "")], no_cluster),
        (&[("KQUOTA_STATUS_OUTPUT", "")], no_cluster),
        (&[("KQUOTA_OUTPUT", "yaml")], "invalid value 'yaml'"),
        (
            &[("KQUOTA_STATUS_OUTPUT", "junit")],
            "invalid value 'junit'",
        ),
    ] {
        let mut status = kquota();
        status.env_clear().env("KUBECONFIG", "/nonexistent");
        let result = run(status.arg("status").envs(variables.to_vec()), "");
        assert!(
            result.stderr.contains(words),
            "{variables:?}: {}",
            result.stderr
        );
    }

    let both = [
        ("KQUOTA_OUTPUT", "markdown"),
        ("KQUOTA_CHECK_OUTPUT", "json"),
    ];
    let result = run(kquota().args(["check", "-"]).envs(both), refused_release());
    assert_eq!(result.json()["passed"], false);
}

#[test]
fn colour_follows_the_terminal_and_no_color() {
    for (variables, coloured) in [
        (&[][..], false),
        (&["CLICOLOR_FORCE"], true),
        (&["CLICOLOR_FORCE", "NO_COLOR"], false),
    ] {
        let result = run(
            kquota()
                .args(["check", "-"])
                .envs(variables.iter().map(|name| (name, "1"))),
            refused_release(),
        );
        assert_eq!(result.stdout.contains('\u{1b}'), coloured, "{variables:?}");
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_verdict() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = kquota()
        .args(["check", "tests/conformance/pod-count.yaml"])
        .stdout(writer)
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(1), 0));
}

#[test]
fn the_output_is_the_same_on_any_number_of_threads() {
    let report = |threads| {
        run(
            kquota()
                .args(["check", "tests/conformance", "-o", "json"])
                .env("RAYON_NUM_THREADS", threads),
            "",
        )
    };
    let one = report("1");
    assert!(one.json()["objects"].as_array().unwrap().len() > 300);
    assert!(
        ["2", "7"]
            .into_iter()
            .all(|threads| report(threads).stdout == one.stdout)
    );
}

#[test]
fn the_committed_crds_are_those_of_the_program() {
    let generated = run(kquota().arg("crds"), "").stdout;
    for path in [
        "manifests/crds/kquota.dev.yaml",
        "charts/kquota/crds/kquota.dev.yaml",
    ] {
        assert!(
            repository_file(path) == generated,
            "run: cargo run -- crds > {path}"
        );
    }
}

#[test]
fn the_readme_opens_with_a_valid_quota_and_a_warning_from_the_tutorial() {
    let readme = repository_file("README.md");
    let (_, rest) = readme.split_once("```yaml\n").unwrap();
    let (quota, rest) = rest.split_once("```").unwrap();
    let result = run(
        kquota().args(["check", "--strict", "-o", "json", "-"]),
        quota,
    );
    assert_eq!(result.json()["quotas"][0]["name"], "h100");

    let warning = rest.lines().find(|line| line.contains("Warning:")).unwrap();
    assert!(repository_file("docs/tutorial.md").contains(warning.trim()));
}

#[test]
fn the_readme_shows_what_the_program_prints() {
    let files = ["quota", "shop"].map(|name| format!("manifests/examples/{name}.yaml"));
    let result = run(kquota().arg("check").args(files), "");
    assert_eq!(result.code, 0);
    assert!(
        repository_file("README.md").contains(&format!("```text\n{}```", result.stdout)),
        "{}",
        result.stdout
    );
}

#[test]
fn completions_and_the_version_are_printed() {
    assert!(
        run(kquota().args(["completions", "bash"]), "")
            .stdout
            .contains("--fail-on")
    );
    assert_eq!(
        run(kquota().arg("--version"), "").stdout,
        format!("kquota {}\n", env!("CARGO_PKG_VERSION"))
    );
}
