//! `--kubernetes-version`. For releases after 1.34, the right values are worked out from Kubernetes'
//! source.

use serde_json::json;

use crate::{Run, check, quota};

const GPUS: &str = "requests.nvidia.com/gpu";
const CLASS: &str = "---\n{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {extendedResourceName: nvidia.com/gpu}}\n";
const TEMPLATE: &str = "---\n{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: two}, \
    spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu, count: 2}}]}}}}\n";

fn on(version: &str, manifests: &str) -> Run {
    check(manifests, &["--kubernetes-version", version])
}

fn pod(spec: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{{spec}}}}}\n")
}

fn pod_with_claim(resources: &str) -> String {
    pod(&format!(
        "containers: [{{name: app, resources: {{{resources}}}}}], resourceClaims: [{{name: gpu, resourceClaimTemplateName: two}}]"
    ))
}

#[test]
fn from_1_36_a_pods_claims_and_its_extended_resources_are_each_charged_once() {
    let devices = "gpu.deviceclass.resource.k8s.io/devices";
    let input = quota(&format!("{GPUS}: 9, {devices}: 9"))
        + CLASS
        + TEMPLATE
        + &pod_with_claim("limits: {nvidia.com/gpu: 1}");
    for (version, want) in [("1.35", ["1", "2"]), ("1.36", ["3", "3"])] {
        let used = &on(version, &input).json()["quotas"][0]["used"];
        assert_eq!([&used[GPUS], &used[devices]], want, "{version}");
    }
}

#[test]
fn a_pass_says_that_it_did_not_see_the_class_of_a_claim() {
    let input = quota(&format!("{GPUS}: 1")) + TEMPLATE + &pod_with_claim("");
    assert_eq!(on("1.36", &input).uncounted(), ["Pod default/p"]);
    assert!(on("1.34", &input).uncounted().is_empty());
    assert_eq!(on("1.36", &(input + CLASS)).code, 1);
}

#[test]
fn a_beta_claim_is_charged_as_a_stable_one() {
    let beta = TEMPLATE.replace("/v1,", "/v1beta1,").replace(
        "exactly: {deviceClassName: gpu, count: 2}",
        "deviceClassName: gpu, count: 2",
    );
    let input = quota("gpu.deviceclass.resource.k8s.io/devices: 1") + &beta + &pod_with_claim("");
    let result = check(input, &["--strict", "--kubernetes-version=1.32"]);
    assert!(
        result.code == 1 && result.stdout.contains("devices=2"),
        "{}{}",
        result.stdout,
        result.stderr
    );
}

#[test]
fn pod_level_resources_are_dropped_before_1_34_and_get_their_defaults_last_from_1_37() {
    let range = "---\n{apiVersion: v1, kind: LimitRange, metadata: {name: r}, \
        spec: {limits: [{type: Container, default: {cpu: 2}, defaultRequest: {cpu: 1}}]}}\n";
    // A pod's own resources, and its request and its limit on 1.33, 1.36 and 1.37.
    let cases = [
        ("limits: {cpu: 4}", [["1", "2"], ["4", "4"], ["1", "4"]]),
        ("requests: {cpu: 3}", [["1", "2"], ["3", "2"], ["3", "3"]]),
    ];
    for (level, want) in cases {
        let input = quota("requests.cpu: 9, limits.cpu: 9")
            + range
            + &pod(&format!(
                "resources: {{{level}}}, containers: [{{name: app}}]"
            ));
        let charges = ["1.33", "1.36", "1.37"].map(|version| {
            let used = &on(version, &input).json()["quotas"][0]["used"];
            json!([used["requests.cpu"], used["limits.cpu"]])
        });
        assert_eq!(json!(charges), json!(want), "{level}");
        assert!(
            on("1.33", &input)
                .stdout
                .contains("Kubernetes 1.33 drops them")
        );
    }
}

#[test]
fn a_version_that_cannot_be_read_is_a_usage_error() {
    let result = on("latest", "");
    assert!(
        result.code == 2 && result.stderr.contains("use a form like 1.34"),
        "{}",
        result.stderr
    );
}
