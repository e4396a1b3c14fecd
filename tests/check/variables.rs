//! Variables that Flux fills in after it has built a kustomization.

use crate::{check, custom, deployment, quota, with_metadata};

#[test]
fn a_variable_is_taken_at_its_default_with_a_warning() {
    let postgres = "instances: '${N:=3}', storage: {size: 1}, resources: {requests: {cpu: 1}}";
    for release in [
        deployment("1", "replicas: '${N:=3}',"),
        deployment("'${CPU:-3}'", ""),
        deployment("'${CPU=3000}m'", ""),
        custom("postgresql.cnpg.io/v1", "Cluster", postgres),
        with_metadata(&deployment("3", ""), "namespace: '${NS:=default}'"),
    ] {
        let input = quota("cpu: 9") + &release;
        let result = check(&input, &[]);
        assert_eq!(result.json()["quotas"][0]["used"]["cpu"], "3", "{release}");
        assert!(result.stderr.contains("flux envsubst"), "{release}");
        assert_eq!(
            (result.code, check(&input, &["--strict"]).code),
            (0, 2),
            "{release}"
        );
    }
}

#[test]
fn a_variable_without_a_default_names_the_command_that_fills_it() {
    for release in [
        deployment("1", "replicas: '${N}',"),
        deployment("'${CPU}'", ""),
        custom("v1", "Service", "type: '${TYPE}'"),
        deployment("${CPU:=1}", ""),
        deployment("'$${CPU:=1}'", ""),
        with_metadata(&deployment("1", ""), "namespace: '${NS}'"),
    ] {
        let result = check(&release, &[]);
        assert!(
            result.code == 2 && result.stderr.contains("flux envsubst"),
            "{release}: {}",
            result.stderr
        );
    }
}

#[test]
fn a_variable_for_a_shell_is_left_alone() {
    let shell = "args: ['${A:-1}'], env: [{name: B, value: '${B:=2}'}], resources:";
    let result = check(
        quota("cpu: 9") + &deployment("1", "").replace("resources:", shell),
        &["--strict"],
    );
    assert_eq!((result.code, result.stderr.as_str()), (0, ""));
}
