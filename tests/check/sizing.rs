//! `-o quota`.

use serde_json::json;

use crate::{check, deployment, kquota, quota, run};

#[test]
fn a_sized_quota_admits_the_input_with_or_without_a_quota_of_its_own() {
    let release = deployment("250m", "replicas: 4,");
    for (own, level, hard) in [
        (
            String::new(),
            "steady",
            json!({"pods": "4", "requests.cpu": "1"}),
        ),
        (
            String::new(),
            "worst",
            json!({"pods": "8", "requests.cpu": "2"}),
        ),
        (quota("cpu: 1m"), "rollout", json!({"cpu": "1250m"})),
    ] {
        // `no` is a boolean to kubectl unless it is quoted.
        let sized = run(
            kquota().args(["check", "-", "-n", "no", "-o", "quota", "--level", level]),
            own + &release,
        )
        .stdout;
        let result = check(format!("{sized}{release}"), &["-n", "no"]);
        assert_eq!(
            (result.code, &result.json()["quotas"][0]["hard"]),
            (0, &hard),
            "{sized}"
        );
    }
}

#[test]
fn a_sized_quota_comes_with_a_default_for_a_container_that_requests_nothing() {
    let release = deployment("250m", "").replace(
        "{containers:",
        "{initContainers: [{name: wait}], containers:",
    );
    for own in [String::new(), quota("requests.cpu: 1m")] {
        let sized = run(kquota().args(["check", "-", "-o", "quota"]), own + &release).stdout;
        let result = check(format!("{sized}{release}"), &[]);
        assert_eq!(
            (
                result.code,
                &result.json()["quotas"][0]["hard"]["requests.cpu"]
            ),
            (0, &json!("250m")),
            "{sized}"
        );
    }
}
