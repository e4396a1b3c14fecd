//! What must hold of the repository itself.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a failure here should stop the run"
)]

mod docs;
mod imports;

use std::path::{Path, PathBuf};

use kquota_evaluators::cost::EVALUATORS;

const CRATES: [&str; 9] = [
    ".",
    "api",
    "client",
    "controller",
    "dryrun",
    "evaluators",
    "ledger",
    "webhook",
    "workloads",
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: impl AsRef<Path>) -> String {
    let path = root().join(path);
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn source_files(folder: &Path) -> Vec<PathBuf> {
    let paths = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        .collect()
}

/// clippy has no lint for this one.
#[test]
fn no_condition_hides_in_a_filter_that_ignores_its_value() {
    for name in CRATES {
        for path in source_files(&root().join(name).join("src")) {
            assert!(
                !read(&path).contains(".filter(|_|"),
                "{}: write an `if`",
                path.display()
            );
        }
    }
}

#[test]
fn kquota_may_watch_every_kind_that_has_an_evaluator() {
    let manifests = read("manifests/rbac.yaml");
    let role = manifests
        .split("\n---")
        .find(|role| role.contains("\nkind: ClusterRole\nmetadata:\n  name: kquota\n"))
        .unwrap();
    for kind in EVALUATORS.iter().map(|evaluator| evaluator.resource()) {
        let is_granted = |rule: &str| {
            let words: Vec<_> = rule.split([' ', ',', '[', ']']).collect();
            words.contains(&kind.resource()) && words.contains(&"watch")
        };
        assert!(
            role.lines().any(is_granted),
            "add {kind} to the ClusterRole kquota"
        );
    }
}
