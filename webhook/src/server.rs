//! Starts the parts of the webhook, and stops them. The caller owns the socket.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http::Uri;
use kquota_controller::{Handle, Listener};
use kquota_ledger::Event;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use rustls::ServerConfig;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::admission::{self, Admission, ledger};
use crate::readiness::Readiness;
use crate::registration::{Registration, Warnings};
use crate::tls::{self, Certificate, Serving, SharedCertificate};
use crate::warnings::Warner;

/// The Service that `manifests/` puts in front of the replicas.
const SERVICE: &str = "kquota";
/// How long a stopping replica waits to see the objects that it admitted. Other replicas remove the
/// room that it still holds after that.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(3);

/// How the webhook runs.
#[derive(Clone, Debug)]
pub struct WebhookSettings {
    /// Where the API server reaches kquota, if not through its Service.
    pub advertise_url: Option<Uri>,
    /// Where the serving certificate comes from.
    pub certificate: Certificate,
    /// If set, clients must present a certificate that one of these CAs signed.
    pub client_ca: Option<PathBuf>,
    /// Whether to warn whoever applies a workload that will not fit, or a faulty ClusterQuota.
    pub warn_workloads: bool,
}

/// A certificate, its key or the client CA could not be used. The text names the flag.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {0}")]
pub struct TlsError(&'static str, #[source] tls::Failure);

/// A running webhook, without its socket.
pub struct Webhook {
    /// The routes that the API server calls.
    pub router: Router,
    /// The TLS configuration to serve them with.
    pub tls: ServerConfig,
    /// The checks that must all pass before the replica is ready.
    pub readiness: Vec<Readiness>,
    admission: Arc<Admission>,
}

impl Webhook {
    /// Spawns the webhook's background work on `tasks`, and keeps the certificate in `serving`.
    pub async fn start(
        handle: &Handle,
        settings: WebhookSettings,
        serving: Arc<Serving>,
        registry: &mut Registry,
        tasks: &mut JoinSet<Infallible>,
    ) -> Result<Self, TlsError> {
        let mut readiness = Vec::new();
        let mut unready = |reason| readiness.push_mut(Readiness::new(Some(reason))).clone();
        registry.register_collector(Box::new(tls::Validity(serving.clone())));
        let tls = tls::server_config(serving.clone(), settings.client_ca.as_deref());
        let tls = tls.map_err(|error| TlsError("--client-ca", error))?;
        let url = settings.advertise_url.as_ref();

        // The certificate's task says what the API server should trust, and the registration says
        // what it does trust.
        let (wanted, wanted_changes) = watch::channel(None);
        let (trusted, trusted_changes) = watch::channel(String::new());
        match settings.certificate {
            Certificate::Files { certificate, key } => {
                let loaded = tls::load_files(&serving, &certificate, &key).await;
                loaded.map_err(|error| TlsError("--tls-cert-file with --tls-key-file", error))?;
                tasks.spawn(tls::reload_files(serving, certificate, key));
            }
            Certificate::Own { lifetime } => {
                let certificate = SharedCertificate {
                    handle: handle.clone(),
                    names: server_names(&handle.settings().namespace, url),
                    lifetime,
                    serving,
                    wanted,
                    trusted: trusted_changes,
                    readiness: unready("no certificate yet"),
                };
                tasks.spawn(certificate.run());
            }
        }

        let mut registration = Registration {
            handle: handle.clone(),
            url: url.map(webhook_url),
            wanted: wanted_changes,
            trusted,
            readiness: unready("the webhook is not registered yet"),
            widened: Gauge::default(),
            repairs: Counter::default(),
            warnings: Warnings::Off,
        };
        let help = "Whether the webhook also intercepts namespaces that no quota covers";
        registry.register("webhook_widened", help, registration.widened.clone());
        let help = "Times that this replica put back webhook rules which something had removed";
        registry.register("webhook_repairs", help, registration.repairs.clone());

        let admission = Admission::new(handle.clone(), registry);
        spawn_admission(&admission, unready("the ledgers are not read yet"), tasks);
        let mut router = admission.router();
        if settings.warn_workloads {
            let warner = Warner::new(admission.clone());
            router = router.merge(warner.router(registry));
            tasks.spawn(warner.follow());
            registration.warnings = Warnings::On;
        }
        tasks.spawn(registration.run());
        Ok(Self {
            router,
            tls,
            readiness,
            admission,
        })
    }

    /// The controller must tell this listener of every change to its cache.
    pub fn listener(&self) -> Arc<dyn Listener> {
        self.admission.clone()
    }

    /// Waits until a call for a ledger has panicked. The webhook cannot decide after that.
    pub async fn died(&self) {
        self.admission.driver.call_died.cancelled().await;
    }

    /// Stops prefetching room and gives back what is unspent. Requests are still answered.
    pub fn begin_shutdown(&self) {
        self.admission.driver.tell(Event::Stop);
    }

    /// Waits until the admitted objects have been seen stored, and their room is given back.
    pub async fn finish_shutdown(self) {
        let drained = timeout(SETTLE_TIMEOUT, self.admission.driver.drained());
        if drained.await.is_err() {
            tracing::warn!(
                "some admitted objects were not seen stored; their room will be free within a \
                 minute"
            );
        }
    }
}

fn spawn_admission(
    admission: &Arc<Admission>,
    readiness: Readiness,
    tasks: &mut JoinSet<Infallible>,
) {
    let handle = admission.handle.clone();
    let driver = admission.driver.clone();
    tasks.spawn(ledger::follow_ledgers(
        handle.clone(),
        driver.clone(),
        readiness,
    ));
    tasks.spawn(ledger::check_failing_ledgers(driver));
    tasks.spawn(admission.clone().keep_time());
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
            admission::PATH
        ),
        _ => advertised.to_string(),
    }
}
