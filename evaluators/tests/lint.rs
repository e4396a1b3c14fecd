//! The mistakes that a quota is told of.
#![allow(clippy::unwrap_used, reason = "a failure here should stop the test")]

use std::collections::{BTreeMap, BTreeSet};

use kquota_evaluators::lint::{self, Inventory, Mistake};
use kquota_evaluators::{GroupResource, Member, Quota};
use serde_json::{Value, json};

fn quota(mut spec: Value) -> Quota {
    spec["namespaceSelector"] = json!({});
    serde_json::from_value::<kquota_api::ClusterQuotaSpec>(spec)
        .unwrap()
        .to_quota("q", Default::default())
        .unwrap()
}

fn words(mistakes: &[Mistake]) -> Vec<String> {
    mistakes.iter().map(ToString::to_string).collect()
}

#[test]
fn a_name_that_nothing_counts_comes_with_the_one_that_was_meant() {
    let countable = ["deployments.apps", "jobs.batch", "pods", "events"];
    let of_gold = |name| format!("gold.storageclass.storage.k8s.io/{name}");
    for (written, want) in [
        ("count/deployments", "count/deployments.apps"),
        ("count/Deployment", "count/deployments.apps"),
        ("count/deployments.extensions", "count/deployments.apps"),
        ("count/pod", "count/pods"),
        ("jobs", "count/jobs.batch"),
        ("nvidia.com/gpu", "requests.nvidia.com/gpu"),
        ("limits.nvidia.com/gpu", "requests.nvidia.com/gpu"),
        ("request.nvidia.com/gpu", "requests.nvidia.com/gpu"),
        ("limits.hugepages-2Mi", "requests.hugepages-2Mi"),
        ("storage", "requests.storage"),
        ("requests.cpus", "requests.cpu"),
        ("limit.memory", "limits.memory"),
        (&of_gold("storage"), &of_gold("requests.storage")),
        ("requests.gpu", ""),
        ("requests.nvidia.com/mig-*", ""),
        ("count/events", ""),
        ("count/widgets.example.com", ""),
    ] {
        let quota = quota(json!({"hard": {written: "1"}}));
        let cluster = Inventory {
            countable: countable.map(GroupResource::from_static).into(),
            uncountable: quota.resources(),
            ..Inventory::default()
        };
        let found = lint::limits(&quota, &cluster);
        let mistake = Mistake::UnknownResource {
            name: written.into(),
            meant: (!want.is_empty()).then(|| want.into()),
        };
        assert_eq!(found, [mistake], "{written}");
    }
}

#[test]
fn a_class_is_missed_only_where_the_classes_of_its_kind_are_known() {
    let of_class = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["hihg"]});
    let kinds = [
        (
            json!({"hard": {"glod.storageclass.storage.k8s.io/requests.storage": "1"}}),
            GroupResource::STORAGE_CLASSES,
            "storageclasses is named glod; did you mean gold?",
        ),
        (
            json!({"hard": {"tpu.deviceclass.resource.k8s.io/devices": "1"}}),
            GroupResource::DEVICE_CLASSES,
            "deviceclasses is named tpu",
        ),
        (
            json!({"hard": {"pods": "1"}, "scopeSelector": {"matchExpressions": [of_class]}}),
            GroupResource::PRIORITY_CLASSES,
            "priorityclasses is named hihg; did you mean high?",
        ),
    ];
    for (spec, kind, want) in kinds {
        let quota = quota(spec);
        let mut cluster = Inventory::default();
        assert_eq!(lint::limits(&quota, &cluster), []);
        let names = ["gold", "high"].map(String::from);
        cluster.classes.insert(kind, names.into());
        let want = format!("none of the cluster's {want}");
        assert_eq!(words(&lint::limits(&quota, &cluster)), [want]);
    }
}

fn with_floor(member: &str, hard: &str) -> Quota {
    let members = json!({member: {"floor": {"pods": "4"}}});
    quota(json!({"hard": {"pods": hard}, "shares": {"by": "team", "members": members}}))
}

#[test]
fn a_selector_or_a_member_without_a_namespace_is_named() {
    let present = BTreeSet::from(["checkout", "search"].map(Member::from));
    assert_eq!(lint::selectors(&with_floor("checkout", "9"), &present), []);
    let misspelt = with_floor("chekout", "9");
    assert_eq!(
        words(&lint::selectors(&misspelt, &present)),
        [
            "member chekout has none of the quota's namespaces, by their label team; \
          did you mean checkout?"
        ]
    );
    let none = BTreeSet::new();
    assert_eq!(lint::selectors(&misspelt, &none), [Mistake::NoNamespace]);
}

#[test]
fn a_floor_is_short_only_if_what_is_free_cannot_fill_it() {
    let pods = |count: &str| serde_json::from_value(json!({"pods": count})).unwrap();
    let usage = BTreeMap::from([("checkout".into(), pods("1")), ("search".into(), pods("5"))]);
    assert_eq!(lint::amounts(&with_floor("checkout", "9"), &usage), []);
    assert_eq!(
        words(&lint::amounts(&with_floor("checkout", "8"), &usage)),
        [
            "pods is 8 in spec.hard, too little for the floors, of which members have yet to \
          use 3; raise it to 9"
        ]
    );
}
