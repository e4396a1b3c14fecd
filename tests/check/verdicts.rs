//! Releases whose verdict is easy to get wrong. The header of each file gives its command and its
//! answer.

use std::collections::BTreeSet;
use std::path::Path;

use crate::{kquota, run};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gate");

/// Each file, its exit code, and what its output must say.
const ANSWERS: &str = "
    acme-solver          1  FAIL: incomplete, uncounted: Certificate default/c;
    bad-namespace        2  bad-namespace.yaml:6: metadata.namespace: no namespace can be named
    builtin-kinds        0  PASS: 3 of 3 objects
    canary-steps         1  this rollout will be stuck
    default-class        1  FAIL: incomplete, uncounted: PersistentVolumeClaim shop/data;
    dormant-workload     1  every pod will be refused: failed quota: budget: must specify requests.cpu
    flux-variables       0  PASS: 2 of 2 objects and 2 of 2 workload pods admitted
    flux-variables       0  is taken at its default of 5Gi; to use the cluster's value, run flux envsubst
    foreign-quota-kinds  1  2 of 6 pods admitted
    foreign-quota-kinds  1  Profile shop: cpu is short by 2
    foreign-quota-kinds  1  Tenant retail: requests.cpu is short by 2
    foreign-quota-kinds  1  HierarchicalResourceQuota shop/budget: requests.cpu is short by 2
    generated-quota      1  the ResourceQuota that its rule budget generates is not counted
    helm-first-secret    1  secrets is short by 1; raise it from 1 to 2
    hook-class-advice    1  was found (the class comes after this hook;
    istio-init           1  requested: limits.cpu=2,limits.memory=1Gi
    limits-nothing       0  PASS: 1 of 1 objects and 2 of 2 workload pods admitted.
    needless-incomplete  0  PASS: 1 of 1 objects and 2 of 2 workload pods admitted.
    no-namespace         1  FAIL: incomplete, uncounted: Deployment default/worker; give the release's namespace with -n
    not-harmless         1  FAIL: incomplete, uncounted: MetalLB shop/metallb;
    sidecar-mark         1  FAIL: incomplete, uncounted: Deployment shop/web;
    vpa-boost            1  requested: requests.cpu=2100m";

#[test]
fn every_release_gets_its_verdict() {
    let mut answered = BTreeSet::from(["canary-steps.before.yaml".to_owned()]);
    for row in ANSWERS.trim().lines() {
        let (name, rest) = row.trim().split_once(' ').unwrap();
        let (code, want) = rest.trim().split_once("  ").unwrap();
        let file = format!("{name}.yaml");
        let text = std::fs::read_to_string(Path::new(FOLDER).join(&file)).unwrap();
        let command = text
            .lines()
            .next()
            .unwrap()
            .strip_prefix("# Command: kquota ")
            .unwrap();

        let result = run(kquota().current_dir(FOLDER).args(command.split(' ')), "");
        // The full stop lets a row say that nothing follows on the last line.
        let printed = format!("{}{}.", result.stderr, result.stdout.trim_end());
        assert!(
            result.code.to_string() == code && printed.contains(want),
            "{row}\n{printed}"
        );
        answered.insert(file);
    }
    let entries = std::fs::read_dir(FOLDER).unwrap();
    let files = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(answered, files.collect());
}
