//! The watches that show how many pods each workload asks for.

use std::convert::Infallible;

use kquota_client::{Change, Collection};
use kquota_evaluators::stored::Meta;
use serde::Deserialize;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use crate::workload_kind::WorkloadKind;
use crate::{Cache, Handle, SyncState};

/// All that is kept of a workload.
pub(super) struct Scale {
    namespace: SmolStr,
    name: SmolStr,
    desired: u64,
}

pub(crate) async fn follow_workloads(handle: Handle, kind: WorkloadKind) -> Infallible {
    let mut all = Collection::new(&kind.resource(), "v1", None);
    if kind == WorkloadKind::ReplicaSet {
        // The others are revisions of Deployments, and ten times as many.
        all = all.labelled("!pod-template-hash".into());
    }
    let on_change = |change: Change<_>| handle.write(|cache| apply(cache, kind, change));
    handle.api().follow_as(&all, read, on_change).await
}

pub(super) fn read(object: &RawValue) -> Option<Scale> {
    #[derive(Deserialize)]
    struct Parts {
        metadata: Meta,
        spec: Spec,
        status: Option<Status>,
    }
    #[derive(Deserialize)]
    struct Spec {
        replicas: Option<u64>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        desired_number_scheduled: Option<u64>,
        number_misscheduled: Option<u64>,
    }
    let Parts {
        metadata,
        spec,
        status,
    } = serde_json::from_str(object.get()).ok()?;
    // A node that is tainted, as when it is not ready, no longer counts as desired, and keeps its pod.
    let of_daemon_set = status.and_then(|status| {
        let staying = status.number_misscheduled.unwrap_or(0);
        Some(status.desired_number_scheduled?.saturating_add(staying))
    });
    let mut desired = spec.replicas.or(of_daemon_set).unwrap_or(0);
    if metadata.is_being_deleted() {
        desired = 0;
    }
    Some(Scale {
        namespace: metadata.namespace,
        name: metadata.name,
        desired,
    })
}

pub(super) fn apply(cache: &mut Cache, kind: WorkloadKind, change: Change<Scale>) {
    let resource = &kind.resource();
    match change {
        Change::Replaced(listed, version) => {
            let all = listed.into_iter();
            let all = all.map(|it| ((it.namespace, kind.workload(&it.name)), it.desired));
            cache.replace_workloads(kind, all.collect(), version);
        }
        Change::Put(it, version) => {
            cache.scale_workload(&it.namespace, &kind.workload(&it.name), it.desired);
            cache.advance_lookup(resource, version);
        }
        Change::Deleted(it, version) => {
            cache.scale_workload(&it.namespace, &kind.workload(&it.name), 0);
            cache.advance_lookup(resource, version);
        }
        Change::Advanced(version) => cache.advance_lookup(resource, version),
        Change::Failed(error) => cache.set_lookup_state(resource, SyncState::after(error)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::*;

    #[test]
    fn a_workload_asks_for_the_pods_that_its_controller_would_keep() {
        let on_nodes = json!({"desiredNumberScheduled": 4, "numberMisscheduled": 1});
        let deleted = json!({"deletionTimestamp": "2030-01-01T00:00:00Z"});
        let cases = [
            (
                json!({"metadata": {}, "spec": {"replicas": 3}, "status": {"replicas": 9}}),
                3,
            ),
            (json!({"metadata": {}, "spec": {}, "status": on_nodes}), 5),
            (json!({"metadata": deleted, "spec": {"replicas": 3}}), 0),
        ];
        for (workload, want) in cases {
            let scale = read(&to_raw_value(&workload).unwrap()).unwrap();
            assert_eq!(scale.desired, want, "{workload}");
        }
    }
}
