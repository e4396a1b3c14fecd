//! The objects that the model's quotas count.

use std::sync::LazyLock;

use kquota_evaluators::{
    Footprint, GroupResource, KubernetesVersion, ObjectKey, Uid, Version, cost,
};
use serde_json::{Value, json};

pub(crate) const CONFIG_MAPS: GroupResource = GroupResource::from_static("configmaps");
pub(crate) const CLAIMS: GroupResource = GroupResource::RESOURCE_CLAIMS;
/// The one resource that is counted from two kinds.
pub(crate) const DEVICES: &str = "deviceclass.resource.kubernetes.io/gpu";

/// One that charges devices as requests.
pub(crate) fn kubernetes_version() -> KubernetesVersion {
    "1.36".parse().unwrap()
}

/// A pod, a ConfigMap or a ResourceClaim. A pod or a claim asks for as many devices as `cpu` says,
/// and that is a ConfigMap's size.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub key: ObjectKey,
    pub uid: Uid,
    pub version: Version,
    pub cpu: usize,
    pub batch: bool,
    /// The Deployment that a pod's owner reference names, and its revision.
    pub workload: Option<(&'static str, usize)>,
    pub is_terminating: bool,
}

fn pod_spec(cpu: usize) -> Value {
    json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu.to_string(), DEVICES: cpu.to_string()}}}]})
}

fn claim_spec(devices: usize) -> Value {
    json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": devices}}]}})
}

/// Makes a pod's JSON that of a Deployment's pod.
pub(crate) fn set_owner(pod: &mut Value, deployment: &str, revision: &str) {
    let name = format!("{deployment}-{revision}");
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true});
    pod["metadata"]["ownerReferences"] = json!([owner]);
    pod["metadata"]["labels"]["pod-template-hash"] = json!(revision);
}

impl Object {
    pub(crate) fn to_json(&self) -> Value {
        let mut object = json!({"metadata": {
            "namespace": self.key.namespace,
            "name": self.key.name,
            "uid": self.uid,
            "resourceVersion": self.version,
            "labels": {"tier": if self.batch { "batch" } else { "web" }},
        }});
        if let Some((deployment, revision)) = self.workload {
            set_owner(&mut object, deployment, &revision.to_string());
        }
        if self.is_terminating {
            object["metadata"]["deletionTimestamp"] = json!("2100-01-01T00:00:00Z");
        }
        if self.key.resource == GroupResource::PODS {
            object["spec"] = pod_spec(self.cpu);
        } else if self.key.resource == CLAIMS {
            object["spec"] = claim_spec(self.cpu);
        } else {
            object["data"] = json!({"size": self.cpu.to_string()});
        }
        object
    }

    pub(crate) fn footprint(&self) -> &'static Footprint {
        static BY_CPU: LazyLock<Vec<[Footprint; 2]>> = LazyLock::new(|| {
            let footprint = |cpu: usize, tier: &str| {
                let pod = json!({"metadata": {"labels": {"tier": tier}}, "spec": pod_spec(cpu)});
                match cpu {
                    0 => cost::counted(CONFIG_MAPS, [("tier", tier)].into_iter().collect()),
                    _ => cost::pod(&serde_json::from_value(pod).unwrap(), kubernetes_version())
                        .unwrap(),
                }
            };
            (0..64)
                .map(|cpu| [footprint(cpu, "web"), footprint(cpu, "batch")])
                .collect()
        });
        let cpu = if self.key.resource == CONFIG_MAPS {
            0
        } else {
            self.cpu
        };
        &BY_CPU[cpu][usize::from(self.batch)]
    }
}
