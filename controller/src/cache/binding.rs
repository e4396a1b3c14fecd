//! Tells the namespaces that were created under a quota from those that are older.
//!
//! Namespaces and quotas have a watch each. So a namespace that appears after a quota may have been
//! created before it, and have objects that never had a reservation. Versions of different resources
//! cannot be compared, so the replica reads the version of namespaces once it has seen the quota.

use kquota_evaluators::{Epoch, Rule, Version};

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

/// What a namespace may bring into a quota.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Joining {
    /// It was created under the quota, so any replica that knew of both has reserved room for what it
    /// admitted there.
    Empty,
    WithObjects,
}
