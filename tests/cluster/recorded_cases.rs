//! The conformance cases, through the webhook of `serve --resource-quotas`.

use std::time::Duration;

use futures::future::join_all;
use kquota_evaluators::ResourceList;
use kquota_testkit::objects::{collection_path, resource_quota};
use kquota_testkit::{Client, amounts, eventually, repository, without_echoes};
use serde_json::Value;
use tokio::time::sleep;

use crate::read_with_kubectl;
use crate::resource_quota::served;

/// The kinds that govern other objects, in the order in which they are created.
const POLICY: [&str; 7] = [
    "CustomResourceDefinition",
    "Namespace",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "LimitRange",
    "ResourceQuota",
];

struct Case {
    objects: Vec<Value>,
    expected: Value,
    /// It sets a default class, so no other case can run beside it.
    reaches_all_namespaces: bool,
}

#[tokio::test(flavor = "multi_thread")]
async fn the_recorded_cases_get_their_verdicts_through_the_webhook() {
    let (plane, _replica, client) = served("serviceaccount,root-ca-cert-publisher").await;
    // The cases count some thirty kinds.
    plane.allow_counting("*.*").await;
    let cases = cases();
    assert!(cases.len() >= 100, "{}", cases.len());

    let (alone, together): (Vec<_>, Vec<_>) =
        cases.iter().partition(|case| case.reaches_all_namespaces);
    for batch in together.chunks(24) {
        join_all(batch.iter().map(|case| case.run(&client))).await;
    }
    for case in alone {
        case.run(&client).await;
        for object in &case.objects {
            if object["kind"].as_str().unwrap().ends_with("Class") {
                client.delete(object).await.unwrap();
            }
        }
    }
}

/// Every recorded case whose outcome needs no controller to make objects.
fn cases() -> Vec<Case> {
    let entries = std::fs::read_dir(repository().join("tests/conformance")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let mut cases = Vec::new();
    for path in paths.filter(|path| path.extension().unwrap() == "yaml") {
        let expected = std::fs::read(path.with_extension("expected.json")).unwrap();
        let text = std::fs::read_to_string(&path).unwrap();
        let has_any = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
        let makes_objects = has_any(&[
            "  template:",
            "volumeClaimTemplate",
            "resourceClaimTemplateName",
            "count/endpoints",
        ]);
        if !makes_objects {
            cases.push(Case {
                objects: read_with_kubectl(&path),
                expected: without_echoes(&serde_json::from_slice(&expected).unwrap()),
                reaches_all_namespaces: has_any(&["globalDefault: true", "is-default-class"]),
            });
        }
    }
    cases
}

impl Case {
    async fn run(&self, client: &Client) {
        self.create_policy(client).await;
        for (quota, used) in self.expected_usage() {
            let counted = async || client.used(&quota).await.names().count();
            eventually(used.names().count(), counted).await;
        }
        // The API server's own caches of LimitRanges and classes.
        sleep(Duration::from_millis(500)).await;

        let is_policy = |object: &Value| POLICY.iter().any(|kind| object["kind"] == *kind);
        let others = self.objects.iter().filter(|object| !is_policy(object));
        for (object, want) in others.zip(self.expected["objects"].as_array().unwrap()) {
            let answer = client.send("POST", &self.path_of(object), object).await;
            let got = answer.err().map(|refused| refused.message);
            assert_eq!(
                got.as_deref().map(up_to_used),
                want["message"].as_str().map(up_to_used),
                "{want}"
            );
            // Which resources a refusal names depends on the watch having shown what was admitted
            // before it.
            if got.is_none() {
                sleep(Duration::from_millis(300)).await;
            }
        }
        for (quota, used) in self.expected_usage() {
            eventually(used, async || client.used(&quota).await).await;
        }
    }

    async fn create_policy(&self, client: &Client) {
        for kind in POLICY {
            let mut batch: Vec<_> = self
                .objects
                .iter()
                .filter(|object| object["kind"] == kind)
                .collect();
            batch.sort_by_key(|object| {
                object["spec"]["hard"]
                    .to_string()
                    .contains("resourcequotas")
            });
            for object in batch {
                client.try_create(object).await.unwrap();
                if kind == "Namespace" {
                    wait_until_furnished(client, object["metadata"]["name"].as_str().unwrap())
                        .await;
                }
            }
        }
    }

    fn expected_usage(&self) -> impl Iterator<Item = (Value, ResourceList)> {
        self.expected["quotas"]
            .as_array()
            .unwrap()
            .iter()
            .map(|quota| {
                let namespace = quota["namespace"].as_str().unwrap();
                let name = quota["name"].as_str().unwrap();
                let stored = resource_quota(&format!("{namespace}/{name}"), Value::Null);
                (stored, amounts(&quota["used"]))
            })
    }

    /// Where an object is created. The plural of a custom kind is in its definition.
    fn path_of(&self, object: &Value) -> String {
        let usual = collection_path(object);
        let defines_it = |other: &&Value| other["spec"]["names"]["kind"] == object["kind"];
        let Some(definition) = self.objects.iter().find(defines_it) else {
            return usual;
        };
        let parent = usual.rsplit_once('/').unwrap().0;
        let plural = definition["spec"]["names"]["plural"].as_str().unwrap();
        format!("{parent}/{plural}")
    }
}

/// Controllers give each namespace a ServiceAccount and a ConfigMap, and a quota may count them.
async fn wait_until_furnished(client: &Client, namespace: &str) {
    for resource in ["serviceaccounts", "configmaps"] {
        let path = format!("/api/v1/namespaces/{namespace}/{resource}");
        eventually(1, async || client.items(&path).await.len()).await;
    }
}

/// A refusal without its totals. In-tree quota's change their notation on the way through etcd, so
/// they are compared by value, from the status.
fn up_to_used(message: &str) -> &str {
    let refusal = message.rsplit("denied the request: ").next().unwrap();
    refusal.split(", used: ").next().unwrap()
}
