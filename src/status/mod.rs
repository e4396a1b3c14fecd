//! `kquota status`.

mod grants;
mod members;
mod pool;
mod quotas;
mod render;
mod rollouts;
mod uncovered;
mod valid;
mod watch;
mod workloads;

use clap::ValueEnum;
use kquota_dryrun::printable;

use crate::cluster;
use crate::output::{Reader, complain, print};
use quotas::{Query, Statuses};
use render::Report;
use uncovered::Uncovered;

/// Show how full each quota is, and for one quota who uses the most
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kquota status                Every ClusterQuota, and this namespace's ResourceQuotas
  kquota status team-ml        One quota, with its members, largest namespaces and workloads
  kquota status --uncovered    The namespaces that no ClusterQuota covers
  kquota status -A --watch")]
pub(crate) struct Flags {
    /// A ClusterQuota, or a ResourceQuota in the namespace
    name: Option<String>,
    /// Show the quotas that cover this namespace [default: the context's ResourceQuotas, and every
    /// ClusterQuota]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Show the ResourceQuotas of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Print again whenever something changes
    #[arg(short, long)]
    watch: bool,
    /// List the namespaces that no ClusterQuota covers
    #[arg(long, conflicts_with_all = ["name", "watch"])]
    uncovered: bool,
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
    /// The namespace that kquota runs in, with its ledgers and its Lease
    #[arg(long, value_name = "NAMESPACE", default_value = crate::serve::NAMESPACE)]
    server_namespace: String,
    #[command(flatten)]
    cluster: cluster::Flags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Table,
    Json,
}

/// Printing blocks only this thread. The watches run on the runtime's own.
pub(crate) fn run(flags: Flags) -> anyhow::Result<()> {
    cluster::runtime()?.block_on(follow(flags))
}

async fn follow(flags: Flags) -> anyhow::Result<()> {
    let (api, context_namespace) = flags.cluster.connect().await?;
    if flags.uncovered {
        let uncovered = Uncovered::read(&api).await?;
        let text = match flags.output {
            Output::Table => uncovered.to_table(),
            Output::Json => uncovered.to_json(),
        };
        return print(&text).map(drop);
    }
    let mut query = Query::new(flags.server_namespace.clone());
    query.name = flags.name.clone();
    if !flags.all_namespaces {
        query.only_covering = flags.namespace.is_some() && flags.name.is_none();
        query.namespace = Some(flags.namespace.clone().unwrap_or(context_namespace));
    }
    let mut statuses = Statuses::follow(api, query);
    let mut shown = None;
    loop {
        match statuses.report().await {
            Ok(report) if shown.as_ref() == Some(&report) => {}
            Ok(report) => {
                let reader = show(&report, &flags)?;
                if reader == Reader::Gone || !flags.watch {
                    return Ok(());
                }
                shown = Some(report);
            }
            // A watch outlasts a fault, once it has shown that it can work.
            Err(error) if shown.is_some() => warn(&error.to_string()),
            Err(error) => return Err(error.into()),
        }
        statuses.changed().await;
    }
}

fn show(report: &Report, flags: &Flags) -> anyhow::Result<Reader> {
    for warning in report.warnings() {
        warn(warning);
    }
    let text = match flags.output {
        Output::Table if flags.watch => report.to_table() + "\n",
        Output::Table => report.to_table(),
        Output::Json => report.to_json(),
    };
    print(&text)
}

fn warn(text: &str) {
    complain(format_args!("warning: {}", printable(text)));
}
