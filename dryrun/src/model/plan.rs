//! What applying one manifest would ask of quota, worked out for each manifest on its own.

use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource, Labels, cost};

use crate::input::manifest::{Body, Manifest};
use crate::model::fingerprint::Fingerprint;
use crate::model::policy::{Policy, Rejection, invalid_template};
use crate::model::workload::{Controller, Template, Workload};

/// An object on its way to quota, unless something rejected it before.
pub type Candidate = Result<Arc<Footprint>, Rejection>;

pub struct Plan<'a> {
    pub manifest: &'a Manifest,
    /// The object itself; `None` if it is cluster-scoped.
    pub own: Option<(GroupResource, Candidate)>,
    /// What controllers create for it once: a Service's endpoints, or a ReplicaSet for each version of a template.
    pub companions: Vec<Arc<Footprint>>,
    /// What controllers create for each pod. Each gives up on a pod at the first of its list that is refused.
    pub followers: [Vec<Candidate>; 2],
    pub pods: Option<Pods<'a>>,
}

pub struct Pods<'a> {
    pub workload: &'a Workload,
    pub template: Fingerprint,
    pub pod: Candidate,
    /// A StatefulSet's claims, each with its name up to the ordinal.
    pub claims: Vec<(String, Candidate)>,
    /// The bounds of the HorizontalPodAutoscaler that scales it.
    pub autoscaled: Option<(u64, u64)>,
}

pub fn counted(kind: &'static str, labels: &Labels) -> Arc<Footprint> {
    cost::counted(GroupResource::from_static(kind), labels.clone()).into()
}

impl<'a> Plan<'a> {
    pub fn new(manifest: &'a Manifest, policy: &Policy) -> Self {
        let mut plan = Self { manifest, own: None, companions: Vec::new(), followers: Default::default(), pods: None };
        let Some(resource) = policy.resource(&manifest.id) else { return plan };
        let namespace = manifest.id.namespace();
        let only_counted = || Ok(cost::counted(resource.clone(), manifest.labels.clone()));
        let own = match &manifest.body {
            Body::Pod(template) => {
                plan.followers = followers(template, namespace, policy);
                policy.admit_pod(namespace, template)
            }
            Body::Workload(workload) => {
                plan.add_pods(workload, policy);
                invalid_template(&workload.template).map_or_else(only_counted, Err)
            }
            Body::Service { footprint, has_endpoints } => {
                let kinds = ["endpoints", "endpointslices.discovery.k8s.io"].into_iter().filter(|_| *has_endpoints);
                plan.companions = kinds.map(|kind| counted(kind, &manifest.labels)).collect();
                Ok(footprint.clone())
            }
            Body::VolumeClaim(claim) => policy.admit_claim(namespace, claim),
            Body::Evaluated(footprint) => Ok(footprint.clone()),
            _ => only_counted(),
        };
        Self { own: Some((resource, own.map(Arc::new))), ..plan }
    }

    fn add_pods(&mut self, workload: &'a Workload, policy: &Policy) {
        let (id, template) = (&self.manifest.id, &workload.template);
        let mut claims = Vec::new();
        let revision = match &workload.controller {
            Controller::Deployment { .. } => Some("replicasets.apps"),
            Controller::DaemonSet { .. } => Some("controllerrevisions.apps"),
            Controller::StatefulSet { claims: templates, .. } => {
                for claim in templates {
                    let prefix = format!("{}-{}", claim.metadata.name.as_deref().unwrap_or_default(), id.name);
                    claims.push((prefix, policy.admit_claim(id.namespace(), claim).map(Arc::new)));
                }
                Some("controllerrevisions.apps")
            }
            Controller::ReplicaSet | Controller::Job { .. } | Controller::CronJob => None,
        };
        self.companions.extend(revision.map(|kind| counted(kind, &template.labels)));
        self.followers = followers(template, id.namespace(), policy);
        let pod = policy.admit_pod(id.namespace(), template).map(Arc::new);
        self.pods = Some(Pods {
            workload,
            template: workload.fingerprint,
            pod,
            claims,
            autoscaled: policy.autoscalers.get(id).copied(),
        });
    }

    pub fn template(&self) -> Option<&'a Template> {
        match &self.manifest.body {
            Body::Pod(template) => Some(template),
            Body::Workload(workload) => Some(&workload.template),
            _ => None,
        }
    }
}

fn followers(template: &Template, namespace: &str, policy: &Policy) -> [Vec<Candidate>; 2] {
    let volumes = template.ephemeral_volumes.iter().map(|claim| policy.admit_claim(namespace, claim).map(Arc::new));
    let devices = template.device_claims.iter().map_while(|name| policy.claim_template(namespace, name));
    [volumes.collect(), devices.map(|claim| Ok(claim.into())).collect()]
}
