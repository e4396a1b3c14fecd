//! Bad Meters, which the API server and `kquota check` refuse alike.

use kquota_testkit::objects::meter;
use kquota_testkit::{ControlPlane, InTree};
use serde_json::{Value, json};

use crate::{file, kquota};

const NO_PATH: &str = "at most 16 steps";

fn weights(weight: Value) -> Value {
    json!({"weights": [weight]})
}

/// The spec of a Meter with a weight of 1 on a resource.
pub(crate) fn on(resource: &str) -> Value {
    weights(json!({"resource": resource, "amount": 1}))
}

/// A Meter with one term over fields, which has these in place of its own.
fn fields(changes: Value) -> Value {
    let mut term = json!({"resource": "pods", "version": "v1", "multiply": [{"path": "$.spec.a"}]});
    term.as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    json!({"fields": [term]})
}

fn path(path: &str) -> Value {
    fields(json!({"multiply": [{"path": path}]}))
}

/// Each with the field and the words that a refusal must have.
fn bad_specs() -> Vec<(Value, &'static str, &'static str)> {
    let term = |version: &str| {
        fields(json!({"resource": "jobs.batch", "version": version}))["fields"][0].clone()
    };
    vec![
        (json!({}), "spec", "must have weights, or fields"),
        (
            weights(json!({"resource": "cpu", "amount": 1, "per": "0.0Gi"})),
            "spec.weights[0].per",
            "",
        ),
        (
            weights(json!({"resource": "cpu", "amount": 1, "per": "0"})),
            "spec.weights[0].per",
            "above zero",
        ),
        (
            weights(json!({"resource": "cpu", "amount": 1, "per": 0})),
            "spec.weights[0].per",
            "above zero",
        ),
        (
            weights(json!({"resource": "cpu", "amount": "2GB"})),
            "spec.weights[0].amount",
            "",
        ),
        (
            weights(json!({"resource": "cpu", "amount": -1})),
            "spec.weights[0].amount",
            "greater than or equal to 0",
        ),
        (
            json!({"weights": vec![&on("cpu")["weights"][0]; 65]}),
            "spec.weights",
            "at most 64 items",
        ),
        (
            json!({"fields": vec![term("v1"); 17]}),
            "spec.fields",
            "at most 16 items",
        ),
        (
            json!({"fields": [term("v1"), term("v2")]}),
            "spec.fields",
            "one version of each resource",
        ),
        (
            fields(json!({"resource": "secrets"})),
            "spec.fields[0].resource",
            "count/secrets",
        ),
        (
            fields(json!({"resource": "Pod"})),
            "spec.fields[0].resource",
            "the plural and the group",
        ),
        (
            fields(json!({"resource": "events"})),
            "spec.fields[0].resource",
            "the plural and the group",
        ),
        (
            fields(json!({"version": "apps/v1"})),
            "spec.fields[0].version",
            "without its group",
        ),
        (
            fields(json!({"version": "v2"})),
            "spec.fields[0].version",
            "must be v1",
        ),
        (
            weights(json!({"resource": "cpu", "amount": 0.5})),
            "spec.weights[0].amount",
            "must be of type integer",
        ),
        (
            fields(json!({"multiply": []})),
            "spec.fields[0].multiply",
            "",
        ),
        (
            fields(json!({"multiply": vec![json!({"path": "$.a"}); 5]})),
            "spec.fields[0].multiply",
            " 4 ",
        ),
        (
            fields(json!({"each": "$.status.a[*]"})),
            "spec.fields[0].each",
            "into status",
        ),
        (
            fields(json!({"each": "$..a"})),
            "spec.fields[0].each",
            NO_PATH,
        ),
    ]
}

fn bad_paths_and_names() -> Vec<(Value, &'static str, &'static str)> {
    let mut specs = Vec::new();
    for text in ["$.status", "$.status.a", "$['status'][0]", "$[*].a"] {
        specs.push((path(text), "spec.fields[0].multiply", "into status"));
    }
    let too_deep = format!("${}", ".a".repeat(17));
    for text in [
        ".spec.a",
        "$.a[?(@.b)]",
        "$.a[1000]",
        "$.a.*",
        "$.é",
        "$.a\n",
        &too_deep,
    ] {
        specs.push((path(text), "spec.fields[0].multiply[0].path", NO_PATH));
    }
    for name in [
        "nvidia.com/gpu",
        "limits.nvidia.com/gpu",
        "meter/other",
        "requests.cpus",
        "count/events",
        "requests.kubernetes.io/x",
        "requests.nvidia.com/mig-*",
    ] {
        specs.push((
            on(name),
            "spec.weights[0].resource",
            "a name that a quota can limit",
        ));
    }
    specs
}

#[tokio::test]
async fn the_server_and_check_refuse_a_bad_meter_with_its_field_and_its_cure() {
    let plane = ControlPlane::start(InTree::On).await;
    plane.install().await;
    let ask = async |spec: &Value| {
        let meter = meter("m", spec.clone());
        let path = "/apis/kquota.dev/v1alpha1/meters?dryRun=All";
        let by_server = plane.client.send("POST", path, &meter).await;
        let by_check = kquota(
            &plane.kubeconfig,
            &["check", &file(&plane, "m.json", &[meter])],
        );
        (by_server.map(drop), by_check)
    };
    for (spec, field, cure) in [bad_specs(), bad_paths_and_names()].concat() {
        let (by_server, (code, by_check)) = ask(&spec).await;
        let refused = by_server.expect_err(&spec.to_string());
        assert_eq!((refused.code, code), (422, 2), "{spec}: {by_check}");
        for message in [&refused.message, &by_check] {
            assert!(
                message.contains(field) && message.contains(cure),
                "{spec}: {message}"
            );
        }
    }

    let names = "cpu limits.memory requests.ephemeral-storage hugepages-2Mi requests.hugepages-1Gi pods secrets \
        requests.storage services.nodeports count/jobs.batch requests.nvidia.com/mig-1g.10gb \
        gold.storageclass.storage.k8s.io/requests.storage gold.storageclass.storage.k8s.io/persistentvolumeclaims \
        gpu.example.com.deviceclass.resource.k8s.io/devices requests.deviceclass.resource.kubernetes.io/gpu";
    let paths = [
        "$.statusCode",
        "$.spec.status",
        "$.a['b.c/d'][\"e\"][999][*]",
    ];
    let of_item = fields(json!({"each": "$.spec.a[*]", "multiply": [{"path": "$.status"}]}));
    let small = weights(json!({"resource": "cpu", "amount": "1n", "per": "0.01"}));
    for spec in names
        .split(' ')
        .map(on)
        .chain(paths.map(path))
        .chain([of_item, small])
    {
        let (by_server, (code, by_check)) = ask(&spec).await;
        assert!(
            by_server.is_ok() && code == 0,
            "{spec}: {by_server:?}, {by_check}"
        );
    }
}
