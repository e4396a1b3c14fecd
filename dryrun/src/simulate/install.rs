//! Takes a cluster through an install or an upgrade, stage by stage.

use std::collections::HashSet;

use kquota_evaluators::Refusal;

use super::timeline::{self, Stage};
use super::{Applied, Cluster, Expansion, Quotas, Release};
use crate::input::{Event, Phase};

/// A cluster with a release applied to it, and what became of each manifest.
pub(crate) struct Installation<'a> {
    pub cluster: Cluster<'a>,
    pub applied: Vec<Applied<'a>>,
    /// Why Helm could not store the release.
    pub unstored: Option<Refusal>,
    /// `None` if the next upgrade runs no hook.
    pub next_upgrade: Option<NextUpgrade<'a>>,
}

/// The hooks of the upgrade after this one, beside the release at rest.
pub(crate) struct NextUpgrade<'a> {
    pub quotas: Quotas<'a>,
    pub hooks: Vec<Applied<'a>>,
}

impl<'a> Cluster<'a> {
    /// Applies the release as the cluster would, with its quotas refusing what does not fit.
    pub(crate) fn install(mut self, release: &'a Release<'a>) -> Installation<'a> {
        self.quotas.enforce();
        self.install_unlimited(release)
    }

    /// Applies the release while the quotas only count, which shows what they would have to be.
    pub(crate) fn install_unlimited(mut self, release: &'a Release<'a>) -> Installation<'a> {
        let mut unstored = None;
        // Helm stores its Secret before any object of the chart.
        self.quotas.await_release(true);
        for helm in release.helm.iter().filter(|helm| helm.adds_one()) {
            unstored = unstored.or(self.quotas.admit(helm.namespace, &helm.secret, None).err());
        }
        for helm in &release.helm {
            self.quotas.note_applied(helm.namespace, &helm.secret);
        }
        let mut applied = self.apply_release(release);
        self.foresee_later_pods(&mut applied);
        Installation {
            next_upgrade: self.next_upgrade(release),
            cluster: self,
            applied,
            unstored,
        }
    }

    /// Returns what became of each of its objects, in their order.
    pub(super) fn apply_release<'e>(&mut self, release: &'e Release) -> Vec<Applied<'e>> {
        let objects = &release.objects;
        let unchanged: HashSet<_> = objects
            .iter()
            .filter(|expansion| expansion.manifest.is_stand_in() && self.has_template_of(expansion))
            .map(|expansion| expansion.position)
            .collect();
        let is_idle = |expansion: &Expansion| {
            expansion.manifest.is_temporary() && unchanged.contains(&expansion.source_position())
        };

        let mut all: Vec<_> = objects.iter().map(Applied::dormant).collect();
        for mut stage in timeline::stages(objects, release.tool, release.event) {
            stage.members.retain(|index| !is_idle(&objects[*index]));
            self.quotas.await_release(stage.phase == Phase::Before);
            self.run_stage(&stage, &mut all);
        }
        self.quotas.await_release(false);
        all
    }

    /// Whether applying this workload starts no rollout.
    fn has_template_of(&self, expansion: &Expansion) -> bool {
        let record = self.record_of(&expansion.manifest.id);
        expansion
            .pods
            .as_ref()
            .zip(record)
            .is_some_and(|(pods, record)| record.owned.is_all_of(pods.workload().fingerprint()))
    }

    fn run_stage(&mut self, stage: &Stage, all: &mut [Applied]) {
        // A hook can run in two phases. Once it has failed, the tool goes no further with it.
        let mut members = stage.members.clone();
        members.retain(|index| !all[*index].has_failed());

        for index in &members {
            self.make_room(all[*index].expansion);
        }
        let at_start = self.quotas.usage();
        for index in &members {
            all[*index] = self.apply(all[*index].expansion);
        }
        self.quotas.note_peaks(stage.phase, &at_start);

        for index in &members {
            let applied = &mut all[*index];
            if stage.waits || applied.expansion.manifest.delivery.hook.is_some() {
                self.run_to_end(applied);
            }
        }
        self.quotas.note_peaks(stage.phase, &at_start);

        for applied in stage.deletes.iter().map(|index| &all[*index]) {
            if let Some(id) = applied.record {
                self.delete(applied.expansion, id);
            }
        }
    }

    /// The Jobs that nothing waited for go on to make their other pods. Those are in the peak, and
    /// not in what is used when the release has been applied.
    fn foresee_later_pods(&mut self, all: &mut [Applied]) {
        let at_rest = self.quotas.usage();
        for applied in all {
            self.make_later_pods(applied);
        }
        self.quotas.note_peaks(Phase::After, &at_rest);
        for (usage, used) in self.quotas.iter_mut().zip(at_rest) {
            usage.used = used;
        }
    }

    fn next_upgrade(&self, release: &'a Release<'a>) -> Option<NextUpgrade<'a>> {
        let objects = &release.objects;
        let mut stages = timeline::stages(objects, release.tool, Event::Upgrade);
        for stage in &mut stages {
            stage
                .members
                .retain(|index| objects[*index].manifest.delivery.hook.is_some());
        }
        if stages.iter().all(|stage| stage.members.is_empty()) {
            return None;
        }
        let mut cluster = self.clone();
        cluster.quotas.forget_peaks();
        let mut hooks: Vec<_> = objects.iter().map(Applied::dormant).collect();
        for stage in &stages {
            cluster.run_stage(stage, &mut hooks);
        }
        hooks.retain(|applied| !applied.is_dormant);
        Some(NextUpgrade {
            quotas: cluster.quotas,
            hooks,
        })
    }
}
