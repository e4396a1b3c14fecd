//! The objects that applying one manifest would make, worked out for each manifest on its own.

use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource, Labels, cost};
use kquota_workloads::{Candidate, Controller, PodClaims, Pods, Workload};

use super::admission::AdmittedPod;
use super::{Doubt, Environment};
use crate::finding::Position;
use crate::input::{Body, Manifest};

/// What a stand-in is counted as. Nothing is stored for it, and no quota limits this.
const STAND_INS: GroupResource = GroupResource::from_static("stand-ins.kquota.dev");

pub(crate) struct Expansion<'a> {
    pub position: Position,
    pub manifest: &'a Manifest,
    /// The object itself; `None` if it is cluster-scoped.
    pub own: Option<(GroupResource, Candidate)>,
    /// What controllers create for a Service.
    pub endpoints: Vec<Arc<Footprint>>,
    pub pod_claims: PodClaims,
    pub pods: Option<Pods<'a>>,
    pub doubts: Vec<Doubt>,
}

/// An object of a kind that is only counted.
pub(crate) fn counted(kind: &'static str, labels: &Labels) -> Arc<Footprint> {
    cost::counted(GroupResource::from_static(kind), labels.clone()).into()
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
        let pod_claims = (template.zip(pod.as_ref())).map(|(template, pod)| {
            PodClaims::of(id.namespace(), template, &pod.pod, &environment.defaults)
        });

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
            endpoints: endpoints(manifest),
            pod_claims: pod_claims.unwrap_or_default(),
            pods: workload.map(|(workload, pod)| pods(manifest, workload, pod, environment)),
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

    /// One of each object that gets as far as quota, apart from revisions and endpoints.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Footprint> {
        let own = self.own.iter().filter_map(|(_, own)| own.as_deref().ok());
        own.chain(self.pods.iter().flat_map(Pods::objects))
            .chain(self.pod_claims.objects())
    }

    /// Those of all that can be made for it. Jobs and endpoints have the manifest's own.
    pub(crate) fn labels(&self) -> impl Iterator<Item = &Labels> {
        let revision = self.pods.iter().filter_map(Pods::revision);
        let objects = self.objects().chain(revision);
        let labels = objects.map(|object| &object.labels);
        labels.chain([&self.manifest.labels])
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
        Body::VolumeClaim(claim) => {
            return Ok(environment.defaults.admit_claim(namespace, claim)?.into());
        }
        Body::Service { footprint, .. } | Body::Evaluated(footprint) => footprint.clone(),
        body => {
            if let Some(workload) = body.workload() {
                environment.defaults.validate(workload.template())?;
            }
            cost::counted(resource.clone(), manifest.labels.clone())
        }
    };
    Ok(footprint.with_readings(manifest.readings.clone()).into())
}

fn endpoints(manifest: &Manifest) -> Vec<Arc<Footprint>> {
    let Body::Service {
        has_endpoints: true,
        ..
    } = manifest.body
    else {
        return Vec::new();
    };
    let kinds = ["endpoints", "endpointslices.discovery.k8s.io"];
    kinds.map(|kind| counted(kind, &manifest.labels)).into()
}

fn pods<'a>(
    Manifest { id, labels, .. }: &Manifest,
    workload: &'a Workload,
    admitted: AdmittedPod,
    environment: &Environment,
) -> Pods<'a> {
    let defaults = &environment.defaults;
    let mut pods = Pods::new(id.namespace(), &id.name, workload, admitted.pod, defaults);
    let bounds = environment.autoscalers.get(id).map(|(_, bounds)| *bounds);
    pods.autoscale(bounds, admitted.largest);
    pods.note_queue(labels);
    let is_live = environment.snapshot.is_some();
    // A live cluster would run a Job that it does not have, whatever its manifest says.
    if !is_live {
        pods.believe_status();
    }

    if workload.controller() != Controller::DaemonSet {
        return pods;
    }
    let pools: Vec<_> = environment.pools().collect();
    if is_live || !pools.is_empty() {
        if environment.has_all_nodes {
            pods.place_on(environment.each_node(), &pools);
        } else {
            pods.place_anywhere();
        }
    }
    pods
}
