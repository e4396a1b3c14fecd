//! How a command reaches the cluster.

use std::path::PathBuf;

use anyhow::Context;
use kquota_client::ApiServer;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::runtime::Runtime;

/// More threads would only add to the memory of a server on a large node.
const MAX_THREADS: usize = 4;

#[derive(clap::Args)]
#[group(id = "cluster")]
pub(crate) struct Flags {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Flags {
    /// The client, and the namespace of the kubeconfig's context.
    pub(crate) async fn connect(&self) -> anyhow::Result<(ApiServer, String)> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let config = match &self.kubeconfig {
            Some(path) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            None if self.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer()
                .await
                .context("no cluster is configured; pass --kubeconfig")?,
        };
        let namespace = config.default_namespace.clone();
        Ok((ApiServer::connect(config)?, namespace))
    }
}

pub(crate) fn runtime() -> std::io::Result<Runtime> {
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_THREADS);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .build()
}
