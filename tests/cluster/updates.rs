//! The updates that are intercepted, against those that can raise a charge. With kquota down, the
//! API server fails exactly the former.

use k8s_openapi::jiff::Timestamp;
use kquota_api::StoredQuota;
use kquota_evaluators::stored::{Meta, evaluate};
use kquota_evaluators::{Demand, GroupResource, Member, Quota, QuotaKind};
use kquota_testkit::objects::{cluster_quota, labelled, namespace, object, object_path};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::nodes::{GPUS, gpu_pod, gpu_taint, tolerating};
use crate::{KQUOTA, assert_refused, wait_for_used};

const CLASS: &str = "volume.beta.kubernetes.io/storage-class";
const FOR_A_POD: &str = "resource.kubernetes.io/extended-resource-claim";
const GOLD: &str = "gold.storageclass.storage.k8s.io/requests.storage";

fn claim(name: &str, size: &str, class: Option<&str>) -> Value {
    let resources = json!({"requests": {"storage": size}});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": resources});
    object("v1", "PersistentVolumeClaim", &format!("a/{name}"), spec)
}

fn classless(name: &str, size: &str) -> Value {
    let mut claim = claim(name, size, Some("gold"));
    claim["metadata"]["annotations"] = json!({CLASS: ""});
    claim
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn promise_6_a_claim_does_not_enter_a_class_by_losing_its_annotation() {
    let plane = ControlPlane::start(InTree::On).await;
    let _fleet = Fleet::start(KQUOTA, &plane, 1).await;
    let (client, tenant) = (&plane.client, plane.tenant("runner").await);
    let quota = cluster_quota("team", json!({GOLD: "10Gi"}));
    client.create([namespace("a", "team")]).await;
    client.enforce(&quota).await;
    let (large, small) = (classless("large", "500Gi"), classless("small", "10Gi"));
    tenant.create([large.clone(), small.clone()]).await;

    let removal = json!({"metadata": {"annotations": {CLASS: null}}});
    for (sender, subresource) in [(&tenant, ""), (client, "/status")] {
        let removed = sender.patch(&large, subresource, removal.clone()).await;
        assert_refused(removed, "exceeded quota: team");
    }
    tenant.patch(&small, "", removal).await.unwrap();
    wait_for_used(client, &quota, &format!("{GOLD}=10Gi")).await;
}

/// Between them they tell apart all that an evaluator reads.
fn quotas() -> Vec<Value> {
    let compute = json!({"pods": 99, "requests.cpu": 99, GPUS: 99});
    let counts = json!({"pods": 99, "services": 99, "persistentvolumeclaims": 99});
    let fast = json!({"scopeName": "VolumeAttributesClass", "operator": "In", "values": ["fast"]});
    let not_web = json!({"key": "tier", "operator": "NotIn", "values": ["web"]});
    let pool = json!({"nodeLabels": {"model": "h100"}, "nodeTaints": [gpu_taint()]});
    let specs = [
        json!({"hard": {"requests.cpu": 99, "requests.storage": "1Ti", GOLD: "1Ti"}}),
        json!({"hard": {"services.nodeports": 99, "services.loadbalancers": 99}}),
        json!({"hard": {"gpu.deviceclass.resource.k8s.io/devices": 99}}),
        json!({"hard": {"pods": 99}, "scopes": ["Terminating"]}),
        json!({"hard": {"requests.storage": "1Ti"}, "scopeSelector": {"matchExpressions": [fast]}}),
        json!({"hard": counts, "objectSelector": {"matchExpressions": [not_web]}}),
        json!({"hard": compute, "nodePool": pool}),
    ];
    let quota = |(index, mut spec): (usize, Value)| {
        spec["namespaceSelector"] = json!({"matchLabels": {"team": "team"}});
        let name = format!("q{index}");
        object("kquota.dev/v1alpha1", "ClusterQuota", &name, spec)
    };
    specs.into_iter().enumerate().map(quota).collect()
}

/// Stored objects of one kind, and changes to try on them as strategic merge patches.
struct Subject {
    kind: GroupResource,
    objects: Vec<Value>,
    subresources: &'static [&'static str],
    /// Those that no quota could charge, and that must not need kquota.
    harmless: Vec<Value>,
    others: Vec<Value>,
}

fn pods() -> Subject {
    let mut gated = tolerating();
    gated["schedulingGates"] = json!([{"name": "queue"}]);
    let pods = [
        ("plain", json!({})),
        ("gated", gated),
        ("bound", json!({"nodeName": "n"})),
    ];
    let sized = |(name, fields)| {
        let mut pod = gpu_pod(&format!("a/{name}"), fields);
        pod["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": "1"});
        pod
    };
    let app = |mut fields: Value| {
        fields["name"] = json!("app");
        json!({"spec": {"containers": [fields]}})
    };
    let model = json!({"key": "model", "operator": "In", "values": ["h100"]});
    let required = json!({"nodeSelectorTerms": [{"matchExpressions": [model]}]});
    let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": required});
    Subject {
        kind: GroupResource::PODS,
        objects: pods.map(sized).into(),
        subresources: &["", "/resize", "/ephemeralcontainers", "/status"],
        harmless: vec![app(json!({"image": "app:2"}))],
        others: vec![
            app(json!({"resources": {"requests": {"cpu": "2"}}})),
            app(json!({"resources": {"requests": {"cpu": "500m"}}})),
            json!({"spec": {"activeDeadlineSeconds": 60}}),
            json!({"spec": tolerating()}),
            json!({"spec": {"nodeSelector": {"model": "h100"}}}),
            json!({"spec": {"affinity": {"nodeAffinity": affinity}}}),
            json!({"spec": {"schedulingGates": null}}),
            json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "debug"}]}}),
        ],
    }
}

fn services() -> Subject {
    let specs = [
        json!({"type": "ClusterIP"}),
        json!({"type": "NodePort"}),
        json!({"type": "LoadBalancer"}),
        json!({"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false}),
    ];
    let service = |(index, mut spec): (usize, Value)| {
        spec["ports"] = json!([{"name": "http", "port": 80}]);
        object("v1", "Service", &format!("a/s{index}"), spec)
    };
    Subject {
        kind: GroupResource::from_static("services"),
        objects: specs.into_iter().enumerate().map(service).collect(),
        subresources: &["", "/status"],
        harmless: vec![
            json!({"spec": {"selector": {"role": "primary"}}}),
            json!({"spec": {"ports": [{"port": 80, "targetPort": 8080}]}}),
        ],
        others: vec![
            json!({"spec": {"type": "ClusterIP"}}),
            json!({"spec": {"type": "NodePort"}}),
            json!({"spec": {"type": "LoadBalancer"}}),
            json!({"spec": {"allocateLoadBalancerNodePorts": true}}),
            json!({"spec": {"allocateLoadBalancerNodePorts": false}}),
            json!({"spec": {"ports": [{"name": "https", "port": 443}]}}),
            json!({"spec": {"ports": [{"port": 80, "nodePort": 30080}]}}),
        ],
    }
}

fn claims() -> Subject {
    let bound = json!({"pv.kubernetes.io/bind-completed": "yes"});
    Subject {
        kind: GroupResource::VOLUME_CLAIMS,
        objects: vec![
            claim("bound", "1Gi", Some("gold")),
            claim("unclassed", "1Gi", None),
            classless("annotated", "1Gi"),
        ],
        subresources: &["", "/status"],
        harmless: vec![json!({"metadata": {"annotations": bound}, "spec": {"volumeName": "pv"}})],
        others: vec![
            json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}),
            json!({"spec": {"storageClassName": "gold"}}),
            json!({"spec": {"volumeAttributesClassName": "fast"}}),
            json!({"metadata": {"annotations": {CLASS: null}}}),
            json!({"metadata": {"annotations": {CLASS: "gold"}}}),
        ],
    }
}

fn device_claims() -> Subject {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu"}});
    let spec = json!({"devices": {"requests": [request]}});
    let mut claim = object("resource.k8s.io/v1", "ResourceClaim", "a/for-a-pod", spec);
    let owner = |uid| json!({"apiVersion": "v1", "kind": "Pod", "name": "plain", "uid": uid, "controller": true});
    claim["metadata"]["ownerReferences"] = json!([owner("1")]);
    claim["metadata"]["annotations"] = json!({FOR_A_POD: "true"});
    let removal = json!({"$patch": "delete", "uid": "1"});
    Subject {
        kind: GroupResource::RESOURCE_CLAIMS,
        objects: vec![claim],
        subresources: &["", "/status"],
        harmless: Vec::new(),
        others: vec![
            json!({"metadata": {"ownerReferences": null}}),
            json!({"metadata": {"ownerReferences": [removal, owner("2")]}}),
            json!({"metadata": {"annotations": null}}),
            json!({"metadata": {"annotations": {FOR_A_POD: "false"}}}),
        ],
    }
}

/// Stores the subjects' objects, and adds the changes that any kind can have.
async fn store(client: &Client, subject: &mut Subject) {
    let web = |object: &Value| labelled(object.clone(), "tier", "web");
    client.create(subject.objects.iter().map(web)).await;
    subject.harmless.extend([
        json!({"metadata": {"labels": {"role": "primary"}}}),
        json!({"metadata": {"annotations": {"note": "x"}, "finalizers": ["example.com/hold"]}}),
    ]);
    subject.others.extend([
        json!({"metadata": {"labels": {"tier": "batch"}}}),
        json!({"metadata": {"labels": null}}),
    ]);
}

/// Objects are merged, and anything else is replaced.
fn merge(into: &mut Value, patch: &Value) {
    match (into.as_object_mut(), patch.as_object()) {
        (Some(fields), Some(changes)) => {
            for (key, change) in changes {
                merge(fields.entry(key).or_insert(Value::Null), change);
            }
        }
        _ => *into = patch.clone(),
    }
}

fn raises_a_charge(quotas: &[Quota], kind: &GroupResource, old: &Value, new: &Value) -> bool {
    let [old, new] = [old, new].map(|object| {
        let raw = to_raw_value(object).unwrap();
        evaluate(Default::default(), kind, &raw, Timestamp::now())
            .unwrap()
            .1
    });
    let demand = |quota| {
        Demand::new(
            (),
            quota,
            Member::unlabelled(),
            &new,
            Some(&old),
            &Default::default(),
        )
    };
    let demands: Vec<_> = quotas.iter().filter_map(demand).collect();
    // From 1.36 a pod pays for the claim that was made for it.
    let loses_its_payer = old.cost.owner().is_some() && new.cost.owner() != old.cost.owner();
    loses_its_payer || demands.iter().any(|demand| !demand.amount.is_empty())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: .ci/run runs it"]
async fn every_update_that_raises_a_charge_is_intercepted_and_a_failover_is_not() {
    let plane = ControlPlane::start(InTree::On).await;
    let fleet = Fleet::start(KQUOTA, &plane, 1).await;
    let client = &plane.client;
    let mut gold = object("storage.k8s.io/v1", "StorageClass", "gold", Value::Null);
    gold["provisioner"] = json!("example.com/gold");
    gold["allowVolumeExpansion"] = json!(true);
    client.create([namespace("a", "team"), gold]).await;
    let mut subjects = [pods(), services(), claims(), device_claims()];
    for subject in &mut subjects {
        store(client, subject).await;
    }
    let is_bound = json!({"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}});
    let bound = claim("bound", "", None);
    client.patch(&bound, "/status", is_bound).await.unwrap();
    let mut in_force = Vec::new();
    for written in quotas() {
        client.enforce(&written).await;
        let raw = to_raw_value(&written).unwrap();
        let stored = StoredQuota::read(QuotaKind::ClusterQuota, &Meta::of(&raw).unwrap(), &raw);
        in_force.push(stored.to_quota(Default::default()).unwrap());
    }
    drop(fleet);

    let mut rng = fastrand::Rng::with_seed(27);
    for subject in &subjects {
        let all: Vec<_> = subject.harmless.iter().chain(&subject.others).collect();
        let mut patches: Vec<Value> = all.iter().copied().cloned().collect();
        for _ in 0..20 {
            let mut patch = json!({});
            for change in rng.choose_multiple(&all, 3) {
                merge(&mut patch, change);
            }
            patches.push(patch);
        }
        let intercepted = try_each(client, subject, &patches, &in_force).await;
        assert!(intercepted > 0, "{}", subject.kind);
    }
}

/// Makes a dry run of each patch, on each object and through each subresource. Returns how many
/// were intercepted.
async fn try_each(
    client: &Client,
    subject: &Subject,
    patches: &[Value],
    quotas: &[Quota],
) -> usize {
    let mut intercepted = 0;
    for object in &subject.objects {
        let old = client.read(object).await;
        for subresource in subject.subresources {
            let path = format!("{}{subresource}?dryRun=All", object_path(object));
            for patch in patches {
                let result = client.send("PATCH", &path, patch).await;
                let case = format!("{path} {patch}: {result:?}");
                let is_harmless = subject.harmless.contains(patch) && *subresource != "/resize";
                match result {
                    Ok(new) => assert!(
                        !raises_a_charge(quotas, &subject.kind, &old, &new),
                        "{case}"
                    ),
                    Err(refused) if refused.message.contains("failed calling webhook") => {
                        assert!(!is_harmless, "{case}");
                        intercepted += 1;
                    }
                    // Kubernetes does not allow the change. An error in a condition would name
                    // that.
                    Err(refused) => assert!(
                        !is_harmless && !refused.message.contains("expression"),
                        "{case}"
                    ),
                }
            }
        }
    }
    intercepted
}
