//! `kquota serve`: its flags, and the server's process with its sockets and its health.

mod callers;
mod connection;
mod health;
mod listener;
mod namespace;
mod ops;
mod ops_port;
mod replica;
mod scrapers;

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use http::Uri;
use kquota_controller::Settings;
use kquota_evaluators::KubernetesVersion;
use kquota_webhook::{Certificate, WebhookSettings};
use tracing_subscriber::EnvFilter;

use crate::cluster;
use listener::Port;
use ops::MetricsAccess;
use replica::Replica;

pub(crate) const NAMESPACE: &str = "kquota-system";

/// Run the controller and the admission webhook
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kquota serve                 In a pod that manifests/ installed
  kquota serve --listen 127.0.0.1:8443 --advertise-url https://127.0.0.1:8443
                               Beside a local API server, after: kubectl apply -f manifests/crds/")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct Flags {
    /// kquota's own namespace, for its Lease, its certificate and the ledgers
    #[arg(short, long, default_value = NAMESPACE)]
    namespace: String,
    /// Where to serve the webhook. `[::]` is every address, of IPv4 too
    #[arg(long, value_name = "ADDR", default_value = "[::]:8443")]
    listen: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics. It takes both HTTP and HTTPS
    #[arg(long, value_name = "ADDR", default_value = "[::]:8080")]
    ops_listen: SocketAddr,
    /// Serve /metrics to anyone. By default it needs HTTPS, and a token with the right to get it
    #[arg(long)]
    insecure_metrics: bool,
    /// Also report what each namespace uses of each ClusterQuota, as kquota_namespace_used
    #[arg(long)]
    namespace_metrics: bool,
    /// Run outside the cluster: create the webhook configurations, at this https URL
    #[arg(long, value_name = "URL", value_parser = https_url)]
    advertise_url: Option<Uri>,
    /// Never intercept this namespace; may be repeated. kube-system and kquota's own are always exempt
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = namespace_name)]
    exempt_namespace: Vec<String>,
    /// Also count and enforce v1/ResourceQuota. The in-tree plugin and controller must be off
    #[arg(long)]
    resource_quotas: bool,
    /// Warn whoever applies a workload whose pods will not fit, or a ClusterQuota with a mistake
    #[arg(long)]
    warn_workloads: bool,
    /// Have a refused ReplicaSet, StatefulSet or DaemonSet try again as soon as its pod would fit
    #[arg(long)]
    wake_workloads: bool,
    /// Charge as this version does, on a cluster with its feature gates [default: the cluster's]
    #[arg(long, value_name = "V")]
    kubernetes_version: Option<KubernetesVersion>,
    /// How many quotas have their status written at once
    #[arg(long, value_name = "N", default_value = "4", value_parser = workers)]
    workers: NonZeroUsize,
    /// Only count and report; enforce nothing, and give no warnings
    #[arg(long)]
    no_webhook: bool,
    /// Serve this PEM certificate, reloaded when it changes, in place of kquota's own
    #[arg(long, value_name = "FILE", requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// The key of --tls-cert-file
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
    /// How long kquota's own certificate lasts. It is renewed after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = lifetime)]
    cert_lifetime: Duration,
    /// Accept only clients whose certificate this PEM bundle signed, whatever their address
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// How long to go on serving after SIGTERM, while traffic moves to other replicas
    #[arg(long, value_name = "DURATION", default_value = "2s")]
    #[arg(value_parser = humantime::parse_duration)]
    shutdown_delay: Duration,
    /// The form of the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// The least severe messages to log
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    #[arg(value_parser = ["error", "warn", "info", "debug"])]
    log_level: String,
    #[command(flatten)]
    cluster: cluster::Flags,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn https_url(text: &str) -> anyhow::Result<Uri> {
    let url: Uri = text.parse()?;
    anyhow::ensure!(
        url.scheme_str() == Some("https") && url.query().is_none(),
        "use a form like https://host:8443"
    );
    Ok(url)
}

/// The name goes into the webhook's selector, and the API server would refuse all of that for one
/// bad value.
pub(crate) fn namespace_name(text: &str) -> anyhow::Result<String> {
    anyhow::ensure!(
        kquota_evaluators::is_namespace_name(text),
        "use the name of one namespace, such as calico-system"
    );
    Ok(text.into())
}

fn workers(text: &str) -> anyhow::Result<NonZeroUsize> {
    text.parse()
        .ok()
        .filter(|count: &NonZeroUsize| count.get() <= 1024)
        .ok_or(anyhow::anyhow!("use a number from 1 to 1024"))
}

fn lifetime(text: &str) -> anyhow::Result<Duration> {
    let lifetime = humantime::parse_duration(text)?;
    let range = Duration::from_secs(15)..=Duration::from_hours(10 * 366 * 24);
    anyhow::ensure!(range.contains(&lifetime), "use a time from 15s to 10y");
    Ok(lifetime)
}

impl Flags {
    /// Runs a replica until `stop`, or until one of its tasks dies.
    pub async fn serve(&self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let (api, _) = self.cluster.connect().await?;
        let replica = self.open_ports().await?;
        replica.serve(api, self.settings(), stop).await
    }

    fn settings(&self) -> Settings {
        let host = std::env::var("HOSTNAME").unwrap_or("kquota".into());
        // A restarted container keeps its host name, and must not take its former self's holds for
        // its own.
        let replica = format!("{host}-{:016x}", fastrand::u64(..));
        Settings {
            namespace: self.namespace.clone(),
            replica,
            workers: self.workers,
            resource_quotas: self.resource_quotas,
            webhook: !self.no_webhook,
            // A client certificate says more about a caller than an address can.
            pod_addresses: !self.no_webhook && self.client_ca.is_none(),
            wake_workloads: self.wake_workloads,
            namespace_metrics: self.namespace_metrics,
            exempt: self.exempt_namespace.clone(),
            kubernetes_version: self.kubernetes_version,
        }
    }

    async fn open_ports(&self) -> anyhow::Result<Replica> {
        let mut replica = Replica {
            ops_port: Port::open(self.ops_listen).await?,
            metrics: MetricsAccess::Authorized,
            webhook: None,
            shutdown_delay: self.shutdown_delay,
        };
        if self.insecure_metrics {
            replica.metrics = MetricsAccess::Anyone;
        }
        if !self.no_webhook {
            replica.webhook = Some((Port::open(self.listen).await?, self.webhook_settings()));
        }
        Ok(replica)
    }

    fn webhook_settings(&self) -> WebhookSettings {
        let certificate = match (&self.tls_cert_file, &self.tls_key_file) {
            (Some(certificate), Some(key)) => Certificate::Files {
                certificate: certificate.clone(),
                key: key.clone(),
            },
            _ => Certificate::Own {
                lifetime: self.cert_lifetime,
            },
        };
        WebhookSettings {
            advertise_url: self.advertise_url.clone(),
            certificate,
            client_ca: self.client_ca.clone(),
            warn_workloads: self.warn_workloads,
        }
    }
}

pub(crate) fn run(flags: Flags) -> anyhow::Result<()> {
    start_log(flags.log_format, &flags.log_level);
    cluster::runtime()?.block_on(async { flags.serve(termination()?).await })
}

fn start_log(format: LogFormat, level: &str) {
    // Only kquota's own messages: a library's can quote the objects that pass through it.
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("kquota={level}")))
        .with_target(false)
        .with_ansi(false)
        .with_writer(std::io::stderr);
    match format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}

#[cfg(unix)]
fn termination() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn termination() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
