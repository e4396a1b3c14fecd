//! The watch on nodes, which runs only while some quota has a pool.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kquota_client::{Change, Collection, Node, Relist, Update};
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{GroupResource, Version};
use tokio::time::sleep;

use super::metadata::readable;
use crate::shared_cache::SharedCache;
use crate::{Cache, Handle, SyncState};

/// How often the cache is asked for nodes that pods are on, and that the watch has not shown.
const LOOK_FOR_MISSING: Duration = Duration::from_millis(500);

pub(crate) async fn follow_nodes(handle: Handle) -> Infallible {
    let nodes = Node::collection().metadata_only(true);
    loop {
        handle.until(Cache::needs_nodes).await;
        let mut watcher = NodeWatcher::start(handle.0.cache.clone());
        let follow = async {
            tokio::select! {
                never = handle.api().follow(&nodes, |update| watcher.apply(update)) => never,
                never = look_for_missing(&handle, &nodes) => never,
            }
        };
        handle.run_while(Cache::needs_nodes, follow).await;
        handle.write(Cache::stop_following_nodes);
        tracing::info!(resource = %GroupResource::NODES, "no longer watched");
    }
}

/// Never over: only a read that comes after the pod was seen tells a node that has gone from one
/// that the watch has yet to show. Until then, the pod is charged wherever it could be.
async fn look_for_missing(handle: &Handle, nodes: &Collection) -> Infallible {
    loop {
        sleep(LOOK_FOR_MISSING).await;
        let missing = handle.read().missing_nodes();
        for name in missing {
            match handle.find(nodes.clone(), &name).await {
                Ok(None) => handle.write(|cache| cache.note_absent_node(&name)),
                Ok(Some(_)) => {}
                Err(_) => break,
            }
        }
    }
}

pub(super) struct NodeWatcher {
    cache: Arc<SharedCache>,
    relist: Relist<Meta>,
}

impl NodeWatcher {
    pub(super) fn start(cache: Arc<SharedCache>) -> Self {
        cache.write(Cache::start_following_nodes);
        Self {
            cache,
            relist: Relist::default(),
        }
    }

    pub(super) fn apply(&mut self, update: Update) {
        match self.relist.apply(update, readable) {
            Some(Change::Replaced(listed, version)) => self.replace(listed, version),
            Some(Change::Put(node, version)) => self.cache.write(|cache| {
                cache.put_node(&node.name, node.labels);
                cache.advance_lookup(&GroupResource::NODES, version);
            }),
            Some(Change::Deleted(node, version)) => self.cache.write(|cache| {
                cache.remove_node(&node.name);
                cache.advance_lookup(&GroupResource::NODES, version);
            }),
            Some(Change::Advanced(version)) => self
                .cache
                .write(|cache| cache.advance_lookup(&GroupResource::NODES, version)),
            Some(Change::Failed(error)) => self.cache.write(|cache| {
                cache.set_lookup_state(&GroupResource::NODES, SyncState::after(error));
            }),
            _ => {}
        }
    }

    fn replace(&self, listed: Vec<Meta>, version: Version) {
        let present: HashSet<_> = listed.iter().map(|node| node.name.clone()).collect();
        // Each is applied under a lock of its own, since it may recount all the pods on it.
        for Meta { name, labels, .. } in listed {
            self.cache.write(|cache| cache.put_node(&name, labels));
        }
        self.cache.write(|cache| {
            for name in cache.node_names() {
                if !present.contains(&name) {
                    cache.remove_node(&name);
                }
            }
            cache.advance_lookup(&GroupResource::NODES, version);
            cache.set_lookup_state(&GroupResource::NODES, SyncState::Synced);
        });
    }
}
