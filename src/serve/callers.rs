//! Keeps tenants' pods from calling the webhook.
//!
//! Whoever can call it can reserve room and read other teams' usage. The API server shows no
//! credentials unless its own configuration says so, which managed clusters do not allow. So the
//! caller's address decides. `docs/security.md` says what gets past that.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use kquota_controller::{Caller, Handle};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use tokio::time::{Instant, sleep};

/// How long the first connections from an address wait for a starting pod to report it. The API
/// server waits this once, and must still get its answer within a webhook's timeout.
const PROBATION: Duration = Duration::from_secs(1);
/// How long a connection waits for the first list of pods. The replica is not ready meanwhile.
const FIRST_LIST: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(20);
/// Far more addresses than API servers and nodes call from. Past it, all are on probation again.
const MOST_REMEMBERED: usize = 16_384;
const LOG_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Callers {
    handle: Handle,
    /// When each address that no pod has first connected.
    first_seen: Mutex<HashMap<IpAddr, Instant>>,
    refused: Counter,
    last_logged: Mutex<Option<Instant>>,
}

impl Callers {
    pub(super) fn new(handle: Handle, registry: &mut Registry) -> Self {
        let refused = Counter::default();
        let help = "Connections to the webhook that were closed because a tenant's pod made them";
        registry.register("webhook_tenant_connections", help, refused.clone());
        Self {
            handle,
            first_seen: Mutex::default(),
            refused,
            last_logged: Mutex::default(),
        }
    }

    /// Whether to serve a new connection.
    pub(super) async fn admits(&self, peer: IpAddr) -> bool {
        if !self.handle.settings().pod_addresses {
            return true;
        }
        let connected = Instant::now();
        loop {
            let caller = self.handle.read().caller(peer);
            match caller {
                Caller::Cluster => return true,
                Caller::Tenant => {
                    self.note_refusal(peer);
                    return false;
                }
                Caller::NoPod | Caller::PerhapsStarting => {
                    let has_waited = self.first_seen(peer).elapsed() >= PROBATION;
                    if has_waited || caller == Caller::NoPod {
                        return true;
                    }
                }
                Caller::Unknown if connected.elapsed() >= FIRST_LIST => return false,
                Caller::Unknown => {}
            }
            sleep(POLL).await;
        }
    }

    /// Whether a connection that was admitted has turned out to be a tenant's, and must end.
    ///
    /// Room that the caller has reserved is left to expire. Addresses are reused, so the requests
    /// may have been the API server's after all.
    pub(super) fn refuses(&self, peer: IpAddr) -> bool {
        let is_tenant = self.handle.settings().pod_addresses
            && self.handle.read().caller(peer) == Caller::Tenant;
        if is_tenant {
            self.note_refusal(peer);
        }
        is_tenant
    }

    fn first_seen(&self, peer: IpAddr) -> Instant {
        let mut first_seen = self.first_seen.lock();
        if first_seen.len() >= MOST_REMEMBERED {
            first_seen.clear();
        }
        *first_seen.entry(peer).or_insert_with(Instant::now)
    }

    fn note_refusal(&self, peer: IpAddr) {
        self.refused.inc();
        // The next pod to have this address must be on probation too.
        self.first_seen.lock().remove(&peer);
        let mut last_logged = self.last_logged.lock();
        if last_logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            *last_logged = Some(Instant::now());
            tracing::warn!(
                address = %peer.to_canonical(),
                "refused a connection from a tenant's pod; if that pod carries the API server's \
                 calls, pass --exempt-namespace for its namespace"
            );
        }
    }
}
