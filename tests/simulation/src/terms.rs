//! The model's one Meter. Its charges are worked out here apart from the code that kquota uses.

use kquota_evaluators::{GroupResource, Version};
use serde_json::{Value, json};

use super::object::{CONFIG_MAPS, Object};

/// The name under which quotas limit it.
pub(crate) const METER: &str = "meter/m";

/// What the Meter charges. A term of zero is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Terms {
    /// A weight on each CPU.
    pub per_cpu: u64,
    /// A weight on each ConfigMap.
    pub per_map: u64,
    /// A factor on the field that has a pod's CPUs.
    pub pod_field: u64,
    /// A factor on the field that has a ConfigMap's size.
    pub map_field: u64,
}

impl Terms {
    pub(crate) fn random(rng: &mut fastrand::Rng) -> Self {
        let mut amount = || rng.choice([0, 0, 1, 2, 3]).unwrap();
        let terms = Self {
            per_cpu: amount(),
            per_map: amount(),
            pod_field: amount(),
            map_field: amount(),
        };
        if terms == Self::default() {
            return Self::random(rng);
        }
        terms
    }

    pub(crate) fn charge_of(self, object: &Object) -> u64 {
        let size = object.cpu as u64;
        if object.key.resource == CONFIG_MAPS {
            self.per_map + self.map_field * size
        } else {
            (self.per_cpu + self.pod_field) * size
        }
    }

    /// Its entry in the status of a quota, where it was written at this version.
    pub(crate) fn to_json(self, revision: Version) -> Value {
        let weights = [("cpu", self.per_cpu), ("configmaps", self.per_map)];
        let weights = weights.into_iter().filter(|(_, amount)| *amount > 0);
        let weight = |(resource, amount)| json!({"resource": resource, "amount": amount});

        let fields = [
            (
                GroupResource::PODS,
                "$.spec.containers[*].resources.requests.cpu",
                self.pod_field,
            ),
            (CONFIG_MAPS, "$.data.size", self.map_field),
        ];
        let fields = fields.into_iter().filter(|(.., factor)| *factor > 0);
        let field = |(resource, path, factor)| {
            let multiply = json!([{"path": path}, {"path": "$.absent", "default": factor}]);
            json!({"resource": resource, "version": "v1", "multiply": multiply})
        };
        let spec = json!({
            "weights": Vec::from_iter(weights.map(weight)),
            "fields": Vec::from_iter(fields.map(field)),
        });
        json!({"name": "m", "uid": "m", "generation": revision.0, "spec": spec, "wasCounted": true})
    }
}
