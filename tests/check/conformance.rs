//! The answers recorded from Kubernetes.

use std::path::{Path, PathBuf};

use kquota_testkit::{amounts as by_value, without_echoes};
use serde_json::{Value, json};

use crate::{kquota, run};

/// Each `NAME.expected.json` in a folder, with the path up to `NAME`.
fn cases(folder: &Path) -> Vec<(String, Value)> {
    let paths = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path().display().to_string());
    let read = |path: String| {
        let stem = path.strip_suffix(".expected.json")?.to_owned();
        Some((
            stem,
            serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap(),
        ))
    };
    paths.filter_map(read).collect()
}

#[test]
fn every_recorded_case_gets_the_answer_of_kubernetes() {
    let cases = cases(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance"));
    assert!(cases.len() >= 136);
    let mut failures = Vec::new();
    for (stem, expected) in cases {
        let report = run(
            kquota().args(["check", "-o", "json", &format!("{stem}.yaml")]),
            "",
        )
        .json();
        let objects = |answer: &Value| -> Vec<Value> {
            let fields = |object: &Value| {
                json!(
                    ["kind", "namespace", "name", "allowed", "message", "pods"]
                        .map(|field| &object[field])
                )
            };
            answer["objects"]
                .as_array()
                .unwrap()
                .iter()
                .map(fields)
                .collect()
        };
        let quotas = |answer: &Value| -> Vec<_> {
            let fields = |quota: &Value| {
                (
                    quota["namespace"].clone(),
                    quota["name"].clone(),
                    by_value(&quota["hard"]),
                    by_value(&quota["used"]),
                )
            };
            answer["quotas"]
                .as_array()
                .unwrap()
                .iter()
                .map(fields)
                .collect()
        };
        let got = objects(&report);
        let want = objects(&without_echoes(&expected));
        assert_eq!(got.len(), want.len(), "{stem}");
        let differing = got.iter().zip(&want).filter(|(got, want)| got != want);
        failures
            .extend(differing.map(|(got, want)| format!("{stem}\n   got {got}\n  want {want}")));
        if quotas(&report) != quotas(&expected) {
            failures.push(format!(
                "{stem}\n   got {:?}\n  want {:?}",
                quotas(&report),
                quotas(&expected)
            ));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The folder holds `NAME.yaml`, `NAME.quota.yaml` and `NAME.expected.json` for each release.
#[test]
#[ignore = "needs other projects' manifests, in the folder that KQUOTA_REAL_MANIFESTS names"]
fn real_releases_use_what_a_cluster_charged_them() {
    let cases = cases(&PathBuf::from(
        std::env::var_os("KQUOTA_REAL_MANIFESTS").unwrap(),
    ));
    assert!(cases.len() >= 4);
    for (stem, expected) in cases {
        let namespace = expected["namespace"].as_str().unwrap();
        let files = [format!("{stem}.quota.yaml"), format!("{stem}.yaml")];
        let result = run(
            kquota()
                .args(["check", "--strict", "-o", "json", "-n", namespace])
                .args(files),
            "",
        );
        assert_eq!(
            by_value(&result.json()["quotas"][0]["used"]),
            by_value(&expected["used"]),
            "{stem}"
        );
        assert_eq!(result.code, 0, "{stem}");
    }
}
