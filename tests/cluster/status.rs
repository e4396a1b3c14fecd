//! Who uses what: `kquota status` by member, and the metric of who was refused.

use std::path::Path;

use kquota_testkit::objects::{object, pod, resource_quota};
use kquota_testkit::{ControlPlane, InTree, eventually};
use serde_json::{Value, json};

use crate::company::Company;
use crate::{assert_refused, kquota, kquota_json};

/// The output, with one space between its columns.
fn status(kubeconfig: &Path, arguments: &[&str]) -> (i32, String) {
    let (code, text) = kquota(kubeconfig, &[&["status"], arguments].concat());
    let line = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ") + "\n";
    (code, text.lines().map(line).collect())
}

const MEMBERS: &str = "\
QUOTA MEMBER RESOURCE FLOOR CAP USED IDLE AVAILABLE FULL WAITING
retail search requests.cpu 10 20 20 0 0 100% Deployment/indexer in index
retail search requests.memory 8Gi - 10Gi 0 13.5Gi 42%
research vision requests.nvidia.com/gpu 4 - 11 0 1 91%
retail checkout requests.cpu 30 60 44.5 0 15.5 74%
retail checkout requests.memory 16Gi - 24.5Gi 0 13.5Gi 64%
platform (Audit) - requests.cpu - 40 17 - 23 42%
platform (Audit) - requests.memory - 128Gi 70Gi - 58Gi 54%
research speech requests.nvidia.com/gpu 4 - 1 3 4 20%
retail ads requests.cpu 20 - 4 16 31.5 11%
retail ads requests.memory 16Gi - 2Gi 14Gi 27.5Gi 6%
";

#[tokio::test(flavor = "multi_thread")]
async fn every_team_is_shown_fullest_first_and_found_by_its_name() {
    let company = Company::start().await;
    let plane = &company.plane;
    plane.account("manager", &["kquota-viewer"]).await;
    let manager = &plane.kubeconfig_of("default", "manager").await;
    eventually((0, MEMBERS.into()), async || {
        status(manager, &["--members"])
    })
    .await;

    let (code, text) = status(manager, &["search"]);
    let lines = [
        "requests.memory 36.5Gi ",
        "search requests.cpu 10 20 20 0\n",
        "Deployment/indexer in namespace index has waited for requests.cpu=4,requests.memory=1Gi since",
    ];
    assert!(
        code == 0 && lines.iter().all(|line| text.contains(line)),
        "{text}"
    );
    assert!(
        !text.contains("ads")
            && !text.contains("checkout")
            && !text.contains("sale")
            && !text.contains("research")
            && !text.contains("more"),
        "{text}"
    );
    let (_, text) = status(manager, &["ads", "--members"]);
    assert_eq!(
        text.lines().skip(1).collect::<Vec<_>>(),
        MEMBERS.lines().skip(9).collect::<Vec<_>>()
    );
    assert!(
        !status(manager, &["search", "-o", "html"])
            .1
            .contains("Winter")
    );
    let (_, exact) = kquota_json(manager, &["status", "checkout"]);
    assert_eq!(
        exact["quotas"][0]["members"][0]["used"],
        json!({"requests.cpu": "44500m", "requests.memory": "25088Mi"})
    );

    let (code, text) = status(&plane.kubeconfig, &["nobody"]);
    assert!(
        code == 2 && text.contains("or member is named \"nobody\""),
        "{text}"
    );
    let (code, text) = status(&plane.kubeconfig, &["-n", "nosuch"]);
    assert_eq!(
        (code, text.as_str()),
        (2, "error: no namespace is named \"nosuch\"\n")
    );
    // This account may not read namespaces, so it goes by those that each status lists.
    assert!(
        status(manager, &["-n", "nosuch"])
            .1
            .starts_with("No quotas found for this namespace")
    );
    let (_, text) = status(manager, &["-n", "vision"]);
    assert!(
        text.contains("research") && !text.contains("retail"),
        "{text}"
    );

    // A tenant finds its own team through its view, and no other.
    plane
        .account("tenant", &["kquota-tenant", "system:aggregate-to-view"])
        .await;
    let tenant = &plane.kubeconfig_of("default", "tenant").await;
    let own = async || status(tenant, &["search", "-n", "index", "--members"]).1;
    eventually(
        String::from_iter(MEMBERS.split_inclusive('\n').take(3)),
        own,
    )
    .await;
    assert_eq!(status(tenant, &["ads", "-n", "index"]).0, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn refusals_are_counted_for_the_member_that_was_refused() {
    let Company { plane, replica, .. } = Company::start().await;
    let count = async |member: &str| {
        let labels =
            r#"kind="ClusterQuota",quota_namespace="",quota="research",enforcement="Deny""#;
        replica
            .metric(&format!(
                r#"kquota_member_violations_total{{{labels},member="{member}"}}"#
            ))
            .await
    };
    let mut large = pod("speech/large", "1");
    large["spec"]["containers"][0]["resources"]["limits"] = json!({"nvidia.com/gpu": 5});
    for _ in 0..2 {
        assert_refused(
            plane.client.try_create(&large).await,
            "exceeded quota: research",
        );
    }
    let counts = [
        count("speech").await,
        count("vision").await,
        count("(other)").await,
    ];
    assert_eq!(counts, [Some(2.0), Some(0.0), Some(0.0)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_with_resource_quotas_elsewhere_gets_a_hint() {
    let plane = ControlPlane::start(InTree::On).await;
    assert_eq!(status(&plane.kubeconfig, &["-A"]).1, "No quotas found.\n");
    let objects = [
        object("v1", "Namespace", "cart", Value::Null),
        resource_quota("cart/compute", json!({"pods": "4"})),
    ];
    plane.client.create(objects).await;
    assert_eq!(
        status(&plane.kubeconfig, &[]).1,
        "No quotas found. Add -A for the ResourceQuotas of all namespaces.\n"
    );
    assert!(
        status(&plane.kubeconfig, &["-A", "--members"])
            .1
            .contains("cart/compute - pods - 4 ?")
    );
}
