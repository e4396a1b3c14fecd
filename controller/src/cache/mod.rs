//! The cache: converted objects, quotas, namespaces, and the totals that follow from them.

mod addresses;
mod baselines;
mod binding;
mod cached_pod;
mod callers;
mod context;
mod fields;
mod handover;
mod intern;
mod ledger_health;
mod listed;
mod lists;
mod lookups;
mod membership;
mod meter_edits;
mod meter_state;
mod meters;
mod namespaces;
mod node_cache;
mod nodes;
mod objects;
mod payers;
mod proposed;
mod quotas;
mod replacement_times;
mod resource;
mod rights;
mod selected;
mod sync_state;
#[cfg(test)]
mod tests;
mod tracked;
mod trimmed;
mod waiting;
mod workloads;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kquota_api::StoredQuota;
use kquota_evaluators::{
    ChargeContext, Epoch, FieldTerms, GroupResource, KeptFields, ObjectKey, Quota, SelectorIndex,
    Uid, Version,
};
use smol_str::SmolStr;

use addresses::Addresses;
pub use addresses::Caller;
use baselines::Workloads;
pub use cached_pod::CachedPod;
pub(crate) use intern::Interner;
#[cfg_attr(
    not(any(test, feature = "simulation")),
    expect(unreachable_pub, reason = "public for the simulation")
)]
pub use listed::ListPlan;
use listed::Listed;
pub(crate) use listed::are_many;
pub(crate) use meter_state::{Meters, Probe, Probed};
use namespaces::Namespace;
use node_cache::NodeCache;
use resource::Objects;
pub(crate) use resource::{Object, Revision};
pub(crate) use sync_state::Watch;
pub use sync_state::{SyncProblem, SyncState, Unsynced};
pub(crate) use tracked::CoveredNamespace;
pub use tracked::TrackedQuota;

use crate::interception::Unread;
use crate::latest::Waiting;
use crate::workload_kind::WorkloadKind;
use crate::{Interception, LedgerHealth, Missing, Settings};

/// All that a replica knows of the cluster. Readers get it by shared reference, and only this crate
/// can change it:
///
/// ```
/// fn read(handle: &kquota_controller::Handle, quota: &kquota_evaluators::Uid) {
///     let cache = handle.read();
///     let _: Option<&kquota_evaluators::ResourceList> = cache.quota(quota).map(|it| it.used());
/// }
/// ```
///
/// ```compile_fail,E0596
/// fn promise_2_the_cache_is_immutable_to_readers(
///     handle: &kquota_controller::Handle,
///     quota: &kquota_evaluators::Uid,
/// ) {
///     handle.read().quota(quota).map(|tracked| tracked.used().add(&Default::default()));
/// }
/// ```
///
/// ```compile_fail,E0596
/// fn promise_2_a_reader_cannot_borrow_the_cache_mutably(handle: &kquota_controller::Handle) {
///     let _: &mut kquota_controller::Cache = &mut handle.read();
/// }
/// ```
#[derive(Default)]
pub struct Cache {
    /// The watches on namespaces and quotas, which say what each quota covers.
    membership_watches: BTreeMap<GroupResource, Watch>,
    resources: HashMap<GroupResource, Objects>,
    listed: HashMap<GroupResource, Listed>,
    /// The watches on nodes, DeviceClasses, Meters and workloads, while they run.
    lookups: BTreeMap<GroupResource, Watch>,
    nodes: NodeCache,
    workloads: Workloads,
    /// Who waits for room. `None` on a replica that leaves it to the leader to find that out.
    waiting: Option<Waiting>,
    /// For each pod, by its namespace and UID, the objects that say they were made for it.
    dependents: HashMap<(SmolStr, Uid), BTreeSet<ObjectKey>>,
    addresses: Addresses,
    needs_pod_addresses: bool,
    kept_fields: Arc<KeptFields>,
    meters: Meters,
    probed: Probed,
    /// For each kind whose fields some quota's Meters read, their terms.
    field_terms: BTreeMap<GroupResource, FieldTerms>,
    /// When those last changed.
    terms_changed: Option<Instant>,
    context: ChargeContext,
    /// Whether the version in `context` is the cluster's, and not only the default.
    knows_version: bool,
    namespaces: HashMap<SmolStr, Namespace>,
    quotas: HashMap<Uid, StoredQuota>,
    tracked: HashMap<Uid, TrackedQuota>,
    /// The quotas of each namespace, in the order in which refusals are reported.
    covering: HashMap<SmolStr, Vec<Uid>>,
    /// ClusterQuotas by their namespace selectors.
    selectors: SelectorIndex<Uid>,
    /// Pods being deleted, by when they stop being charged.
    graces: BTreeSet<(Timestamp, SmolStr, SmolStr)>,
    /// What the webhook's rules intercept; `None` if there is no webhook.
    interception: Option<Box<dyn Interception>>,
    ledger_health: HashMap<Uid, LedgerHealth>,
    exempt: Vec<String>,
    /// Whether the cluster is known to have no ClusterQuota CRD, and so no ClusterQuotas.
    lacks_definition: bool,
    epoch: Epoch,
    changes: Changes,
}

/// How the cache learned of an object.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    /// The watch showed the object, and every change before it.
    Watched,
    /// A list showed the object. It may have changed and changed back while the watch was down.
    Listed,
    /// A read showed the object ahead of the watch, which will still show every change.
    Fetched,
}

/// What the changes made under one lock affect.
#[derive(Default)]
pub(crate) struct Changes {
    /// Quotas whose status may be out of date.
    pub status: Vec<Uid>,
    /// Quotas whose spec or namespaces changed.
    pub epochs: Vec<Uid>,
    /// Whether what must be watched, listed again or intercepted may have changed.
    pub requirements: bool,
    /// Whether a watch or the webhook's rules have changed, which concerns every quota.
    pub everything: bool,
}

impl Cache {
    pub(crate) fn new(settings: &Settings) -> Self {
        let watched = settings
            .quota_kinds()
            .iter()
            .map(|kind| kind.resource())
            .chain([GroupResource::NAMESPACES]);
        let unread: Box<dyn Interception> = Box::new(Unread);
        // Only a webhook keeps room for workloads.
        let followed = if settings.webhook {
            &WorkloadKind::ALL[..]
        } else {
            &[]
        };
        let lookups = followed
            .iter()
            .map(|kind| (kind.resource(), Watch::default()));
        Self {
            lookups: lookups.collect(),
            workloads: Workloads::at(Timestamp::now()),
            waiting: (!settings.wake_workloads).then(Waiting::default),
            membership_watches: watched
                .map(|resource| (resource, Watch::default()))
                .collect(),
            needs_pod_addresses: settings.pod_addresses,
            interception: settings.webhook.then_some(unread),
            exempt: settings
                .exempt_namespaces()
                .into_iter()
                .map(Into::into)
                .collect(),
            ..Self::default()
        }
    }

    pub(crate) fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// Why it is not yet known which quotas apply where, if so.
    pub fn unready(&self) -> Option<String> {
        let (resource, reason) = self.unsynced_membership().next()?;
        Some(format!("{resource}: {reason}"))
    }

    /// The watches on namespaces and quotas that are not synced, each with the reason.
    pub(crate) fn unsynced_membership(
        &self,
    ) -> impl Iterator<Item = (&GroupResource, &SyncProblem)> {
        let is_needed = |resource: &GroupResource| {
            !(self.lacks_definition && *resource == GroupResource::CLUSTER_QUOTAS)
        };
        let watches = self.membership_watches.iter();
        let needed = watches.filter(move |(resource, _)| is_needed(resource));
        needed.filter_map(|(resource, watch)| Some((resource, watch.sync_state.reason()?)))
    }

    /// Whether the cluster has no ClusterQuota CRD. It then has no such quotas, and
    /// [`Cache::unready`] is content.
    pub fn lacks_definition(&self) -> bool {
        self.lacks_definition
    }

    /// How long the watch of a counted kind has been in its present state; without a kind, any
    /// watch of namespaces or quotas.
    pub fn unchanged_for(&self, resource: Option<&GroupResource>) -> Duration {
        let unchanged = match resource {
            Some(resource) => self
                .resources
                .get(resource)
                .map(|objects| objects.watch.since.elapsed()),
            None => self
                .membership_watches
                .values()
                .map(|watch| watch.since.elapsed())
                .min(),
        };
        unchanged.unwrap_or_default()
    }

    /// Whether a namespace is counted but never intercepted.
    pub fn is_exempt(&self, namespace: &str) -> bool {
        self.exempt.iter().any(|exempt| exempt == namespace)
    }

    pub(crate) fn exempt(&self) -> &[String] {
        &self.exempt
    }

    /// A kind that some quota or the webhook needs, and whose first list has not finished, if there is one.
    pub fn still_listing(&self) -> Option<GroupResource> {
        if self.unready().is_some() {
            return None;
        }
        if self.awaits_pod_addresses() {
            return Some(GroupResource::PODS);
        }
        let unsynced = self.quotas().flat_map(|quota| self.unsynced_of(quota));
        let listing = unsynced.filter(|unsynced| *unsynced.reason == SyncProblem::Listing);
        listing.map(|unsynced| unsynced.resource).min()
    }

    /// A kind without which a quota fails closed, and whose watch failed in an outage and is not
    /// back yet, if there is one. Each watch has its own backoff, so they come back one by one.
    pub fn still_recovering(&self) -> Option<Unsynced<'_>> {
        // Each admission response asks this, and there are far fewer watches than quotas.
        let counted = self.resources.values().map(|objects| &objects.watch);
        let mut watches = counted.chain(self.lookups.values());
        if watches.all(|watch| watch.sync_state == SyncState::Synced) {
            return None;
        }
        let failing_closed = self.quotas().filter(|quota| quota.fails_closed());
        let unsynced = failing_closed.flat_map(|quota| self.unsynced_of(quota));
        let failed = unsynced.filter(|unsynced| {
            unsynced.was_listed && matches!(unsynced.reason, SyncProblem::Unavailable(_))
        });
        failed.min_by_key(|unsynced| unsynced.resource.clone())
    }

    /// Whether the objects of a kind are being counted.
    pub fn sync_state(&self, resource: &GroupResource) -> &SyncState {
        self.resources
            .get(resource)
            .map_or(&SyncState::Syncing(SyncProblem::Listing), |objects| {
                &objects.watch.sync_state
            })
    }

    /// The version up to which every change to a kind is reflected here; `None` unless it is
    /// synced.
    pub fn progress(&self, resource: &GroupResource) -> Option<Version> {
        // ResourceQuotas can be both quotas and counted objects, and then two watches follow them.
        let counted = self
            .resources
            .get(resource)
            .filter(|objects| objects.served.is_some())
            .map(|objects| &objects.watch);
        match (counted, self.membership_watches.get(resource)) {
            (Some(counted), Some(quotas)) => Some(counted.progress()?.min(quotas.progress()?)),
            (counted, membership) => counted.or(membership)?.progress(),
        }
    }

    pub(crate) fn watches(&self) -> BTreeMap<&GroupResource, &Watch> {
        self.resources
            .iter()
            .map(|(resource, objects)| (resource, &objects.watch))
            .chain(&self.membership_watches)
            .chain(&self.lookups)
            .collect()
    }

    pub(crate) fn advance_membership(&mut self, resource: &GroupResource, version: Version) {
        if let Some(watch) = self.membership_watches.get_mut(resource) {
            watch.advance(version);
        }
    }

    pub(crate) fn set_membership_state(&mut self, resource: &GroupResource, sync_state: SyncState) {
        if *resource == GroupResource::CLUSTER_QUOTAS && sync_state == SyncState::Synced {
            self.lacks_definition = false;
        }
        if self
            .membership_watches
            .get_mut(resource)
            .is_some_and(|watch| watch.observe(resource, sync_state))
        {
            self.changes.requirements = true;
            self.touch_all();
        }
    }

    pub(crate) fn set_lacks_definition(&mut self, lacks: bool) {
        if std::mem::replace(&mut self.lacks_definition, lacks) != lacks {
            self.changes.requirements = true;
            self.touch_all();
        }
    }

    pub(crate) fn intercept(&mut self, interception: Box<dyn Interception>) {
        self.interception = Some(interception);
        for uid in Vec::from_iter(self.tracked.keys().cloned()) {
            self.follow_rules(&uid);
        }
        self.touch_all();
    }

    pub(crate) fn interception(&self) -> Option<&dyn Interception> {
        self.interception.as_deref()
    }

    /// Why the webhook's rules do not send the requests for a kind that a quota needs, if they do not.
    pub(crate) fn missing_rule(&self, quota: &Quota, resource: &GroupResource) -> Option<Missing> {
        let version = self.version_to_intercept(resource);
        self.interception()?.missing(quota, resource, version)
    }

    pub(crate) fn touch_all(&mut self) {
        self.changes.status.extend(self.quotas.keys().cloned());
        self.changes.everything = true;
    }
}
