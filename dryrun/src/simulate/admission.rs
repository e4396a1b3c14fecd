//! The pod that reaches quota from a template, once the webhooks have had their turn.

use std::sync::Arc;

use kquota_evaluators::cost::PodShape;
use kquota_evaluators::{Footprint, ResourceName};
use kquota_workloads::{Candidate, Rejection, Sidecars, Template};

use super::Environment;
use crate::finding::Position;
use crate::input::{Caveat, Injection, Manifest, Trial};

/// Why a manifest's figures may be off.
#[derive(Clone, PartialEq)]
pub(crate) enum Doubt {
    /// They rest on the rule for this kind or this sidecar.
    Estimate(String),
    /// They leave out something that makes its pods larger.
    Uncounted(Caveat),
}

pub(super) struct AdmittedPod {
    pub pod: Candidate,
    /// As large as a vertical autoscaler may make it.
    pub largest: Option<Arc<Footprint>>,
    pub doubts: Vec<Doubt>,
}

impl AdmittedPod {
    pub(super) fn new(
        position: Position,
        manifest: &Manifest,
        template: &Template,
        environment: &Environment,
    ) -> Self {
        let namespace = manifest.id.namespace();
        let mut doubts = Vec::new();
        let trial = trial(position, manifest, environment, &mut doubts);
        let (template, sidecars) = match trial {
            Some(Trial::Admitted(stored)) => (&**stored, Vec::new()),
            _ => {
                let marks = environment
                    .namespaces
                    .get(namespace)
                    .and_then(Option::as_ref);
                let injection = environment.rules.injection(template, marks);
                (template, sidecars(injection, &mut doubts))
            }
        };
        let shape = match trial {
            Some(Trial::Refused(message)) => {
                Err(Rejection::Forbidden(format!("in a dry run, {message}")))
            }
            _ => environment
                .defaults
                .admit_shape(namespace, template, &sidecars),
        };
        let mut shape = match shape {
            Ok(shape) => shape,
            Err(rejection) => {
                return Self {
                    pod: Err(rejection),
                    largest: None,
                    doubts,
                };
            }
        };

        let largest = resize(manifest, &mut shape, environment, &mut doubts);
        let footprint = |shape: &PodShape| {
            let pod = shape.footprint(template.labels().clone());
            Arc::new(match trial {
                Some(Trial::TooLarge(amounts)) => pod.raised_to(amounts),
                _ => pod,
            })
        };
        Self {
            pod: Ok(footprint(&shape)),
            largest: largest.as_ref().map(footprint),
            doubts,
        }
    }
}

/// The answer to the pod's dry run, as far as it will hold once the input is applied.
fn trial<'a>(
    position: Position,
    manifest: &Manifest,
    environment: &Environment<'a>,
    doubts: &mut Vec<Doubt>,
) -> Option<&'a Trial> {
    let trial = environment.snapshot?.trials.get(&position)?;
    let changes_a_quota = environment
        .quotas
        .values()
        .any(|written| written.is_changed);
    let mut unseen = |why: &str| {
        let why = format!("what webhooks add to its pods is not counted, since {why}");
        doubts.push(Doubt::Uncounted(Caveat { why, cure: None }));
    };
    match trial {
        Trial::Void(message) => unseen(&format!("the dry run failed: {message}")),
        Trial::Refused(message) if message.contains("failed quota") && changes_a_quota => {
            unseen("a quota that the input may change refused the dry run");
        }
        // The operator's own pod has more than its rule gives, such as a security context.
        Trial::Refused(message) if manifest.ruled.is_some() => {
            unseen(&format!(
                "the pod that its rule gives was refused: {message}"
            ));
        }
        _ if environment
            .changed_namespaces
            .contains(manifest.id.namespace()) =>
        {
            unseen("a dry run cannot show the input's Namespace or LimitRange");
        }
        Trial::TooLarge(amounts) => {
            unseen(&format!(
                "a quota refused the dry run, and named only {amounts}"
            ));
            return Some(trial);
        }
        Trial::Admitted(_) | Trial::Refused(_) => return Some(trial),
    }
    None
}

fn sidecars(injection: Injection, doubts: &mut Vec<Doubt>) -> Vec<Sidecars> {
    let estimates = injection
        .names
        .iter()
        .map(|name| format!("the {name} sidecar"));
    doubts.extend(estimates.map(Doubt::Estimate));
    doubts.extend(injection.uncounted.into_iter().map(Doubt::Uncounted));
    injection.sidecars
}

/// Raises the pod to its vertical autoscaler's minimum, and returns it at the maximum.
fn resize(
    manifest: &Manifest,
    pod: &mut PodShape,
    environment: &Environment,
    doubts: &mut Vec<Doubt>,
) -> Option<PodShape> {
    let autoscalers = &environment.vertical_autoscalers;
    let own = autoscalers.get(&manifest.id);
    let (autoscaler, resizing) = own.or_else(|| autoscalers.get(manifest.source()))?;
    let autoscaler = autoscaler.source();
    doubts.push(Doubt::Estimate(autoscaler.kind.clone()));
    let is_limited = |resource: &ResourceName| {
        let quotas = environment.quotas.values();
        let limits = quotas.flat_map(|written| written.body.quota.limits());
        let mut names = limits.flat_map(|limit| &limit.counted);
        environment.quotas.is_empty()
            || names.any(|name| name.as_str().ends_with(resource.as_str()))
    };
    if let Some((container, resource)) = resizing.unbounded(pod).find(|(_, name)| is_limited(name))
    {
        let why = format!(
            "{autoscaler} may raise the {resource} of container {container} without bound, which \
             is not counted"
        );
        doubts.push(Doubt::Uncounted(Caveat::new(why, "give it a maximum")));
    }
    let largest = resizing.largest(pod);
    *pod = resizing.smallest(pod);
    Some(largest)
}
