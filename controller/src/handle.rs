//! What the rest of the program may do with a controller: read its cache, and ask the API server on its behalf.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock, Weak};

use futures::{StreamExt, TryStreamExt, stream};
use kquota_client::{ApiServer, Collection};
use kquota_evaluators::{Epoch, GroupResource, ObjectKey, Uid, Version};
use parking_lot::RwLock;
use serde_json::value::RawValue;
use tokio::sync::watch;

use crate::latest::Board;
use crate::queue::Queue;
use crate::{Cache, Interception, Interest, Meta, Observer, Settings};

/// Above this many namespaces, one list of the whole cluster is cheaper than one of each.
const MOST_LISTS: usize = 32;
const LISTS_AT_ONCE: usize = 8;

/// A change that the cache already reflects.
#[derive(Debug)]
pub enum Notice {
    /// A watch showed this object, or its deletion.
    Object { key: ObjectKey, uid: Uid, version: Version },
    /// A list was swapped in.
    Resynced,
    /// A quota's spec or namespaces changed, or it is gone.
    Policy(Uid),
}

/// Hears of each change in order, on the watch's own task, with the cache unlocked. It must not wait.
pub trait Listener: Send + Sync {
    fn notice(&self, notice: Notice);
}

/// A cheap, shared handle on a controller.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    api: ApiServer,
    settings: Settings,
    cache: RwLock<Cache>,
    interests: watch::Sender<()>,
    pub listener: OnceLock<Weak<dyn Listener>>,
    pub leading: watch::Sender<bool>,
    pub queue: Queue<Uid>,
    pub board: Board,
}

impl Handle {
    pub(crate) fn new(api: ApiServer, settings: Settings) -> Self {
        let cache = RwLock::new(Cache::new(&settings));
        let (interests, listener, leading, queue, board) = Default::default();
        Self(Arc::new(Shared { api, settings, cache, interests, listener, leading, queue, board }))
    }

    pub fn api(&self) -> &ApiServer {
        &self.0.api
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The cache at one instant. Watches wait while this is held, and it cannot be held across an `await`.
    pub fn read(&self) -> impl Deref<Target = Cache> + '_ {
        self.0.cache.read()
    }

    /// The latest report of every quota.
    pub fn observer(&self) -> Observer {
        self.0.board.observer()
    }

    /// Whether this replica holds the Lease.
    pub fn leading(&self) -> watch::Receiver<bool> {
        self.0.leading.subscribe()
    }

    /// Wakes when [`Cache::interests`] may have changed.
    pub fn interest_changes(&self) -> watch::Receiver<()> {
        self.0.interests.subscribe()
    }

    /// As [`Handle::intercept`], for rules that apply in every namespace.
    pub fn register(&self, intercepted: BTreeMap<GroupResource, Interest>) {
        self.intercept(Box::new(intercepted));
    }

    /// Says what the webhook's rules intercept. A resource shows in `status.used` only once they cover it.
    pub fn intercept(&self, interception: Box<dyn Interception>) {
        self.write(|cache| cache.intercept(interception));
    }

    /// Reads a namespace that the watch has not shown yet into the cache. Returns whether it exists.
    pub async fn fetch_namespace(&self, name: &str) -> Result<bool, kquota_client::Error> {
        let Some((meta, version)) = self.find(Collection::new(&GroupResource::NAMESPACES, "v1", None), name).await?
        else {
            return Ok(false);
        };
        self.write(|cache| cache.put_fetched_namespace(&meta.name, meta.labels, version));
        Ok(true)
    }

    /// The UID and version of an object, by a consistent read.
    pub async fn probe(&self, key: &ObjectKey) -> Result<Option<(Uid, Version)>, kquota_client::Error> {
        let Some(version) = self.api_version(&key.kind).await? else { return Ok(None) };
        let found = self.find(Collection::new(&key.kind, &version, Some(&key.namespace)), &key.name).await?;
        Ok(found.map(|(meta, version)| (meta.uid, version)))
    }

    /// The highest item version in a consistent list of the namespaces that joined a quota after `since`.
    ///
    /// A list's own version would not do: a quiet watch reaches that only at its next bookmark, a minute later.
    pub async fn highest_version(
        &self,
        quota: &Uid,
        kind: &GroupResource,
        since: Option<Epoch>,
    ) -> Result<Version, kquota_client::Error> {
        let joined = self.read().quota(quota).map(|tracked| tracked.joined_after(since)).unwrap_or_default();
        let scopes = if joined.len() > MOST_LISTS { vec![None] } else { joined.into_iter().map(Some).collect() };
        let Some(version) = self.api_version(kind).await? else { return Ok(Version(0)) };
        let lists = stream::iter(scopes).map(|namespace| {
            let collection = Collection::new(kind, &version, namespace.as_deref()).metadata_only(true);
            async move {
                let mut highest = Version(0);
                let raise = |page: &[&RawValue]| {
                    highest = page.iter().filter_map(|item| Meta::version_of(item).ok()).fold(highest, Version::max);
                };
                self.api().list(&collection, raise).await.map(|_| highest)
            }
        });
        lists.buffer_unordered(LISTS_AT_ONCE).try_fold(Version(0), |a, b| async move { Ok(a.max(b)) }).await
    }

    /// `None` if the cluster has no objects of this kind in namespaces.
    async fn api_version(&self, kind: &GroupResource) -> Result<Option<String>, kquota_client::Error> {
        let watched = {
            let cache = self.read();
            cache.progress(kind).and(cache.served(kind).map(|served| served.version.clone()))
        };
        match watched {
            Some(version) => Ok(Some(version)),
            None => Ok(self.api().discover(kind).await?.filter(|served| served.countable).map(|served| served.version)),
        }
    }

    /// A list of one name needs no right beyond those of the watch.
    async fn find(&self, collection: Collection, name: &str) -> Result<Option<(Meta, Version)>, kquota_client::Error> {
        let items: Vec<Box<RawValue>> = self.api().list_all(&collection.metadata_only(true).named(name)).await?;
        items.first().map(|item| Ok((Meta::of(item)?, Meta::version_of(item)?))).transpose()
    }

    /// Changes the cache, and then tells whom that concerns.
    pub(crate) fn write(&self, change: impl FnOnce(&mut Cache)) {
        let changes = {
            let mut cache = self.0.cache.write();
            change(&mut cache);
            cache.take_changes()
        };
        changes.status.into_iter().for_each(|quota| self.0.queue.add(quota));
        changes.policy.into_iter().for_each(|quota| self.notify(Notice::Policy(quota)));
        if changes.interests {
            self.0.interests.send_replace(());
        }
    }

    pub(crate) fn notify(&self, notice: Notice) {
        if let Some(listener) = self.0.listener.get().and_then(Weak::upgrade) {
            listener.notice(notice);
        }
    }
}
