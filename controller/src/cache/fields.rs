//! Which fields of objects the quotas' Meters need, and which the cache has read.
//!
//! The cache keeps no body, so a kind is listed again whenever its terms change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use kquota_evaluators::{FieldTerm, FieldTerms, GroupResource, Limit, Rule};

use super::{Cache, SyncProblem, SyncState};

impl Cache {
    /// The terms with which objects of a kind are to be read. All are for one API version.
    pub fn field_terms(&self, resource: &GroupResource) -> FieldTerms {
        self.field_terms.get(resource).cloned().unwrap_or_default()
    }

    /// The API version in which the webhook must be sent objects of a kind whose fields Meters read.
    ///
    /// Never over: it is the version that the kind is watched at, and `None` until discovery has shown
    /// one. A rule for a version that is not served would match nothing, and lift every limit on the
    /// kind.
    pub fn version_to_intercept(&self, resource: &GroupResource) -> Option<&str> {
        if !self.reads_fields_of(resource) || self.awaits_discovery(resource) {
            return None;
        }
        Some(&self.served(resource)?.version)
    }

    /// Whether Meters read a kind at a version that discovery has not yet been asked for, or has not
    /// answered for.
    pub fn awaits_discovery(&self, resource: &GroupResource) -> bool {
        let served = self.served(resource);
        let is_served =
            |term: &Arc<FieldTerm>| served.is_some_and(|it| it.version == term.version());
        self.reads_fields_of(resource)
            && !self.field_terms(resource).iter().any(is_served)
            && !self.lacks_version(resource)
    }

    fn reads_fields_of(&self, resource: &GroupResource) -> bool {
        let is_gone = matches!(self.sync_state(resource), SyncState::Unwatched(_));
        !is_gone && self.field_terms.contains_key(resource)
    }

    /// Why some cached objects have not been read with a limit's terms, if that is so.
    pub(super) fn unread(&self, limit: &Limit) -> Option<&'static SyncProblem> {
        let resource = &limit.resource;
        let read = &self.resources.get(resource)?.read_with;
        let term = limit.field_terms().find(|term| !read.contains(term))?;
        let wanted = self.field_terms.get(resource);
        Some(match wanted.and_then(|terms| terms.iter().next()) {
            Some(other) if other.version() != term.version() => &SyncProblem::OtherVersion,
            Some(_) if self.lacks_version(resource) => &SyncProblem::VersionNotServed,
            _ => &SyncProblem::Fields,
        })
    }

    fn lacks_version(&self, resource: &GroupResource) -> bool {
        let objects = self.resources.get(resource);
        objects.is_some_and(|it| {
            !it.unserved.is_empty() && Some(&it.unserved) == self.field_terms.get(resource)
        })
    }

    /// Notes the terms whose version the cluster does not serve a kind at. There may be none.
    pub(crate) fn note_unserved(&mut self, resource: &GroupResource, terms: FieldTerms) {
        let objects = self.resources.entry(resource.clone()).or_default();
        if objects.unserved != terms {
            objects.unserved = terms;
            self.changes.requirements = true;
            self.touch_all();
        }
    }

    /// Never over: from now on objects are read with only these terms, so any others no longer hold
    /// for all of them.
    pub(crate) fn begin_reading(&mut self, resource: &GroupResource, terms: &FieldTerms) {
        if let Some(objects) = self.resources.get(resource) {
            let still_read = objects.read_with.only(|term| terms.contains(term));
            self.set_read_with(resource, still_read);
        }
    }

    /// Notes that every cached object of a kind has been read with these terms.
    pub(crate) fn set_read_with(&mut self, resource: &GroupResource, terms: FieldTerms) {
        let Some(objects) = self.resources.get_mut(resource) else {
            return;
        };
        let before = std::mem::replace(&mut objects.read_with, terms.clone());
        let has_changed = |term: &Arc<FieldTerm>| before.contains(term) != terms.contains(term);
        let concerned = self.all_tracked().filter(|(_, tracked)| {
            let limits = tracked.quota().limits_on(resource);
            limits.flat_map(Limit::field_terms).any(has_changed)
        });
        for uid in Vec::from_iter(concerned.map(|(uid, _)| uid.clone())) {
            // Never over: room may have been prefetched while these objects seemed to cost nothing.
            if Rule::NewEpochOnceRead.applies() {
                self.start_epoch(&uid);
            }
            self.changes.status.push(uid);
        }
    }

    /// Gathers the terms of all quotas. A kind is watched and intercepted at one API version, so a
    /// Meter is left out if it names another version than one that has been counted, or else an older one.
    pub(super) fn gather_field_terms(&mut self) {
        let mut by_age = Vec::new();
        for (uid, tracked) in &self.tracked {
            let record = self.quotas.get(uid).map_or(&[][..], |it| &it.status.meters);
            for limit in tracked.quota().limits() {
                let entry = record
                    .iter()
                    .find(|it| Some(it.name.as_str()) == limit.name.meter());
                let rank = entry.map(|entry| (!entry.was_counted, &entry.created));
                by_age.extend(limit.field_terms().map(|term| (rank, &limit.name, term)));
            }
        }
        by_age.sort();
        let mut by_kind = BTreeMap::<_, Vec<&Arc<FieldTerm>>>::new();
        for (.., term) in by_age {
            let terms = by_kind.entry(term.resource().clone()).or_default();
            if terms
                .first()
                .is_none_or(|it| it.version() == term.version())
            {
                terms.push(term);
            }
        }
        let by_kind = by_kind.into_iter();
        let gathered = by_kind.map(|(resource, terms)| (resource, FieldTerms::from_iter(terms)));
        let gathered = gathered.collect();
        if self.field_terms != gathered {
            self.field_terms = gathered;
            self.changes.requirements = true;
            self.terms_changed = Some(Instant::now());
            self.touch_all();
        }
    }
}
