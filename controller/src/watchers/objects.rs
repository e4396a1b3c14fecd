//! Turns the updates of one counted kind's watch into changes to the cache.
//!
//! A list can have 150,000 objects, so this keeps only how it differs from the cache, and never the
//! list itself.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kquota_client::Update;
use kquota_evaluators::{
    Cost, Footprint, GroupResource, Labels, ObjectKey, Placement, Version, cost, stored,
};
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::metadata::readable;
use crate::cache::{Interner, Object};
use crate::shared_cache::SharedCache;
use crate::{Meta, Notice, Observation};

pub(super) struct ObjectWatcher {
    cache: Arc<SharedCache>,
    kind: GroupResource,
    costs: Interner<Cost>,
    labels: Interner<Labels>,
    placements: Interner<Placement>,
    list: ListSoFar,
}

#[derive(Default)]
struct ListSoFar {
    /// The names that it has shown, by namespace.
    names: HashMap<SmolStr, Vec<SmolStr>>,
    /// How it differs from the cache. `None` is an object that has gone.
    differences: Vec<(ObjectKey, Option<Object>)>,
}

impl ObjectWatcher {
    pub(super) fn new(cache: Arc<SharedCache>, kind: GroupResource) -> Self {
        Self {
            cache,
            kind,
            costs: Interner::default(),
            labels: Interner::default(),
            placements: Interner::default(),
            list: ListSoFar::default(),
        }
    }

    pub(super) fn apply(&mut self, update: Update) {
        match update {
            Update::Listing => self.list = ListSoFar::default(),
            Update::Item(raw) => self.stage(raw),
            Update::Listed(version) => self.swap_in(version),
            Update::Put(raw, version) => match self.convert(raw, version) {
                Some((meta, object)) => self.change(meta, Some(object), version),
                None => self.advance(version),
            },
            Update::Deleted(raw, version) => match readable(raw) {
                Some(meta) => self.change(meta, None, version),
                None => self.advance(version),
            },
            Update::Bookmark(version) => self.advance(version),
            Update::Failed(error) => self
                .cache
                .write(|cache| cache.observe(&self.kind, Observation::after(error))),
        }
    }

    fn advance(&self, version: Version) {
        self.cache.write(|cache| cache.advance(&self.kind, version));
    }

    fn change(&self, meta: Meta, object: Option<Object>, version: Version) {
        let key = self.key(&meta.namespace, &meta.name);
        // Grow: under one lock, so that nobody sees the version without the object.
        self.cache.write(|cache| {
            cache.put(&key, object);
            cache.advance(&self.kind, version);
        });
        self.cache.notify(Notice::Object {
            key,
            uid: meta.uid,
            version,
        });
    }

    fn stage(&mut self, raw: &RawValue) {
        let Some(meta) = readable(raw) else { return };
        let key = self.key(&meta.namespace, &meta.name);
        let version = meta.version().unwrap_or_default();

        let cache = self.cache.read();
        let is_synced = *cache.observation(&self.kind) == Observation::Synced;
        let is_unchanged = cache.stored(&key) == Some((&meta.uid, version));
        // The cache's own copy of a long name costs nothing to clone.
        let name = cache
            .entry(&key)
            .map_or(&key.name, |(name, _)| name)
            .clone();
        drop(cache);

        self.list
            .names
            .entry(key.namespace.clone())
            .or_default()
            .push(name);
        if is_unchanged {
            return;
        }
        let object = self.convert(raw, version).map(|(_, object)| object);
        if is_synced {
            // It goes on serving during the list, so it must take the whole list at once.
            self.list.differences.push((key, object));
        } else {
            // Nobody trusts it yet, so it can take each item as it comes.
            self.cache.write(|cache| cache.put(&key, object));
        }
    }

    fn swap_in(&mut self, version: Version) {
        let ListSoFar {
            mut names,
            mut differences,
        } = std::mem::take(&mut self.list);
        let namespaces = self.cache.read().namespaces_with(&self.kind);
        for namespace in namespaces {
            let listed = HashSet::<_>::from_iter(names.remove(&namespace).unwrap_or_default());
            for name in self.cache.read().names_in(&self.kind, &namespace) {
                if !listed.contains(name) {
                    differences.push((self.key(&namespace, name), None));
                }
            }
        }
        self.cache.write(|cache| {
            for (key, object) in differences {
                cache.put(&key, object);
            }
            cache.advance(&self.kind, version);
            cache.observe(&self.kind, Observation::Synced);
        });
        self.cache.notify(Notice::Resynced);
    }

    fn key(&self, namespace: &SmolStr, name: &SmolStr) -> ObjectKey {
        ObjectKey {
            kind: self.kind.clone(),
            namespace: namespace.clone(),
            name: name.clone(),
        }
    }

    fn convert(&mut self, raw: &RawValue, version: Version) -> Option<(Meta, Object)> {
        let (meta, footprint) = self.evaluate(raw)?;
        let object = Object {
            uid: meta.uid.clone(),
            version,
            cost: self.costs.share(footprint.cost),
            labels: self.labels.share(footprint.labels),
            placement: self.placements.share(footprint.placement),
            charged_until: footprint.charged_until,
        };
        Some((meta, object))
    }

    fn evaluate(&self, raw: &RawValue) -> Option<(Meta, Footprint)> {
        let version = self.cache.read().kubernetes_version();
        if let Ok(evaluated) = stored::evaluate_on(version, &self.kind, raw, Timestamp::now()) {
            return Some(evaluated);
        }
        let meta = readable(raw)?;
        let Meta {
            namespace, name, ..
        } = &meta;
        tracing::warn!(kind = %self.kind, %namespace, %name, "a malformed object is only counted");
        let footprint = cost::counted(self.kind.clone(), meta.labels.clone());
        Some((meta, footprint))
    }
}
