//! The real cache and its watchers, fed by hand in place of an API server.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use k8s_openapi::api::resource::v1::DeviceClass;
use k8s_openapi::jiff::Timestamp;
use kquota_api::{GrantObject, Status};
use kquota_client::{Relist, Served, Sink, Update};
use kquota_evaluators::{Epoch, GroupResource, KubernetesVersion, Labels, QuotaKind, Uid, Version};
use parking_lot::Mutex;
use smol_str::SmolStr;

use super::lookup::{self, Lookup};
use super::meters::StoredMeter;
use super::namespaces::NamespaceWatcher;
use super::nodes::NodeWatcher;
use super::objects::ObjectWatcher;
use super::quotas::QuotaWatcher;
use super::workloads::{self, Scale};
use crate::cache::ListPlan;
use crate::grants::plan::{GrantedQuota, NewRecord};
use crate::shared_cache::SharedCache;
use crate::workload_kind::WorkloadKind;
use crate::{Cache, Interception, Listener, Notice, Role, Settings, status};

/// A replica's cache, for kquota's own tests.
pub struct Replay {
    cache: Arc<SharedCache>,
    notices: Arc<Notices>,
    namespaces: NamespaceWatcher,
    quotas: QuotaWatcher,
    nodes: Option<NodeWatcher>,
    device_classes: Option<Relist<DeviceClass>>,
    meters: Option<Relist<StoredMeter>>,
    workloads: BTreeMap<WorkloadKind, Relist<Scale>>,
    objects: BTreeMap<GroupResource, ObjectWatcher>,
}

#[derive(Default)]
struct Notices(Mutex<Vec<Notice>>);

impl Listener for Notices {
    fn notice(&self, notice: Notice) {
        self.0.lock().push(notice);
    }
}

impl Default for Replay {
    fn default() -> Self {
        let settings = Settings::new("kquota-system".into(), "replay".into());
        Self::over(SharedCache::new(&settings), &settings)
    }
}

impl Replay {
    pub(crate) fn over(cache: Arc<SharedCache>, settings: &Settings) -> Self {
        let notices = Arc::new(Notices::default());
        cache.set_listener(&(notices.clone() as Arc<dyn Listener>));
        Self {
            namespaces: NamespaceWatcher::new(cache.clone()),
            quotas: QuotaWatcher::new(cache.clone(), QuotaKind::ClusterQuota, &settings.namespace),
            nodes: None,
            device_classes: None,
            meters: None,
            workloads: BTreeMap::new(),
            objects: BTreeMap::new(),
            cache,
            notices,
        }
    }

    /// Has the cluster be at this version of Kubernetes.
    pub fn learn_version(&mut self, version: KubernetesVersion) {
        self.cache.write(|cache| cache.learn_version(version));
    }

    /// Has the webhook's rules be these.
    pub fn intercept(&mut self, rules: impl Interception + 'static) {
        self.cache.write(|cache| cache.intercept(Box::new(rules)));
    }

    /// Has the time be this.
    pub fn pass_time(&mut self, now: Timestamp) {
        self.cache.write(|cache| cache.pass_time(now));
    }

    /// The status that this replica would write for a quota, if it would write one. It comes with the
    /// version of the quota that it goes by, and the tests that the stored quota must pass.
    pub fn status_to_write(
        &self,
        quota: &Uid,
        is_leading: bool,
        now: Timestamp,
    ) -> Option<(Status, Version, Vec<serde_json::Value>)> {
        let cache = self.read();
        let object = cache.quota_object(quota)?;
        let role = if is_leading {
            Role::Leader
        } else {
            Role::Follower
        };
        let status = status::status_of(&cache, object, role, now).status;
        let may_write = is_leading || cache.must_publish(object, &status.baselines);
        (may_write && status != object.status)
            .then(|| (status, object.version, status::preconditions(object)))
    }

    /// The record of grants that this replica would write for its one quota that has any. Only the
    /// leader knows the QuotaGrants.
    pub fn record_to_write(
        &self,
        grants: Option<&[GrantObject]>,
        now: Timestamp,
    ) -> Option<NewRecord> {
        let names = grants.into_iter().flatten().map(|it| it.quota.as_str());
        let quota = GrantedQuota::all(&self.read(), &names.collect()).pop()?;
        match grants {
            Some(grants) => quota.plan(&Vec::from_iter(grants), now).record,
            None => quota.overdue(now),
        }
    }

    /// Changes the cache as one of the controller's own tasks would.
    #[cfg(test)]
    pub(crate) fn write(&mut self, change: impl FnOnce(&mut Cache)) {
        self.cache.write(change);
    }

    /// The cache as it stands.
    pub fn read(&self) -> impl Deref<Target = Cache> + '_ {
        self.cache.read()
    }

    /// Gives one step of a list-watch to the watcher of its kind, and returns what a listener hears
    /// of that.
    pub fn apply(&mut self, resource: &GroupResource, update: Update) -> Vec<Notice> {
        let mut notices = self.begin(resource, update);
        while let Some(more) = self.work_off(resource) {
            notices.extend(more);
        }
        notices
    }

    /// Whether the watcher of a kind would list again, since the quotas' Meters have other terms for it.
    pub fn has_other_terms(&self, resource: &GroupResource) -> bool {
        let watcher = self.objects.get(resource);
        watcher.is_some_and(|it| *it.terms() != self.read().field_terms(resource))
    }

    /// Takes one piece of a list into the cache. `None` if there is none left.
    pub fn work_off(&mut self, resource: &GroupResource) -> Option<Vec<Notice>> {
        let watcher = self.objects.get_mut(resource)?;
        if !watcher.has_backlog() {
            return None;
        }
        watcher.work_off();
        Some(self.take_notices())
    }

    /// As [`Replay::apply`], but a list of counted objects is left to [`Replay::work_off`].
    pub fn begin(&mut self, resource: &GroupResource, update: Update) -> Vec<Notice> {
        if *resource == GroupResource::NAMESPACES {
            self.namespaces.apply(update);
        } else if *resource == GroupResource::CLUSTER_QUOTAS {
            self.quotas.apply(update);
        } else if *resource == GroupResource::NODES {
            let start = || NodeWatcher::start(self.cache.clone());
            self.nodes.get_or_insert_with(start).apply(update);
        } else if *resource == GroupResource::DEVICE_CLASSES {
            update_lookup(&self.cache, &mut self.device_classes, update);
        } else if *resource == GroupResource::METERS {
            update_lookup(&self.cache, &mut self.meters, update);
        } else if *resource == WorkloadKind::Deployment.resource() {
            let kind = WorkloadKind::Deployment;
            let start = || {
                self.cache
                    .write(|cache| cache.start_lookup(resource.clone()));
                Relist::default()
            };
            let relist = self.workloads.entry(kind).or_insert_with(start);
            if let Some(change) = relist.apply(update, workloads::read) {
                self.cache
                    .write(|cache| workloads::apply(cache, kind, change));
            }
        } else {
            let start = || Self::start_watcher(&self.cache, resource);
            let watcher = self.objects.entry(resource.clone()).or_insert_with(start);
            if matches!(update, Update::Listing) {
                let terms = self.cache.read().field_terms(resource);
                watcher.read_with(terms);
            }
            watcher.apply(update);
        }
        self.take_notices()
    }

    /// As [`Replay::apply`], for a whole list of objects in JSON.
    pub fn list(
        &mut self,
        resource: &GroupResource,
        items: &[serde_json::Value],
        version: Version,
    ) -> Vec<Notice> {
        let mut notices = self.apply(resource, Update::Listing);
        for item in items.iter().flat_map(serde_json::value::to_raw_value) {
            notices.extend(self.apply(resource, Update::Item(&item)));
        }
        notices.extend(self.apply(resource, Update::Listed(version)));
        notices
    }

    /// What [`Handle::fetch_namespace`](crate::Handle::fetch_namespace) does with the namespace
    /// that it has read.
    pub fn put_fetched_namespace(
        &mut self,
        name: &str,
        labels: Labels,
        version: Version,
    ) -> Vec<Notice> {
        self.cache
            .write(|cache| cache.put_fetched_namespace(&name.into(), labels, version));
        self.take_notices()
    }

    /// The last binding for which the controller would read the version of namespaces, if any.
    pub fn last_undated_binding(&self) -> Option<Epoch> {
        self.read().last_undated_binding()
    }

    /// Takes in the version that it has read.
    pub fn date_bindings(&mut self, epoch: Epoch, version: Version) {
        self.cache
            .write(|cache| cache.date_bindings(epoch, version));
    }

    /// The namespaces that [`Handle::list_all_namespaces`](crate::Handle::list_all_namespaces) lists.
    pub fn namespaces_of(&self, quota: &Uid) -> Vec<SmolStr> {
        self.read().namespaces_of(quota)
    }

    /// The namespaces that [`Handle::list_new_namespaces`](crate::Handle::list_new_namespaces) lists.
    pub fn unlisted(&self, quota: &Uid, resource: &GroupResource) -> Vec<SmolStr> {
        self.read().unlisted(quota, resource)
    }

    /// How either of them would list those.
    pub fn plan_list(&self, resource: &GroupResource, namespaces: Vec<SmolStr>) -> ListPlan {
        self.read().plan_list(resource, namespaces)
    }

    /// Takes in a finished list, and returns the highest item version in all of its kind.
    pub fn note_list(&mut self, plan: ListPlan, highest: Version) -> Version {
        let resource = plan.resource.clone();
        self.cache.write(|cache| cache.note_list(plan, highest));
        self.read().highest_listed(&resource)
    }

    fn start_watcher(cache: &Arc<SharedCache>, resource: &GroupResource) -> ObjectWatcher {
        let served = Served {
            resource: resource.clone(),
            version: "v1".into(),
            object_kind: String::new(),
            countable: true,
        };
        cache.write(|cache| cache.serve(served));
        // One object at a time, so that a test can stop between any two.
        ObjectWatcher::new(cache.clone(), resource.clone()).in_steps_of(1)
    }

    fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.notices.0.lock())
    }
}

fn update_lookup<T: Lookup>(cache: &SharedCache, relist: &mut Option<Relist<T>>, update: Update) {
    let start = || {
        cache.write(|cache| cache.start_lookup(T::RESOURCE));
        Relist::default()
    };
    if let Some(change) = relist.get_or_insert_with(start).apply(update, T::read) {
        cache.write(|cache| lookup::apply(cache, change));
    }
}
