//! Turns the updates of one kind's watch into changes to the cache.

use std::collections::{HashMap, HashSet};

use k8s_openapi::jiff::Timestamp;
use kquota_client::Update;
use kquota_evaluators::{Cost, GroupResource, Labels, ObjectKey, Version, cost};
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::readable;
use crate::cache::{Interner, Object};
use crate::{Handle, Meta, Notice, Observation};

pub struct ObjectFeed {
    handle: Handle,
    kind: GroupResource,
    costs: Interner<Cost>,
    labels: Interner<Labels>,
    /// The names that the list under way has shown, by namespace.
    listed: HashMap<SmolStr, Vec<SmolStr>>,
    /// How that list differs from the cache.
    staged: Vec<(ObjectKey, Option<Object>)>,
}

impl ObjectFeed {
    pub fn new(handle: Handle, kind: GroupResource) -> Self {
        let (costs, labels, listed, staged) = Default::default();
        Self { handle, kind, costs, labels, listed, staged }
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Listing => (self.listed, self.staged) = Default::default(),
            Update::Item(object) => self.stage(object),
            Update::Listed(version) => self.swap_in(version),
            Update::Put(object, version) => self.change(object, version, true),
            Update::Deleted(object, version) => self.change(object, version, false),
            Update::Bookmark(version) => self.handle.write(|cache| cache.advance(&self.kind, version)),
            Update::Failed(error) => self.handle.write(|cache| cache.observe(&self.kind, Observation::after(error))),
        }
    }

    fn change(&mut self, raw: &RawValue, version: Version, exists: bool) {
        let read = if exists {
            self.convert(raw, version).map(|(meta, object)| (meta, Some(object)))
        } else {
            readable(raw).map(|meta| (meta, None))
        };
        let Some((meta, object)) = read else { return self.apply(Update::Bookmark(version)) };
        let key = self.key(&meta);
        self.handle.write(|cache| {
            cache.put(&key, object);
            cache.advance(&self.kind, version);
        });
        self.handle.notify(Notice::Object { key, uid: meta.uid, version });
    }

    /// A synced cache goes on serving during a relist, so it must take the whole list at once. Only the differences
    /// are kept until then. Nobody trusts a cache that is not synced, and that one takes each item as it comes.
    fn stage(&mut self, raw: &RawValue) {
        let Some(meta) = readable(raw) else { return };
        let (key, version) = (self.key(&meta), meta.version().unwrap_or_default());
        let (known, in_use) = {
            let cache = self.handle.read();
            let cached = cache.entry(&key);
            self.listed
                .entry(key.namespace.clone())
                .or_default()
                .push(cached.map_or(&key.name, |(name, _)| name).clone());
            let known = cached.is_some_and(|(_, object)| (&object.uid, object.version) == (&meta.uid, version));
            (known, *cache.observation(&self.kind) == Observation::Synced)
        };
        if !known {
            let object = self.convert(raw, version).map(|(_, object)| object);
            if in_use { self.staged.push((key, object)) } else { self.handle.write(|cache| cache.put(&key, object)) }
        }
    }

    fn swap_in(&mut self, version: Version) {
        let (mut listed, mut staged) = (std::mem::take(&mut self.listed), std::mem::take(&mut self.staged));
        let namespaces = self.handle.read().namespaces_with(&self.kind);
        for namespace in namespaces {
            let listed: HashSet<_> = listed.remove(&namespace).into_iter().flatten().collect();
            let cache = self.handle.read();
            let key = |name: &SmolStr| ObjectKey {
                kind: self.kind.clone(),
                namespace: namespace.clone(),
                name: name.clone(),
            };
            let gone = cache.names_in(&self.kind, &namespace).filter(|name| !listed.contains(*name));
            staged.extend(gone.map(|name| (key(name), None)));
        }
        self.handle.write(|cache| {
            staged.into_iter().for_each(|(key, object)| cache.put(&key, object));
            cache.advance(&self.kind, version);
            cache.observe(&self.kind, Observation::Synced);
        });
        self.handle.notify(Notice::Resynced);
    }

    fn key(&self, meta: &Meta) -> ObjectKey {
        ObjectKey { kind: self.kind.clone(), namespace: meta.namespace.clone(), name: meta.name.clone() }
    }

    fn convert(&mut self, raw: &RawValue, version: Version) -> Option<(Meta, Object)> {
        let (meta, footprint) = crate::evaluate(&self.kind, raw, Timestamp::now()).ok().or_else(|| {
            let meta = readable(raw)?;
            tracing::warn!(kind = %self.kind, namespace = %meta.namespace, name = %meta.name, "a malformed object is only counted");
            let footprint = cost::counted(self.kind.clone(), meta.labels.clone());
            Some((meta, footprint))
        })?;
        let object = Object {
            uid: meta.uid.clone(),
            version,
            cost: self.costs.share(footprint.cost),
            labels: self.labels.share(footprint.labels),
            charged_until: footprint.charged_until,
        };
        Some((meta, object))
    }
}
