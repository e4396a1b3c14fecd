//! The commands in the page on grants give the output that it shows, under the accounts that it names.

use kquota_testkit::{ControlPlane, Fleet, InTree, eventually, repository};

use crate::KQUOTA;
use crate::grants::in_seconds;
use crate::leads::lead_of_retail;
use crate::page::steps;
use crate::release_gate::CONTROLLERS;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn one_weekends_raise_goes_as_the_page_says() {
    let plane = ControlPlane::start(InTree::On).await;
    let plane = plane.with_controllers(CONTROLLERS);
    let flags = ["--warn-workloads", "--wake-workloads"];
    let _fleet = Fleet::start_with(KQUOTA, &plane, 3, &flags).await;
    let page = std::fs::read_to_string(repository().join("docs/grants.md")).unwrap();
    let mut sections = page.split("\n#");
    let setting = sections.find(|section| section.contains("\n$ ")).unwrap();
    for step in steps(setting) {
        step.follow(&plane).await;
    }

    plane.kubectl("-n checkout create serviceaccount ci");
    plane.kubectl(
        "-n checkout create rolebinding ci --clusterrole=edit --serviceaccount=checkout:ci",
    );
    let may_read = "auth can-i list acquota -n checkout --as=system:serviceaccount:checkout:ci";
    eventually(true, async || plane.try_kubectl(may_read, "").is_ok()).await;
    let tenant = plane.kubeconfig_of("checkout", "ci").await;
    let lead = lead_of_retail(&plane).await;

    let (from, until) = (in_seconds(10), in_seconds(45));
    for section in sections {
        let kubeconfig = match section.lines().next().unwrap() {
            heading if heading.contains("team") => &tenant,
            heading if heading.contains("lead") => &lead,
            _ => &plane.kubeconfig,
        };
        let kubeconfig = kubeconfig.to_str().unwrap();
        let variables = [
            ("FROM", &*from),
            ("UNTIL", &*until),
            ("KUBECONFIG", kubeconfig),
        ];
        for step in steps(section) {
            step.follow_with(&plane, &variables).await;
        }
    }
}
