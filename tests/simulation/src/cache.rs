//! A simulated replica's cache: a prefix of the log for each kind.

use std::collections::BTreeMap;

use kquota_evaluators::{Epoch, GroupResource, ObjectKey, Uid, Version};
use kquota_ledger::{CachedQuota, Event, View};

use super::model::{Change, KINDS, State};

pub struct Cache {
    pub state: State,
    pub progress: BTreeMap<GroupResource, Version>,
    pub epochs: Vec<Epoch>,
    /// For each quota, the epoch in which each namespace last joined it.
    pub joined: Vec<BTreeMap<&'static str, Epoch>>,
    quotas: Vec<Uid>,
    covering: BTreeMap<&'static str, Vec<Uid>>,
}

impl Cache {
    pub fn listed(state: &State, version: Version) -> Self {
        Self {
            state: state.clone(),
            progress: KINDS.map(|kind| (kind, version)).into(),
            epochs: vec![Epoch(0); state.budgets.len()],
            joined: state
                .budgets
                .iter()
                .map(|budget| budget.members.iter().map(|ns| (*ns, Epoch(0))).collect())
                .collect(),
            quotas: state.budgets.iter().map(|budget| budget.uid.clone()).collect(),
            covering: state.covering(),
        }
    }

    /// Applies a change, and returns what the desk is told of it.
    pub fn apply(&mut self, version: Version, change: &Change) -> Event {
        self.state.apply(version, change);
        self.progress.insert(change.kind(), version);
        match change {
            Change::Put(object) | Change::Delete(object) => {
                Event::Observed { object: object.key.clone(), uid: object.uid.clone(), version }
            }
            Change::Ledger(index, stored) => Event::LedgerChanged(self.quotas[*index].clone(), Some(stored.clone())),
            Change::Quota(index, _) => {
                self.next_epoch(*index, self.state.budgets[*index].members.iter().copied().collect())
            }
            Change::Membership(index, namespace, _) => self.next_epoch(*index, vec![namespace]),
        }
    }

    fn next_epoch(&mut self, index: usize, namespaces: Vec<&'static str>) -> Event {
        self.epochs[index].0 += 1;
        self.covering = self.state.covering();
        self.joined[index].extend(namespaces.into_iter().map(|namespace| (namespace, self.epochs[index])));
        Event::PolicyChanged(self.quotas[index].clone())
    }
}

impl View for Cache {
    fn policy(&self, quota: &Uid) -> Option<CachedQuota<'_>> {
        self.counted(quota).filter(|_| self.state.budgets[self.state.index(quota)].is_enforced())
    }

    fn counted(&self, quota: &Uid) -> Option<CachedQuota<'_>> {
        let index = self.state.index(quota);
        let budget = &self.state.budgets[index];
        Some(CachedQuota {
            quota: &budget.quota,
            used: &self.state.used[index],
            epoch: self.epochs[index],
            quota_version: budget.stamp.0,
            namespaces_version: budget.stamp.1,
            shared: budget.members.len() > 1,
        })
    }

    fn quotas_of(&self, namespace: &str) -> &[Uid] {
        self.covering.get(namespace).map_or(&[], Vec::as_slice)
    }

    fn progress(&self, kind: &GroupResource) -> Option<Version> {
        self.progress.get(kind).copied()
    }

    fn stored(&self, object: &ObjectKey) -> Option<(&Uid, Version)> {
        self.state.objects.get(object).map(|object| (&object.uid, object.version))
    }
}
