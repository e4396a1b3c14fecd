//! Keeps every quota's baselines in step with the workloads, and with the namespaces that it covers.

use std::collections::HashMap;

use kquota_evaluators::{Baseline, GroupResource, Owner, Uid, Version};
use smol_str::SmolStr;

use super::{Cache, SyncProblem, SyncState};
use crate::workload_kind::WorkloadKind;

impl Cache {
    /// A kind of workload whose first list is under way, if there is one.
    pub(super) fn unlisted_workloads(&self) -> Option<GroupResource> {
        let listing = SyncState::Syncing(SyncProblem::Listing);
        let mut resources = WorkloadKind::ALL.into_iter().map(WorkloadKind::resource);
        resources.find(|it| {
            self.lookups
                .get(it)
                .is_some_and(|watch| watch.sync_state == listing)
        })
    }

    /// Takes in how many pods a workload asks for. That is zero once it is deleted.
    pub(crate) fn scale_workload(&mut self, namespace: &SmolStr, workload: &Owner, desired: u64) {
        let key = (namespace.clone(), workload.clone());
        let before = match desired {
            0 => self.workloads.desired.remove(&key),
            _ => self.workloads.desired.insert(key, desired),
        };
        // Most events are of this sort: a controller reporting its workload's status.
        if before.unwrap_or(0) == desired {
            return;
        }
        let now = self.workloads.now;
        for uid in self.quotas_of(namespace).to_vec() {
            self.change_baseline(&uid, namespace, workload, |it| it.scale(desired, now));
            if desired < before.unwrap_or(0) {
                self.adopt_after_scale_down(&uid, namespace, workload);
            }
        }
    }

    /// Takes in a whole list of one kind.
    pub(crate) fn replace_workloads(
        &mut self,
        kind: WorkloadKind,
        mut listed: HashMap<(SmolStr, Owner), u64>,
        version: Version,
    ) {
        let known = self.workloads.desired.keys();
        for key in known.filter(|(_, workload)| workload.kind == kind.name()) {
            listed.entry(key.clone()).or_insert(0);
        }
        for ((namespace, workload), desired) in listed {
            self.scale_workload(&namespace, &workload, desired);
        }
        let resource = &kind.resource();
        let is_first_list = self
            .lookups
            .get(resource)
            .is_some_and(|it| !it.was_listed());
        self.advance_lookup(resource, version);
        self.set_lookup_state(resource, SyncState::Synced);
        if is_first_list {
            self.presume_all_baselines();
        }
    }

    pub(super) fn review_baselines(&mut self) {
        for (uid, tracked) in &mut self.tracked {
            tracked.review_floors(self.workloads.now);
            if tracked.review_baselines(&mut self.workloads) {
                self.changes.status.push(uid.clone());
            }
        }
    }

    /// Whether the pods and the workloads have been listed, so that baselines are known.
    pub(crate) fn knows_baselines(&self) -> bool {
        self.has_listed_pods() && self.unlisted_workloads().is_none()
    }

    /// Starts every baseline anew, after the first lists. Those show pods and workloads in any order.
    pub(super) fn presume_all_baselines(&mut self) {
        if !self.knows_baselines() {
            return;
        }
        self.workloads.listed = self.workloads.now;
        // A workload that was listed before its quota, and has no pods, has no baseline yet.
        for (namespace, workload) in Vec::from_iter(self.workloads.desired.keys().cloned()) {
            for uid in self.quotas_of(&namespace).to_vec() {
                self.change_baseline(&uid, &namespace, &workload, |_| {});
            }
        }
        for uid in Vec::from_iter(self.tracked.keys().cloned()) {
            for namespace in self.namespaces_of(&uid) {
                self.presume_baselines(&uid, &namespace);
            }
            self.adopt_published_baselines(&uid, &[]);
        }
    }

    /// Counts the workloads of a namespace that has just joined a quota.
    pub(super) fn count_baselines(&mut self, uid: &Uid, namespace: &str) {
        let Some(quota) = self.quota(uid).map(|tracked| tracked.quota().clone()) else {
            return;
        };
        if !quota.follows_workloads() {
            return;
        }
        let now = self.workloads.now;
        let mut counted = HashMap::<Owner, Baseline>::new();
        for (object, count) in self.alike_objects(&quota, &GroupResource::PODS, namespace) {
            let usage = object.usage(&quota, &self.context);
            if let Some((workload, pod)) = object.as_pod(&usage.used) {
                let new = || Baseline::new(self.workloads.desired(namespace, workload));
                counted
                    .entry(workload.clone())
                    .or_insert_with(new)
                    .put_in(pod, count);
            }
        }
        for (workload, mut baseline) in counted {
            baseline.presume(now);
            self.change_baseline(uid, namespace, &workload, |it| *it = baseline);
        }
    }

    fn presume_baselines(&mut self, uid: &Uid, namespace: &str) {
        let now = self.workloads.now;
        for workload in self
            .quota(uid)
            .map(|it| it.workloads_in(namespace))
            .unwrap_or_default()
        {
            self.change_baseline(uid, namespace, &workload, |it| it.presume(now));
        }
    }

    /// Takes the workloads of a namespace that is leaving a quota out of its totals.
    pub(super) fn forget_baselines(&mut self, uid: &Uid, namespace: &str) {
        for workload in self
            .quota(uid)
            .map(|it| it.workloads_in(namespace))
            .unwrap_or_default()
        {
            self.change_baseline(uid, namespace, &workload, |it| *it = Baseline::default());
        }
    }

    pub(super) fn change_baseline(
        &mut self,
        uid: &Uid,
        namespace: &str,
        workload: &Owner,
        change: impl FnOnce(&mut Baseline),
    ) {
        if let Some(tracked) = self.tracked.get_mut(uid)
            && tracked.quota().follows_workloads()
            && tracked.change_baseline(namespace, workload, &mut self.workloads, change)
        {
            self.changes.status.push(uid.clone());
        }
    }
}
