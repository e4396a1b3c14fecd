//! The workloads that wait for room, as the leader last found them.

use super::Cache;
use crate::latest::Waiting;

impl Cache {
    pub(crate) fn waiting(&self) -> Option<&Waiting> {
        self.waiting.as_ref()
    }

    pub(crate) fn set_waiting(&mut self, waiting: Option<Waiting>) {
        let before = std::mem::replace(&mut self.waiting, waiting);
        for (uid, object) in &self.quotas {
            let lists =
                [&before, &self.waiting].map(|all| all.as_ref().map(|all| all.get(&object.name)));
            if lists[0] != lists[1] {
                self.changes.status.push(uid.clone());
            }
        }
    }
}
