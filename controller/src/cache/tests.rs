use kquota_client::{Error, Update};
use kquota_evaluators::{Epoch, GroupResource, Uid, Version};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::{Notice, Replay};

const PODS: GroupResource = GroupResource::PODS;
const NAMESPACES: GroupResource = GroupResource::NAMESPACES;
const DEPLOYMENTS: GroupResource = GroupResource::from_static("deployments.apps");
const SECRETS: GroupResource = GroupResource::from_static("secrets");

fn namespace(name: &str, team: &str, version: u64) -> Value {
    json!({"metadata": {"name": name, "labels": {"team": team}, "resourceVersion": version.to_string()}})
}

fn metadata(path: &str, version: u64) -> Value {
    let (namespace, name) = path.split_once('/').unwrap();
    json!({"namespace": namespace, "name": name, "uid": path, "resourceVersion": version.to_string()})
}

fn pod(path: &str, cpu: &str, version: u64) -> Value {
    let container = json!({"name": "app", "resources": {"requests": {"cpu": cpu}}});
    json!({"metadata": metadata(path, version), "spec": {"containers": [container]}})
}

/// A quota for the team `ml`, which has namespace `a` and not `b`. Each has a pod.
fn synced() -> Replay {
    let metadata = json!({"name": "ml", "uid": "ml", "generation": 1, "resourceVersion": "1"});
    let spec = json!({"namespaceSelector": {"matchLabels": {"team": "ml"}}, "hard": {"cpu": "9", "secrets": "9"}});
    let mut replay = Replay::default();
    replay.list(
        &NAMESPACES,
        &[namespace("a", "ml", 1), namespace("b", "web", 1)],
        Version(1),
    );
    replay.list(
        &GroupResource::CLUSTER_QUOTAS,
        &[json!({"metadata": metadata, "spec": spec})],
        Version(1),
    );
    replay.list(&PODS, &[pod("a/p", "1", 1), pod("b/p", "2", 1)], Version(1));
    replay
}

fn put(replay: &mut Replay, resource: &GroupResource, object: &Value) -> Vec<Notice> {
    let version = serde_json::from_value(object["metadata"]["resourceVersion"].clone()).unwrap();
    replay.apply(
        resource,
        Update::Put(&to_raw_value(object).unwrap(), version),
    )
}

fn cpu(replay: &Replay) -> String {
    replay
        .read()
        .quota(&"ml".into())
        .unwrap()
        .used()
        .amount(&"cpu".into())
        .to_string()
}

fn epoch(replay: &Replay) -> Epoch {
    replay.read().quota(&"ml".into()).unwrap().epoch()
}

#[test]
fn the_total_follows_objects_and_the_namespaces_that_join_and_leave() {
    let mut replay = synced();
    let steps = [
        (PODS, pod("a/q", "3", 2), "4"),
        (PODS, pod("a/q", "500m", 3), "1500m"),
        (PODS, pod("b/q", "1", 4), "1500m"),
        (NAMESPACES, namespace("b", "ml", 5), "4500m"),
        (NAMESPACES, namespace("a", "web", 6), "3"),
    ];
    for (resource, object, want) in steps {
        put(&mut replay, &resource, &object);
        assert_eq!(cpu(&replay), want, "after {object}");
    }
    replay.apply(
        &PODS,
        Update::Deleted(&to_raw_value(&pod("b/p", "2", 7)).unwrap(), Version(7)),
    );
    assert_eq!(cpu(&replay), "1");
}

#[test]
fn a_relist_shows_nothing_until_it_is_whole_and_then_drops_what_it_lacks() {
    let mut replay = synced();
    replay.apply(&PODS, Update::Listing);
    replay.apply(
        &PODS,
        Update::Item(&to_raw_value(&pod("a/q", "3", 5)).unwrap()),
    );
    assert_eq!(cpu(&replay), "1");
    assert_eq!(replay.read().progress(&PODS), Some(Version(1)));

    let notices = replay.apply(&PODS, Update::Listed(Version(9)));
    assert!(matches!(notices[..], [Notice::Resynced]), "{notices:?}");
    assert_eq!(cpu(&replay), "3");
    assert_eq!(replay.read().progress(&PODS), Some(Version(9)));
}

#[test]
fn a_namespace_that_changed_in_a_gap_joins_anew_and_one_that_was_watched_does_not() {
    let mut replay = synced();
    let first = epoch(&replay);
    put(&mut replay, &NAMESPACES, &namespace("a", "ml", 2));
    replay.list(&NAMESPACES, &[namespace("a", "ml", 2)], Version(3));
    assert_eq!(epoch(&replay), first);

    replay.list(&NAMESPACES, &[namespace("a", "ml", 4)], Version(4));
    assert!(epoch(&replay) > first);
    assert_eq!(replay.unlisted(&Uid::from("ml"), &PODS), ["a"]);
    assert_eq!(cpu(&replay), "1");
}

#[test]
fn a_kind_has_no_version_to_trust_until_it_is_listed_or_after_its_watch_fails() {
    let mut replay = synced();
    assert_eq!(replay.read().progress(&SECRETS), None);
    replay.apply(&PODS, Update::Failed(&Error::Timeout));
    assert_eq!(replay.read().progress(&PODS), None);
    assert_eq!(replay.read().unready(), None);
    replay.apply(&NAMESPACES, Update::Failed(&Error::Timeout));
    assert_eq!(
        replay.read().unready().unwrap(),
        "namespaces: the API server did not answer in time"
    );
}

#[test]
fn promise_2_the_cache_holds_no_whole_object_and_no_secret_data() {
    let mut replay = synced();
    let mut secret = json!({"metadata": metadata("a/token", 2), "data": {"password": "PRIVATE"}});
    let mut pod = pod("a/q", "3", 3);
    pod["spec"]["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": "PRIVATE"}]);
    pod["spec"]["containers"][0]["image"] = json!("PRIVATE");
    for object in [&mut secret, &mut pod] {
        object["metadata"]["labels"] = json!({"app": "SELECTABLE"});
        object["metadata"]["annotations"] =
            json!({"kubectl.kubernetes.io/last-applied-configuration": "PRIVATE"});
    }
    replay.list(&SECRETS, &[secret], Version(2));
    put(&mut replay, &PODS, &pod);

    let cache = replay.read();
    assert_eq!(
        cache.quota(&"ml".into()).unwrap().used().to_string(),
        "cpu=4,secrets=1"
    );
    for resource in [SECRETS, PODS] {
        // Debug is derived, so this is every field of every object.
        let kept = format!("{:?}", cache.resources[&resource].by_namespace);
        assert!(
            kept.contains("SELECTABLE") && !kept.contains("PRIVATE"),
            "{kept}"
        );
    }
}

/// The quota, with a status of its first generation which keeps 2 CPUs for `web`.
fn with_baseline(generation: i64) -> Value {
    let baseline = json!({"namespace": "a", "workload": "Deployment/web", "amount": {"cpu": "2"}, "pod": {"cpu": "2"}});
    json!({
        "metadata": {"name": "ml", "uid": "ml", "generation": generation, "resourceVersion": "2"},
        "spec": {"namespaceSelector": {"matchLabels": {"team": "ml"}}, "hard": {"cpu": "9"}},
        "status": {"observedGeneration": 1, "baselines": [baseline]},
    })
}

#[test]
fn a_new_leader_passes_on_the_baselines_that_it_has_yet_to_adopt_unless_the_spec_has_changed() {
    for (generation, passed_on) in [(1, 1), (2, 0)] {
        let mut replay = synced();
        replay.apply(&DEPLOYMENTS, Update::Listing);
        put(
            &mut replay,
            &GroupResource::CLUSTER_QUOTAS,
            &with_baseline(generation),
        );
        let cache = replay.read();
        let object = cache.quota_object(&"ml".into()).unwrap();
        assert_eq!(cache.baselines_to_publish(object).len(), passed_on);
    }
}

#[test]
fn a_workload_without_pods_that_is_listed_before_its_quota_has_its_room_kept() {
    let mut replay = Replay::default();
    let web = json!({"metadata": metadata("a/web", 1), "spec": {"replicas": 1}});
    replay.list(&DEPLOYMENTS, &[web], Version(1));
    replay.list(&NAMESPACES, &[namespace("a", "ml", 1)], Version(1));
    replay.list(
        &GroupResource::CLUSTER_QUOTAS,
        &[with_baseline(1)],
        Version(2),
    );
    replay.list(&PODS, &[], Version(2));
    let kept = replay
        .read()
        .quota(&"ml".into())
        .unwrap()
        .occupancy()
        .kept();
    assert_eq!(kept.to_string(), "cpu=2");
}
