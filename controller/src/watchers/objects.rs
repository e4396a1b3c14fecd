//! Turns the updates of one counted kind's watch into changes to the cache.
//!
//! A list can have 150,000 objects, so this keeps only how it differs from the cache, and never the
//! list itself.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kquota_client::{Sink, Update};
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{
    Cost, FieldTerms, Footprint, GroupResource, KeptFields, Labels, ObjectKey, Placement, Version,
    cost, stored,
};
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::metadata::readable;
use crate::cache::{Interner, ListPlan, Object, Revision};
use crate::shared_cache::SharedCache;
use crate::{Notice, SyncState};

/// How many objects of a list are put in under one lock. Admission waits for that long.
const STEP: usize = 100;

pub(super) struct ObjectWatcher {
    cache: Arc<SharedCache>,
    resource: GroupResource,
    /// The terms with which the objects' fields are read.
    terms: FieldTerms,
    costs: Interner<Cost>,
    labels: Interner<Labels>,
    placements: Interner<Placement>,
    revisions: Interner<Revision>,
    list: ListSoFar,
    step: usize,
}

#[derive(Default)]
struct ListSoFar {
    /// `None` between lists.
    plan: Option<ListPlan>,
    highest: Version,
    /// The names that it has shown, by namespace.
    names: HashMap<SmolStr, Vec<SmolStr>>,
    /// The objects that the cache has at another version, and those that it lacks.
    changed: Vec<(ObjectKey, Option<Object>)>,
    added: Vec<(ObjectKey, Option<Object>)>,
    /// The list's version, once all its pages have arrived.
    version: Option<Version>,
    /// The namespaces that are yet to be searched for objects that have gone, and those found.
    unsearched: Vec<SmolStr>,
    gone: Vec<ObjectKey>,
}

impl Sink for ObjectWatcher {
    fn apply(&mut self, update: Update) {
        match update {
            Update::Listing => {
                self.list = ListSoFar::default();
                self.list.plan = Some(self.cache.read().plan_list_of_cluster(&self.resource));
            }
            Update::Item(raw) => self.stage(raw),
            Update::Listed(version) => {
                self.list.version = Some(version);
                self.list.unsearched = self.cache.read().namespaces_with(&self.resource);
            }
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
                .write(|cache| cache.observe(&self.resource, SyncState::after(error))),
        }
    }

    fn has_backlog(&self) -> bool {
        self.list.version.is_some()
    }

    /// Never over: between two steps, each object is as it was at the cache's version, or later.
    /// The holds cover all growth since that version, so the cache can go on serving.
    fn work_off(&mut self) {
        let Some(version) = self.list.version else {
            return;
        };
        // Objects that have gone or ended are taken out before their replacements are added.
        // Otherwise a request that fits could be refused.
        if !self.list.gone.is_empty() {
            let gone = take_last(&mut self.list.gone, self.step);
            self.put_all(gone.into_iter().map(|key| (key, None)));
        } else if let Some(namespace) = self.list.unsearched.pop() {
            self.search(&namespace);
        } else if !self.list.changed.is_empty() {
            let changed = take_last(&mut self.list.changed, self.step);
            self.put_all(changed);
        } else if !self.list.added.is_empty() {
            let added = take_last(&mut self.list.added, self.step);
            self.put_all(added);
        } else {
            self.finish_list(version);
        }
    }
}

impl ObjectWatcher {
    pub(super) fn new(cache: Arc<SharedCache>, resource: GroupResource) -> Self {
        Self {
            cache,
            resource,
            terms: FieldTerms::default(),
            costs: Interner::default(),
            labels: Interner::default(),
            placements: Interner::default(),
            revisions: Interner::default(),
            list: ListSoFar::default(),
            step: STEP,
        }
    }

    #[cfg(any(test, feature = "simulation"))]
    pub(super) fn in_steps_of(self, step: usize) -> Self {
        Self { step, ..self }
    }

    /// Sets the terms for the next list, and for the watch after it. With any terms, that list must be
    /// of whole objects, at the terms' version.
    pub(super) fn read_with(&mut self, terms: FieldTerms) {
        self.cache
            .write(|cache| cache.begin_reading(&self.resource, &terms));
        self.terms = terms;
    }

    #[cfg(any(test, feature = "simulation"))]
    pub(super) fn terms(&self) -> &FieldTerms {
        &self.terms
    }

    fn advance(&self, version: Version) {
        self.cache
            .write(|cache| cache.advance(&self.resource, version));
    }

    fn change(&self, meta: Meta, object: Option<Object>, version: Version) {
        let key = self.key(&meta.namespace, &meta.name);
        // Never over: both changes are made under one lock, so that nobody sees the version without
        // the object.
        self.cache.write(|cache| {
            cache.put(&key, object);
            cache.advance(&self.resource, version);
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
        self.list.highest = self.list.highest.max(version);

        let cache = self.cache.read();
        let is_synced = *cache.sync_state(&self.resource) == SyncState::Synced;
        let stored = cache.entry(&key);
        let is_new = stored.is_none();
        let is_unchanged = stored.is_some_and(|(_, stored)| {
            let is_whole = !cache.is_outdated(stored) && stored.cost.readings().are_of(&self.terms);
            stored.uid == meta.uid && stored.version == version && is_whole
        });
        // The cache's own copy of a long name costs nothing to clone.
        let name = stored.map_or(&key.name, |(name, _)| name).clone();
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
        // A cache that nobody trusts yet can take each item as it comes. One that goes on serving
        // must wait, because only the whole list tells what has gone.
        if !is_synced {
            self.cache.write(|cache| cache.put(&key, object));
        } else if is_new {
            self.list.added.push((key, object));
        } else {
            self.list.changed.push((key, object));
        }
    }

    fn search(&mut self, namespace: &SmolStr) {
        let listed = self.list.names.remove(namespace).unwrap_or_default();
        let listed = HashSet::<_>::from_iter(listed);
        for name in self.cache.read().names_in(&self.resource, namespace) {
            if !listed.contains(name) {
                self.list.gone.push(self.key(namespace, name));
            }
        }
    }

    fn put_all(&self, objects: impl IntoIterator<Item = (ObjectKey, Option<Object>)>) {
        self.cache.write(|cache| {
            for (key, object) in objects {
                cache.put(&key, object);
            }
        });
    }

    /// Never over: the cache's version advances only now that it counts all that the list showed.
    fn finish_list(&mut self, version: Version) {
        let list = std::mem::take(&mut self.list);
        self.cache.write(|cache| {
            cache.set_read_with(&self.resource, self.terms.clone());
            cache.finish_list(&self.resource, version);
            // The watch's list was consistent, so it saves the quotas a list of their own.
            if let Some(plan) = list.plan {
                cache.note_list(plan, list.highest);
            }
        });
        self.cache.notify(Notice::Resynced);
    }

    fn key(&self, namespace: &SmolStr, name: &SmolStr) -> ObjectKey {
        ObjectKey {
            resource: self.resource.clone(),
            namespace: namespace.clone(),
            name: name.clone(),
        }
    }

    fn convert(&mut self, raw: &RawValue, version: Version) -> Option<(Meta, Object)> {
        let (meta, mut footprint) = self.evaluate(raw)?;
        let mut kept_fields = None;
        if KeptFields::is_needed_for(&footprint) {
            let kept = self.cache.read().kept_fields().clone();
            kept.apply(&mut footprint);
            kept_fields = Some(kept);
        }
        let footprint = footprint.with_readings(self.terms.read(raw));
        let revision = Revision::of(&self.resource, &meta);
        let object = Object {
            revision: revision.map(|revision| self.revisions.intern(revision)),
            is_being_deleted: meta.is_being_deleted(),
            uid: meta.uid.clone(),
            version,
            cost: self.costs.intern(footprint.cost),
            labels: self.labels.intern(footprint.labels),
            placement: self.placements.intern(footprint.placement),
            charged_until: footprint.charged_until.map(Box::new),
            network: footprint.network,
            kept_fields,
        };
        Some((meta, object))
    }

    fn evaluate(&self, raw: &RawValue) -> Option<(Meta, Footprint)> {
        let version = self.cache.read().context().version;
        if let Ok(evaluated) = stored::evaluate(version, &self.resource, raw, Timestamp::now()) {
            return Some(evaluated);
        }
        let meta = readable(raw)?;
        let Meta {
            namespace, name, ..
        } = &meta;
        tracing::warn!(resource = %self.resource, %namespace, %name, "a malformed object is only counted");
        let footprint = cost::counted(self.resource.clone(), meta.labels.clone());
        Some((meta, footprint))
    }
}

fn take_last<T>(items: &mut Vec<T>, count: usize) -> Vec<T> {
    items.split_off(items.len().saturating_sub(count))
}
