//! Hands baselines on: through a quota's status to other replicas, and across a recount.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::SignedDuration;
use kquota_api::{StoredQuota, WorkloadBaseline};
use kquota_evaluators::{Baseline, Owner, PublishedBaseline, Quota, ResourceList, Rule, Uid};
use smol_str::SmolStr;

use super::baselines::{Replacing, Workloads};
use super::replacement_times::ReplacementTimes;
use super::{Cache, TrackedQuota};

/// How long after its baselines have moved a replica that does not lead may publish them. There is a
/// leader by then. A replica whose watch is stuck must not go on undoing what the others write.
const PUBLISHING: SignedDuration = SignedDuration::from_secs(20);

/// Some baselines by namespace and workload, with the spec that they were counted under.
pub(super) struct SavedBaselines {
    quota: Arc<Quota>,
    baselines: Vec<SavedBaseline>,
}

struct SavedBaseline {
    key: (SmolStr, Owner),
    baseline: Arc<Baseline>,
    times: Option<ReplacementTimes>,
}

impl Cache {
    /// The baselines of a quota that its stored pods do not show, in the order of their names.
    pub(crate) fn baselines_to_publish(&self, object: &StoredQuota) -> Vec<WorkloadBaseline> {
        let stored = object.published_baselines();
        let tracked = match self.quota(&object.uid) {
            Some(tracked) if self.knows_baselines() => tracked,
            // A leader that has just started must not erase what it has yet to adopt.
            _ => return stored.to_vec(),
        };
        // Another replica may know what this one has only presumed, so the stored entry stays.
        let is_guess = |baseline: &Baseline| self.workloads.is_guess(baseline);
        let awaited = stored
            .iter()
            .filter(|entry| tracked.baseline_for(entry).is_some_and(is_guess));
        let known = tracked
            .replacing()
            .filter(|it| !is_guess(it.baseline) && !it.baseline.is_evident());

        let mut baselines: Vec<_> = known.map(to_entry).chain(awaited.cloned()).collect();
        baselines.sort_by(|a, b| name_of(a).cmp(&name_of(b)));
        baselines
    }

    /// Whether a quota's stored status would mislead a replica that starts, after a recent change. Any
    /// replica then writes its `baselines`. The leader may have been lost together with the pods, and
    /// there may be no other for 15 s.
    pub(crate) fn must_publish(
        &self,
        object: &StoredQuota,
        baselines: &[WorkloadBaseline],
    ) -> bool {
        let Some(tracked) = self.quota(&object.uid) else {
            return false;
        };
        let is_recent = self.workloads.now.duration_since(tracked.baselines_moved) < PUBLISHING;
        if !is_recent || !self.knows_baselines() || !Rule::AnyReplicaPublishes.applies() {
            return false;
        }
        let mut stored = by_name(object.published_baselines());
        let is_news = |own| {
            let entry = stored.remove(&name_of(own));
            entry.is_none_or(|it| it.amount != own.amount || !it.pod.covers(&own.pod))
        };
        // An entry that is merely no longer needed is left for the leader to remove.
        let is_wrong = |entry: &WorkloadBaseline| {
            let own = tracked.baseline_for(entry).map(Baseline::amount);
            *own.unwrap_or(ResourceList::none()) != entry.amount
        };
        baselines.iter().any(is_news) || stored.into_values().any(is_wrong)
    }

    /// Takes in the baselines in a quota's status, other than those that it had `earlier`.
    pub(super) fn adopt_published_baselines(&mut self, uid: &Uid, earlier: &[WorkloadBaseline]) {
        if !self.knows_baselines() || !Rule::AdoptBaselines.applies() {
            return;
        }
        let (Some(object), Some(tracked)) = (self.quotas.get(uid), self.tracked.get_mut(uid))
        else {
            return;
        };
        let earlier = by_name(earlier);
        let moved = tracked.baselines_moved;
        for entry in object.published_baselines() {
            // An unchanged entry may match by chance, as after a scale-down that was undone.
            let is_new = earlier.get(&name_of(entry)) != Some(&entry);
            if is_new && tracked.adopt(entry, &mut self.workloads) {
                self.changes.status.push(uid.clone());
            }
        }
        // Otherwise two replicas that differ could keep each other writing.
        tracked.baselines_moved = moved;
    }

    /// Takes in a workload's published baseline if that is lower than its own. A replica that sees a
    /// scale-down late may have seen other pods go since, and takes those for missing ones.
    pub(super) fn adopt_after_scale_down(&mut self, uid: &Uid, namespace: &str, workload: &Owner) {
        let (Some(object), Some(tracked)) = (self.quotas.get(uid), self.tracked.get_mut(uid))
        else {
            return;
        };
        let name = workload.to_string();
        let mut entries = object.published_baselines().iter();
        if let Some(entry) = entries.find(|it| name_of(it) == (namespace, &name))
            && let Some(own) = tracked.baseline(namespace, workload)
            && own.amount().covers(&entry.amount)
            && tracked.adopt(entry, &mut self.workloads)
        {
            self.changes.status.push(uid.clone());
        }
    }

    /// The baselines in some of a quota's namespaces, to be restored once those are counted anew.
    pub(super) fn save_baselines(
        &self,
        uid: &Uid,
        namespaces: &[SmolStr],
    ) -> Option<SavedBaselines> {
        let tracked = self.quota(uid)?;
        let mut baselines = Vec::new();
        for namespace in namespaces {
            let all = tracked
                .covered(namespace)
                .into_iter()
                .flat_map(|it| &it.baselines);
            for (workload, baseline) in all {
                let key = (namespace.clone(), Owner::clone(workload));
                let times = tracked.replacing.get(&key).copied();
                baselines.push(SavedBaseline {
                    key,
                    baseline: baseline.clone(),
                    times,
                });
            }
        }
        let quota = tracked.quota().clone();
        Some(SavedBaselines { quota, baselines })
    }

    /// Restores baselines, if they were counted from the pods that the quota counts now.
    pub(super) fn restore_baselines(&mut self, uid: &Uid, saved: Option<SavedBaselines>) {
        let (Some(SavedBaselines { quota, baselines }), Some(tracked)) =
            (saved, self.tracked.get_mut(uid))
        else {
            return;
        };
        if !quota.selects_objects_like(tracked.quota()) || !tracked.quota().follows_workloads() {
            return;
        }
        // What a Meter charged under its earlier terms says nothing of the room that is needed now.
        let meters = tracked.quota().meters();
        let unchanged = meters.filter(|meter| quota.meters().any(|earlier| earlier == *meter));
        let quota = quota.with_meters(&Vec::from_iter(unchanged.cloned()), self.context.version);
        let now = self.workloads.now;
        for SavedBaseline {
            key,
            baseline: earlier,
            times,
        } in baselines
        {
            let (namespace, workload) = &key;
            if let Some(times) = times
                && tracked.covered(namespace).is_some()
            {
                tracked.replacing.insert(key.clone(), times);
            }
            tracked.change_baseline(namespace, workload, &mut self.workloads, |it| {
                it.restore(&earlier, &quota, now);
            });
        }
    }
}

impl TrackedQuota {
    fn baseline_for(&self, entry: &WorkloadBaseline) -> Option<&Baseline> {
        self.baseline(&entry.namespace, &Owner::parse(&entry.workload)?)
    }

    /// Takes over a published baseline if it is for the workload as this replica sees it, or if this
    /// replica's own is a guess. Returns whether status may have changed.
    fn adopt(&mut self, entry: &WorkloadBaseline, workloads: &mut Workloads) -> bool {
        let namespace = &entry.namespace;
        let Some(workload) = Owner::parse(&entry.workload) else {
            return false;
        };
        let Some(own) = self.baseline(namespace, &workload) else {
            return false;
        };
        // Replicas that see the same pods must have the same baseline. Otherwise one gives out room
        // that another keeps, and the workload then gets it back from the surge.
        let is_for_same_state =
            own.observed() == entry.observed && Rule::AgreeOnBaselines.applies();
        let is_guess = workloads.is_guess(own);
        if !is_guess && !is_for_same_state {
            return false;
        }
        let rise = entry.amount.beyond(own.amount());
        let quota = self.quota().clone();
        let now = workloads.now;
        let mut has_changed = self.change_baseline(namespace, &workload, workloads, |it| {
            it.adopt(&from_entry(entry), &quota, now);
        });
        // This replica may have given that room out already. The others then adopt its baseline.
        if !is_guess {
            has_changed |= self.release_overdraft(namespace, &workload, &rise, workloads);
        }
        has_changed
    }
}

fn name_of(entry: &WorkloadBaseline) -> (&str, &str) {
    (&entry.namespace, &entry.workload)
}

fn by_name(entries: &[WorkloadBaseline]) -> HashMap<(&str, &str), &WorkloadBaseline> {
    entries.iter().map(|it| (name_of(it), it)).collect()
}

fn to_entry(replacing: Replacing) -> WorkloadBaseline {
    let published = replacing.baseline.published();
    WorkloadBaseline {
        namespace: replacing.namespace.to_string(),
        workload: replacing.workload.to_string(),
        amount: published.amount,
        pod: published.pod,
        kept_until: published.kept_until.map(Time),
        observed: published.observed,
    }
}

fn from_entry(entry: &WorkloadBaseline) -> PublishedBaseline {
    PublishedBaseline {
        amount: entry.amount.clone(),
        pod: entry.pod.clone(),
        kept_until: entry.kept_until.as_ref().map(|until| until.0),
        observed: entry.observed.clone(),
    }
}
