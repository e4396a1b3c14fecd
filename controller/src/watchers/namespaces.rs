//! The watch on namespaces, whose labels decide which quotas apply.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use kquota_client::{Backoff, Change, Collection, Relist, Update};
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{GroupResource, Version};
use tokio::time::sleep;

use super::metadata::readable;
use crate::cache::Arrival;
use crate::shared_cache::SharedCache;
use crate::{Cache, Handle, SyncState};

const KIND: GroupResource = GroupResource::NAMESPACES;

pub(crate) async fn follow_namespaces(handle: Handle) -> Infallible {
    let mut watcher = NamespaceWatcher::new(handle.0.cache.clone());
    let namespaces = Collection::new(&KIND, "v1", None).metadata_only(true);
    handle
        .api()
        .follow(&namespaces, |update| watcher.apply(update))
        .await
}

/// Reads the version of namespaces after each new binding, to tell which are created under it.
pub(crate) async fn date_bindings(handle: Handle) -> Infallible {
    let namespaces = Collection::new(&KIND, "v1", None);
    let mut backoff = Backoff::default();
    loop {
        let Some(epoch) = handle.read().last_undated_binding() else {
            handle.0.cache.bindings_due.notified().await;
            continue;
        };
        match handle.api().current_version(&namespaces).await {
            Ok(version) => {
                handle.write(|cache| cache.date_bindings(epoch, version));
                backoff = Backoff::default();
            }
            // The watch reports an API server that cannot be reached.
            Err(error) => sleep(backoff.pause(Some(&error))).await,
        }
    }
}

pub(super) struct NamespaceWatcher {
    cache: Arc<SharedCache>,
    relist: Relist<Meta>,
}

impl NamespaceWatcher {
    pub(super) fn new(cache: Arc<SharedCache>) -> Self {
        Self {
            cache,
            relist: Relist::default(),
        }
    }

    pub(super) fn apply(&mut self, update: Update) {
        let Some(change) = self.relist.apply(update, readable) else {
            return;
        };
        self.cache.write(|cache| match change {
            Change::Replaced(listed, version) => replace(cache, listed, version),
            Change::Put(meta, version) => {
                put(cache, meta, version, Arrival::Watched);
                cache.advance_membership(&KIND, version);
            }
            Change::Deleted(meta, version) => {
                cache.put_namespace(&meta.name, None, version, Arrival::Watched);
                cache.advance_membership(&KIND, version);
            }
            Change::Advanced(version) => cache.advance_membership(&KIND, version),
            Change::Failed(error) => cache.set_membership_state(&KIND, SyncState::after(error)),
        });
    }
}

fn put(cache: &mut Cache, meta: Meta, version: Version, arrival: Arrival) {
    let is_terminating = meta.is_being_deleted();
    cache.put_namespace(&meta.name, Some(meta.labels), version, arrival);
    if is_terminating {
        cache.mark_terminating(&meta.name, version);
    }
}

fn replace(cache: &mut Cache, listed: Vec<Meta>, version: Version) {
    let present: HashSet<_> = listed.iter().map(|meta| meta.name.clone()).collect();
    for name in cache.namespace_names() {
        if !present.contains(&name) {
            cache.put_namespace(&name, None, version, Arrival::Listed);
        }
    }
    for meta in listed {
        let own_version = meta.version().unwrap_or(version);
        put(cache, meta, own_version, Arrival::Listed);
    }
    cache.advance_membership(&KIND, version);
    cache.set_membership_state(&KIND, SyncState::Synced);
}
