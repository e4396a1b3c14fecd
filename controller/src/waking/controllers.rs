//! Reads a ReplicaSet, a StatefulSet or a DaemonSet for the pods that it lacks.

use k8s_openapi::api::apps::v1::ReplicaSetCondition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::stored::{self, Meta};
use kquota_evaluators::{Footprint, GroupResource, KubernetesVersion, Owner, Uid};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::failure::Failure;
use crate::workload_kind::WorkloadKind;

/// The kinds whose controllers create pods, and back off for minutes when that fails.
pub(super) const KINDS: [WorkloadKind; 3] = [
    WorkloadKind::ReplicaSet,
    WorkloadKind::StatefulSet,
    WorkloadKind::DaemonSet,
];

/// An object whose controller has fewer pods than it asks for.
#[derive(Clone)]
pub(super) struct Short {
    pub kind: WorkloadKind,
    pub namespace: SmolStr,
    pub name: SmolStr,
    /// The workload that its pods belong to.
    pub workload: Owner,
    pub missing: u64,
    /// Whether its controller is sure to be trying to make a pod. A StatefulSet's may be waiting for
    /// another to be ready, and a surging DaemonSet's may have as many as it is allowed.
    pub is_trying: bool,
    /// Its template, which can cost less than its pods do.
    pub pod: Footprint,
    /// What a ReplicaSet's condition says of its first failure, and when that was.
    pub failure: Option<(Failure, Timestamp)>,
}

#[derive(Deserialize)]
struct Parts<'a> {
    metadata: Meta,
    #[serde(borrow)]
    spec: Spec<'a>,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec<'a> {
    replicas: Option<u64>,
    #[serde(borrow)]
    template: &'a RawValue,
    #[serde(default)]
    update_strategy: Value,
    pod_management_policy: Option<SmolStr>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    replicas: u64,
    ready_replicas: u64,
    desired_number_scheduled: u64,
    current_number_scheduled: u64,
    updated_number_scheduled: u64,
    conditions: Vec<ReplicaSetCondition>,
}

/// The object's UID, and what it lacks if it lacks anything.
pub(super) fn read(
    kind: WorkloadKind,
    version: KubernetesVersion,
    object: &RawValue,
) -> Option<(Uid, Option<Box<Short>>)> {
    let parts: Parts = serde_json::from_str(object.get()).ok()?;
    Some((parts.metadata.uid.clone(), short(kind, version, parts)))
}

fn short(
    kind: WorkloadKind,
    version: KubernetesVersion,
    Parts {
        metadata,
        spec,
        status,
    }: Parts,
) -> Option<Box<Short>> {
    let missing = match spec.replicas {
        Some(replicas) => replicas.saturating_sub(status.replicas),
        None => status
            .desired_number_scheduled
            .saturating_sub(status.current_number_scheduled),
    };
    let is_only_surging = missing == 0
        && status.updated_number_scheduled < status.desired_number_scheduled
        && surges(&spec.update_strategy);
    if metadata.is_being_deleted() || (missing == 0 && !is_only_surging) {
        return None;
    }
    let is_in_order = spec.pod_management_policy.as_deref() == Some("OrderedReady");
    let awaits_readiness = is_in_order && status.ready_replicas < status.replicas;
    let (template, pod) =
        stored::evaluate(version, &GroupResource::PODS, spec.template, Timestamp::MIN).ok()?;
    let reference = OwnerReference {
        kind: kind.name().into(),
        name: metadata.name.to_string(),
        controller: Some(true),
        ..OwnerReference::default()
    };
    let condition = status
        .conditions
        .into_iter()
        .find(|it| it.reason.as_deref() == Some("FailedCreate"));
    let failure =
        condition.and_then(|it| Some((Failure::of(&it.message?), it.last_transition_time?.0)));
    Some(Box::new(Short {
        kind,
        workload: Owner::of(&[reference], &template.labels)?,
        namespace: metadata.namespace,
        name: metadata.name,
        missing: missing.max(1),
        is_trying: !is_only_surging && !awaits_readiness,
        pod,
        failure,
    }))
}

fn surges(strategy: &Value) -> bool {
    let surge = &strategy["rollingUpdate"]["maxSurge"];
    strategy["type"] == "RollingUpdate" && !surge.is_null() && surge != 0 && surge != "0%"
}
