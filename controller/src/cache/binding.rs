//! Tells the namespaces that were created under a quota from those that are older.
//!
//! Namespaces and quotas have a watch each. So a namespace that appears after a quota may have been
//! created before it, and have objects that never had a reservation. Versions of different resources
//! cannot be compared, so the replica reads the version of namespaces once it has seen the quota.

use kquota_evaluators::{Epoch, Rule, Version};

use super::Cache;

/// Since when a quota has had its present spec, amounts aside, and its present webhook rules.
#[derive(Clone, Copy)]
pub(super) enum Binding {
    /// The version of namespaces has not been read since this epoch.
    Since(Epoch),
    /// It had them before namespaces passed this version.
    Before(Version),
}

impl Binding {
    /// Whether a namespace that was created at this version is sure to be the younger.
    pub(super) fn precedes(self, created: Version) -> bool {
        let is_sure = matches!(self, Self::Before(version) if version < created);
        is_sure || !Rule::EmptyOnlyIfCreatedUnderQuota.applies()
    }
}

impl Cache {
    /// The epoch of the last binding that still lacks a version of namespaces, if any does.
    pub(crate) fn last_undated_binding(&self) -> Option<Epoch> {
        let bindings = self.tracked.values().map(|tracked| tracked.binding);
        let undated = bindings.filter_map(|binding| match binding {
            Binding::Since(epoch) => Some(epoch),
            Binding::Before(_) => None,
        });
        undated.max()
    }

    /// Takes in the version of namespaces, from a consistent read that was sent in `epoch` or later.
    pub(crate) fn date_bindings(&mut self, epoch: Epoch, version: Version) {
        for tracked in self.tracked.values_mut() {
            // Never over: a later binding may be younger than the read.
            if matches!(tracked.binding, Binding::Since(since) if since <= epoch) {
                tracked.binding = Binding::Before(version);
            }
        }
    }
}
