//! `kquota check` as its users run it, without a cluster.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a failure here should stop the run"
)]

mod argo_rollouts;
mod autoscalers;
mod conformance;
mod dormant;
mod foreign_quotas;
mod forms;
mod gaps;
mod gate;
mod grants;
mod history;
mod hooks;
mod incomplete;
mod kustomize;
mod limits;
mod meters;
mod mistakes;
mod operators;
mod outputs;
mod pools;
mod releases;
mod rules;
mod shares;
mod sidecars;
mod sizing;
mod surge;
mod upgrades;
mod variables;
mod verdicts;
mod versions;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("exit {}: {}{}", self.code, self.stdout, self.stderr))
    }

    /// What makes its pass incomplete.
    fn uncounted(&self) -> Vec<String> {
        let report = self.json();
        let gaps = report["uncounted"].as_array().unwrap().iter();
        gaps.map(|gap| gap["what"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The messages of the findings with this reason.
    fn findings(&self, reason: &str) -> Vec<String> {
        let report = self.json();
        let findings = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["reason"] == reason);
        findings
            .map(|finding| finding["message"].as_str().unwrap().to_owned())
            .collect()
    }
}

fn kquota() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kquota"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).env_clear();
    command
}

fn run(command: &mut Command, stdin: impl AsRef<[u8]>) -> Run {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // The program may refuse its input before it has read it all.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_ref());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// Checks `manifests` from standard input, with a JSON report.
fn check(manifests: impl AsRef<[u8]>, flags: &[&str]) -> Run {
    run(
        kquota().args(["check", "-", "-o", "json"]).args(flags),
        manifests,
    )
}

fn quota(hard: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ResourceQuota\nmetadata: {{name: q}}\nspec: {{hard: {{{hard}}}}}\n"
    )
}

/// A workload of `kind` with one container. `spec` holds further fields, each followed by a comma.
fn workload(kind: &str, name: &str, cpu: &str, spec: &str) -> String {
    let pod = format!(
        "{{metadata: {{labels: {{app: {name}}}}}, spec: {{containers: [{{name: app, image: app, resources: {{requests: {{cpu: {cpu}}}}}}}]}}}}"
    );
    let (group, template) = match kind {
        "CronJob" => (
            "batch",
            format!("jobTemplate: {{spec: {{template: {pod}}}}}"),
        ),
        "Job" => ("batch", format!("template: {pod}")),
        _ => (
            "apps",
            format!("selector: {{matchLabels: {{app: {name}}}}}, template: {pod}"),
        ),
    };
    format!(
        "---\napiVersion: {group}/v1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec} {template}}}\n"
    )
}

fn deployment(cpu: &str, spec: &str) -> String {
    workload("Deployment", "web", cpu, spec)
}

fn rolling(replicas: u32, surge: &str, unavailable: &str) -> String {
    format!(
        "replicas: {replicas}, strategy: {{rollingUpdate: {{maxSurge: {surge}, maxUnavailable: {unavailable}}}}},"
    )
}

fn autoscaler(kind: &str, min: u32, max: u32) -> String {
    let spec = format!(
        "{{scaleTargetRef: {{kind: {kind}, name: web}}, minReplicas: {min}, maxReplicas: {max}}}"
    );
    format!(
        "---\napiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {{name: web}}\nspec: {spec}\n"
    )
}

fn upgrade(previous: &str, next: &str, flags: &[&str]) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, previous).unwrap();
    check(
        next,
        &[&["--previous", file.path().to_str().unwrap()], flags].concat(),
    )
}

fn needed(run: &Run, resource: &str) -> Value {
    json!(
        ["steady", "rollout", "autoscaled", "worst"]
            .map(|level| run.json()["quotas"][0]["needed"][level][resource].clone())
    )
}

/// The last line that a person is shown.
fn last_line(manifests: &str, flags: &[&str]) -> String {
    let result = run(kquota().args(["check", "-"]).args(flags), manifests);
    result.stdout.lines().last().unwrap_or_default().to_owned()
}

/// A custom resource named `main`.
fn custom(api_version: &str, kind: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: main}}, spec: {{{spec}}}}}\n"
    )
}

/// The same object, with these fields of `metadata` before its name.
fn with_metadata(object: &str, fields: &str) -> String {
    object.replacen(
        "metadata: {name:",
        &format!("metadata: {{{fields}, name:"),
        1,
    )
}

/// A pod template with one container.
fn template(cpu: &str) -> String {
    format!(
        "{{metadata: {{labels: {{app: main}}}}, spec: {{containers: [{{name: app, image: app, resources: {{requests: {{cpu: {cpu}}}}}}}]}}}}"
    )
}

/// Checks `manifests` with a file of these rules.
fn with_rules(rules: &str, manifests: &str) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, rules).unwrap();
    check(manifests, &["--rules", file.path().to_str().unwrap()])
}
