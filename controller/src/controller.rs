//! Starts the controller's tasks, once.

use std::sync::Arc;

use k8s_openapi::api::resource::v1::DeviceClass;
use kquota_client::ApiServer;
use prometheus_client::registry::Registry;
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::lease::Election;
use crate::metrics::Metrics;
use crate::workload_kind::WorkloadKind;
use crate::{Handle, Listener, Settings, grants, in_tree, lists, status, views, waking, watchers};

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
    /// Registers its metrics. Nothing is watched until it is run.
    pub fn new(api: ApiServer, settings: Settings, metrics: &mut Registry) -> Self {
        let handle = Handle::new(api, settings);
        metrics.register_collector(Box::new(Metrics(handle.clone())));
        let help = "How often a refused workload was made to try again";
        metrics.register("workload_wakes", help, handle.0.wakes.clone());
        Self { handle }
    }

    /// A way to read its cache and its statuses, before and after it starts.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs until `stop`, and then gives up the Lease. An error means that one of its tasks died.
    pub async fn run(
        self,
        listener: Option<Arc<dyn Listener>>,
        stop: CancellationToken,
    ) -> Result<(), JoinError> {
        let handle = self.handle;
        if let Some(listener) = &listener {
            handle.0.cache.set_listener(listener);
        }
        let mut tasks = JoinSet::new();
        tasks.spawn(watchers::follow_namespaces(handle.clone()));
        for resource in handle.settings().quota_kinds() {
            tasks.spawn(watchers::follow_quotas(handle.clone(), *resource));
        }
        tasks.spawn(watchers::follow_resources(handle.clone()));
        tasks.spawn(watchers::follow_nodes(handle.clone()));
        tasks.spawn(watchers::follow_lookup::<DeviceClass>(handle.clone()));
        tasks.spawn(watchers::follow_lookup::<watchers::StoredMeter>(
            handle.clone(),
        ));
        tasks.spawn(watchers::probe_edits(handle.clone()));
        tasks.spawn(watchers::follow_version(handle.clone()));
        tasks.spawn(watchers::keep_time(handle.clone()));
        tasks.spawn(lists::list_ahead(handle.clone()));
        tasks.spawn(status::run_workers(handle.clone()));
        tasks.spawn(views::keep_views(handle.clone()));
        tasks.spawn(grants::keep_grants(handle.clone()));
        let settings = handle.settings();
        if settings.webhook {
            tasks.spawn(watchers::date_bindings(handle.clone()));
            for kind in WorkloadKind::ALL {
                tasks.spawn(watchers::follow_workloads(handle.clone(), kind));
            }
        }
        if settings.wake_workloads {
            tasks.spawn(waking::wake_workloads(handle.clone()));
        }
        if settings.resource_quotas {
            tasks.spawn(in_tree::warn_if_running(handle.clone()));
        } else if settings.webhook || settings.wake_workloads {
            tasks.spawn(watchers::follow_in_tree_quotas(handle.clone()));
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
