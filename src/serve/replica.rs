//! Starts every part of a replica, and stops them in the order that fails no request.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use kquota_client::ApiServer;
use kquota_controller::{Controller, Settings};
use kquota_webhook::{Readiness, Serving, Webhook, WebhookSettings};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::{JoinError, JoinSet};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::callers::Callers;
use super::connection::Server;
use super::health::Health;
use super::listener::Port;
use super::ops::{MetricsAccess, Ops};
use super::scrapers::Scrapers;
use super::{namespace, ops_port};

/// One `kquota serve` process, with its ports open.
pub(super) struct Replica {
    pub ops_port: Port,
    pub metrics: MetricsAccess,
    /// `None` with `--no-webhook`.
    pub webhook: Option<(Port, WebhookSettings)>,
    /// How long to go on serving after being told to stop, while traffic moves to other replicas.
    pub shutdown_delay: Duration,
}

#[derive(PartialEq)]
enum Ending {
    Stopped,
    VersionsWentBack,
}

impl Replica {
    /// Runs until `stop`. If the cluster's resource versions go back, all that the replica knows is
    /// void, and it starts over under another name.
    pub(super) async fn serve(
        mut self,
        mut api: ApiServer,
        mut settings: Settings,
        stop: impl Future<Output = ()>,
    ) -> anyhow::Result<()> {
        let mut stop = pin!(stop);
        let first_name = settings.replica.clone();
        for start in 2_u64.. {
            if self.run(&api, settings.clone(), &mut stop).await? == Ending::Stopped {
                break;
            }
            // Other replicas take the holds under the old name for those of a dead replica.
            settings.replica = format!("{first_name}-{start}");
            api = api.starting_over();
        }
        Ok(())
    }

    async fn run(
        &mut self,
        api: &ApiServer,
        settings: Settings,
        stop: impl Future<Output = ()>,
    ) -> anyhow::Result<Ending> {
        let version = env!("CARGO_PKG_VERSION");
        let mut registry = Registry::with_prefix("kquota");
        let build = Info::new([("version", version)]);
        registry.register("build", "The version of kquota", build);
        let controller = Controller::new(api.clone(), settings, &mut registry);
        let handle = controller.handle();
        let health = Health::new(handle.clone());
        let running = Readiness::new(None);
        health.require([running.clone()]);
        let serving = Arc::new(Serving::default());
        let mut tasks = JoinSet::new();

        let mut served = None;
        if let Some((port, settings)) = &self.webhook {
            let (settings, serving) = (settings.clone(), serving.clone());
            let webhook = Webhook::start(&handle, settings, serving, &mut registry, &mut tasks);
            let webhook = webhook.await?;
            health.require(webhook.readiness.clone());
            let callers = Callers::new(handle.clone(), &mut registry);
            served = Some(Served::start(webhook, port.listener()?, callers, &health));
        }

        let scrapers =
            (self.metrics == MetricsAccess::Authorized).then(|| Scrapers::new(api.clone()));
        let ops = Ops::new(health, registry, scrapers).router();
        let tls = kquota_webhook::ops_config(serving).map_err(anyhow::Error::from_boxed);
        let tls = Arc::new(tls.context("cannot use a new certificate")?);
        tasks.spawn(ops_port::serve(self.ops_port.listener()?, tls.into(), ops));
        tasks.spawn(namespace::keep(handle.clone()));

        let stop_controller = CancellationToken::new();
        let listener = served.as_ref().map(|served| served.webhook.listener());
        let controller = tokio::spawn(controller.run(listener, stop_controller.clone()));
        let mut controller = AbortOnDropHandle::new(controller);
        tracing::info!(replica = handle.settings().replica, version, "started");
        tokio::select! {
            () = stop => {}
            // The Lease is left as it is, since other replicas may yet notice the restore by it.
            () = api.versions_went_back() => return Ok(Ending::VersionsWentBack),
            ended = &mut controller => return ended.flatten().map(|()| Ending::Stopped).context(DIED),
            Some(ended) = tasks.join_next() => match ended.context(DIED)? {},
            Some(error) = async { Some(served.as_mut()?.died().await) } => return Err(error),
        }

        running.set(Some("shutting down".into()));
        // Once the server has closed too, a client is refused at once and can go elsewhere.
        self.webhook = None;
        if let Some(served) = served {
            served.stop(self.shutdown_delay).await.context(DIED)?;
        }
        stop_controller.cancel();
        controller.await.flatten().context(DIED)?;
        tracing::info!("stopped");
        Ok(Ending::Stopped)
    }
}

const DIED: &str = "a task of the server died";

/// The webhook, and the task that serves its port.
struct Served {
    webhook: Webhook,
    server: AbortOnDropHandle<Result<(), JoinError>>,
    closing: CancellationToken,
}

impl Served {
    fn start(
        webhook: Webhook,
        listener: TcpListener,
        callers: Callers,
        health: &Arc<Health>,
    ) -> Self {
        let closing = CancellationToken::new();
        let server = Server {
            tls: Arc::new(webhook.tls.clone()).into(),
            router: webhook.router.clone(),
            callers,
            health: health.clone(),
            closing: closing.clone(),
        };
        Self {
            webhook,
            server: AbortOnDropHandle::new(tokio::spawn(server.run(listener))),
            closing,
        }
    }

    /// Waits for the death of a task, after which the replica would look ready and decide nothing.
    async fn died(&mut self) -> anyhow::Error {
        tokio::select! {
            Err(error) | Ok(Err(error)) = &mut self.server => anyhow!(error).context(DIED),
            () = self.webhook.died() => anyhow!("a call for a ledger died"),
        }
    }

    /// Answers the requests in flight, and then gives back all the room that the replica holds.
    async fn stop(self, delay: Duration) -> Result<(), JoinError> {
        self.webhook.begin_shutdown();
        sleep(delay).await;
        self.closing.cancel();
        self.server.await??;
        self.webhook.finish_shutdown().await;
        Ok(())
    }
}
