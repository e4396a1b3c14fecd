//! The order in which Helm or Argo CD applies a release's objects, and what it waits for.
//! Without hooks, Helm's is also kubectl's.

use super::Expansion;
use crate::input::{Deployer, Event, Manifest, Phase};

/// Objects that are applied together.
pub(super) struct Stage {
    pub phase: Phase,
    /// As indices into the release's objects.
    pub members: Vec<usize>,
    /// Whether its Jobs end before the next stage starts.
    pub waits: bool,
    /// The hooks that are deleted after it.
    pub deletes: Vec<usize>,
}

/// The stages of an install or an upgrade, in order.
pub(super) fn stages(objects: &[Expansion], tool: Deployer, event: Event) -> Vec<Stage> {
    let mut steps = Vec::new();
    for (index, expansion) in objects.iter().enumerate() {
        for phase in phases(expansion.manifest, tool, event) {
            steps.push((order(expansion, tool, phase), index));
        }
    }
    steps.sort();
    steps.dedup();

    let mut stages = Vec::new();
    for group in steps.chunk_by(|(a, _), (b, _)| a == b) {
        let ((phase, ..), _) = group[0];
        stages.push(Stage {
            phase,
            members: group.iter().map(|(_, index)| *index).collect(),
            // Helm waits for no ordinary Job unless it is told to.
            waits: phase != Phase::Main || tool == Deployer::ArgoCd,
            deletes: Vec::new(),
        });
    }
    // Nothing waits for the ordinary Jobs of the last stage, so they are running when it is over.
    if let Some(last) = stages.last_mut()
        && last.phase == Phase::Main
    {
        last.waits = false;
    }
    schedule_deletes(&mut stages, objects, tool);
    stages
}

/// Those in which an object is applied.
pub(super) fn phases(manifest: &Manifest, tool: Deployer, event: Event) -> Vec<Phase> {
    let Some(hook) = &manifest.delivery.hook else {
        return vec![Phase::Main];
    };
    // To Argo CD every sync is both an install and an upgrade.
    let runs = hook
        .runs
        .iter()
        .filter(|(own, _)| *own == event || tool == Deployer::ArgoCd);
    runs.map(|(_, phase)| *phase).collect()
}

/// Objects with the same are in one stage.
fn order<'e>(
    expansion: &'e Expansion,
    tool: Deployer,
    phase: Phase,
) -> (Phase, i64, &'e str, usize) {
    let manifest = expansion.manifest;
    let wave = manifest.delivery.wave;
    match tool {
        Deployer::ArgoCd => (phase, wave, "", 0),
        Deployer::Helm if manifest.delivery.hook.is_none() => (phase, 0, "", 0),
        // Helm runs one hook at a time.
        Deployer::Helm => (
            phase,
            wave,
            &manifest.source().name,
            expansion.source_position().0,
        ),
    }
}

/// Helm deletes the hooks that have succeeded when their phase is over, and Argo CD when the sync
/// is.
fn schedule_deletes(stages: &mut [Stage], objects: &[Expansion], tool: Deployer) {
    let is_deleted = |index: &usize| {
        let hook = objects[*index].manifest.delivery.hook.as_ref();
        hook.is_some_and(|hook| hook.is_deleted_on_success)
    };
    for period in stages.chunk_by_mut(|a, b| a.phase == b.phase || tool == Deployer::ArgoCd) {
        let members = period.iter().flat_map(|stage| &stage.members);
        let deleted = members.copied().filter(is_deleted).collect();
        if let Some(last) = period.last_mut() {
            last.deletes = deleted;
        }
    }
}
