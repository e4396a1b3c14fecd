//! What the model API server stores, and the log that watches replay.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use kquota_evaluators::{Enforcement, Footprint, GroupResource, ObjectKey, Quota, ResourceList, Uid, Version, cost};
use kquota_ledger::StoredLedger;
use serde_json::json;

pub const NAMESPACES: [&str; 3] = ["a", "b", "c"];
pub const CONFIG_MAPS: GroupResource = GroupResource::from_static("configmaps");
pub const LEDGERS: GroupResource = kquota_ledger::Ledger::KIND;
pub const KINDS: [GroupResource; 5] =
    [GroupResource::PODS, CONFIG_MAPS, GroupResource::NAMESPACES, GroupResource::CLUSTER_QUOTAS, LEDGERS];

#[derive(Clone, Debug)]
pub struct Object {
    pub key: ObjectKey,
    pub uid: Uid,
    pub version: Version,
    pub cpu: usize,
    pub batch: bool,
}

impl Object {
    pub fn footprint(&self) -> &'static Footprint {
        static TABLE: LazyLock<Vec<[Footprint; 2]>> = LazyLock::new(|| {
            let footprint = |cpu: usize, tier: &str| {
                let container = json!({"name": "app", "resources": {"requests": {"cpu": cpu}}});
                let pod = json!({"metadata": {"labels": {"tier": tier}}, "spec": {"containers": [container]}});
                match cpu {
                    0 => cost::counted(CONFIG_MAPS, [("tier", tier)].into_iter().collect()),
                    _ => cost::pod(&serde_json::from_value(pod).unwrap()).unwrap(),
                }
            };
            (0..64).map(|cpu| [footprint(cpu, "web"), footprint(cpu, "batch")]).collect()
        });
        &TABLE[if self.key.kind == CONFIG_MAPS { 0 } else { self.cpu }][usize::from(self.batch)]
    }
}

/// A quota and its namespaces.
#[derive(Clone)]
pub struct Budget {
    pub uid: Uid,
    pub quota: Arc<Quota>,
    pub members: BTreeSet<&'static str>,
    /// The versions of the last change to the quota and to its namespaces. They name this policy for every replica.
    pub stamp: (Version, Version),
}

impl Budget {
    pub fn quota(cpu: u64, count: u64, batch_only: bool) -> Arc<Quota> {
        Self::quota_with(cpu, count, batch_only, Enforcement::Deny)
    }

    pub fn quota_with(cpu: u64, count: u64, batch_only: bool, enforcement: Enforcement) -> Arc<Quota> {
        let selector = batch_only.then(|| json!({"matchLabels": {"tier": "batch"}}));
        let hard = json!({"cpu": cpu, "pods": count, "configmaps": count});
        let spec =
            json!({"namespaceSelector": {}, "objectSelector": selector, "hard": hard, "enforcement": enforcement});
        Arc::new(Quota::from_cluster_quota("budget", &serde_json::from_value(spec).unwrap()).unwrap())
    }

    pub fn is_enforced(&self) -> bool {
        self.quota.is_enforced()
    }

    pub fn share(&self, object: &Object) -> ResourceList {
        if !self.members.contains(object.key.namespace.as_str()) {
            return ResourceList::default();
        }
        self.quota.share(&object.footprint().cost, &object.footprint().labels)
    }
}

#[derive(Clone)]
pub enum Change {
    Put(Object),
    Delete(Object),
    Quota(usize, Arc<Quota>),
    Membership(usize, &'static str, bool),
    Ledger(usize, StoredLedger),
}

impl Change {
    pub fn kind(&self) -> GroupResource {
        match self {
            Self::Put(object) | Self::Delete(object) => object.key.kind.clone(),
            Self::Quota(..) => GroupResource::CLUSTER_QUOTAS,
            Self::Membership(..) => GroupResource::NAMESPACES,
            Self::Ledger(..) => LEDGERS,
        }
    }
}

/// The stored objects and policies: the API server's, or a replica's copy.
#[derive(Clone, Default)]
pub struct State {
    pub objects: BTreeMap<ObjectKey, Object>,
    pub budgets: Vec<Budget>,
    pub used: Vec<ResourceList>,
}

impl State {
    pub fn apply(&mut self, version: Version, change: &Change) {
        match change {
            Change::Put(object) | Change::Delete(object) => {
                let new = matches!(change, Change::Put(_)).then(|| Object { version, ..object.clone() });
                let old = self.objects.remove(&object.key);
                for (budget, used) in self.budgets.iter().zip(&mut self.used) {
                    old.iter().for_each(|old| used.subtract(&budget.share(old)));
                    new.iter().for_each(|new| used.add(&budget.share(new)));
                }
                self.objects.extend(new.map(|new| (new.key.clone(), new)));
            }
            Change::Quota(index, quota) => {
                (self.budgets[*index].quota, self.budgets[*index].stamp.0) = (quota.clone(), version);
                self.recount(*index);
            }
            Change::Membership(index, namespace, joins) => {
                let budget = &mut self.budgets[*index];
                budget.members.remove(namespace);
                budget.members.extend(joins.then_some(namespace));
                budget.stamp.1 = version;
                self.recount(*index);
            }
            Change::Ledger(..) => {}
        }
    }

    fn recount(&mut self, index: usize) {
        self.used[index] = ResourceList::default();
        self.objects.values().for_each(|object| self.used[index].add(&self.budgets[index].share(object)));
    }

    /// The quotas of each namespace.
    pub fn covering(&self) -> BTreeMap<&'static str, Vec<Uid>> {
        let mut covering = BTreeMap::<_, Vec<_>>::new();
        for budget in &self.budgets {
            for namespace in &budget.members {
                covering.entry(*namespace).or_default().push(budget.uid.clone());
            }
        }
        covering
    }

    pub fn index(&self, quota: &Uid) -> usize {
        self.budgets.iter().position(|budget| budget.uid == *quota).unwrap()
    }
}
