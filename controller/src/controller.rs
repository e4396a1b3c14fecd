//! Starts the controller's tasks, once.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;

use kquota_client::ApiServer;
use kquota_evaluators::QuotaKind;
use prometheus_client::registry::Registry;
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::lease::Election;
use crate::metrics::Metrics;
use crate::{Handle, Listener, feeds, in_tree, status};

/// How a controller runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// kquota's own namespace.
    pub namespace: String,
    /// Names this process in the Lease and in ledgers. No other process, past or present, may have it.
    pub replica: String,
    pub workers: NonZeroUsize,
    /// Whether to account `v1/ResourceQuota` too.
    pub resource_quotas: bool,
    /// Whether a webhook enforces the quotas, so that status must wait for its rules.
    pub webhook: bool,
    /// Namespaces to exempt, beside `kube-system` and kquota's own.
    pub exempt: Vec<String>,
}

impl Settings {
    /// One worker that accounts ClusterQuotas, without a webhook.
    pub fn new(namespace: String, replica: String) -> Self {
        Self {
            namespace,
            replica,
            workers: NonZeroUsize::MIN,
            resource_quotas: false,
            webhook: false,
            exempt: Vec::new(),
        }
    }

    /// Counted but never intercepted, so that neither kquota nor the cluster depends on kquota to start.
    pub fn exempt_namespaces(&self) -> BTreeSet<&str> {
        let always = ["kube-system", self.namespace.as_str()];
        self.exempt.iter().map(String::as_str).chain(always).collect()
    }

    pub fn quota_kinds(&self) -> &'static [QuotaKind] {
        if self.resource_quotas {
            &[QuotaKind::ClusterQuota, QuotaKind::ResourceQuota]
        } else {
            &[QuotaKind::ClusterQuota]
        }
    }
}

/// The accounting half of `kquota serve`. Running it consumes it:
///
/// ```
/// async fn start(controller: kquota_controller::Controller) {
///     let _ = controller.run(None, Default::default()).await;
/// }
/// ```
///
/// ```compile_fail,E0382
/// async fn promise_3_a_controller_starts_once(controller: kquota_controller::Controller) {
///     let _ = controller.run(None, Default::default()).await;
///     let _ = controller.run(None, Default::default()).await;
/// }
/// ```
pub struct Controller {
    handle: Handle,
}

impl Controller {
    pub fn new(api: ApiServer, settings: Settings, metrics: &mut Registry) -> Self {
        let handle = Handle::new(api, settings);
        metrics.register_collector(Box::new(Metrics(handle.clone())));
        Self { handle }
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs until `stop`, and then gives up the Lease. An error means that one of its tasks died.
    pub async fn run(self, listener: Option<Arc<dyn Listener>>, stop: CancellationToken) -> Result<(), JoinError> {
        let handle = self.handle;
        listener.iter().for_each(|listener| _ = handle.0.listener.set(Arc::downgrade(listener)));
        let mut tasks = JoinSet::new();
        tasks.spawn(feeds::follow_namespaces(handle.clone()));
        for kind in handle.settings().quota_kinds() {
            tasks.spawn(feeds::follow_quotas(handle.clone(), *kind));
        }
        tasks.spawn(feeds::follow_limited_kinds(handle.clone()));
        tasks.spawn(feeds::release_overdue_pods(handle.clone()));
        tasks.spawn(status::run_workers(handle.clone()));
        if handle.settings().resource_quotas {
            tasks.spawn(in_tree::warn_if_running(handle.clone()));
        }
        let mut election = Election::new(handle);
        let result = tokio::select! {
            () = stop.cancelled() => Ok(()),
            never = election.run() => match never {},
            Some(ended) = tasks.join_next() => ended.map(|never| match never {}),
        };
        tasks.shutdown().await;
        election.resign().await;
        result
    }
}
