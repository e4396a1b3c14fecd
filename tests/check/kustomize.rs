//! Folders that are meant for kustomize, and `-k`.

use crate::{Run, deployment, kquota, quota, run};

const PATCH: &str =
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 4}}";

/// Checks a folder that has a base in `base`, and these other files.
fn check_in(files: &[(&str, &str)], arguments: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let manifests = quota("cpu: 1") + &deployment("400m", "");
    let base = [
        ("base/all.yaml", &*manifests),
        ("base/kustomization.yaml", "resources: [all.yaml]"),
    ];
    for (name, text) in base.iter().chain(files) {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let mut command = kquota();
    command.current_dir(&folder).env("PATH", folder.path());
    run(
        command
            .args(["check", "-o", "json"])
            .args(arguments.split(' ')),
        "",
    )
}

#[test]
fn an_overlay_without_its_base_is_refused_with_the_flag_that_builds_it() {
    let overlay = [("prod/kustomization.yaml", "resources: [../base]")];
    let remote = [(
        "prod/kustomization.yaml",
        "resources: [example.invalid/shop]",
    )];
    let chart = [("prod/kustomization.yaml", "helmCharts: [{name: shop}]")];
    for (files, arguments) in [
        (&overlay, "prod"),
        (&overlay, "base/all.yaml prod/kustomization.yaml"),
        (&remote, "base prod"),
        (&chart, "base prod"),
    ] {
        let result = check_in(files, arguments);
        assert!(
            result.code == 2 && result.stderr.contains("use -k prod"),
            "{arguments}: {}",
            result.stderr
        );
    }
}

#[test]
fn a_patch_in_a_folder_is_not_a_deployment() {
    let whole = deployment("9", "");
    let new_image = PATCH.replace(
        "replicas: 4",
        "template: {spec: {containers: [{name: app, image: b}]}}",
    );
    let listed = |field| format!("resources: [../base]\n{field}");
    for (kustomization, patch, uncounted) in [
        (
            listed("patches: [{path: more.yaml}]"),
            &*whole,
            "./prod/kustomization.yaml",
        ),
        (
            listed("patchesStrategicMerge: [more.yaml]"),
            PATCH,
            "./prod/kustomization.yaml",
        ),
        (listed(""), PATCH, "./prod/more.yaml"),
        (listed(""), &*new_image, "./prod/more.yaml"),
    ] {
        let result = check_in(
            &[
                ("prod/kustomization.yaml", &kustomization),
                ("prod/more.yaml", patch),
            ],
            ".",
        );
        assert_eq!(
            (result.code, result.uncounted()),
            (1, vec![uncounted.to_owned()]),
            "{kustomization}"
        );
        assert_eq!(result.json()["quotas"][0]["used"]["cpu"], "400m");
    }
    assert_eq!(check_in(&[], "base").uncounted(), [""; 0]);
}

#[test]
fn a_kustomization_that_cannot_be_built_does_not_pass() {
    let result = check_in(&[], "base/all.yaml -k base");
    assert!(
        result.code == 2 && result.stderr.contains("needs kustomize or kubectl"),
        "{}",
        result.stderr
    );

    let kubectl = kquota_testkit::tool("kubectl");
    let programs = std::path::Path::new(kubectl.get_program())
        .parent()
        .unwrap();
    let result = run(
        kquota()
            .env("PATH", programs)
            .args(["check", "-", "-k", "docs"]),
        quota("cpu: 1"),
    );
    assert!(
        result.code == 2 && result.stderr.contains("kustomize failed"),
        "{}",
        result.stderr
    );
}
