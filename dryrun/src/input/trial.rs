//! Pods that are sent to the API server as a dry run, and what its answers mean.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Pod;
use kquota_evaluators::{Refusal, ResourceList};
use kquota_workloads::Template;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Id, Input, Manifest, Snapshot, Trial};
use crate::finding::Position;
use kquota_evaluators::GroupResource;

/// Words of refusals that would not meet a controller's pod once the input is applied.
const NOT_ABOUT_THE_POD: [&str; 5] = [
    "cannot create resource",
    "dry run",
    "no PriorityClass",
    "not found",
    "status unknown",
];

/// A pod as a controller would create it for one of the input's workloads.
pub struct TrialPod {
    position: Position,
    namespace: String,
    json: Value,
}

impl TrialPod {
    /// Where to create it.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The Pod object.
    pub fn json(&self) -> &Value {
        &self.json
    }
}

impl Input {
    /// One pod for each template, if [they were kept](super::ReadOptions::keep_pods).
    pub fn trial_pods(&self, snapshot: &Snapshot) -> Vec<TrialPod> {
        let stored: HashSet<_> = snapshot
            .stored
            .iter()
            .map(|stored| &stored.manifest.id)
            .collect();
        let ids = self.manifests.iter().map(|manifest| &manifest.id);
        let to_come: HashSet<_> = ids.filter(|id| !stored.contains(id)).collect();
        let trial = |(index, manifest): (usize, &Manifest)| {
            Some(TrialPod {
                position: Position(index),
                namespace: manifest.id.namespace().into(),
                json: pod(manifest, &to_come)?,
            })
        };
        self.manifests
            .iter()
            .enumerate()
            .filter_map(trial)
            .collect()
    }
}

impl Snapshot {
    /// Notes the pod that the API server would have stored.
    pub fn trial_admitted(&mut self, trial: &TrialPod, stored: &Value) {
        let template = Pod::deserialize(stored)
            .ok()
            .and_then(|pod| Template::of_pod(&pod.metadata, &pod.spec?).ok());
        let answer = match template {
            Some(mut template) => {
                let terms = self.terms.of_kind(&GroupResource::PODS, "v1");
                template.set_readings(terms.read_value(|| stored.clone()));
                Trial::Admitted(template.into())
            }
            None => Trial::Void("the answer is no pod".into()),
        };
        self.trials.insert(trial.position, answer);
    }

    /// Notes the API server's error, with its HTTP status if it gave one.
    pub fn trial_failed(&mut self, trial: &TrialPod, code: Option<u16>, message: String) {
        let is_about_the_pod = message.contains("denied the request")
            || !NOT_ABOUT_THE_POD
                .iter()
                .any(|words| message.contains(words));
        let is_refusal = matches!(code, Some(400 | 403 | 422)) && is_about_the_pod;
        let answer = match requested(&message) {
            Some(amounts) => Trial::TooLarge(amounts),
            None if is_refusal => Trial::Refused(message),
            None => Trial::Void(message),
        };
        self.trials.insert(trial.position, answer);
    }
}

/// The amounts that an `exceeded quota` message says were asked for.
fn requested(message: &str) -> Option<ResourceList> {
    let (_, rest) = message.split_once("exceeded quota: ")?;
    let (_, amounts) = Refusal::read_requested(rest, usize::MAX)?;
    Some(amounts)
}

fn pod(manifest: &Manifest, to_come: &HashSet<&Id>) -> Option<Value> {
    let mut pod = (**manifest.written_pod.as_ref()?).clone();
    pod["apiVersion"] = json!("v1");
    pod["kind"] = json!("Pod");
    let name = manifest.source().name.trim_end_matches('-');
    pod["metadata"]["generateName"] = json!(format!("{name}-"));

    let spec = pod["spec"].as_object_mut()?;
    // A pod is refused until its ServiceAccount exists, so the namespace's default stands in.
    spec.retain(|field, value| {
        let names_account = matches!(field.as_str(), "serviceAccount" | "serviceAccountName");
        let account =
            manifest
                .id
                .sibling("v1", "ServiceAccount", value.as_str().unwrap_or_default());
        !(names_account && to_come.contains(&account))
    });
    complete(&mut pod["spec"]);
    Some(pod)
}

/// Adds what a controller or an operator would fill in, and validation demands: images, and the
/// volumes of a StatefulSet's claims.
fn complete(spec: &mut Value) {
    let mut volumes = spec["volumes"].as_array().cloned().unwrap_or_default();
    for list in ["containers", "initContainers"] {
        let containers = spec.get_mut(list).and_then(Value::as_array_mut);
        for container in containers
            .into_iter()
            .flatten()
            .filter(|item| item.is_object())
        {
            if container["image"]
                .as_str()
                .is_none_or(|image| image.trim().is_empty())
            {
                container["image"] = json!("unknown");
            }
            let lists = [&container["volumeMounts"], &container["volumeDevices"]];
            for mount in lists.into_iter().filter_map(Value::as_array).flatten() {
                let name = &mount["name"];
                if !volumes.iter().any(|volume| volume["name"] == *name) {
                    volumes
                        .push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
                }
            }
        }
    }
    spec["volumes"] = volumes.into();
}
