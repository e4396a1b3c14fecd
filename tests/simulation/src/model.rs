//! What the model API server stores. It counts usage by itself, so that it can tell when a cache is
//! wrong.

use std::collections::{BTreeMap, BTreeSet};

use kquota_api::{ClusterQuotaSpec, Ledger};
use kquota_evaluators::{
    Enforcement, Footprint, GroupResource, ObjectKey, Quota, RecordedGrant, ResourceList, Uid,
    Version,
};
use kquota_ledger::StoredLedger;
use serde_json::{Map, Value, json};

use super::object::{CLAIMS, CONFIG_MAPS, DEVICES, Object, kubernetes_version};
use super::shares::{Shares, TEAM_LABEL, Team};
use super::terms::{METER, Terms};

/// Milliseconds since the start.
pub(crate) type Time = u64;

/// The namespaces that exist from the start.
pub(crate) const NAMESPACES: [&str; 3] = ["a", "b", "c"];
/// Namespaces that are created when they first join a quota.
pub(crate) const NEW_NAMESPACES: [&str; 8] = ["d", "e", "f", "g", "h", "i", "j", "k"];
pub(crate) const NEW_NAMESPACE: &str = NEW_NAMESPACES[0];
pub(crate) const LEDGERS: GroupResource = Ledger::RESOURCE;
pub(crate) const DEPLOYMENTS: GroupResource = GroupResource::from_static("deployments.apps");
pub(crate) const KINDS: [GroupResource; 5] = [
    GroupResource::PODS,
    CONFIG_MAPS,
    GroupResource::NAMESPACES,
    GroupResource::CLUSTER_QUOTAS,
    LEDGERS,
];

/// Every kind that a replica watches.
pub(crate) fn watched_kinds() -> impl Iterator<Item = GroupResource> {
    KINDS.into_iter().chain([CLAIMS, DEPLOYMENTS])
}

/// What can be edited of a quota.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Spec {
    pub cpu: u64,
    /// The surge of CPU.
    pub surge: u64,
    /// The limit on pods, and on ConfigMaps.
    pub count: u64,
    pub batch_only: bool,
    pub enforcement: Enforcement,
    pub shares: Option<Shares>,
    /// The limit on devices, if it has one.
    pub devices: Option<u64>,
    /// The limit on the Meter, if it has one.
    pub metered: Option<u64>,
}

impl Spec {
    /// Only the limit on CPU binds.
    pub(crate) fn of_cpu(cpu: u64) -> Self {
        Self {
            cpu,
            surge: 0,
            count: 10_000,
            batch_only: false,
            enforcement: Enforcement::Deny,
            shares: None,
            devices: None,
            metered: None,
        }
    }

    fn is_like_but_for_hard(self, other: Self) -> bool {
        let with_others_amounts = Self {
            cpu: other.cpu,
            count: other.count,
            devices: self.devices.and(other.devices),
            metered: self.metered.and(other.metered),
            ..self
        };
        with_others_amounts == other
            && self.devices.is_some() == other.devices.is_some()
            && self.metered.is_some() == other.metered.is_some()
    }

    /// It selects the namespaces that have its UID as a label.
    fn to_json(self, uid: &Uid) -> Value {
        let mut spec = json!({
            "namespaceSelector": {"matchLabels": {uid.to_string(): "member"}},
            "objectSelector": self.batch_only.then(|| json!({"matchLabels": {"tier": "batch"}})),
            "hard": {"cpu": self.cpu.to_string(), "pods": self.count.to_string(), "configmaps": self.count.to_string()},
            "surge": (self.surge > 0).then(|| json!({"cpu": self.surge})),
            "enforcement": self.enforcement,
            "shares": self.shares.map(Shares::to_json),
        });
        if let Some(devices) = self.devices {
            spec["hard"][format!("requests.{DEVICES}")] = json!(devices.to_string());
        }
        if let Some(metered) = self.metered {
            spec["hard"][METER] = json!(metered);
        }
        spec
    }

    fn to_quota(self, uid: &Uid) -> Quota {
        let spec: ClusterQuotaSpec = serde_json::from_value(self.to_json(uid)).unwrap();
        spec.to_quota(&uid.to_string(), kubernetes_version())
            .unwrap()
    }
}

/// How far the changes to quotas, to namespaces and to workloads have got.
#[derive(Clone, Copy, Default)]
pub(crate) struct Versions {
    pub quotas: Version,
    pub namespaces: Version,
    pub workloads: Version,
}

/// A quota's record of its grants.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub entries: Vec<RecordedGrant>,
    pub revision: Version,
    pub floors_revision: Option<Version>,
}

/// A ClusterQuota, with its namespaces, its true usage and its ledger.
#[derive(Clone)]
pub(crate) struct ModelQuota {
    pub uid: Uid,
    pub spec: Spec,
    pub quota: Quota,
    generation: i64,
    pub namespaces: BTreeSet<&'static str>,
    /// The last change to its spec or its grants, and to its namespaces.
    pub changed: Versions,
    /// The last change to its spec that was of more than the amounts in `hard`.
    reshaped: Version,
    /// When one of its namespaces last got another team. That is a change only with shares.
    moved: Version,
    /// When the last namespace was created in it.
    created: Version,
    pub used: ResourceList,
    /// The record of its grants, if it has ever had any.
    pub record: Option<Record>,
    /// The terms in its record of Meters, and the version at which those were written.
    pub meter: Option<(Terms, Version)>,
    /// Its status, and the version at which that was written.
    status: (Value, Version),
    pub ledger: Option<StoredLedger>,
    /// The growth of objects that were admitted before that change was seen, and stored after it
    /// was made.
    pub excused: BTreeMap<Uid, Excused>,
}

#[derive(Clone, Default)]
pub(crate) struct Excused {
    /// It may be held under another member, so a cap is excused all of it.
    pub all: ResourceList,
    /// What it had no reservation for. Only that may pass `hard`, or take another's floor.
    pub unreserved: ResourceList,
}

impl ModelQuota {
    pub(crate) fn new(
        uid: Uid,
        spec: Spec,
        namespaces: impl IntoIterator<Item = &'static str>,
    ) -> Self {
        Self {
            quota: spec.to_quota(&uid),
            uid,
            spec,
            generation: 1,
            namespaces: namespaces.into_iter().collect(),
            changed: Versions::default(),
            reshaped: Version(0),
            moved: Version(0),
            created: Version(0),
            used: ResourceList::default(),
            record: None,
            meter: None,
            status: (json!({"observedGeneration": -1}), Version(0)),
            ledger: None,
            excused: BTreeMap::new(),
        }
    }

    /// Its resource version.
    pub(crate) fn version(&self) -> Version {
        let (_, written) = self.status;
        self.changed.quotas.max(written)
    }

    pub(crate) fn to_json(&self) -> Value {
        let Self {
            uid, generation, ..
        } = self;
        let mut status = self.status.0.clone();
        if let Some(record) = &self.record {
            status["grants"] = json!(record.entries);
            status["grantsRevision"] = json!(record.revision);
            status["floorsRevision"] = json!(record.floors_revision);
        }
        if let Some((terms, revision)) = self.meter {
            status["meters"] = json!([terms.to_json(revision)]);
            status["metersRevision"] = json!(revision);
        }
        let version = self.version();
        let metadata =
            json!({"name": uid, "uid": uid, "generation": generation, "resourceVersion": version});
        json!({"metadata": metadata, "spec": self.spec.to_json(uid), "status": status})
    }

    /// Whether it has the values that the preconditions of a JSON Patch ask for.
    pub(crate) fn passes(&self, tests: &[Value]) -> bool {
        let stored = self.to_json();
        tests.iter().all(|test| {
            let value = stored.pointer(test["path"].as_str().unwrap());
            *value.unwrap_or(&Value::Null) == test["value"]
        })
    }

    /// Whether a replica whose watches have got this far knows the quota as it is now.
    pub(crate) fn is_known_at(&self, watched: Versions) -> bool {
        watched.quotas >= self.changed.quotas && self.is_shape_known_at(watched)
    }

    /// The same but for the amounts in `hard`.
    pub(crate) fn is_shape_known_at(&self, watched: Versions) -> bool {
        let knows_members = self.spec.shares.is_none() || watched.namespaces >= self.moved;
        watched.quotas >= self.reshaped
            && watched.namespaces >= self.changed.namespaces
            && knows_members
    }

    pub(crate) fn charge_of(&self, object: &Object) -> ResourceList {
        if !self.namespaces.contains(object.key.namespace.as_str()) {
            return ResourceList::default();
        }
        let Footprint { cost, labels, .. } = object.footprint();
        let mut charge = self
            .quota
            .charge_anywhere(cost, labels, &Default::default());
        // A claim is taken as a pod of its size, and charged only that pod's devices.
        if object.key.resource == CLAIMS {
            charge.retain(|name, _| name.as_str().ends_with(DEVICES));
        }
        // Every object counts under `pods` or `configmaps`, unless the quota does not select it.
        if let Some((terms, _)) = self.meter
            && !charge.is_empty()
            && let amount @ 1.. = terms.charge_of(object)
        {
            charge.set(&METER.into(), amount.into());
        }
        charge
    }

    /// The objects of a namespace that was created earlier now lack reservations, so a replica must
    /// have seen that namespace.
    fn reshape(&mut self, version: Version, objects: &BTreeMap<ObjectKey, Object>) {
        self.reshaped = version;
        self.changed.namespaces = self.changed.namespaces.max(self.created);
        self.recount(objects, None);
    }

    /// After a change to one `namespace`, or else to all. Replicas list only what has changed, so an
    /// object elsewhere that had no reservation still counts only once a watch shows it.
    fn recount(&mut self, objects: &BTreeMap<ObjectKey, Object>, namespace: Option<&str>) {
        self.used = ResourceList::default();
        for object in objects.values() {
            if namespace.is_none_or(|changed| object.key.namespace == changed) {
                self.excused.remove(&object.uid);
            }
            self.used.add(&self.charge_of(object));
        }
    }
}

/// One write to the API server. Quotas are given by their place in [`State::quotas`].
#[derive(Clone)]
pub(crate) enum Change {
    Put(Object),
    Delete(Object),
    Quota(usize, Spec),
    /// A namespace joins a quota, or with `false` leaves it.
    Membership(usize, &'static str, bool),
    /// A namespace moves to another member, in every quota that has shares.
    Team(&'static str, Team),
    Ledger(usize, StoredLedger),
    Status(usize, Value),
    Grants(usize, Record),
    /// The leader records an edit of the Meter in a quota's status.
    Meter(usize, Terms),
    /// A Deployment in namespace `a` asks for so many pods.
    Scale(&'static str, usize),
}

impl Change {
    pub(crate) fn kind(&self) -> GroupResource {
        match self {
            Self::Put(object) | Self::Delete(object) => object.key.resource.clone(),
            Self::Quota(..) | Self::Status(..) | Self::Grants(..) | Self::Meter(..) => {
                GroupResource::CLUSTER_QUOTAS
            }
            Self::Scale(..) => DEPLOYMENTS,
            Self::Membership(..) | Self::Team(..) => GroupResource::NAMESPACES,
            Self::Ledger(..) => LEDGERS,
        }
    }
}

#[derive(Clone)]
pub(crate) struct State {
    pub objects: BTreeMap<ObjectKey, Object>,
    pub namespaces: BTreeMap<&'static str, Version>,
    teams: BTreeMap<&'static str, Team>,
    pub quotas: Vec<ModelQuota>,
    deployments: BTreeMap<&'static str, Value>,
}

impl State {
    pub(crate) fn new(quotas: Vec<ModelQuota>) -> Self {
        Self {
            objects: BTreeMap::new(),
            namespaces: NAMESPACES.map(|name| (name, Version(0))).into(),
            teams: NAMESPACES.into_iter().zip(Team::ALL).collect(),
            quotas,
            deployments: BTreeMap::new(),
        }
    }

    pub(crate) fn team_of(&self, namespace: &str) -> Team {
        self.teams.get(namespace).copied().unwrap_or(Team::None)
    }

    /// Returns the object as a watch shows it.
    pub(crate) fn apply(&mut self, version: Version, change: &Change) -> Value {
        match change {
            Change::Put(object) => {
                let new = Object {
                    version,
                    ..object.clone()
                };
                let old = self.objects.insert(new.key.clone(), new.clone());
                for quota in &mut self.quotas {
                    quota.used.add(&quota.charge_of(&new));
                    quota.used.subtract(
                        &old.as_ref()
                            .map(|old| quota.charge_of(old))
                            .unwrap_or_default(),
                    );
                }
                new.to_json()
            }
            Change::Delete(object) => {
                self.objects.remove(&object.key);
                for quota in &mut self.quotas {
                    quota.used.subtract(&quota.charge_of(object));
                    quota.excused.remove(&object.uid);
                }
                Object {
                    version,
                    ..object.clone()
                }
                .to_json()
            }
            Change::Quota(index, spec) => {
                let quota = &mut self.quotas[*index];
                let keeps_its_shape = quota.spec.is_like_but_for_hard(*spec);
                quota.spec = *spec;
                quota.quota = spec.to_quota(&quota.uid);
                quota.generation += 1;
                quota.changed.quotas = version;
                if !keeps_its_shape {
                    quota.reshape(version, &self.objects);
                }
                quota.to_json()
            }
            Change::Membership(index, namespace, joins) => {
                let quota = &mut self.quotas[*index];
                quota.namespaces.remove(namespace);
                quota.namespaces.extend(joins.then_some(namespace));
                // A replica that has not seen a namespace created has no excuse for an overrun.
                if self.namespaces.insert(namespace, version).is_some() {
                    quota.changed.namespaces = version;
                    quota.recount(&self.objects, Some(namespace));
                } else if *joins {
                    quota.created = version;
                }
                self.namespace_json(namespace)
            }
            Change::Team(namespace, team) => {
                let has_moved = self.team_of(namespace) != *team;
                self.teams.insert(namespace, *team);
                for quota in &mut self.quotas {
                    if !has_moved || !quota.namespaces.contains(namespace) {
                        continue;
                    }
                    quota.moved = version;
                    if quota.spec.shares.is_some() {
                        quota.recount(&self.objects, Some(namespace));
                    }
                }
                self.namespaces.insert(namespace, version);
                self.namespace_json(namespace)
            }
            Change::Status(index, status) => {
                self.quotas[*index].status = (status.clone(), version);
                self.quotas[*index].to_json()
            }
            Change::Grants(index, record) => {
                let quota = &mut self.quotas[*index];
                quota.record = Some(record.clone());
                quota.changed.quotas = version;
                quota.to_json()
            }
            Change::Meter(index, terms) => {
                let quota = &mut self.quotas[*index];
                quota.meter = Some((*terms, version));
                quota.changed.quotas = version;
                quota.reshape(version, &self.objects);
                quota.to_json()
            }
            Change::Scale(name, replicas) => {
                let metadata = json!({"namespace": "a", "name": name, "uid": name, "resourceVersion": version});
                let deployment = json!({"metadata": metadata, "spec": {"replicas": replicas}});
                self.deployments.insert(name, deployment.clone());
                deployment
            }
            Change::Ledger(index, stored) => {
                self.quotas[*index].ledger = Some(stored.clone());
                Value::Null
            }
        }
    }

    pub(crate) fn namespace_json(&self, name: &str) -> Value {
        let quotas = self
            .quotas
            .iter()
            .filter(|quota| quota.namespaces.contains(name));
        let mut labels: Map<_, _> = quotas
            .map(|quota| (quota.uid.to_string(), json!("member")))
            .collect();
        if let Some(team) = self.team_of(name).label() {
            labels.insert(TEAM_LABEL.into(), team.into());
        }
        json!({"metadata": {"name": name, "labels": labels, "resourceVersion": self.namespaces[name]}})
    }

    /// A consistent list of any kind but ledgers.
    pub(crate) fn list(&self, kind: &GroupResource) -> Vec<Value> {
        if *kind == GroupResource::NAMESPACES {
            return self
                .namespaces
                .keys()
                .map(|name| self.namespace_json(name))
                .collect();
        }
        if *kind == GroupResource::CLUSTER_QUOTAS {
            return self.quotas.iter().map(ModelQuota::to_json).collect();
        }
        if *kind == DEPLOYMENTS {
            return self.deployments.values().cloned().collect();
        }
        self.objects
            .values()
            .filter(|object| object.key.resource == *kind)
            .map(Object::to_json)
            .collect()
    }

    /// A recount of one quota, in the order of [`Team::ALL`].
    pub(crate) fn usage_by_team(&self, quota: usize) -> [ResourceList; 3] {
        let mut usage: [ResourceList; 3] = Default::default();
        for object in self.objects.values() {
            let team = self.team_of(&object.key.namespace);
            usage[team as usize].add(&self.quotas[quota].charge_of(object));
        }
        usage
    }

    pub(crate) fn index(&self, quota: &Uid) -> usize {
        self.quotas.iter().position(|it| it.uid == *quota).unwrap()
    }
}
