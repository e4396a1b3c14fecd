//! The baselines of one quota's workloads, and the totals of kept and surging room.

use std::collections::HashMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kquota_evaluators::{
    Baseline, NewPod, Owner, PodCharge, Pods, Replacement, ResourceList, Rule,
};
use smol_str::SmolStr;

use super::tracked::Usage;
use super::{Object, TrackedQuota};

/// How long after its first lists a replica adopts published baselines. A leader that was lost has
/// been replaced by then.
const ADOPTING: SignedDuration = SignedDuration::from_secs(30);
/// How long a workload is above its baseline before that may be raised to it. The pods of a
/// scale-down are seen to go sooner.
const LASTING: SignedDuration = SignedDuration::from_secs(5);

/// What baselines depend on, beside pods.
#[derive(Default)]
pub(super) struct Workloads {
    /// How many pods each workload asks for, if it asks for any.
    pub desired: HashMap<(SmolStr, Owner), u64>,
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

    pub(super) fn desired(&self, namespace: &str, workload: &Owner) -> u64 {
        let desired = self.desired.get(&(namespace.into(), workload.clone()));
        desired.copied().unwrap_or(0)
    }
}

/// A workload whose pods are not charged just its baseline.
pub(crate) struct Replacing<'a> {
    pub namespace: &'a SmolStr,
    pub workload: &'a Owner,
    pub baseline: &'a Baseline,
    pub surging_since: Option<Timestamp>,
}

impl TrackedQuota {
    /// A workload's baseline, if it has pods or kept room.
    pub fn baseline(&self, namespace: &str, workload: &Owner) -> Option<&Baseline> {
        self.covered(namespace)?
            .baselines
            .get(workload)
            .map(Box::as_ref)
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

    /// The workloads that are not at rest, in the order of their names.
    pub(crate) fn replacing(&self) -> impl Iterator<Item = Replacing<'_>> {
        self.replacing
            .iter()
            .filter_map(|((namespace, workload), since)| {
                Some(Replacing {
                    namespace,
                    workload,
                    baseline: self.baseline(namespace, workload)?,
                    surging_since: *since,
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
        workloads: &Workloads,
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
        workloads: &Workloads,
    ) -> bool {
        let surge = self.quota.surge();
        if surge.is_empty() || !self.quota.is_enforced() {
            return false;
        }
        let baseline = self.baseline(namespace, workload);
        let rise = baseline
            .filter(|it| it.is_replacing_pods())
            .map(|it| it.amount().beyond(earlier))
            .unwrap_or_default();
        let overdraft = self
            .occupancy
            .overdraft_at_rest(&self.quota, self.member_of(namespace));
        let undone = rise.within(surge).within(&overdraft);
        !undone.is_empty()
            && self.change_baseline(namespace, workload, workloads, |baseline| {
                baseline.release(&undone, workloads.now);
            })
    }

    /// Changes one baseline, and moves the totals with it. Returns whether status may have changed.
    pub(super) fn change_baseline(
        &mut self,
        namespace: &str,
        workload: &Owner,
        workloads: &Workloads,
        change: impl FnOnce(&mut Baseline),
    ) -> bool {
        let Some(covered) = self.namespaces.get_mut(namespace) else {
            return false;
        };
        let new = || Box::new(Baseline::new(workloads.desired(namespace, workload)));
        let baseline = covered
            .baselines
            .entry(workload.clone())
            .or_insert_with(new);
        let figures = |baseline: &Baseline| {
            let published = (!baseline.is_at_rest()).then(|| baseline.published());
            (
                [baseline.kept(), baseline.surging(), baseline.outgoing()],
                published,
            )
        };
        let before = figures(baseline);
        change(baseline);
        let after = figures(baseline);

        let key = (namespace.into(), workload.clone());
        if baseline.is_at_rest() {
            self.replacing.remove(&key);
        } else {
            let since = self.replacing.entry(key).or_default();
            *since = (!baseline.surging().is_empty()).then(|| since.unwrap_or(workloads.now));
        }
        if baseline.is_empty() {
            covered.baselines.remove(workload);
        }
        if before == after {
            return false;
        }
        let ([kept_before, surging_before, outgoing_before], _) = before;
        let ([kept, surging, outgoing], _) = after;
        // A quota that refuses nothing keeps no room.
        if self.quota.is_enforced() && Rule::KeepRoom.applies() {
            self.occupancy
                .adjust_kept(&self.quota, &covered.member, &kept_before, &kept);
        }
        self.occupancy
            .adjust_surging(&self.quota, &covered.member, &surging_before, &surging);
        self.occupancy
            .adjust_outgoing(&self.quota, &covered.member, &outgoing_before, &outgoing);
        true
    }

    /// Lets kept room lapse, and raises the baselines of workloads whose excess fits by now. Returns
    /// whether status may have changed.
    pub(super) fn review_baselines(&mut self, workloads: &Workloads) -> bool {
        let mut has_changed = false;
        for ((namespace, workload), surging_since) in self.replacing.clone() {
            let mut fitting = ResourceList::default();
            if surging_since.is_some_and(|since| workloads.now.duration_since(since) >= LASTING)
                && let Some(baseline) = self.baseline(&namespace, &workload)
            {
                fitting = baseline.lasting_excess();
            }
            fitting.subtract(&self.overdraft(&namespace, &fitting));
            has_changed |= self.change_baseline(&namespace, &workload, workloads, |baseline| {
                baseline.pass_time(workloads.now);
                baseline.raise_in(&fitting);
            });
        }
        has_changed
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
            .flat_map(|it| it.baselines.keys().cloned())
            .collect()
    }
}

fn pod_of<'a>(side: Option<&'a (&Object, Usage)>) -> Option<(&'a Owner, PodCharge<'a>)> {
    let (object, usage) = side?;
    object.as_pod(&usage.used)
}
