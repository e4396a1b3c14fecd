//! Starts every part of a replica, and stops them in the order that fails no request.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use kquota_client::ApiServer;
use kquota_controller::{Controller, Handle, Listener, Settings};
use kquota_ledger::Event;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::callers::Callers;
use super::connection::Server;
use super::health::Health;
use super::listener::Port;
use super::ops::{MetricsAccess, Ops, OpsSettings};
use super::scrapers::Scrapers;
use super::{namespace, ops_port};
use crate::registration::{Registration, Warnings};
use crate::tls::{self, Certificate, Serving, SharedCertificate};
use crate::warning::Warner;
use crate::{Admission, deciding, driver};

/// The Service that `manifests/` puts in front of the replicas.
const SERVICE: &str = "kquota";
/// How long a stopping replica waits to see what it admitted. Other replicas remove what it still
/// holds after that.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(3);

/// How the webhook is served.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WebhookSettings {
    /// Where reviews are taken, over TLS.
    pub listen: SocketAddr,
    /// Where the API server reaches kquota, if not through its Service.
    pub advertise_url: Option<Uri>,
    /// What that is served with.
    pub certificate: Certificate,
    /// If set, clients must present a certificate that one of these signed.
    pub client_ca: Option<PathBuf>,
    /// How long to go on serving after being told to stop, while traffic moves to other replicas.
    pub shutdown_delay: Duration,
    /// Whether to warn whoever applies a workload that will not fit, or a faulty ClusterQuota.
    pub warn_workloads: bool,
}

impl WebhookSettings {
    /// Behind the Service, open to any client but tenants' pods, and stopping at once.
    pub fn new(listen: SocketAddr, certificate: Certificate) -> Self {
        Self {
            listen,
            advertise_url: None,
            certificate,
            client_ca: None,
            shutdown_delay: Duration::ZERO,
            warn_workloads: false,
        }
    }
}

/// Why a replica could not start, or had to end.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A port could not be bound.
    #[error("cannot listen on {0}")]
    Listen(SocketAddr, #[source] std::io::Error),
    /// The certificate, its key or the client CA could not be used.
    #[error("cannot use {0}")]
    Tls(&'static str, #[source] tls::Failure),
    /// A task that must never end did.
    #[error("a task of the server died")]
    Task(#[from] JoinError),
    /// The ledger cannot go on without the result of every call.
    #[error("a call for a ledger died")]
    LedgerCall,
}

/// Runs one replica until `stop`. If the cluster's resource versions go back, all that it knows is
/// void, and it starts over as another.
pub async fn serve(
    mut api: ApiServer,
    mut settings: Settings,
    ops: OpsSettings,
    webhook: Option<WebhookSettings>,
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    // A client certificate says more than an address can.
    let webhook_settings = webhook.as_ref();
    settings.pod_addresses = webhook_settings.is_some_and(|webhook| webhook.client_ca.is_none());
    let ops = (open(ops.listen).await?, ops.metrics);
    let mut webhook = match webhook {
        Some(settings) => Some((open(settings.listen).await?, settings)),
        None => None,
    };
    let mut stop = pin!(stop);
    let mut current = settings.clone();
    for start in 2_u64.. {
        let ending = run(&api, current, &ops, &mut webhook, &mut stop).await?;
        if ending == Ending::Stopped {
            break;
        }
        // Expire: the holds under the old name are now those of a dead replica.
        current = settings.clone();
        current.replica = format!("{}-{start}", settings.replica);
        api = api.starting_over();
    }
    Ok(())
}

#[derive(PartialEq)]
enum Ending {
    Stopped,
    VersionsWentBack,
}

async fn run(
    api: &ApiServer,
    settings: Settings,
    (ops_port, metrics): &(Port, MetricsAccess),
    webhook_port: &mut Option<(Port, WebhookSettings)>,
    stop: impl Future<Output = ()>,
) -> Result<Ending, Error> {
    let mut registry = Registry::with_prefix("kquota");
    registry.register(
        "build",
        "The version of kquota",
        Info::new([("version", env!("CARGO_PKG_VERSION"))]),
    );
    let controller = Controller::new(api.clone(), settings, &mut registry);
    let handle = controller.handle();
    let scrapers = (*metrics == MetricsAccess::Authorized).then(|| Scrapers::new(api.clone()));
    let mut ops = Ops::new(Health::new(handle.clone()), registry, scrapers);
    let serving = Arc::new(Serving::default());
    let mut tasks = JoinSet::new();
    let running = ops.health.need(None);
    let mut webhook = match webhook_port {
        Some((port, settings)) => {
            let (listener, settings) = (listen(port)?, settings.clone());
            let serving = serving.clone();
            Some(Webhook::start(&handle, listener, settings, serving, &mut ops, &mut tasks).await?)
        }
        None => None,
    };
    let ops_tls =
        tls::ops_config(serving).map_err(|error| Error::Tls("a new certificate", error))?;
    let ops_tls = Arc::new(ops_tls).into();
    tasks.spawn(ops_port::serve(listen(ops_port)?, ops_tls, ops.router()));
    tasks.spawn(namespace::keep(handle.clone()));

    let stop_controller = CancellationToken::new();
    let listener = webhook
        .as_ref()
        .map(|webhook| webhook.admission.clone() as Arc<dyn Listener>);
    let controller = tokio::spawn(controller.run(listener, stop_controller.clone()));
    let mut controller = AbortOnDropHandle::new(controller);
    tracing::info!(
        replica = handle.settings().replica,
        version = env!("CARGO_PKG_VERSION"),
        "started"
    );
    tokio::select! {
        () = stop => {}
        // The Lease is left as it is, since other replicas may have yet to notice by it.
        () = api.versions_went_back() => return Ok(Ending::VersionsWentBack),
        ended = &mut controller => return Ok(ended?.map(|()| Ending::Stopped)?),
        Some(ended) = tasks.join_next() => match ended? {},
        Some(error) = async { Some(webhook.as_mut()?.died().await) } => return Err(error),
    }

    running.set(Some("shutting down".into()));
    // Once the server has closed too, a client is refused at once and can go elsewhere.
    *webhook_port = None;
    if let Some(webhook) = webhook {
        webhook.stop().await?;
    }
    stop_controller.cancel();
    controller.await??;
    tracing::info!("stopped");
    Ok(Ending::Stopped)
}

struct Webhook {
    admission: Arc<Admission>,
    server: AbortOnDropHandle<Result<(), JoinError>>,
    closing: CancellationToken,
    shutdown_delay: Duration,
}

impl Webhook {
    async fn start(
        handle: &Handle,
        listener: TcpListener,
        settings: WebhookSettings,
        serving: Arc<Serving>,
        ops: &mut Ops,
        tasks: &mut JoinSet<Infallible>,
    ) -> Result<Self, Error> {
        ops.registry
            .register_collector(Box::new(tls::Validity(serving.clone())));
        let config = tls::server_config(serving.clone(), settings.client_ca.as_deref());
        let config = config.map_err(|error| Error::Tls("--client-ca", error))?;
        // The certificate's task says what the API server should trust, and the registration what
        // it does.
        let (wanted, wanted_changes) = watch::channel(None);
        let (trusted, trusted_changes) = watch::channel(String::new());
        match settings.certificate {
            Certificate::Files { certificate, key } => {
                let loaded = tls::load_files(&serving, &certificate, &key).await;
                loaded.map_err(|error| Error::Tls("--tls-cert-file with --tls-key-file", error))?;
                tasks.spawn(tls::reload_files(serving, certificate, key));
            }
            Certificate::Own { lifetime } => {
                let certificate = SharedCertificate {
                    handle: handle.clone(),
                    names: server_names(
                        &handle.settings().namespace,
                        settings.advertise_url.as_ref(),
                    ),
                    lifetime,
                    serving,
                    wanted,
                    trusted: trusted_changes,
                    readiness: ops.health.need(Some("no certificate yet")),
                };
                tasks.spawn(certificate.run());
            }
        }
        let url = settings.advertise_url.as_ref().map(webhook_url);
        let readiness = ops.health.need(Some("the webhook is not registered yet"));
        let widened = Gauge::default();
        let help = "Whether the webhook also intercepts namespaces that no quota covers";
        ops.registry
            .register("webhook_widened", help, widened.clone());
        let repairs = Counter::default();
        let help = "Times that this replica put back webhook rules which something had removed";
        ops.registry
            .register("webhook_repairs", help, repairs.clone());
        let admission = start_admission(handle, ops, tasks);
        let mut router = admission.router();
        let mut warnings = Warnings::Off;
        if settings.warn_workloads {
            let warner = Warner::new(admission.clone());
            router = router.merge(warner.router(&mut ops.registry));
            tasks.spawn(warner.follow());
            warnings = Warnings::On;
        }
        tasks.spawn(
            Registration {
                handle: handle.clone(),
                url,
                wanted: wanted_changes,
                trusted,
                readiness,
                widened,
                repairs,
                warnings,
            }
            .run(),
        );

        let closing = CancellationToken::new();
        let server = Server {
            tls: Arc::new(config).into(),
            router,
            callers: Callers::new(handle.clone(), &mut ops.registry),
            health: ops.health.clone(),
            closing: closing.clone(),
        };
        Ok(Self {
            admission,
            server: AbortOnDropHandle::new(tokio::spawn(server.run(listener))),
            closing,
            shutdown_delay: settings.shutdown_delay,
        })
    }

    /// Waits for the death of a task, after which the replica would look ready and decide nothing.
    async fn died(&mut self) -> Error {
        tokio::select! {
            Err(error) | Ok(Err(error)) = &mut self.server => error.into(),
            () = self.admission.driver.call_died.cancelled() => Error::LedgerCall,
        }
    }

    /// Finishes what is in flight, settles, and gives back.
    async fn stop(self) -> Result<(), JoinError> {
        self.admission.driver.tell(Event::Stop);
        sleep(self.shutdown_delay).await;
        self.closing.cancel();
        self.server.await??;
        if timeout(SETTLE_TIMEOUT, self.admission.driver.drained())
            .await
            .is_err()
        {
            tracing::warn!(
                "some admitted objects were not seen stored; their room will be free within a \
                 minute"
            );
        }
        Ok(())
    }
}

fn start_admission(
    handle: &Handle,
    ops: &mut Ops,
    tasks: &mut JoinSet<Infallible>,
) -> Arc<Admission> {
    let admission = Admission::new(handle.clone(), &mut ops.registry);
    tasks.spawn(driver::follow_ledgers(
        handle.clone(),
        admission.driver.clone(),
        ops.health.need(Some("the ledgers are not read yet")),
    ));
    tasks.spawn(admission.clone().keep_time());
    tasks.spawn(driver::try_doubted_ledgers(admission.driver.clone()));
    // With --resource-quotas, Kubernetes no longer enforces them.
    if !handle.settings().resource_quotas {
        let admission = admission.clone();
        tasks.spawn(async move {
            admission
                .resource_quotas
                .follow(admission.handle.api())
                .await
        });
    }
    admission
}

/// The names by which the API server may reach this replica.
fn server_names(namespace: &str, advertised: Option<&Uri>) -> BTreeSet<String> {
    let mut names = BTreeSet::from([format!("{SERVICE}.{namespace}.svc")]);
    if let Some(host) = advertised.and_then(Uri::host) {
        names.insert(host.trim_matches(['[', ']']).into());
    }
    names
}

fn webhook_url(advertised: &Uri) -> String {
    match advertised.path() {
        "/" => format!(
            "{}{}",
            advertised.to_string().trim_end_matches('/'),
            deciding::PATH
        ),
        _ => advertised.to_string(),
    }
}

async fn open(address: SocketAddr) -> Result<Port, Error> {
    let port = Port::open(address).await;
    port.map_err(|error| Error::Listen(address, error))
}

fn listen(port: &Port) -> Result<TcpListener, Error> {
    let listener = port.listener();
    listener.map_err(|error| Error::Listen(port.address, error))
}
