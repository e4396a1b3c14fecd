//! Generated namespaces, each with its quotas and one workload that changes again and again.

use std::fmt;

use fastrand::Rng;
use kquota_testkit::objects::{cluster_quota, namespace, pod, resource_quota};
use serde_json::{Value, json};

use crate::nodes::{gpu_taint, pinned_to, tolerating};
use crate::warned::{claim_spec, for_class, limit_range, workload};

pub(crate) const CLASS: &str = "high";
const KINDS: [&str; 9] = [
    "Deployment",
    "StatefulSet",
    "Deployment",
    "DaemonSet",
    "Deployment",
    "Job",
    "Deployment",
    "StatefulSet",
    "Deployment",
];

pub(crate) struct Case {
    pub namespace: String,
    pub quota: Value,
    /// What is created before the quota.
    pub others: Vec<Value>,
    /// Each that has been applied, the latest last.
    versions: Vec<Version>,
    kind: &'static str,
    rng: Rng,
}

#[derive(Clone, Debug, PartialEq)]
struct Version {
    pods: u32,
    is_suspended: bool,
    template: Template,
    strategy: Value,
}

#[derive(Clone, Debug, PartialEq)]
struct Template {
    image: u32,
    millicores: Option<u32>,
    has_class: bool,
    placement: Value,
}

/// One write to a workload.
pub(crate) struct Step {
    /// The workload as it then is.
    pub object: Value,
    /// Set if it goes to the subresource `scale`.
    pub scale_to: Option<u32>,
    /// Otherwise it must get no warning, even if the workload lacks pods.
    pub changes_pods: bool,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} in {}: {}",
            self.kind, self.namespace, self.quota["spec"]
        )?;
        for other in self.others.iter().filter(|it| it["kind"] == "LimitRange") {
            write!(f, "\n  {}", other["spec"])?;
        }
        for version in &self.versions {
            write!(f, "\n  {version:?}")?;
        }
        Ok(())
    }
}

impl Case {
    pub(crate) fn new(index: usize, rng: &mut Rng) -> Self {
        let name = format!("n{index}");
        let kind = KINDS[index % KINDS.len()];
        let cpu = |rng: &mut Rng| format!("{}00m", rng.u32(5..14));
        let mut hard = json!({"requests.cpu": cpu(rng)});
        if rng.u8(..4) == 0 {
            hard["pods"] = json!(rng.u32(3..7));
        }
        if kind == "StatefulSet" {
            hard["requests.storage"] = json!(format!("{}Gi", rng.u32(2..6)));
        }
        let mut others = vec![
            namespace(&name, &name),
            pod(&format!("{name}/other"), "100m"),
        ];
        if rng.u8(..3) == 0 {
            let item = json!({"defaultRequest": {"cpu": "150m"}, "max": {"cpu": "350m"}});
            others.push(limit_range(&name, item));
        }

        let mut quota = cluster_quota(&name, hard.clone());
        match index % 7 {
            0..=2 => quota = resource_quota(&format!("{name}/team"), hard),
            3 => {
                let hard = json!({"requests.cpu": cpu(rng)});
                quota = for_class(resource_quota(&format!("{name}/team"), hard), CLASS);
            }
            4 => {
                let sibling = format!("{name}-sibling");
                others.push(namespace(&sibling, &name));
                others.push(pod(&format!("{sibling}/other"), "100m"));
                let floor = json!({"floor": {"requests.cpu": "300m"}});
                let cap = json!({"hard": {"requests.cpu": cpu(rng)}});
                quota["spec"]["hard"]["requests.cpu"] = json!("1200m");
                quota["spec"]["shares"] = json!({"default": cap, "members": {sibling: floor}});
            }
            5 => {
                quota["spec"]["hard"] = json!({"requests.cpu": format!("{}00m", rng.u32(3..9))});
                quota["spec"]["nodePool"] =
                    json!({"nodeLabels": {"model": "h100"}, "nodeTaints": [gpu_taint()]});
            }
            _ => {}
        }
        Self {
            namespace: name,
            quota,
            others,
            versions: Vec::new(),
            kind,
            rng: rng.fork(),
        }
    }

    pub(crate) fn next_step(&mut self, lacks_pods: bool) -> Step {
        let mut fresh = self.any_version();
        let Some(old) = self.versions.last().cloned() else {
            let changes_pods = !fresh.is_suspended;
            return self.step(fresh, None, changes_pods);
        };
        // A known limit: such a set removes its last pods only once it has all the others.
        if self.kind == "StatefulSet" && lacks_pods {
            fresh.pods = fresh.pods.max(old.pods);
        }
        let mut new = old.clone();
        let mut scale_to = None;
        match (self.kind, self.rng.u8(..10)) {
            (_, 0) => {}
            ("Job", _) => (new.pods, new.is_suspended) = (fresh.pods, fresh.is_suspended),
            ("Deployment" | "StatefulSet", 1..=3) => {
                new.pods = fresh.pods;
                scale_to = Some(fresh.pods);
            }
            (_, 4) => new.template.image = fresh.template.image,
            (_, 5) => {
                let earlier = self.rng.choice(&self.versions).unwrap();
                new.template = earlier.template.clone();
            }
            (_, 6) => new = fresh,
            _ => (new.template, new.strategy) = (fresh.template, fresh.strategy),
        }
        let pods = |version: &Version| {
            if version.is_suspended {
                0
            } else {
                version.pods
            }
        };
        let changes_pods = pods(&new) > pods(&old) || new.template != old.template;
        self.step(new, scale_to, changes_pods)
    }

    fn any_version(&mut self) -> Version {
        let rng = &mut self.rng;
        let rolling = |surge: Value, unavailable: Value| json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        let strategies = [
            json!({}),
            rolling(json!(1), json!(0)),
            rolling(json!("50%"), json!(0)),
            rolling(json!(0), json!(1)),
            rolling(json!(1), json!(1)),
            json!({"type": "Recreate"}),
        ];
        let choices = if self.kind == "DaemonSet" { 4 } else { 6 };
        let placements = [
            json!({}),
            tolerating(),
            pinned_to("h100"),
            pinned_to("a100"),
        ];
        Version {
            pods: if self.kind == "DaemonSet" {
                1
            } else {
                rng.u32(1..6)
            },
            is_suspended: self.kind == "Job" && rng.u8(..4) == 0,
            template: Template {
                image: rng.u32(..),
                millicores: (rng.u8(..12) > 0).then(|| 100 * rng.u32(1..5)),
                has_class: rng.bool(),
                placement: rng.choice(placements).unwrap(),
            },
            strategy: strategies[rng.usize(..choices)].clone(),
        }
    }

    fn step(&mut self, version: Version, scale_to: Option<u32>, changes_pods: bool) -> Step {
        let object = self.render(&version);
        self.versions.push(version);
        Step {
            object,
            scale_to,
            changes_pods,
        }
    }

    fn render(&self, version: &Version) -> Value {
        let template = &version.template;
        let path = format!("{}/web", self.namespace);
        let mut object = workload(self.kind, &path, version.pods, "1");
        let spec = &mut object["spec"];
        match self.kind {
            "Deployment" => spec["strategy"] = version.strategy.clone(),
            "DaemonSet" => spec["updateStrategy"] = version.strategy.clone(),
            "Job" => spec["suspend"] = json!(version.is_suspended),
            _ => {
                let claim = json!({"metadata": {"name": "data"}, "spec": claim_spec("1Gi")});
                spec["volumeClaimTemplates"] = json!([claim]);
            }
        }

        let pod = &mut spec["template"]["spec"];
        for (field, value) in template.placement.as_object().unwrap() {
            pod[field] = value.clone();
        }
        if template.has_class {
            pod["priorityClassName"] = json!(CLASS);
        }
        let container = &mut pod["containers"][0];
        container["image"] = json!(format!("app:{}", template.image));
        container["resources"] = match template.millicores {
            Some(millicores) => json!({"requests": {"cpu": format!("{millicores}m")}}),
            None => json!({}),
        };
        object
    }
}
