//! How far a client has followed the cluster, and whether that still holds.

use std::collections::BTreeMap;

use kquota_evaluators::Version;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::Collection;

#[derive(Default)]
pub(crate) struct Continuity {
    /// The highest version that each followed collection has reached, by its path. Kinds can be
    /// kept in different stores, so each is compared only with itself.
    pub reached: Mutex<BTreeMap<String, Version>>,
    /// How many interruptions there had been when the versions were last confirmed.
    pub confirmed: tokio::sync::Mutex<u64>,
    pub went_back: watch::Sender<bool>,
}

impl Continuity {
    pub(crate) fn reached(&self, collection: &Collection) -> Version {
        let reached = self.reached.lock();
        let version = reached.get(&collection.request.url_path);
        version.copied().unwrap_or_default()
    }

    pub(crate) fn reach(&self, collection: &Collection, version: Version) {
        let mut reached = self.reached.lock();
        let highest = reached.entry(collection.request.url_path.clone());
        let highest = highest.or_default();
        *highest = version.max(*highest);
    }
}
