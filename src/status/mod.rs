//! `kquota status`.

mod covered;
mod grants;
mod members;
mod page;
mod pool;
mod query;
mod quotas;
mod report;
mod rollouts;
mod table;
mod teams;
mod uncovered;
mod valid;
mod watch;
mod workloads;

use anyhow::ensure;
use clap::ValueEnum;
use k8s_openapi::jiff::Timestamp;
use kquota_client::ApiServer;
use kquota_dryrun::printable;

use crate::cluster;
use crate::output::{Reader, complain, print};
use query::{Detail, Query};
use quotas::Statuses;
use report::Report;
use uncovered::Uncovered;

/// Show how full each quota is, and for one quota who uses the most
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kquota status                Every ClusterQuota, and this namespace's ResourceQuotas
  kquota status team-ml        One quota, with its members, largest namespaces and workloads
  kquota status checkout       One member, in each quota that has it
  kquota status --members      Every team in every quota, fullest first
  kquota status --uncovered    The namespaces that no ClusterQuota covers
  kquota status -A --watch
  kquota status -A -o html > quotas.html")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub(crate) struct Flags {
    /// A ClusterQuota, a ResourceQuota in the namespace, or else a member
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
    /// Show one table of every team in every quota, fullest first
    #[arg(long)]
    members: bool,
    /// List the namespaces that no ClusterQuota covers
    #[arg(long, conflicts_with_all = ["name", "watch", "members"])]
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

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Output {
    /// For a terminal
    Table,
    /// Exact, for a program
    Json,
    /// One page that needs no server, to send to someone
    Html,
}

/// Printing blocks only this thread. The watches run on the runtime's own.
pub(crate) fn run(flags: Flags) -> anyhow::Result<()> {
    cluster::runtime()?.block_on(follow(flags))
}

async fn follow(flags: Flags) -> anyhow::Result<()> {
    let is_page = flags.output == Output::Html;
    ensure!(
        !(is_page && (flags.watch || flags.uncovered)),
        "-o html is one page of quotas, so it cannot be used with --watch or --uncovered"
    );
    let (api, context_namespace) = flags.cluster.connect().await?;
    if flags.uncovered {
        let uncovered = Uncovered::read(&api).await?;
        let text = match flags.output {
            Output::Json => uncovered.to_json(),
            Output::Table | Output::Html => uncovered.to_table(),
        };
        return print(&text).map(drop);
    }
    let (mut statuses, mut shown) = Statuses::start(&api, flags.query(context_namespace)).await?;
    while show(&api, &shown, &flags).await? == Reader::Listening && flags.watch {
        shown = next_report(&mut statuses, &shown).await;
    }
    Ok(())
}

impl Flags {
    fn query(&self, context_namespace: String) -> Query {
        let detail = if self.members || self.output == Output::Html {
            Detail::Parts
        } else if self.name.is_some() {
            Detail::Workloads
        } else {
            Detail::Totals
        };
        let namespace = self.namespace.clone().unwrap_or(context_namespace);
        Query {
            name: self.name.clone(),
            member: None,
            namespace: (!self.all_namespaces).then_some(namespace),
            only_covering: self.namespace.is_some() && self.name.is_none() && !self.all_namespaces,
            detail,
            ledger_namespace: self.server_namespace.clone(),
        }
    }
}

/// Waits for a report that differs from the one that is `shown`.
async fn next_report(statuses: &mut Statuses, shown: &Report) -> Report {
    loop {
        statuses.changed().await;
        match statuses.report().await {
            Ok(report) if report == *shown => {}
            Ok(report) => return report,
            // A watch outlasts a fault, since it has shown that it can work.
            Err(error) => warn(&error.to_string()),
        }
    }
}

async fn show(api: &ApiServer, report: &Report, flags: &Flags) -> anyhow::Result<Reader> {
    for warning in report.warnings() {
        warn(warning);
    }
    let mut text = match flags.output {
        Output::Json => report.to_json(),
        Output::Html => page::render(report, &grants::reasons(api).await, Timestamp::now())?,
        Output::Table if report.shown().next().is_none() => no_quotas(report, flags),
        Output::Table if flags.members => members::of_all(report),
        Output::Table => table::render(report),
    };
    if flags.watch && flags.output == Output::Table {
        text += "\n";
    }
    print(&text)
}

fn no_quotas(report: &Report, flags: &Flags) -> String {
    let mut text = String::from("No quotas found");
    if !report.quotas.is_empty() {
        text += " for this namespace";
    }
    if !report.warnings.is_empty() {
        text += " among those that you may read";
    }
    if !flags.all_namespaces {
        text += ". Add -A for the ResourceQuotas of all namespaces";
    }
    text + ".\n"
}

fn warn(text: &str) {
    complain(format_args!("warning: {}", printable(text)));
}
