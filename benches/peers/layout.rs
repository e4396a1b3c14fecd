//! The objects of a synthetic cluster, each made from its number.

use std::net::Ipv4Addr;

use clap::ValueEnum;
use kquota_api::RecordedMeter;
use kquota_testkit::objects::{cluster_quota, labelled, namespace, object, workload};
use serde_json::{Map, Value, from_value, json};

use crate::padded_pod;

const KQUOTA_API: &str = "kquota.dev/v1alpha1";
/// As in Kubernetes' envelope, which has as many nodes as namespaces.
pub(crate) const PODS_PER_NAMESPACE: usize = 30;
const PODS_PER_WORKLOAD: usize = 5;
const NAMESPACES_PER_TEAM: usize = 5;
const POOLS: usize = 10;
pub(crate) const METERS: usize = 10;
/// Of those, one that multiplies fields and one with weights.
const TEAM_METERS: [usize; 2] = [1, 2];
const TEMPLATE_HASH: &str = "5d4f7c9b8d";
/// The quota of the last team in [`Layout::Crowd`]. No write of its ledger is ever answered.
pub(crate) const CROWDED: &str = "crowded";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Layout {
    /// 1,500 pods, and a quota for each team.
    Small,
    /// 150,000 pods, and the same.
    Large,
    /// The same with shares and two Meters in each quota, and 10 pools over all. Every five pods
    /// are a Deployment's, and are on the nodes of five pools.
    Featured,
    /// 30,000 pods in 1,000 namespaces, under one quota.
    Flat,
    /// The same, with a floor and a cap for each namespace.
    Members,
    /// As `Flat`, and the quota limits ten Meters too.
    Metered,
    /// As `Flat`, under 10 pools. Each pod names one.
    Pools,
    /// The same, with pods that could land in all.
    Unpinned,
    /// As `Flat`, with a second quota on the last team.
    Crowd,
}

impl Layout {
    pub(crate) fn namespaces(self) -> usize {
        match self {
            Self::Small => 50,
            Self::Large | Self::Featured => 5_000,
            _ => 1_000,
        }
    }

    pub(crate) fn pods(self) -> usize {
        self.namespaces() * PODS_PER_NAMESPACE
    }

    pub(crate) fn quotas(self) -> usize {
        match self {
            Self::Small | Self::Large => self.teams(),
            Self::Featured => self.teams() + POOLS,
            Self::Flat | Self::Members | Self::Metered => 1,
            Self::Pools | Self::Unpinned => POOLS,
            Self::Crowd => 2,
        }
    }

    /// The Deployments, each of which has one ReplicaSet.
    pub(crate) fn workloads(self) -> usize {
        match self {
            Self::Featured => self.pods() / PODS_PER_WORKLOAD,
            _ => 0,
        }
    }

    /// A namespace has a view of its team's quota, and one of each pool.
    pub(crate) fn views(self) -> usize {
        match self {
            Self::Featured => self.namespaces() * (1 + POOLS),
            _ => 0,
        }
    }

    pub(crate) fn teams(self) -> usize {
        self.namespaces() / NAMESPACES_PER_TEAM
    }

    /// Every five pods are a workload, with a size and labels that no other has. Numbers past the
    /// last pod go round the workloads again.
    pub(crate) fn pod(self, index: usize, version: u64) -> Value {
        let workload = index % self.pods() / PODS_PER_WORKLOAD;
        let namespace = index % self.pods() / PODS_PER_NAMESPACE;
        let name = format!("service-{workload}");
        let path = format!("ns-{namespace}/{name}-{TEMPLATE_HASH}-{index:05x}");
        let mut pod = stored(padded_pod(&path, 2), index, version);
        pod["metadata"]["labels"] =
            json!({"app.kubernetes.io/name": name, "pod-template-hash": TEMPLATE_HASH});
        let cpu = format!("{}m", 100 + version % 7);
        let size = json!({"cpu": cpu, "memory": format!("{}Ki", 65_536 + workload)});
        pod["spec"]["containers"][0]["resources"] = json!({"requests": size, "limits": size});
        let address = Ipv4Addr::from_bits((10 << 24) + u32::try_from(index).unwrap());
        pod["status"] = json!({"podIPs": [{"ip": address}]});
        match self {
            Self::Featured => {
                pod["spec"]["nodeName"] = node_name(index % self.namespaces()).into();
                let owner = format!("{name}-{TEMPLATE_HASH}");
                pod["metadata"]["ownerReferences"] = json!([
                    {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": owner, "controller": true},
                ]);
            }
            Self::Pools => pod["spec"]["nodeSelector"] = json!({"pool": pool_name(namespace)}),
            _ => {}
        }
        pod
    }

    pub(crate) fn deployment(index: usize) -> Value {
        workload_named("Deployment", index, &format!("service-{index}"))
    }

    pub(crate) fn replica_set(index: usize) -> Value {
        let name = format!("service-{index}-{TEMPLATE_HASH}");
        workload_named("ReplicaSet", index, &name)
    }

    pub(crate) fn view(index: usize) -> Value {
        let namespace = index / (1 + POOLS);
        let quota = match index % (1 + POOLS) {
            POOLS => namespace / NAMESPACES_PER_TEAM,
            pool => Self::Featured.teams() + pool,
        };
        let path = format!("ns-{namespace}/team-{quota}");
        let mut view = object(KQUOTA_API, "AppliedClusterQuota", &path, json!({}));
        view["status"] =
            json!({"updateTime": "2027-01-01T00:00:00Z", "staleTime": "2027-01-02T00:00:00Z"});
        stored(view, index, 1)
    }

    pub(crate) fn meter(index: usize) -> Value {
        let RecordedMeter { name, spec, .. } = from_value(recorded_meter(index)).unwrap();
        let mut meter = stored(object(KQUOTA_API, "Meter", &name, json!(spec)), index, 1);
        meter["metadata"]["uid"] = name.into();
        meter["metadata"]["generation"] = 1.into();
        meter
    }

    pub(crate) fn namespace(index: usize) -> Value {
        let team = index / NAMESPACES_PER_TEAM;
        let name = format!("ns-{index}");
        let namespace = namespace(&name, &format!("team-{team}"));
        stored(
            labelled(namespace, "kubernetes.io/metadata.name", &name),
            index,
            1,
        )
    }

    pub(crate) fn node(index: usize) -> Value {
        let name = node_name(index);
        let mut node = object("v1", "Node", &name, Value::Null);
        node["metadata"]["labels"] = json!({
            "pool": pool_name(index),
            "kubernetes.io/hostname": name,
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/os": "linux",
            "node.kubernetes.io/instance-type": "standard-16",
            "topology.kubernetes.io/region": "north",
            "topology.kubernetes.io/zone": format!("north-{}", index % 3),
        });
        stored(node, index, 1)
    }

    pub(crate) fn limit_range(index: usize) -> Value {
        let defaults = json!({"cpu": "100m", "memory": "64Mi"});
        let spec = json!({"limits": [{"type": "Container", "defaultRequest": defaults}]});
        let path = format!("ns-{index}/defaults");
        stored(object("v1", "LimitRange", &path, spec), index, 1)
    }

    pub(crate) fn quota(self, index: usize) -> Value {
        let hard = json!({"pods": "10M", "requests.cpu": "10M", "requests.memory": "10Pi"});
        let mut quota = cluster_quota(&format!("team-{index}"), hard);
        let spec = &mut quota["spec"];
        let last_team = json!([format!("team-{}", self.teams() - 1)]);
        let of_last_team = |operator| json!({"matchExpressions": [{"key": "team", "operator": operator, "values": last_team}]});
        match self {
            Self::Small | Self::Large => {}
            Self::Featured if index < self.teams() => {
                let first = index * NAMESPACES_PER_TEAM;
                spec["shares"] = shares(first..first + NAMESPACES_PER_TEAM);
                limit_meters(&mut quota, TEAM_METERS);
            }
            Self::Featured | Self::Pools | Self::Unpinned => {
                spec["namespaceSelector"] = json!({});
                spec["nodePool"] = json!({"nodeLabels": {"pool": pool_name(index)}});
            }
            Self::Flat => spec["namespaceSelector"] = json!({}),
            Self::Members => {
                spec["namespaceSelector"] = json!({});
                spec["shares"] = shares(0..self.namespaces());
            }
            Self::Metered => {
                spec["namespaceSelector"] = json!({});
                limit_meters(&mut quota, 0..METERS);
            }
            Self::Crowd if index == 0 => spec["namespaceSelector"] = of_last_team("NotIn"),
            Self::Crowd => {
                spec["namespaceSelector"] = of_last_team("In");
                quota["metadata"]["name"] = CROWDED.into();
            }
        }
        stored(quota, index, 1)
    }
}

fn workload_named(kind: &str, index: usize, name: &str) -> Value {
    let namespace = index * PODS_PER_WORKLOAD / PODS_PER_NAMESPACE;
    let path = format!("ns-{namespace}/{name}");
    let replicas = u32::try_from(PODS_PER_WORKLOAD).unwrap();
    let mut workload = workload(kind, &path, replicas, "100m");
    workload["status"] = json!({"replicas": replicas});
    stored(workload, index, 1)
}

fn limit_meters(quota: &mut Value, meters: impl IntoIterator<Item = usize>) {
    let mut record = Vec::new();
    for index in meters {
        quota["spec"]["hard"][format!("meter/meter-{index}")] = json!("10Pi");
        record.push(recorded_meter(index));
    }
    quota["status"] = json!({"meters": record});
}

/// Every Meter charges every pod. Eight have two weights that apply and six that do not, and two
/// multiply fields of each container.
fn recorded_meter(index: usize) -> Value {
    let amount = format!("{}m", 31 + index);
    let mut weights = vec![
        json!({"resource": "requests.cpu", "amount": amount}),
        json!({"resource": "requests.memory", "per": "1Gi", "amount": "4m"}),
    ];
    let profile = |size| json!({"resource": format!("requests.nvidia.com/mig-{size}g.10gb"), "amount": amount});
    weights.extend((1..=6).map(profile));
    let limit = |name| json!({"path": format!("$.{name}")});
    let multiply = [limit("cpu"), json!({"path": "$.share", "default": amount})];
    let field = json!({"resource": "pods", "version": "v1", "each": "$.spec.containers[*].resources.limits", "multiply": multiply});
    let spec = match index {
        0 | 1 => json!({"fields": [field]}),
        _ => json!({"weights": weights}),
    };
    let name = format!("meter-{index}");
    json!({"name": name, "uid": name, "generation": 1, "spec": spec, "wasCounted": true})
}

fn shares(namespaces: std::ops::Range<usize>) -> Value {
    let member = json!({"floor": {"requests.cpu": "5"}, "hard": {"requests.cpu": "1M"}});
    let members: Map<_, _> = namespaces
        .map(|index| (format!("ns-{index}"), member.clone()))
        .collect();
    json!({"members": members})
}

fn node_name(index: usize) -> String {
    format!("worker-{index:05}.north.cluster.internal")
}

fn pool_name(index: usize) -> String {
    format!("pool-{}", index % POOLS)
}

fn stored(mut object: Value, index: usize, version: u64) -> Value {
    object["metadata"]["uid"] = json!(format!("{index:08x}-0000-4000-8000-000000000000"));
    object["metadata"]["resourceVersion"] = json!(version.to_string());
    object
}
