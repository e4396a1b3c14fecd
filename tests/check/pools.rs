//! Node pools, without a cluster.

use serde_json::json;

use crate::{check, kquota, needed, run, upgrade};

const GPUS: &str = "requests.nvidia.com/gpu";

fn pool(gpus: u32, further: &str) -> String {
    let spec = format!(
        "namespaceSelector: {{}}, hard: {{{GPUS}: {gpus}}}, nodePool: {{nodeLabels: {{model: h100}}, {further}}}"
    );
    format!(
        "---\n{{apiVersion: kquota.dev/v1alpha1, kind: ClusterQuota, metadata: {{name: h100}}, spec: {{{spec}}}}}\n"
    )
}

/// Two H100 nodes among five.
fn nodes() -> String {
    let models = ["h100", "a100", "a100", "h100", "none"].iter().enumerate();
    let node = |(index, model)| {
        format!(
            "---\n{{apiVersion: v1, kind: Node, metadata: {{name: n{index}, labels: {{model: {model}}}}}}}\n"
        )
    };
    models.map(node).collect()
}

fn daemon_set(image: &str, fields: &str) -> String {
    let container =
        format!("{{name: app, image: {image}, resources: {{limits: {{nvidia.com/gpu: 1}}}}}}");
    let template = format!(
        "{{metadata: {{labels: {{app: agent}}}}, spec: {{containers: [{container}], {fields}}}}}"
    );
    format!(
        "---\n{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: agent}}, spec: {{selector: {{matchLabels: {{app: agent}}}}, template: {template}}}}}\n"
    )
}

#[test]
fn a_daemon_set_is_charged_for_the_nodes_of_the_pool_or_for_all_if_those_are_not_known() {
    let cases = [
        (nodes(), "", &[][..], 0, "2"),
        (nodes(), "nodeSelector: {model: a100}", &[], 0, "0"),
        (nodes(), "", &["--nodes=5"], 1, "5"),
        (String::new(), "", &["--nodes=2"], 0, "2"),
        (
            String::new(),
            "nodeSelector: {model: a100}",
            &["--nodes=9"],
            0,
            "0",
        ),
    ];
    for (nodes, fields, flags, code, gpus) in cases {
        let result = check(
            pool(2, "unpinned: Deny") + &nodes + &daemon_set("v1", fields),
            flags,
        );
        assert_eq!(
            (result.code, needed(&result, GPUS)),
            (code, json!([gpus, gpus, gpus, gpus])),
            "{fields} {flags:?}"
        );
    }
}

#[test]
fn a_daemon_set_gets_no_pod_on_a_node_whose_taints_or_whose_pools_it_does_not_tolerate() {
    let with_taint = |taint: &str| {
        let spec = format!("{{model: a100}}}}, spec: {{taints: [{taint}]}}");
        nodes().replacen("{model: a100}}", &spec, 1)
    };
    let of_pool = "nodeTaints: [{key: gpu, effect: NoSchedule}]";
    let tolerating = "tolerations: [{key: gpu}]";
    let cases = [
        (of_pool, nodes(), "", 3),
        (of_pool, nodes(), tolerating, 5),
        ("", with_taint("{key: gpu, effect: NoExecute}"), "", 4),
        (
            "",
            with_taint("{key: gpu, effect: NoExecute}"),
            tolerating,
            5,
        ),
        (
            "",
            with_taint("{key: gpu, value: x, effect: NoExecute}"),
            tolerating,
            4,
        ),
        (
            "",
            with_taint("{key: gpu, effect: PreferNoSchedule}"),
            "",
            5,
        ),
        (
            "",
            with_taint("{key: node.kubernetes.io/unschedulable, effect: NoSchedule}"),
            "",
            5,
        ),
    ];
    for (row, (of_pool, nodes, fields, pods)) in cases.into_iter().enumerate() {
        let result = check(pool(2, of_pool) + &nodes + &daemon_set("v1", fields), &[]);
        let report = result.json();
        let objects = report["objects"].as_array().unwrap();
        let want = json!({"wanted": pods, "admitted": pods});
        assert_eq!(objects.last().unwrap()["pods"], want, "row {row}");
        assert!(result.stdout.contains("no Nodes but the 5 in the input"));
    }
}

#[test]
fn a_daemon_set_that_fills_its_pool_rolls_out_node_by_node() {
    let release = |image| pool(2, "") + &nodes() + &daemon_set(image, "");
    let result = upgrade(&release("v1"), &release("v2"), &["--fail-on=slow"]);
    assert_eq!(
        (result.code, needed(&result, GPUS)),
        (0, json!(["2", "2", "2", "2"])),
        "{}",
        result.stdout
    );
}

#[test]
fn a_mistake_in_a_pool_is_named_with_its_field() {
    let cases = [
        (
            pool(1, "").replace("{model: h100}", "{}"),
            "spec.nodePool.nodeLabels: must have from 1 to 16 labels",
        ),
        (
            pool(1, "").replace("model: h100", "spot: true"),
            "spec.nodePool.nodeLabels.spot: ",
        ),
        (
            pool(1, "").replace("h100}, }", "H100 80GB}, }"),
            "spec.nodePool.nodeLabels: \"H100 80GB\" is not a value",
        ),
        (
            pool(1, "nodeTaints: [{key: gpu=true, effect: NoSchedule}]"),
            "spec.nodePool.nodeTaints: \"gpu=true\" is not a key",
        ),
        (
            pool(1, "unpinned: deny"),
            "spec.nodePool.unpinned: unknown variant `deny`",
        ),
        (
            pool(1, "nodeTaints: [{key: gpu}]"),
            "spec.nodePool.nodeTaints[0]: missing field `effect`",
        ),
    ];
    for (manifest, want) in cases {
        let result = check(manifest, &[]);
        assert!(
            result.code == 2 && result.stderr.contains(want),
            "{}",
            result.stderr
        );
    }
}

#[test]
fn the_recipe_charges_each_pod_to_its_model_and_to_the_total() {
    let team = "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: ml}}}\n";
    let pinned = "nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, karpenter.sh/capacity-type: spot}, tolerations: [{operator: Exists}]";
    let mut command = kquota();
    command.args([
        "check",
        "manifests/recipes/gpu-models.yaml",
        "-",
        "-o=json",
        "--nodes=3",
        "--strict",
    ]);
    let report = run(&mut command, team.to_owned() + &daemon_set("v1", pinned)).json();
    let quotas = report["quotas"].as_array().unwrap().iter();
    let used = Vec::from_iter(quotas.map(|quota| json!([quota["name"], quota["used"][GPUS]])));
    assert_eq!(
        json!(used),
        json!([
            ["ml-h100", "0"],
            ["ml-a100", "3"],
            ["ml-on-demand", "0"],
            ["ml-gpus", "3"]
        ])
    );
}
