//! Notices that the cluster's resource versions have gone back, as they do when etcd is restored.
//!
//! The API server does not say so. A watch from a version that lies in its future just stays silent.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use kquota_evaluators::Version;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{ApiServer, Collection, Error};

/// An extension API server may be away for long, and must not hold up a confirmation.
const ALWAYS_SERVED: [&str; 2] = ["/api/v1/", "/apis/kquota.dev/"];

#[derive(Default)]
pub(crate) struct Continuity {
    /// The highest version that each followed collection has reached, by its path. Kinds can be kept
    /// in different stores, so each is compared only with itself.
    reached: Mutex<BTreeMap<String, Version>>,
    /// How many interruptions there had been when the versions were last confirmed.
    confirmed: tokio::sync::Mutex<u64>,
    went_back: watch::Sender<bool>,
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

impl ApiServer {
    /// Says that a consistent read has shown an earlier state of `what` than was known before it.
    pub fn note_versions_went_back(&self, what: &str) {
        if !self.continuity.went_back.send_replace(true) {
            tracing::warn!(what, "resource versions have gone back; was etcd restored?");
        }
    }

    /// Waits until versions have gone back. All that was learned through this client is then void.
    pub async fn versions_went_back(&self) {
        let mut went_back = self.continuity.went_back.subscribe();
        // The sender is in `self`, so the wait cannot fail.
        let _ = went_back.wait_for(|went_back| *went_back).await;
    }

    /// Fails if versions have gone back. That takes calls only if the API server has been away since
    /// the last time.
    pub async fn confirm_versions(&self) -> Result<(), Error> {
        let mut confirmed = self.continuity.confirmed.lock().await;
        let interruptions = self.transport.interruptions();
        if *confirmed != interruptions {
            let mut reached = self.continuity.reached.lock().clone();
            reached.retain(|path, _| ALWAYS_SERVED.iter().any(|root| path.starts_with(root)));
            let checks = reached.iter().map(|(path, it)| self.confirm(path, *it));
            try_join_all(checks).await?;
            *confirmed = interruptions;
        }
        if *self.continuity.went_back.borrow() {
            return Err(Error::VersionsWentBack);
        }
        Ok(())
    }

    async fn confirm(&self, path: &str, reached: Version) -> Result<(), Error> {
        match self.current_version(&Collection::at(path)).await {
            Ok(current) if current < reached => self.note_versions_went_back(path),
            Ok(_) => {}
            // The kind is no longer served, or kquota may no longer list it.
            Err(error) if matches!(error.code(), Some(403 | 404)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
