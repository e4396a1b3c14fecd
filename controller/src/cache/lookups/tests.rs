//! The totals of a quota whose charges depend on nodes, DeviceClasses and pods, in any order of events.

use std::collections::BTreeMap;
use std::sync::Arc;

use kquota_client::{Error, Update};
use kquota_evaluators::{GroupResource, ResourceList, Version};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::{Cache, Replay};

const PODS: GroupResource = GroupResource::PODS;
const CLAIMS: GroupResource = GroupResource::RESOURCE_CLAIMS;
const GPUS: &str = "requests.example.com/gpu";

fn object(name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "a", "name": name, "uid": name, "resourceVersion": "1"});
    json!({"metadata": metadata, "spec": spec})
}

fn node(name: &str, model: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"model": model}}})
}

/// A DaemonSet's, for `node`.
fn pod(name: &str, node: &str, is_bound: bool) -> Value {
    let term =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let required =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let container = json!({"name": "app", "resources": {"requests": {"example.com/gpu": "1"}}});
    let mut pod = object(
        name,
        json!({"containers": [container], "affinity": {"nodeAffinity": required}}),
    );
    if is_bound {
        pod["spec"]["nodeName"] = json!(node);
        pod["status"] = json!({"conditions": [{"type": "PodScheduled", "status": "True"}]});
    }
    pod
}

/// As the scheduler makes it.
fn claim(name: &str, pod: &str) -> Value {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": 1}});
    let mut claim = object(name, json!({"devices": {"requests": [request]}}));
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": pod, "controller": true});
    claim["metadata"]["ownerReferences"] = json!([owner]);
    claim["metadata"]["annotations"] =
        json!({"resource.kubernetes.io/extended-resource-claim": "true"});
    claim
}

fn class(resource: &str) -> Value {
    json!({"metadata": {"name": "gpu"}, "spec": {"extendedResourceName": resource}})
}

/// The quota `q`, on H100s.
fn with_pool() -> Replay {
    let mut replay = Replay::default();
    replay.learn_version("1.36".parse().unwrap());
    let spec = json!({"namespaceSelector": {}, "hard": {GPUS: "9"}, "nodePool": {"nodeLabels": {"model": "h100"}}});
    replay.list(
        &GroupResource::NAMESPACES,
        &[object("a", Value::Null)],
        Version(1),
    );
    replay.list(
        &GroupResource::CLUSTER_QUOTAS,
        &[object("q", spec)],
        Version(1),
    );
    replay
}

fn put(replay: &mut Replay, resource: &GroupResource, object: &Value) {
    replay.apply(
        resource,
        Update::Put(&to_raw_value(object).unwrap(), Version(2)),
    );
}

fn delete(replay: &mut Replay, resource: &GroupResource, object: &Value) {
    replay.apply(
        resource,
        Update::Deleted(&to_raw_value(object).unwrap(), Version(2)),
    );
}

/// What is used, and what of that is bound.
fn gpus(replay: &Replay) -> [String; 2] {
    let cache = replay.read();
    let tracked = cache.quota(&"q".into()).unwrap();
    [tracked.used(), &tracked.used().beyond(tracked.may_land())]
        .map(|list: &ResourceList| list.amount(&GPUS.into()).to_string())
}

#[test]
fn the_pods_of_a_daemon_set_share_one_cost_whether_or_not_they_are_bound() {
    let mut replay = with_pool();
    let pods = [
        pod("p", "one", true),
        pod("q", "two", true),
        pod("r", "three", false),
    ];
    replay.list(&PODS, &pods, Version(1));
    let cache = replay.read();
    let costs = Vec::from_iter(cache.resources[&PODS].iter(&PODS).map(|(_, pod)| &pod.cost));
    assert_eq!(costs.len(), 3);
    assert!(costs.iter().all(|cost| Arc::ptr_eq(cost, costs[0])));
}

#[test]
fn a_node_keeps_its_labels_for_as_long_as_a_pod_names_it_and_joining_starts_an_epoch() {
    let mut replay = with_pool();
    let epoch = |replay: &Replay| replay.read().quota(&"q".into()).unwrap().epoch();
    replay.list(&GroupResource::NODES, &[], Version(1));
    replay.list(&PODS, &[pod("p", "n", true)], Version(1));
    assert_eq!(
        gpus(&replay),
        ["1", "0"],
        "the watch of nodes may be behind"
    );
    assert_eq!(replay.read().missing_nodes(), ["n"]);

    let first = epoch(&replay);
    put(&mut replay, &GroupResource::NODES, &node("n", "a100"));
    replay.list(&GroupResource::NODES, &[], Version(3));
    assert_eq!(gpus(&replay), ["0", "0"]);
    assert_eq!(epoch(&replay), first);

    put(&mut replay, &GroupResource::NODES, &node("n", "h100"));
    assert!(epoch(&replay) > first);
    // A read that was answered before the node came back.
    replay.write(|cache| cache.note_absent_node(&"n".into()));
    delete(&mut replay, &GroupResource::NODES, &node("n", "h100"));
    assert_eq!(gpus(&replay), ["1", "1"]);

    delete(&mut replay, &PODS, &pod("p", "n", true));
    assert_eq!(gpus(&replay), ["0", "0"]);
    assert_eq!(replay.read().context().nodes.labels_of("n"), None);
}

#[test]
fn the_running_totals_are_those_of_a_fresh_list_after_any_events() {
    let resources = [
        GroupResource::NODES,
        GroupResource::DEVICE_CLASSES,
        CLAIMS,
        PODS,
    ];
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut replay = with_pool();
        let mut stored = BTreeMap::new();
        for resource in &resources {
            replay.list(resource, &[], Version(1));
        }
        for _ in 0..40 {
            let [name, other] = [(); 2].map(|()| rng.choice(["x", "y", "z"]).unwrap());
            let (resource, object) = match rng.u8(0..7) {
                0 | 1 => (
                    GroupResource::NODES,
                    node(name, rng.choice(["h100", "a100"]).unwrap()),
                ),
                2 => (
                    GroupResource::DEVICE_CLASSES,
                    class(rng.choice(["example.com/gpu", "a/b"]).unwrap()),
                ),
                3 | 4 => (CLAIMS, claim(name, other)),
                _ => (PODS, pod(name, other, rng.bool())),
            };
            let key = (resource.clone(), object["metadata"]["name"].to_string());
            // A fresh list could not know the labels of a deleted node.
            if resource != GroupResource::NODES && rng.u8(0..4) == 0 {
                delete(&mut replay, &resource, &object);
                stored.remove(&key);
            } else {
                put(&mut replay, &resource, &object);
                stored.insert(key, object);
            }
            let mut fresh = with_pool();
            for resource in &resources {
                let of_resource = stored.iter().filter(|((own, _), _)| own == resource);
                let objects = Vec::from_iter(of_resource.map(|(_, object)| object.clone()));
                fresh.list(resource, &objects, Version(1));
            }
            assert_eq!(gpus(&replay), gpus(&fresh), "seed {seed}");
        }
    }
}

#[test]
fn a_pod_pays_for_one_claim_and_only_while_it_is_there() {
    let mut replay = with_pool();
    replay.list(
        &GroupResource::DEVICE_CLASSES,
        &[class("example.com/gpu")],
        Version(1),
    );
    replay.list(&CLAIMS, &[claim("second", "p")], Version(1));
    replay.list(&PODS, &[pod("p", "n", false)], Version(1));
    assert_eq!(gpus(&replay)[0], "1");
    put(&mut replay, &CLAIMS, &claim("first", "p"));
    assert_eq!(gpus(&replay)[0], "2");

    let mut namesake = pod("p", "n", false);
    namesake["metadata"]["uid"] = json!("later");
    put(&mut replay, &PODS, &namesake);
    assert_eq!(gpus(&replay)[0], "3");
}

#[test]
fn a_pool_that_outlives_the_watch_of_nodes_is_counted_without_them() {
    let mut replay = with_pool();
    replay.list(&PODS, &[pod("p", "n", true)], Version(1));
    replay.list(&GroupResource::NODES, &[node("n", "h100")], Version(1));
    assert_eq!(gpus(&replay), ["1", "1"]);
    replay.write(Cache::stop_following_nodes);
    assert_eq!(gpus(&replay), ["1", "0"]);
    assert_eq!(replay.read().still_listing(), Some(GroupResource::NODES));
}

#[test]
fn a_kind_is_recovering_only_if_its_watch_worked_before_it_failed() {
    let mut replay = with_pool();
    let recovering = |replay: &Replay| Some(replay.read().still_recovering()?.resource);
    for resource in [PODS, GroupResource::NODES] {
        replay.apply(&resource, Update::Failed(&Error::Timeout));
        assert_eq!(recovering(&replay), None, "{resource}");
        replay.list(&resource, &[], Version(1));
        replay.apply(&resource, Update::Failed(&Error::Timeout));
        assert_eq!(recovering(&replay), Some(resource.clone()));
        replay.list(&resource, &[], Version(2));
        assert_eq!(recovering(&replay), None, "{resource}");
    }
}
