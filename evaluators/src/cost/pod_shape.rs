//! The part of a pod spec that quota reads, and the sums over its containers.

use k8s_openapi::api::core::v1::{Affinity, Container, PodSpec, ResourceRequirements};
use k8s_openapi::api::node::v1::Scheduling;
use smol_str::SmolStr;

use crate::cost::footprint::{Cost, Footprint, PodTraits, Traits};
use crate::cost::placement::Constraints;
use crate::{
    FieldError, GroupResource, Labels, Placement, Quantity, Readings, ResourceList, ResourceName,
};

/// A pod spec reduced to its resources. The dry run applies defaults to one before it asks for the
/// footprint.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodShape {
    /// The app containers, then the init containers in their order.
    pub containers: Vec<ContainerShape>,
    /// `spec.resources`. An empty block is not the same as none: it makes the pod BestEffort.
    pub pod_level: Option<Requirements>,
    /// What its RuntimeClass adds to the containers' own.
    pub overhead: ResourceList,
    /// Its `priorityClassName`, which a scope can select.
    pub priority_class: Option<String>,
    /// What the `fields` of Meters have read of the pod as it was written.
    pub readings: Readings,
    has_deadline: bool,
    cross_namespace_affinity: bool,
    constraints: Constraints,
    placement: Placement,
}

/// One container of a [`PodShape`].
#[derive(Clone, Debug, PartialEq)]
pub struct ContainerShape {
    /// As a refusal names it.
    pub name: SmolStr,
    /// Decides whether it adds to the others, or only has to fit.
    pub role: Role,
    /// Its own requests and limits.
    pub resources: Requirements,
}

/// A container before it is known in which list of the spec it stands.
pub(super) struct DeclaredContainer {
    name: SmolStr,
    is_always_restarted: bool,
    resources: Result<Requirements, FieldError>,
}

impl DeclaredContainer {
    pub(super) fn new(
        name: &str,
        restart_policy: Option<&str>,
        resources: Option<&ResourceRequirements>,
    ) -> Self {
        Self {
            name: name.into(),
            is_always_restarted: restart_policy == Some("Always"),
            resources: Requirements::of(resources),
        }
    }

    fn of(container: &Container) -> Self {
        let restart_policy = container.restart_policy.as_deref();
        Self::new(
            &container.name,
            restart_policy,
            container.resources.as_ref(),
        )
    }

    fn into_shape(
        self,
        list: &str,
        index: usize,
        role: Role,
    ) -> Result<ContainerShape, FieldError> {
        let locate = |error: FieldError| error.under(format!("spec.{list}[{index}]"));
        Ok(ContainerShape {
            name: self.name,
            role,
            resources: self.resources.map_err(locate)?,
        })
    }
}

/// When a container runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// For the life of the pod.
    App,
    /// To its end, before the next one starts.
    Init,
    /// An init container with `restartPolicy: Always`, which runs beside all that start after it.
    Sidecar,
}

/// A `resources` block.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requirements {
    /// What the scheduler sets aside.
    pub requests: ResourceList,
    /// The most that may be used.
    pub limits: ResourceList,
}

type Side = fn(&Requirements) -> &ResourceList;
const REQUESTS: Side = |resources| &resources.requests;
const LIMITS: Side = |resources| &resources.limits;

impl Requirements {
    pub(super) fn of(resources: Option<&ResourceRequirements>) -> Result<Self, FieldError> {
        Ok(Self {
            requests: ResourceList::parse(
                resources.and_then(|r| r.requests.as_ref()),
                "resources.requests",
            )?,
            limits: ResourceList::parse(
                resources.and_then(|r| r.limits.as_ref()),
                "resources.limits",
            )?,
        })
    }

    /// The most that these containers, in their order, need at any one time.
    pub(super) fn peak<'c>(containers: impl Iterator<Item = (Role, &'c Self)>) -> Self {
        let mut running = Self::default();
        // The sidecars that have started so far, which run beside each later init container.
        let mut sidecars = Self::default();
        let mut start_up = Self::default();
        for (role, own) in containers {
            match role {
                Role::App => running.add(own),
                Role::Sidecar => {
                    running.add(own);
                    sidecars.add(own);
                    start_up.raise_to(&sidecars);
                }
                Role::Init => {
                    let mut step = own.clone();
                    step.add(&sidecars);
                    start_up.raise_to(&step);
                }
            }
        }
        running.raise_to(&start_up);
        running
    }

    fn add(&mut self, other: &Self) {
        self.requests.add(&other.requests);
        self.limits.add(&other.limits);
    }

    pub(super) fn raise_to(&mut self, other: &Self) {
        self.requests.raise_to(&other.requests);
        self.limits.raise_to(&other.limits);
    }

    fn entries(&self) -> impl Iterator<Item = (&ResourceName, Quantity)> {
        self.requests.iter().chain(self.limits.iter())
    }

    fn asks_for_cpu_or_memory(&self) -> bool {
        self.entries()
            .any(|(name, amount)| matches!(name.as_str(), "cpu" | "memory") && amount.is_positive())
    }
}

impl PodShape {
    /// Fails if a quantity in the spec cannot be read.
    pub fn of(spec: &PodSpec) -> Result<Self, FieldError> {
        let apps = spec.containers.iter().map(DeclaredContainer::of);
        let inits = spec.init_containers.iter().flatten();
        Self::with_containers(spec, apps, inits.map(DeclaredContainer::of))
    }

    /// A field of `spec` that is read here must be in `StoredSpec` too.
    pub(super) fn with_containers(
        spec: &PodSpec,
        apps: impl Iterator<Item = DeclaredContainer>,
        inits: impl Iterator<Item = DeclaredContainer>,
    ) -> Result<Self, FieldError> {
        let apps = apps
            .enumerate()
            .map(|(index, app)| app.into_shape("containers", index, Role::App));
        let inits = inits.enumerate().map(|(index, init)| {
            let role = if init.is_always_restarted {
                Role::Sidecar
            } else {
                Role::Init
            };
            init.into_shape("initContainers", index, role)
        });
        let pod_level = spec
            .resources
            .as_ref()
            .map(|resources| Requirements::of(Some(resources)));
        Ok(Self {
            containers: apps.chain(inits).collect::<Result<_, FieldError>>()?,
            pod_level: pod_level.transpose().map_err(|error| error.under("spec"))?,
            overhead: ResourceList::parse(spec.overhead.as_ref(), "spec.overhead")?,
            priority_class: spec
                .priority_class_name
                .clone()
                .filter(|name| !name.is_empty()),
            readings: Readings::default(),
            has_deadline: spec
                .active_deadline_seconds
                .is_some_and(|seconds| seconds >= 0),
            cross_namespace_affinity: spec.affinity.as_ref().is_some_and(crosses_namespaces),
            constraints: Constraints::of(spec),
            placement: Placement::of_pod(spec),
        })
    }

    /// Adds the node selector and the tolerations of the pod's RuntimeClass. The error is the API
    /// server's, for a selector that conflicts with the pod's own.
    pub fn add_scheduling(&mut self, class: &Scheduling) -> Result<(), String> {
        self.constraints.merge(class)
    }

    /// The most that the containers need at any one time.
    pub fn container_peak(&self) -> Requirements {
        Requirements::peak(self.containers.iter().map(|it| (it.role, &it.resources)))
    }

    /// What the pod needs without overhead: the containers' peak, with pod-level values in its
    /// place where set.
    pub fn effective(&self) -> Requirements {
        self.with_pod_level(self.container_peak())
    }

    fn with_pod_level(&self, peak: Requirements) -> Requirements {
        let effective = |mut total: ResourceList, side: Side| {
            let set = self.pod_level.iter().flat_map(|level| side(level).iter());
            for (name, amount) in set.filter(|(name, _)| name.is_pod_level()) {
                total.set(name, amount);
            }
            total
        };
        Requirements {
            requests: effective(peak.requests, REQUESTS),
            limits: effective(peak.limits, LIMITS),
        }
    }

    /// The footprint of a live pod of this shape.
    pub fn footprint(&self, labels: Labels) -> Footprint {
        self.footprint_at(self.container_peak(), labels)
    }

    /// The same, where its containers need `peak`.
    pub(super) fn footprint_at(&self, peak: Requirements, labels: Labels) -> Footprint {
        let Requirements {
            mut requests,
            limits,
        } = self.with_pod_level(peak);
        requests.add(&self.overhead);
        // A limit of zero means no limit, and overhead does not turn it into one.
        let limits = limits.map(|name, limit| {
            if limit.is_zero() {
                limit
            } else {
                limit + self.overhead.amount(name)
            }
        });
        let requests = requests
            .iter()
            .filter(|(name, _)| name.is_charged_as_request() || name.is_of_class());
        let limits = limits.iter().filter(|(name, _)| name.is_compute());
        let amounts = (requests.map(|(name, amount)| (name.prefixed("requests."), amount)))
            .chain(limits.map(|(name, amount)| (name.prefixed("limits."), amount)))
            .chain([("pods".into(), Quantity::ONE)]);
        let traits = Traits::Pod(PodTraits {
            has_deadline: self.has_deadline,
            best_effort: self.is_best_effort(),
            cross_namespace_affinity: self.cross_namespace_affinity,
            priority_class: self.priority_class.clone(),
            constraints: self.constraints.clone(),
        });
        let footprint = Footprint::new(Cost::new(GroupResource::PODS, amounts, traits), labels);
        Footprint {
            placement: self.placement.clone(),
            unspecified: self.unspecified(),
            ..footprint.with_readings(self.readings.clone())
        }
    }

    fn is_best_effort(&self) -> bool {
        match &self.pod_level {
            Some(level) => !level.asks_for_cpu_or_memory(),
            None => !self
                .containers
                .iter()
                .any(|container| container.resources.asks_for_cpu_or_memory()),
        }
    }

    /// A quota on CPU or memory demands a value from every container, unless the pod sets any at
    /// pod level.
    fn unspecified(&self) -> Vec<(ResourceName, Vec<SmolStr>)> {
        if self
            .pod_level
            .iter()
            .flat_map(Requirements::entries)
            .any(|(name, _)| name.is_pod_level())
        {
            return Vec::new();
        }
        let mut missing = Vec::new();
        for (prefix, side) in [("limits.", LIMITS), ("requests.", REQUESTS)] {
            for name in ["cpu", "memory"].map(ResourceName::from) {
                let lacking = self
                    .containers
                    .iter()
                    .filter(|container| side(&container.resources).get(&name).is_none());
                let mut lacking: Vec<_> = lacking.map(|container| container.name.clone()).collect();
                lacking.sort();
                if !lacking.is_empty() {
                    missing.push((name.prefixed(prefix), lacking));
                }
            }
        }
        missing
    }
}

fn crosses_namespaces(affinity: &Affinity) -> bool {
    let attracting = affinity.pod_affinity.iter().map(|terms| {
        (
            &terms.required_during_scheduling_ignored_during_execution,
            &terms.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let repelling = affinity.pod_anti_affinity.iter().map(|terms| {
        (
            &terms.required_during_scheduling_ignored_during_execution,
            &terms.preferred_during_scheduling_ignored_during_execution,
        )
    });
    attracting.chain(repelling).any(|(required, preferred)| {
        let preferred = preferred
            .iter()
            .flatten()
            .map(|weighted| &weighted.pod_affinity_term);
        let mut terms = required.iter().flatten().chain(preferred);
        terms.any(|term| {
            term.namespace_selector.is_some()
                || term.namespaces.as_ref().is_some_and(|n| !n.is_empty())
        })
    })
}
