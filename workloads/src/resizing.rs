//! The sizes between which a vertical autoscaler keeps a pod's containers.

use kquota_evaluators::cost::{PodShape, Requirements, Role};
use kquota_evaluators::{Quantity, ResourceList, ResourceName};
use serde::Deserialize;

/// The name of the policy for containers that have none of their own.
const ANY_CONTAINER: &str = "*";

/// What may be done to each container of a workload.
#[derive(Deserialize)]
pub struct Resizing(Vec<ContainerPolicy>);

/// What may be done to one container.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ContainerPolicy {
    name: String,
    /// The requests that are changed.
    resources: Vec<ResourceName>,
    #[serde(default)]
    min: ResourceList,
    #[serde(default)]
    max: ResourceList,
    /// Otherwise a limit keeps its proportion to the request.
    #[serde(default)]
    keeps_limits: bool,
    boost: Option<Boost>,
}

/// What a container's CPU request is raised by while it starts. Quota admits the pod at that size.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Boost {
    factor: Option<u32>,
    quantity: Option<Quantity>,
}

impl Resizing {
    /// The pod with no request below its minimum.
    pub fn smallest(&self, pod: &PodShape) -> PodShape {
        self.raised(pod, |policy| [&policy.min, ResourceList::none()])
    }

    /// The pod with every request at its maximum, or as it is if that is more.
    pub fn largest(&self, pod: &PodShape) -> PodShape {
        self.raised(pod, |policy| [&policy.min, &policy.max])
    }

    /// Each container that may grow without bound, and in what.
    pub fn unbounded<'a>(
        &'a self,
        pod: &'a PodShape,
    ) -> impl Iterator<Item = (&'a str, &'a ResourceName)> {
        let apps = pod.containers.iter().filter(|app| app.role == Role::App);
        let resized = apps.filter_map(|app| Some((app.name.as_str(), self.policy(&app.name)?)));
        resized.flat_map(|(container, policy)| {
            let open = policy
                .resources
                .iter()
                .filter(|name| policy.max.get(name).is_none());
            open.map(move |name| (container, name))
        })
    }

    fn policy(&self, container: &str) -> Option<&ContainerPolicy> {
        let named = |name| self.0.iter().find(|policy| policy.name == name);
        named(container).or_else(|| named(ANY_CONTAINER))
    }

    fn raised(
        &self,
        pod: &PodShape,
        bounds: fn(&ContainerPolicy) -> [&ResourceList; 2],
    ) -> PodShape {
        let mut pod = pod.clone();
        for app in pod
            .containers
            .iter_mut()
            .filter(|app| app.role == Role::App)
        {
            let Some(policy) = self.policy(&app.name) else {
                continue;
            };
            for bound in bounds(policy) {
                for name in &policy.resources {
                    policy.raise(&mut app.resources, name, bound.amount(name));
                }
            }
            policy.boost(&mut app.resources);
        }
        pod
    }
}

impl ContainerPolicy {
    fn boost(&self, own: &mut Requirements) {
        let Some(Boost { factor, quantity }) = self.boost else {
            return;
        };
        let cpu = ResourceName::from("cpu");
        let multiplied = own.requests.amount(&cpu).times(factor.unwrap_or(1).into());
        self.raise(own, &cpu, multiplied + quantity.unwrap_or(Quantity::ZERO));
    }

    fn raise(&self, own: &mut Requirements, name: &ResourceName, mut request: Quantity) {
        let before = own.requests.amount(name);
        if request <= before {
            return;
        }
        match own.limits.get(name) {
            Some(limit) if self.keeps_limits => request = request.min(limit),
            Some(limit) => own.limits.set(name, limit.scaled(before, request)),
            None => {}
        }
        own.requests.set(name, request);
    }
}
