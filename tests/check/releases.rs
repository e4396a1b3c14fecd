//! Releases as people ship them. The first two lines of each file give its command and its answer.

use std::collections::BTreeSet;
use std::path::Path;

use kquota_testkit::{amounts, tool};

use crate::{Run, kquota, run};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases");

/// Runs the command that the file gives.
fn answer(file: &str) -> Run {
    let text = std::fs::read_to_string(Path::new(FOLDER).join(file)).unwrap();
    let command = text
        .lines()
        .next()
        .unwrap()
        .strip_prefix("# kquota ")
        .unwrap();
    let words = command
        .split(' ')
        .take_while(|word| !["", "<"].contains(word));
    let kubectl = tool("kubectl");
    let programs = Path::new(kubectl.get_program()).parent().unwrap();
    let mut kquota = kquota();
    kquota.current_dir(FOLDER).env("PATH", programs);
    run(kquota.args(words).args(["-o", "json"]), &text)
}

/// Each file, its exit code, and what its first quota needs at one level.
const ANSWERS: &str = "
    argo-rollout.yaml                        1  steady      requests.cpu=3
    cronjob-history.yaml                     0  worst       count/jobs.batch=5
    cronjob-never-fits.yaml                  1  worst       requests.cpu=50m
    dump-finished-job.yaml                   0  steady      requests.cpu=800m
    exported-clusterquota.yaml               0  steady      requests.cpu=0
    helm-hook-runs-first.yaml                0  steady      requests.cpu=800m
    helm-oci-preamble.yaml                   0  steady      requests.cpu=200m
    helm-release-secrets.yaml                0  worst       secrets=13
    job-finished-pods.yaml                   1  steady      count/pods=6
    job-labels.yaml                          1  steady      pods=5
    keda-min-max.yaml                        1  steady      requests.cpu=2
    keda-min-max.yaml                        1  autoscaled  requests.cpu=10
    kustomize-patch/prod/kustomization.yaml  1  steady      configmaps=2,requests.cpu=1600m
    openshift-clusterresourcequota.yaml      1  steady      pods=6
    sidecar-annotations.yaml                 1  steady      limits.cpu=6100m";

#[test]
fn every_release_gives_its_answer() {
    let mut answered = BTreeSet::new();
    for row in ANSWERS.trim().lines() {
        let [file, code, level, want] = Vec::from_iter(row.split_whitespace()).try_into().unwrap();
        let result = answer(file);
        let needed = amounts(&result.json()["quotas"][0]["needed"][level]);
        assert_eq!(
            [result.code.to_string(), needed.to_string()],
            [code, want],
            "{file}"
        );
        answered.insert(file.split('/').next().unwrap().to_owned());
    }
    // That one needs a cluster, and is in `tests/cluster/helm.rs`.
    answered.insert("helm-hook-reruns-live.yaml".into());
    let entries = std::fs::read_dir(FOLDER).unwrap();
    let files = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(answered, files.collect());
}

#[test]
fn history_that_will_not_fit_is_a_warning() {
    for (file, want) in [
        (
            "helm-release-secrets.yaml",
            "secrets is full: Helm keeps a Secret",
        ),
        (
            "cronjob-history.yaml",
            "count/jobs.batch will run out: a CronJob keeps",
        ),
    ] {
        let findings = answer(file).json()["findings"].take();
        assert_eq!(findings.as_array().unwrap().len(), 1, "{findings}");
        assert_eq!(findings[0]["severity"], "warning");
        assert!(
            findings[0]["message"].as_str().unwrap().contains(want),
            "{findings}"
        );
    }
}
