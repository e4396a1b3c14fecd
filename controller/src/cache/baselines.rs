//! The baselines of one quota's workloads, and the totals of kept and surging room.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::{
    Baseline, NewPod, Owner, PodCharge, Pods, Replacement, ResourceList, Rule,
};
use smol_str::SmolStr;

use super::replacement_times::{ADOPTING, ReplacementTimes};
use super::tracked::Usage;
use super::{Interner, Object, TrackedQuota};

/// What baselines depend on, beside pods.
#[derive(Default)]
pub(super) struct Workloads {
    /// How many pods each workload asks for, if it asks for any.
    pub desired: HashMap<(SmolStr, Owner), u64>,
    /// A workload has a baseline in each of its quotas, such as every node pool. At rest, most of
    /// them are alike.
    at_rest: Interner<Baseline>,
    names: Interner<Owner>,
    pub now: Timestamp,
    /// When this replica first had the pods and the workloads.
    pub listed: Timestamp,
}

impl Workloads {
    pub(super) fn at(now: Timestamp) -> Self {
        Self {
            now,
            ..Self::default()
        }
    }

    /// Whether other replicas may know of pods that went before this one began to watch.
    pub(super) fn is_adopting(&self) -> bool {
        self.now.duration_since(self.listed) < ADOPTING
    }

    /// Whether a baseline is only presumed, while other replicas may yet say what it is.
    pub(super) fn is_guess(&self, baseline: &Baseline) -> bool {
        baseline.is_presumed() && self.is_adopting()
    }

    /// The copy of a baseline to keep.
    fn share(&mut self, baseline: Arc<Baseline>) -> Arc<Baseline> {
        if !baseline.is_at_rest() {
            return baseline;
        }
        self.at_rest.intern(baseline)
    }

    pub(super) fn desired(&self, namespace: &str, workload: &Owner) -> u64 {
        let desired = self.desired.get(&(namespace.into(), workload.clone()));
        desired.copied().unwrap_or(0)
    }
}

/// A workload whose pods are not charged just its baseline, or were not a moment ago.
pub(crate) struct Replacing<'a> {
    pub namespace: &'a SmolStr,
    pub workload: &'a Owner,
    pub baseline: &'a Baseline,
    pub surging_since: Option<Timestamp>,
}

impl TrackedQuota {
    /// A workload's baseline, if it has pods or asks for any.
    pub fn baseline(&self, namespace: &str, workload: &Owner) -> Option<&Baseline> {
        self.covered(namespace)?
            .baselines
            .get(workload)
            .map(Arc::as_ref)
    }

    /// What a pod that a workload's controller sends may use as a replacement, by stored objects
    /// alone.
    pub fn replacement(
        &self,
        namespace: &str,
        workload: &Owner,
        revision: &str,
        charge: &ResourceList,
    ) -> Replacement {
        let Some(baseline) = self.baseline(namespace, workload) else {
            return Replacement::default();
        };
        let pod = NewPod {
            revision,
            charge,
            in_flight: &Pods::default(),
        };
        self.occupancy
            .replacement(&self.quota, self.member_of(namespace), baseline, pod)
    }

    /// The workloads that are replacing pods, in the order of their names.
    pub(crate) fn replacing(&self) -> impl Iterator<Item = Replacing<'_>> {
        self.replacing
            .iter()
            .filter_map(|((namespace, workload), times)| {
                Some(Replacing {
                    namespace,
                    workload,
                    baseline: self.baseline(namespace, workload)?,
                    surging_since: times.surging,
                })
            })
    }

    /// Takes in that an object was created, changed or removed. Each side comes with what it uses.
    /// Returns whether status may have changed.
    pub(super) fn change_object(
        &mut self,
        namespace: &str,
        before: Option<(&Object, Usage)>,
        after: Option<(&Object, Usage)>,
        workloads: &mut Workloads,
    ) -> bool {
        let nothing = Usage::default();
        let [used_before, used_after] =
            [&before, &after].map(|side| side.as_ref().map_or(&nothing, |(_, usage)| usage));
        let mut has_changed = used_before != used_after;
        if has_changed {
            self.adjust(namespace, used_before, used_after);
        }
        if !self.quota().follows_workloads() {
            return has_changed;
        }

        let now = workloads.now;
        let mut old = pod_of(before.as_ref());
        let new = pod_of(after.as_ref());
        // A list can show another pod under the same name.
        let both = before.as_ref().zip(after.as_ref());
        let is_same_pod = both.is_some_and(|((old, _), (new, _))| old.uid == new.uid);
        let has_left =
            |(workload, _): &mut (&Owner, _)| new.is_none_or(|(other, _)| other != *workload);
        if let Some((workload, pod)) = old.take_if(has_left) {
            has_changed |= self.change_baseline(namespace, workload, workloads, |baseline| {
                if is_same_pod {
                    baseline.disown_pod(pod, now);
                } else {
                    baseline.change_pod(Some(pod), None, now);
                }
            });
        }
        if let Some((workload, pod)) = new {
            let old = old.map(|(_, pod)| pod);
            let earlier = self
                .baseline(namespace, workload)
                .map(Baseline::amount)
                .cloned();
            has_changed |= self.change_baseline(namespace, workload, workloads, |baseline| {
                if is_same_pod && old.is_none() {
                    baseline.take_over_pod(pod, now);
                } else {
                    baseline.change_pod(old, Some(pod), now);
                }
            });
            has_changed |=
                self.undo_overdraft(namespace, workload, &earlier.unwrap_or_default(), workloads);
        }
        has_changed
    }

    /// Takes back what a baseline has risen from `earlier`, as far as that does not fit. Its pod then
    /// came through the surge, and the workload was scaled up before the watch showed the pod.
    fn undo_overdraft(
        &mut self,
        namespace: &str,
        workload: &Owner,
        earlier: &ResourceList,
        workloads: &mut Workloads,
    ) -> bool {
        let surge = &self.quota.surge_and_draining();
        if surge.is_empty() || !self.quota.is_enforced() {
            return false;
        }
        let baseline = self.baseline(namespace, workload);
        let rise = baseline
            .filter(|it| it.is_replacing_pods())
            .map(|it| it.amount().beyond(earlier))
            .unwrap_or_default();
        self.release_overdraft(namespace, workload, &rise.within(surge), workloads)
    }

    /// Takes back as much of a baseline's `rise` as would leave its member past a limit at rest.
    pub(super) fn release_overdraft(
        &mut self,
        namespace: &str,
        workload: &Owner,
        rise: &ResourceList,
        workloads: &mut Workloads,
    ) -> bool {
        if rise.is_empty() {
            return false;
        }
        let overdraft = self
            .occupancy
            .overdraft_at_rest(&self.quota, self.member_of(namespace));
        let excess = rise.within(&overdraft);
        if excess.is_empty() {
            return false;
        }
        let now = workloads.now;
        self.change_baseline(namespace, workload, workloads, |baseline| {
            baseline.release(&excess, now);
        })
    }

    /// Changes one baseline, and moves the totals with it. Returns whether status may have changed.
    pub(super) fn change_baseline(
        &mut self,
        namespace: &str,
        workload: &Owner,
        workloads: &mut Workloads,
        change: impl FnOnce(&mut Baseline),
    ) -> bool {
        let Some(covered) = self.namespaces.get_mut(namespace) else {
            return false;
        };
        let stored = covered.baselines.remove_entry(workload);
        let (name, mut shared) = stored.unwrap_or_else(|| {
            let new = Baseline::new(workloads.desired(namespace, workload));
            (workloads.names.intern(workload.clone()), new.into())
        });
        let baseline = Arc::make_mut(&mut shared);
        let key = (namespace.into(), workload.clone());
        let to_publish = |baseline: &Baseline, is_replacing: bool| {
            (is_replacing && !baseline.is_evident()).then(|| baseline.published())
        };
        let room_before = baseline.room();
        let amount_before = baseline.amount().clone();
        let published_before = to_publish(baseline, self.replacing.contains_key(&key));
        change(baseline);

        let earlier = self.replacing.remove(&key);
        let times = ReplacementTimes::after(earlier, baseline, &amount_before, workloads.now);
        self.replacing.extend(times.map(|times| (key, times)));
        let room = baseline.room();
        let published = to_publish(baseline, times.is_some());
        let has_moved = published != published_before || *baseline.amount() != amount_before;
        if has_moved {
            self.baselines_moved = workloads.now;
        }
        if !shared.is_empty() {
            covered.baselines.insert(name, workloads.share(shared));
        }
        if room == room_before {
            return has_moved;
        }
        self.occupancy
            .adjust_workload(&self.quota, &covered.member, &room_before, &room);
        true
    }

    /// Lets kept room lapse, and raises the baselines of workloads whose excess fits by now. Returns
    /// whether status may have changed.
    pub(super) fn review_baselines(&mut self, workloads: &mut Workloads) -> bool {
        let now = workloads.now;
        let mut has_changed = false;
        for ((namespace, workload), times) in self.replacing.clone() {
            let mut fitting = ResourceList::default();
            if times.has_lasted(now)
                && let Some(baseline) = self.baseline(&namespace, &workload)
            {
                fitting = baseline.lasting_excess();
            }
            fitting.subtract(&self.overdraft(&namespace, &fitting));
            has_changed |= self.change_baseline(&namespace, &workload, workloads, |baseline| {
                baseline.pass_time(now);
                baseline.raise_in(&fitting);
            });
            has_changed |= self.release_granted_room(&namespace, &workload, workloads);
        }
        has_changed
    }

    /// Lets go of a workload's kept room, as far as that lies above the cap of a member whose grant
    /// has ended. No pod can have that room, and it would keep the grant draining.
    fn release_granted_room(
        &mut self,
        namespace: &str,
        workload: &Owner,
        workloads: &mut Workloads,
    ) -> bool {
        let member = self.member_of(namespace);
        if !self.quota.is_draining(member) || !Rule::DrainingMembersKeepNoRoom.applies() {
            return false;
        }
        let above_cap = self.occupancy.above_cap(&self.quota, member);
        let now = workloads.now;
        self.change_baseline(namespace, workload, workloads, |baseline| {
            baseline.release(&baseline.kept().within(&above_cap), now);
        })
    }

    /// The entries of `amounts` in which a namespace's member is past a limit.
    pub(crate) fn overdraft(&self, namespace: &str, amounts: &ResourceList) -> ResourceList {
        let mut overdrawn = amounts.clone();
        if !overdrawn.is_empty() {
            let left = self.headroom(self.member_of(namespace)).left();
            overdrawn.retain(|name, _| left.amount(name) < Default::default());
        }
        overdrawn
    }

    /// The workloads of a namespace that have a baseline.
    pub(super) fn workloads_in(&self, namespace: &str) -> Vec<Owner> {
        let covered = self.covered(namespace).into_iter();
        covered
            .flat_map(|it| it.baselines.keys().map(|name| Owner::clone(name)))
            .collect()
    }
}

fn pod_of<'a>(side: Option<&'a (&Object, Usage)>) -> Option<(&'a Owner, PodCharge<'a>)> {
    let (object, usage) = side?;
    object.as_pod(&usage.used)
}
