//! Notices that something has taken away rules which quotas still need, as `kubectl replace` does.
//!
//! Requests pass unchecked until the rules are back. So a repair waits for nothing, and is
//! reported.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use kquota_client::ApiServer;
use prometheus_client::metrics::counter::Counter;

use super::routing::{RequiredRule, RequiredRules, Routing};

/// A tool that keeps undoing the repair must not fill etcd with Events.
const BETWEEN_EVENTS: Duration = Duration::from_secs(60);

pub(super) struct Repairs {
    /// The stored pairs as they were before any rule went missing.
    whole: Routing,
    count: Counter,
    last_event: Option<Instant>,
}

impl Repairs {
    pub(super) fn new(count: Counter) -> Self {
        Self {
            whole: Routing::default(),
            count,
            last_event: None,
        }
    }

    /// Takes in the stored pairs, and returns the required rules that have gone missing from them.
    pub(super) fn lost(&mut self, needs: &RequiredRules, stored: &Routing) -> RequiredRules {
        let is_lost = |need: &&RequiredRule| !stored.meets(need) && self.whole.meets(need);
        let lost: RequiredRules = needs.iter().filter(is_lost).cloned().collect();
        if lost.is_empty() {
            self.whole = stored.clone();
        }
        lost
    }

    /// Forgets the rules after the configuration was deleted, which is how kquota is switched off
    /// in an emergency. A new configuration must first show that its calls arrive.
    pub(super) fn forget(&mut self) {
        self.whole = Routing::default();
    }

    pub(super) fn report(&mut self, api: &ApiServer, configuration: ObjectReference) {
        let message = "something removed rules that quotas need, and requests passed unchecked \
            until kquota put them back; update this object with `kubectl apply`, never by replacing it";
        tracing::warn!(configuration = configuration.name, "{message}");
        self.count.inc();
        if self
            .last_event
            .is_none_or(|at| at.elapsed() >= BETWEEN_EVENTS)
        {
            self.last_event = Some(Instant::now());
            api.record_warning(configuration, "WebhookRepaired".into(), message.into());
        }
    }
}
