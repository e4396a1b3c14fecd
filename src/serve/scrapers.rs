//! Who may read `/metrics`: the bearer of a token whose user may `get` that path, as with
//! Kubernetes' own components.

use std::collections::HashMap;
use std::time::Duration;

use kquota_client::{ApiServer, PathAccess};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

pub(super) const PATH: &str = "/metrics";
/// How long a token that was allowed is not asked about again.
const FRESH: Duration = Duration::from_secs(60);
/// How long such a token is still served while the API server cannot be asked. The metrics are
/// needed most during an outage.
const DURING_OUTAGE: Duration = Duration::from_hours(1);
/// Well within Prometheus' default timeout of 10 s.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Scrapers {
    api: ApiServer,
    /// When each token was last found to be allowed. Others are not kept, since anyone can make up
    /// any number of them.
    allowed: Mutex<HashMap<String, Instant>>,
    /// Allows one review at a time. Any pod can cause reviews, and they take the same seats in the
    /// API server as kquota's ledger writes.
    turn: Semaphore,
}

impl Scrapers {
    pub(super) fn new(api: ApiServer) -> Self {
        Self {
            api,
            allowed: Mutex::default(),
            turn: Semaphore::new(1),
        }
    }

    /// `None` if the API server must be asked, and cannot be.
    pub(super) async fn access(&self, token: &str) -> Option<PathAccess> {
        if self.was_allowed_within(FRESH, token) {
            return Some(PathAccess::Allowed);
        }
        let Ok(Some(access)) = timeout(PATIENCE, self.review(token)).await else {
            let is_known = self.was_allowed_within(DURING_OUTAGE, token);
            return is_known.then_some(PathAccess::Allowed);
        };
        let mut allowed = self.allowed.lock();
        allowed.retain(|known, at| known != token && at.elapsed() < DURING_OUTAGE);
        if access == PathAccess::Allowed {
            allowed.insert(token.into(), Instant::now());
        }
        Some(access)
    }

    fn was_allowed_within(&self, time: Duration, token: &str) -> bool {
        let allowed = self.allowed.lock();
        allowed.get(token).is_some_and(|at| at.elapsed() < time)
    }

    async fn review(&self, token: &str) -> Option<PathAccess> {
        let _turn = self.turn.acquire().await.ok()?;
        let access = self.api.path_access(token, PATH).await;
        let warn = |error: &_| tracing::warn!(%error, "cannot review the token of a scraper");
        access.inspect_err(warn).ok()
    }
}
