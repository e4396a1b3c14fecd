//! The objects that applying one manifest would make, worked out for each manifest on its own.

use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource, Labels, cost};
use kquota_model::{Controller, Fingerprint, Rejection, Template, Workload};

use super::Environment;
use crate::finding::Position;
use crate::input::{Body, Id, Manifest, Scaling};

/// An object on its way to quota, unless something rejected it before.
pub(super) type Candidate = Result<Arc<Footprint>, Rejection>;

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
    pub ordinal_claims: Vec<OrdinalClaim>,
    /// The bounds of the HorizontalPodAutoscaler that scales it.
    pub autoscaled: Option<Scaling>,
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

impl<'a> Expansion<'a> {
    pub(crate) fn new(
        position: Position,
        manifest: &'a Manifest,
        environment: &Environment,
    ) -> Self {
        let Manifest { id, body, .. } = manifest;
        let pod_claims = body
            .template()
            .map(|template| PodClaims::of(template, id.namespace(), environment));
        Self {
            position,
            manifest,
            own: environment.resource(id).map(|resource| {
                let own = own_footprint(manifest, &resource, environment);
                (resource, own.map(Arc::new))
            }),
            companions: companions(manifest),
            pod_claims: pod_claims.unwrap_or_default(),
            pods: body
                .workload()
                .map(|workload| Pods::of(id, workload, environment)),
        }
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

fn own_footprint(
    manifest: &Manifest,
    resource: &GroupResource,
    environment: &Environment,
) -> Result<Footprint, Rejection> {
    let namespace = manifest.id.namespace();
    match &manifest.body {
        Body::Pod(template) => environment.defaults.admit_pod(namespace, template),
        Body::VolumeClaim(claim) => environment.defaults.admit_claim(namespace, claim),
        Body::Service { footprint, .. } | Body::Evaluated(footprint) => Ok(footprint.clone()),
        body => {
            if let Some(workload) = body.workload() {
                workload.template().validate()?;
            }
            Ok(cost::counted(resource.clone(), manifest.labels.clone()))
        }
    }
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
    let revision = match workload.controller() {
        Controller::Deployment => "replicasets.apps",
        Controller::DaemonSet | Controller::StatefulSet => "controllerrevisions.apps",
        _ => return Vec::new(),
    };
    vec![counted(revision, workload.template().labels())]
}

impl PodClaims {
    fn of(template: &Template, namespace: &str, environment: &Environment) -> Self {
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
            .map_while(|name| environment.claim_template(namespace, name));
        Self {
            volumes: template.ephemeral_volumes().iter().map(admit).collect(),
            devices: devices.map(|claim| Ok(Arc::new(claim.clone()))).collect(),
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

impl<'a> Pods<'a> {
    fn of(id: &Id, workload: &'a Workload, environment: &Environment) -> Self {
        let ordinal_claims = workload.claim_templates().iter().map(|claim| OrdinalClaim {
            prefix: format!(
                "{}-{}",
                claim.metadata.name.as_deref().unwrap_or_default(),
                id.name
            ),
            claim: environment
                .defaults
                .admit_claim(id.namespace(), claim)
                .map(Arc::new),
        });
        Self {
            workload,
            template: workload.fingerprint(),
            pod: environment
                .defaults
                .admit_pod(id.namespace(), workload.template())
                .map(Arc::new),
            ordinal_claims: ordinal_claims.collect(),
            autoscaled: environment.autoscalers.get(id).copied(),
        }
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
