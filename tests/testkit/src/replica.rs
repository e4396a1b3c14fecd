//! `kquota serve` processes.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{ControlPlane, Process, Proxy, eventually, free_port};

/// Who may read a replica's metrics.
#[derive(Clone, Copy, PartialEq)]
pub enum Metrics {
    /// Anyone, so that a test can read them while the API server is down.
    Open,
    /// As by default.
    WithToken,
}

/// One running `kquota serve`.
pub struct Replica {
    /// To signal it, and to read its log.
    pub process: Process,
    /// Where its webhook listens.
    pub port: u16,
    /// Where it serves its probes and its metrics.
    pub ops_port: u16,
}

impl Replica {
    /// Does not wait for it to be ready.
    pub fn spawn(binary: &Path, kubeconfig: &Path, port: u16, flags: &[impl AsRef<OsStr>]) -> Self {
        Self::spawn_with(Metrics::Open, binary, kubeconfig, port, flags)
    }

    fn spawn_with(
        metrics: Metrics,
        binary: &Path,
        kubeconfig: &Path,
        port: u16,
        flags: &[impl AsRef<OsStr>],
    ) -> Self {
        let mut command = Command::new(binary);
        let ops_port = free_port();
        command
            .env_clear()
            .arg("serve")
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .args(flags);
        command
            .arg(format!("--listen=127.0.0.1:{port}"))
            .env("KQUOTA_OPS_LISTEN", format!("127.0.0.1:{ops_port}"));
        if metrics == Metrics::Open {
            command.arg("--insecure-metrics");
        }
        Self {
            process: Process::spawn(
                &mut command,
                kubeconfig.with_file_name(format!("kquota-{ops_port}.log")),
            ),
            port,
            ops_port,
        }
    }

    /// One replica with the shipped account and rights, which the API server calls directly.
    pub async fn start(binary: impl AsRef<Path>, plane: &ControlPlane, flags: &[&str]) -> Self {
        plane.install().await;
        if flags.contains(&"--resource-quotas") {
            plane.kubectl("apply -f manifests/optional/resource-quotas.yaml");
        }
        Self::start_with(binary, &plane.kquota_kubeconfig().await, flags).await
    }

    /// As [`Replica::start`], with the rights of any kubeconfig. It installs nothing.
    pub async fn start_with(binary: impl AsRef<Path>, kubeconfig: &Path, flags: &[&str]) -> Self {
        let port = free_port();
        let url = format!("--advertise-url=https://127.0.0.1:{port}");
        let flags = [&[url.as_str()], flags].concat();
        let replica = Self::spawn(binary.as_ref(), kubeconfig, port, &flags);
        replica.ready().await;
        replica
    }

    /// Waits until it reports that it is ready.
    pub async fn ready(&self) {
        eventually("ok\n".to_owned(), async || self.ops("/readyz").await).await;
    }

    /// The body of a page on the operations port; empty if there is no answer.
    pub async fn ops(&self, path: &str) -> String {
        let reply = self
            .ops_reply(&format!("GET {path} HTTP/1.0\r\n\r\n"))
            .await;
        let (_, body) = reply.split_once("\r\n\r\n").unwrap_or_default();
        body.into()
    }

    /// All that the operations port answers to a request in plain HTTP.
    pub async fn ops_reply(&self, request: &str) -> String {
        let mut reply = String::new();
        if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", self.ops_port)).await {
            let _ = stream.write_all(request.as_bytes()).await;
            let _ = stream.read_to_string(&mut reply).await;
        }
        reply
    }

    /// The value of one series, given with its labels as they are printed.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        self.ops("/metrics")
            .await
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}

/// Replicas behind a proxy.
pub struct Fleet {
    /// Those that are running.
    pub replicas: Vec<Replica>,
    /// What the API server calls.
    pub proxy: Proxy,
    /// What further replicas run.
    pub binary: PathBuf,
    /// Who may read the metrics of further replicas.
    pub metrics: Metrics,
    flags: Vec<String>,
}

impl Fleet {
    /// With the shipped account and rights, and the proxy's URL advertised.
    pub async fn start(binary: impl AsRef<Path>, plane: &ControlPlane, replicas: usize) -> Self {
        Self::start_with(binary, plane, replicas, &[]).await
    }

    /// As [`Fleet::start`], with further flags.
    pub async fn start_with(
        binary: impl AsRef<Path>,
        plane: &ControlPlane,
        replicas: usize,
        flags: &[&str],
    ) -> Self {
        plane.install().await;
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let mut all_flags = vec![format!("--advertise-url=https://{address}")];
        all_flags.extend(flags.iter().map(|flag| (*flag).to_owned()));
        let mut fleet = Self::behind(address, binary, all_flags).await;
        for _ in 0..replicas {
            fleet.add(&plane.kquota_kubeconfig().await).await;
        }
        fleet
    }

    /// No replicas yet.
    pub async fn behind(address: SocketAddr, binary: impl AsRef<Path>, flags: Vec<String>) -> Self {
        Self {
            replicas: Vec::new(),
            proxy: Proxy::start(address).await,
            binary: binary.as_ref().into(),
            metrics: Metrics::Open,
            flags,
        }
    }

    /// Starts a replica, and sends it traffic once it is ready.
    pub async fn add(&mut self, kubeconfig: &Path) {
        let port = free_port();
        let replica =
            Replica::spawn_with(self.metrics, &self.binary, kubeconfig, port, &self.flags);
        replica.ready().await;
        self.proxy.add(replica.port);
        self.replicas.push(replica);
    }

    /// Takes the oldest replica out of the proxy. Dropping it kills it.
    pub fn take(&mut self) -> Replica {
        self.proxy.remove(self.replicas[0].port);
        self.replicas.remove(0)
    }

    /// The sum of a series over the replicas.
    pub async fn metric(&self, series: &str) -> f64 {
        futures::future::join_all(self.replicas.iter().map(|replica| replica.metric(series)))
            .await
            .into_iter()
            .flatten()
            .sum()
    }
}
