//! The `kquota` command: flags and wiring.

mod check;
mod cluster;
mod memory;
mod output;
mod serve;
mod status;
mod suggest;
mod variables;

pub use serve::Flags as ServeFlags;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use kquota_dryrun::{printable, to_yaml};

use crate::output::{FAILED, complain, print};

/// Resource quota for Kubernetes that is never overrun, spans namespaces, and says before a deploy
/// whether it will fit.
#[derive(Parser)]
#[command(name = "kquota", version, propagate_version = true)]
#[command(after_help = "Examples:
  helm template ./chart | kquota check quota.yaml -    Will this release fit?
  kquota check --live -n shop release/                 Will it fit in the cluster as it is now?
  kquota status team-ml                                Who is using this quota?
  kquota suggest --by department > quotas.yaml         Which quotas would fit what runs now?")]
enum Command {
    Check(check::Flags),
    Serve(serve::Flags),
    Status(status::Flags),
    Suggest(suggest::Flags),
    /// Print the CustomResourceDefinitions
    #[command(
        after_help = "Example:\n  kquota crds | kubectl apply --server-side --force-conflicts -f -"
    )]
    Crds,
    /// Print a shell completion script
    #[command(after_help = "Example:\n  source <(kquota completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let matches = command().get_matches();
    let result = match Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Command::Check(flags) => check::run(flags),
        Command::Serve(flags) => serve::run(flags).map(|()| ExitCode::SUCCESS),
        Command::Status(flags) => status::run(flags).map(|()| ExitCode::SUCCESS),
        Command::Suggest(flags) => suggest::run(flags).map(|()| ExitCode::SUCCESS),
        Command::Crds => {
            let crds = kquota_api::crds();
            print(&crds.map(|crd| to_yaml(&crd)).join("---\n")).map(|_| ExitCode::SUCCESS)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "kquota", &mut script);
            print(&String::from_utf8_lossy(&script)).map(|_| ExitCode::SUCCESS)
        }
    };
    result.unwrap_or_else(|error| {
        complain(format_args!("error: {}", printable(&format!("{error:#}"))));
        ExitCode::from(FAILED)
    })
}

fn command() -> clap::Command {
    variables::attach(Command::command())
}
