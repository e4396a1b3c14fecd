//! Notices that the cluster's resource versions have gone back, as they do when etcd is restored.
//!
//! The API server does not say so. A watch from a version that lies in its future just stays
//! silent.

use futures::future::try_join_all;
use kquota_evaluators::Version;

use crate::{ApiServer, Collection, Error};

const PODS: &str = "/api/v1/pods";
/// The endings of the paths by which versions are confirmed. Any other kind may be unlistable for
/// long, as Secrets are without their key, and must not hold up every quota. Its own next list
/// checks it.
const CONFIRMED: [&str; 4] = [
    "/api/v1/namespaces",
    PODS,
    "/clusterquotas",
    "/quotaledgers",
];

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

    /// Fails if versions have gone back. That takes calls only if the API server has been away
    /// since the last time.
    pub async fn confirm_versions(&self) -> Result<(), Error> {
        let mut confirmed = self.continuity.confirmed.lock().await;
        let interruptions = self.transport.interruptions();
        if *confirmed != interruptions {
            let mut reached = self.continuity.reached.lock().clone();
            reached.retain(|path, _| CONFIRMED.iter().any(|end| path.ends_with(end)));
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
            Err(error) if error.code() == Some(404) => {}
            // Other quotas do without pods. For the rest, 403 is no answer: an API server that has
            // just started gives it to everyone, until it has read its roles.
            Err(error) if error.code() == Some(403) && path == PODS => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
