//! The cache: converted objects, quotas, namespaces, and the totals that follow from them.

mod abridged;
mod addresses;
mod callers;
mod device_cache;
mod devices;
mod intern;
mod kind;
mod ledger_trials;
mod listed;
mod lists;
mod lookups;
mod membership;
mod namespaces;
mod node_cache;
mod nodes;
mod objects;
mod observation;
mod proposed;
mod quotas;
mod rights;
#[cfg(test)]
mod tests;
mod tracked;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::{
    Abridgement, Epoch, GroupResource, KubernetesVersion, SelectorIndex, Uid, Version,
};
use smol_str::SmolStr;

use addresses::Addresses;
pub use addresses::Caller;
use device_cache::DeviceCache;
pub(crate) use intern::Interner;
pub(crate) use kind::Object;
use kind::Objects;
use kquota_client::QuotaObject;
#[cfg_attr(
    not(any(test, feature = "simulation")),
    expect(unreachable_pub, reason = "public for the simulation")
)]
pub use listed::ListPlan;
use listed::Listed;
pub(crate) use listed::are_many;
use namespaces::Namespace;
use node_cache::NodeCache;
pub(crate) use observation::Watch;
pub use observation::{Observation, Reason, Unobserved};
pub(crate) use tracked::Covered;
pub use tracked::Tracked;

use crate::interception::Unread;
use crate::{Interception, LedgerTrial, Settings};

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
    kinds: HashMap<GroupResource, Objects>,
    listed: HashMap<GroupResource, Listed>,
    /// The watches on nodes and DeviceClasses, while they run.
    lookups: BTreeMap<GroupResource, Watch>,
    nodes: NodeCache,
    devices: DeviceCache,
    addresses: Addresses,
    needs_pod_addresses: bool,
    abridgement: Arc<Abridgement>,
    /// `None` until the cluster has been asked.
    version: Option<KubernetesVersion>,
    namespaces: HashMap<SmolStr, Namespace>,
    quotas: HashMap<Uid, QuotaObject>,
    tracked: HashMap<Uid, Tracked>,
    /// The quotas of each namespace, in the order in which refusals are reported.
    covering: HashMap<SmolStr, Vec<Uid>>,
    /// ClusterQuotas by their namespace selectors.
    selectors: SelectorIndex<Uid>,
    /// Pods being deleted, by when they stop being charged.
    graces: BTreeSet<(Timestamp, SmolStr, SmolStr)>,
    /// What the webhook's rules intercept; `None` if there is no webhook.
    interception: Option<Box<dyn Interception>>,
    ledger_trials: HashMap<Uid, LedgerTrial>,
    exempt: Vec<String>,
    /// Whether the cluster is known to have no ClusterQuota CRD, and so no ClusterQuotas.
    lacks_definition: bool,
    epoch: Epoch,
    changes: Changes,
}

/// How the cache learned of an object.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    /// With every change before it.
    Watched,
    /// After a gap, in which it may have changed and changed back.
    Listed,
    /// By a read, ahead of the watch, which will still show every change.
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
    pub interests: bool,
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
        Self {
            membership_watches: watched.map(|kind| (kind, Watch::default())).collect(),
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
        let (kind, reason) = self.unsynced_membership().next()?;
        Some(format!("{kind}: {reason}"))
    }

    /// The watches on namespaces and quotas that are not synced, each with the reason.
    pub(crate) fn unsynced_membership(&self) -> impl Iterator<Item = (&GroupResource, &Reason)> {
        let is_needed = |kind: &GroupResource| {
            !(self.lacks_definition && *kind == GroupResource::CLUSTER_QUOTAS)
        };
        let watches = self.membership_watches.iter();
        let needed = watches.filter(move |(kind, _)| is_needed(kind));
        needed.filter_map(|(kind, watch)| Some((kind, watch.observation.reason()?)))
    }

    /// Whether the cluster has no ClusterQuota CRD. It then has no such quotas, and
    /// [`Cache::unready`] is content.
    pub fn lacks_definition(&self) -> bool {
        self.lacks_definition
    }

    /// How long the watch of a counted kind has been in its present state; without a kind, any
    /// watch of namespaces or quotas.
    pub fn unchanged_for(&self, kind: Option<&GroupResource>) -> Duration {
        let unchanged = match kind {
            Some(kind) => self
                .kinds
                .get(kind)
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

    /// The version of Kubernetes whose charges apply.
    pub fn kubernetes_version(&self) -> KubernetesVersion {
        self.version.unwrap_or_default()
    }

    /// A kind that some quota or the webhook needs, and whose first list has not finished, if there is one.
    pub fn still_listing(&self) -> Option<GroupResource> {
        if self.unready().is_some() {
            return None;
        }
        if self.awaits_pod_addresses() {
            return Some(GroupResource::PODS);
        }
        let unobserved = self.quotas().flat_map(|quota| self.unobserved_of(quota));
        let listing = unobserved.filter(|unobserved| *unobserved.reason == Reason::Listing);
        listing.map(|unobserved| unobserved.kind).min()
    }

    /// A kind without which a quota fails closed, and whose watch failed in an outage and is not
    /// back yet, if there is one. Each watch has its own backoff, so they come back one by one.
    pub fn still_recovering(&self) -> Option<Unobserved<'_>> {
        // Each admission response asks this, and there are far fewer watches than quotas.
        let counted = self.kinds.values().map(|objects| &objects.watch);
        let mut watches = counted.chain(self.lookups.values());
        if watches.all(|watch| watch.observation == Observation::Synced) {
            return None;
        }
        let failing_closed = self.quotas().filter(|quota| quota.fails_closed());
        let unobserved = failing_closed.flat_map(|quota| self.unobserved_of(quota));
        let failed = unobserved.filter(|unobserved| {
            unobserved.was_listed && matches!(unobserved.reason, Reason::Unavailable(_))
        });
        failed.min_by_key(|unobserved| unobserved.kind.clone())
    }

    /// Whether the objects of a kind are being counted.
    pub fn observation(&self, kind: &GroupResource) -> &Observation {
        self.kinds
            .get(kind)
            .map_or(&Observation::Syncing(Reason::Listing), |objects| {
                &objects.watch.observation
            })
    }

    /// The version up to which every change to a kind is reflected here; `None` unless it is
    /// synced.
    pub fn progress(&self, kind: &GroupResource) -> Option<Version> {
        // ResourceQuotas can be both quotas and counted objects, and then two watches follow them.
        let counted = self
            .kinds
            .get(kind)
            .filter(|objects| objects.served.is_some())
            .map(|objects| &objects.watch);
        match (counted, self.membership_watches.get(kind)) {
            (Some(counted), Some(quotas)) => Some(counted.progress()?.min(quotas.progress()?)),
            (counted, membership) => counted.or(membership)?.progress(),
        }
    }

    pub(crate) fn watches(&self) -> BTreeMap<&GroupResource, &Watch> {
        self.kinds
            .iter()
            .map(|(kind, objects)| (kind, &objects.watch))
            .chain(&self.membership_watches)
            .chain(&self.lookups)
            .collect()
    }

    pub(crate) fn advance_membership(&mut self, kind: &GroupResource, version: Version) {
        if let Some(watch) = self.membership_watches.get_mut(kind) {
            watch.advance(version);
        }
    }

    pub(crate) fn observe_membership(&mut self, kind: &GroupResource, observation: Observation) {
        if *kind == GroupResource::CLUSTER_QUOTAS && observation == Observation::Synced {
            self.lacks_definition = false;
        }
        if self
            .membership_watches
            .get_mut(kind)
            .is_some_and(|watch| watch.observe(kind, observation))
        {
            self.changes.interests = true;
            self.touch_all();
        }
    }

    pub(crate) fn set_lacks_definition(&mut self, lacks: bool) {
        if std::mem::replace(&mut self.lacks_definition, lacks) != lacks {
            self.changes.interests = true;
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

    pub(crate) fn touch_all(&mut self) {
        self.changes.status.extend(self.quotas.keys().cloned());
        self.changes.everything = true;
    }
}
