//! The objects that applying one manifest would make, worked out for each manifest on its own.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kquota_evaluators::{Footprint, GroupResource, Labels, cost};
use kquota_model::{Controller, Fingerprint, History, Template, Workload};

use super::admission::{AdmittedPod, Candidate};
use super::node_group::{NodeGroup, UNKNOWN_NODE};
use super::{Doubt, Environment};
use crate::finding::Position;
use crate::input::{Body, Id, Manifest, Scaling};

/// What a stand-in is counted as. Nothing is stored for it, and no quota limits this.
const STAND_INS: GroupResource = GroupResource::from_static("stand-ins.kquota.dev");

pub(crate) struct Expansion<'a> {
    pub position: Position,
    pub manifest: &'a Manifest,
    /// The object itself; `None` if it is cluster-scoped.
    pub own: Option<(GroupResource, Candidate)>,
    /// What controllers create for it once: a Service's endpoints, or a ReplicaSet for each version
    /// of a template.
    pub companions: Vec<Arc<Footprint>>,
    pub pod_claims: PodClaims,
    pub pods: Option<Pods<'a>>,
    pub doubts: Vec<Doubt>,
}

/// The claims that controllers create for each pod, and delete with it.
#[derive(Default)]
pub(crate) struct PodClaims {
    pub volumes: Vec<Candidate>,
    pub devices: Vec<Candidate>,
}

/// The pods of a workload.
pub(crate) struct Pods<'a> {
    pub workload: &'a Workload,
    pub template: Fingerprint,
    pub pod: Candidate,
    /// As large as a vertical autoscaler may make it.
    pub largest_pod: Option<Arc<Footprint>>,
    pub ordinal_claims: Vec<OrdinalClaim>,
    /// Of a DaemonSet, if some quota has a pool and the nodes are known.
    pub node_groups: Option<Vec<NodeGroup>>,
    /// The bounds of the autoscaler that scales it.
    pub autoscaled: Option<Scaling>,
    /// How many pods a Job has left behind, if a dump shows that it has ended.
    pub ended_with: Option<u64>,
}

/// A claim that a StatefulSet makes for each replica, and that outlives the pod.
pub(crate) struct OrdinalClaim {
    /// Its name up to the ordinal.
    pub prefix: String,
    pub claim: Candidate,
}

/// An object of a kind that is only counted.
pub(crate) fn counted(kind: &'static str, labels: &Labels) -> Arc<Footprint> {
    cost::counted(GroupResource::from_static(kind), labels.clone()).into()
}

/// The name of a StatefulSet's claims, up to the ordinal.
pub(super) fn claim_prefix(template: &PersistentVolumeClaim, set: &Id) -> String {
    let name = template.metadata.name.as_deref().unwrap_or_default();
    format!("{name}-{}", set.name)
}

/// A pod that has ended. It is still stored, and uses nothing else.
pub(crate) fn finished(pod: &Footprint) -> Arc<Footprint> {
    let mut finished = cost::counted(GroupResource::PODS, pod.labels.clone());
    finished.cost = pod.cost.finished();
    finished.placement = pod.placement.clone();
    finished.into()
}

impl<'a> Expansion<'a> {
    pub(crate) fn new(
        position: Position,
        manifest: &'a Manifest,
        environment: &Environment,
    ) -> Self {
        let Manifest { id, body, .. } = manifest;
        let template = body.template();
        let pod =
            template.map(|template| AdmittedPod::new(position, manifest, template, environment));
        let pod_claims = (template.zip(pod.as_ref()))
            .map(|(template, pod)| PodClaims::of(template, &pod.pod, id.namespace(), environment));

        let resource = if manifest.is_made() && manifest.is_stand_in() {
            Some(STAND_INS)
        } else {
            environment.resource(id)
        };
        let own = resource.map(|resource| {
            let own = match (body, &pod) {
                (Body::Pod(_), Some(admitted)) => admitted.pod.clone(),
                _ => own_footprint(manifest, &resource, environment),
            };
            (resource, own)
        });

        let mut doubts = estimates(manifest, environment);
        doubts.extend(pod.iter().flat_map(|pod| pod.doubts.iter().cloned()));
        let workload = body.workload().zip(pod);
        Self {
            position,
            manifest,
            own,
            companions: companions(manifest),
            pod_claims: pod_claims.unwrap_or_default(),
            pods: workload.map(|(workload, pod)| Pods::of(manifest, workload, pod, environment)),
            doubts,
        }
    }

    /// That of the manifest which its author wrote.
    pub(crate) fn source_position(&self) -> Position {
        let distance = self
            .manifest
            .ruled
            .as_ref()
            .map_or(0, |ruled| ruled.distance);
        Position(self.position.0.saturating_sub(distance))
    }

    pub(crate) fn namespace(&self) -> &'a str {
        self.manifest.id.namespace()
    }

    /// One of each object that gets as far as quota, apart from its companions.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Footprint> {
        let own = self.own.iter().filter_map(|(_, own)| own.as_deref().ok());
        own.chain(self.pods.iter().flat_map(Pods::objects))
            .chain(self.pod_claims.objects())
    }
}

/// The rules that its own figures rest on.
fn estimates(manifest: &Manifest, environment: &Environment) -> Vec<Doubt> {
    let autoscaler = environment.autoscalers.get(&manifest.id);
    let ruled = [manifest].into_iter().chain(autoscaler.map(|(by, _)| *by));
    ruled
        .filter(|manifest| manifest.ruled.is_some())
        .map(|manifest| Doubt::Estimate(manifest.source().kind.clone()))
        .collect()
}

fn own_footprint(
    manifest: &Manifest,
    resource: &GroupResource,
    environment: &Environment,
) -> Candidate {
    let namespace = manifest.id.namespace();
    let footprint = match &manifest.body {
        Body::VolumeClaim(claim) => environment.defaults.admit_claim(namespace, claim)?,
        Body::Service { footprint, .. } | Body::Evaluated(footprint) => {
            environment.charged(footprint)
        }
        body => {
            if let Some(workload) = body.workload() {
                environment.defaults.validate(workload.template())?;
            }
            cost::counted(resource.clone(), manifest.labels.clone())
        }
    };
    Ok(footprint.into())
}

fn companions(manifest: &Manifest) -> Vec<Arc<Footprint>> {
    if let Body::Service {
        has_endpoints: true,
        ..
    } = manifest.body
    {
        let kinds = ["endpoints", "endpointslices.discovery.k8s.io"];
        return kinds.map(|kind| counted(kind, &manifest.labels)).into();
    }
    let Some(workload) = manifest.body.workload() else {
        return Vec::new();
    };
    let Some(History::Revisions { kind, .. }) = workload.history() else {
        return Vec::new();
    };
    vec![cost::counted(kind.clone(), workload.template().labels().clone()).into()]
}

impl PodClaims {
    fn of(
        template: &Template,
        pod: &Candidate,
        namespace: &str,
        environment: &Environment,
    ) -> Self {
        let admit = |claim| {
            environment
                .defaults
                .admit_claim(namespace, claim)
                .map(Arc::new)
        };
        // The controller gives up on a pod at the first template that does not exist.
        let devices = template
            .device_claims()
            .iter()
            .map_while(|name| environment.claim_template(namespace, name))
            .map(|claim| environment.charged(claim))
            .chain(schedulers_claim(pod, environment));
        Self {
            volumes: template.ephemeral_volumes().iter().map(admit).collect(),
            devices: devices.map(|claim| Ok(claim.into())).collect(),
        }
    }

    /// Those that get as far as quota.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Footprint> {
        self.volumes
            .iter()
            .chain(&self.devices)
            .filter_map(|claim| claim.as_deref().ok())
    }
}

/// The claim that the scheduler makes for the extended resources that a DeviceClass stands behind.
fn schedulers_claim(pod: &Candidate, environment: &Environment) -> Option<Footprint> {
    if !environment.version.charges_devices_as_requests() {
        return None;
    }
    let mut claim = cost::counted(GroupResource::RESOURCE_CLAIMS, Labels::default());
    claim.cost = environment.device_classes.claim_for(pod.as_ref().ok()?)?;
    Some(claim)
}

impl<'a> Pods<'a> {
    fn of(
        manifest: &Manifest,
        workload: &'a Workload,
        admitted: AdmittedPod,
        environment: &Environment,
    ) -> Self {
        let id = &manifest.id;
        let ordinal_claims = workload.claim_templates().iter().map(|claim| OrdinalClaim {
            prefix: claim_prefix(claim, id),
            claim: environment
                .defaults
                .admit_claim(id.namespace(), claim)
                .map(Arc::new),
        });
        let mut pods = Self {
            workload,
            template: workload.fingerprint(),
            pod: admitted.pod,
            largest_pod: admitted.largest,
            ordinal_claims: ordinal_claims.collect(),
            node_groups: None,
            autoscaled: environment.autoscalers.get(id).map(|(_, bounds)| *bounds),
            ended_with: match environment.snapshot {
                // A live cluster would run a Job that it does not have, whatever its manifest says.
                Some(_) => None,
                None => workload.run().ended_with,
            },
        };
        if workload.controller() == Controller::DaemonSet && environment.pools().next().is_some() {
            pods.give_each_a_node(environment);
        }
        pods
    }

    fn give_each_a_node(&mut self, environment: &Environment) {
        if let Ok(pod) = &self.pod {
            self.node_groups = NodeGroup::all(pod, environment);
        }
        for pod in self.pod.iter_mut().chain(&mut self.largest_pod) {
            *pod = pod.for_node(UNKNOWN_NODE).into();
        }
    }

    /// The same workload, if it made only such pods.
    pub(super) fn all_like(&self, template: Fingerprint, pod: Arc<Footprint>) -> Self {
        Self {
            template,
            pod: Ok(pod),
            largest_pod: None,
            ordinal_claims: Vec::new(),
            node_groups: None,
            ..*self
        }
    }

    /// Whether it is at zero, and nothing would wake it.
    pub(crate) fn is_asleep(&self) -> bool {
        let is_woken = self
            .autoscaled
            .is_some_and(|bounds| bounds.wakes && bounds.max > 0);
        self.ended_with.is_some() || (self.workload.replicas() == Some(0) && !is_woken)
    }

    /// One replica's own claims, as far as they get to quota.
    pub(crate) fn claims(&self) -> impl Iterator<Item = &Footprint> {
        self.ordinal_claims
            .iter()
            .filter_map(|ordinal| ordinal.claim.as_deref().ok())
    }

    /// Those and its pod.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Footprint> {
        self.claims().chain(self.pod.as_deref().ok())
    }
}
