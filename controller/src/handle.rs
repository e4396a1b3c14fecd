//! What the rest of the program may do with a controller: read its cache, and ask the API server on
//! its behalf.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Deref;
use std::sync::Arc;

use kquota_client::{ApiServer, Collection, Error};
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{GroupResource, ObjectKey, Uid, Version};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde_json::value::RawValue;
use tokio::sync::watch;

use crate::latest::LatestStatuses;
use crate::leadership::Leadership;
use crate::shared_cache::SharedCache;
use crate::{Cache, Interception, LedgerHealth, Observer, ResourceQuotas, Role, Settings};

/// A cheap, shared handle on a controller.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    api: ApiServer,
    settings: Settings,
    pub cache: Arc<SharedCache>,
    pub leadership: Leadership,
    pub latest: LatestStatuses,
    resource_quotas: ResourceQuotas,
    /// How often a workload has been woken.
    pub wakes: Counter,
    /// A lock for each resource, which is held while many of its namespaces are listed.
    pub list_turns: Mutex<BTreeMap<GroupResource, Arc<tokio::sync::Mutex<()>>>>,
}

impl Handle {
    pub(crate) fn new(api: ApiServer, settings: Settings) -> Self {
        Self(Arc::new(Shared {
            api,
            cache: SharedCache::new(&settings),
            settings,
            leadership: Leadership::default(),
            latest: LatestStatuses::default(),
            resource_quotas: ResourceQuotas::default(),
            wakes: Counter::default(),
            list_turns: Mutex::default(),
        }))
    }

    /// The client that the controller uses.
    pub fn api(&self) -> &ApiServer {
        &self.0.api
    }

    /// What the controller was made with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The cache at one instant. Watches wait while this is held, and it cannot be held across an
    /// `await`.
    pub fn read(&self) -> impl Deref<Target = Cache> + '_ {
        self.0.cache.read()
    }

    /// The ResourceQuotas that Kubernetes enforces itself.
    pub fn resource_quotas(&self) -> &ResourceQuotas {
        &self.0.resource_quotas
    }

    /// The latest report of every quota.
    pub fn observer(&self) -> Observer {
        self.0.latest.observer()
    }

    /// Whether this replica holds the Lease at this instant.
    pub fn is_leading(&self) -> bool {
        self.0.leadership.is_leading()
    }

    /// The same as a [`Role`].
    pub fn role(&self) -> Role {
        if self.is_leading() {
            Role::Leader
        } else {
            Role::Follower
        }
    }

    /// Wakes when this replica has begun or ceased to lead. Ask [`Handle::is_leading`] before
    /// acting.
    pub fn leading(&self) -> watch::Receiver<bool> {
        self.0.leadership.changes()
    }

    /// Runs a new `task` each time that this replica begins to lead, for as long as it does.
    pub(crate) async fn while_leading<F: Future<Output = Infallible>>(
        &self,
        task: impl Fn() -> F,
    ) -> Infallible {
        let mut leading = self.leading();
        loop {
            // The sender lives in the handle, so neither wait can fail.
            let _ = leading.wait_for(|leading| *leading).await;
            tokio::select! {
                never = task() => match never {},
                _ = async { leading.wait_for(|leading| !leading).await.map(drop) } => {}
            }
        }
    }

    /// Says whether a quota's ledger can be written, for its `Ready` condition. `None` forgets
    /// that.
    pub fn set_ledger_health(&self, quota: &Uid, health: Option<LedgerHealth>) {
        self.write(|cache| cache.set_ledger_health(quota, health));
    }

    /// Wakes when the kinds that quotas limit, or the namespaces or labels that they select, may
    /// have changed.
    pub fn requirement_changes(&self) -> watch::Receiver<()> {
        self.0.cache.requirement_changes()
    }

    /// Waits until `condition` holds. It is tested again at each of [`Handle::requirement_changes`].
    pub async fn until(&self, condition: impl Fn(&Cache) -> bool) {
        let mut changes = self.requirement_changes();
        while !condition(&self.read()) {
            // The sender lives in the handle.
            let _ = changes.changed().await;
        }
    }

    /// Runs a watch for as long as some quota needs it.
    pub(crate) async fn run_while(
        &self,
        is_needed: fn(&Cache) -> bool,
        watch: impl Future<Output = Infallible>,
    ) {
        tokio::select! {
            never = watch => match never {},
            () = self.until(|cache| !is_needed(cache)) => {}
        }
    }

    /// Says what the webhook's rules intercept. A resource shows in `status.used` only once they
    /// cover it.
    pub fn intercept(&self, interception: Box<dyn Interception>) {
        self.write(|cache| cache.intercept(interception));
    }

    /// Reads a namespace that the watch has not shown yet into the cache. Returns whether it
    /// exists.
    pub async fn fetch_namespace(&self, name: &str) -> Result<bool, Error> {
        let namespaces = Collection::new(&GroupResource::NAMESPACES, "v1", None);
        let Some((meta, version)) = self.find(namespaces, name).await? else {
            return Ok(false);
        };
        self.write(|cache| cache.put_fetched_namespace(&meta.name, meta.labels, version));
        Ok(true)
    }

    /// The UID and version of an object, by a consistent read.
    pub async fn read_object(&self, key: &ObjectKey) -> Result<Option<(Uid, Version)>, Error> {
        let Some(version) = self.api_version(&key.resource).await? else {
            return Ok(None);
        };
        let found = self
            .find(
                Collection::new(&key.resource, &version, Some(&key.namespace)),
                &key.name,
            )
            .await?;
        Ok(found.map(|(meta, version)| (meta.uid, version)))
    }

    /// `None` if the cluster has no objects of this kind in namespaces.
    pub(crate) async fn api_version(
        &self,
        resource: &GroupResource,
    ) -> Result<Option<String>, Error> {
        let watched = {
            let cache = self.read();
            cache
                .progress(resource)
                .and(cache.served(resource).map(|served| served.version.clone()))
        };
        match watched {
            Some(version) => Ok(Some(version)),
            None => Ok(self
                .api()
                .discover(resource)
                .await?
                .filter(|served| served.countable)
                .map(|served| served.version)),
        }
    }

    /// A list of one name needs no right beyond those of the watch.
    pub(crate) async fn find(
        &self,
        collection: Collection,
        name: &str,
    ) -> Result<Option<(Meta, Version)>, Error> {
        let items: Vec<Box<RawValue>> = self
            .api()
            .list_all(&collection.metadata_only(true).named(name))
            .await?;
        items
            .first()
            .map(|item| Ok((Meta::of(item)?, Meta::version_of(item)?)))
            .transpose()
    }

    /// Changes the cache, and then tells whom that concerns.
    pub(crate) fn write(&self, change: impl FnOnce(&mut Cache)) {
        self.0.cache.write(change);
    }
}
