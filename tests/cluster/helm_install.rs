//! The chart, and a chart of quotas, under each major version of Helm.

use kquota_testkit::objects::cluster_quota;
use kquota_testkit::{ControlPlane, InTree, Replica, helm, output_or_errors};
use serde_json::json;

use crate::KQUOTA;

const CYCLES: usize = 20;

fn run(plane: &ControlPlane, major: &str, arguments: &str) -> Result<String, String> {
    tokio::task::block_in_place(|| output_or_errors(plane.run_helm(helm(major), arguments)))
}

async fn cycles_leave_nothing(major: &str) {
    let plane = ControlPlane::start(InTree::On).await;
    // With an administrator's rights, this controller can create a role that was just deleted.
    let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig.display());
    let as_administrator = [
        kubeconfig.as_str(),
        "--use-service-account-credentials=false",
    ];
    let plane = plane.with_tuned_controllers("clusterrole-aggregation", &as_administrator);
    assert!(
        run(&plane, major, "version --short")
            .unwrap()
            .starts_with(&format!("v{major}."))
    );
    let install = "install kquota charts/kquota -n kquota-system --create-namespace";
    let kinds = "clusterroles,clusterrolebindings,validatingwebhookconfigurations,flowschemas,\
                 prioritylevelconfigurations,priorityclasses";
    for cycle in 1..=CYCLES {
        let installed = run(&plane, major, install);
        assert!(installed.is_ok(), "cycle {cycle}: {installed:?}");
        run(&plane, major, "uninstall kquota -n kquota-system").unwrap();
        let left = plane.kubectl(&format!("get {kinds} -o name"));
        let left = Vec::from_iter(left.lines().filter(|name| name.contains("kquota")));
        assert_eq!(left, [""; 0], "cycle {cycle}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn helm_3_leaves_nothing_that_blocks_the_next_install() {
    cycles_leave_nothing("3").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn helm_4_leaves_nothing_that_blocks_the_next_install() {
    cycles_leave_nothing("4").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn helm_4_waits_for_a_quota_until_kquota_enforces_it() {
    let plane = ControlPlane::start(InTree::On).await;
    plane.install().await;
    let chart = plane.folder().join("budgets");
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    let description = "{apiVersion: v2, name: budgets, version: 1.0.0}";
    std::fs::write(chart.join("Chart.yaml"), description).unwrap();
    let quota = cluster_quota("team", json!({"pods": "1"}));
    std::fs::write(chart.join("templates/team.yaml"), quota.to_string()).unwrap();

    let deploy = format!("upgrade --install budgets {} --wait", chart.display());
    let unready = run(&plane, "4", &format!("{deploy} --timeout=5s")).unwrap_err();
    assert!(unready.contains("not ready"), "{unready}");

    let _replica = Replica::start(KQUOTA, &plane, &[]).await;
    run(&plane, "4", &format!("{deploy} --timeout=75s")).unwrap();
    assert_eq!(plane.client.used(&quota).await.to_string(), "pods=0");
}
