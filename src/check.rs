//! `kquota check`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Once;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use kquota_dryrun::{Baseline, FailOn, Format, Input, Level, Options, Severity, annotation, check};

use crate::output::{FAILED, complain, print};
use crate::{cluster, serve};

/// A run that is over by then shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);

/// Say whether manifests fit their quotas, whether they will roll out, and what must be raised
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if everything fits, 1 if something is refused, 2 on bad input or usage.

Examples:
  kquota check manifests/examples/
  helm template ./chart | kquota check -n shop quota.yaml -
  kquota check --live -n shop release/ --fail-on stuck
  kquota check --previous v1/ v2/ quota.yaml
  kquota check release/ -o quota --level rollout > quota.yaml")]
pub struct Flags {
    /// Files, directories, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "filename")]
    paths: Vec<PathBuf>,
    /// As PATH, for those used to kubectl. These are applied first
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// The namespace of objects that name none [default: default; with --live, the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// What -o quota sizes the quota for
    #[arg(long, default_value = "steady")]
    level: Level,
    /// What else fails the run; by default these are warnings
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    fail_on: Vec<FailOn>,
    /// The release now running; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "live")]
    previous: Vec<PathBuf>,
    /// Read quotas, defaults and present usage from the cluster. Nothing is written
    #[arg(long)]
    live: bool,
    /// The namespace that kquota runs in, which it exempts
    #[arg(long, value_name = "NAMESPACE", default_value = serve::NAMESPACE)]
    server_namespace: String,
    /// As for serve: ClusterQuotas refuse nothing in this namespace. With --live, the server's own list is used too
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = serve::namespace_name)]
    exempt_namespace: Vec<String>,
    /// How many pods each DaemonSet has
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// Treat warnings about the input as errors
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    cluster: cluster::Flags,
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let live = flags.live.then(cluster::runtime).transpose()?;
    let live = live
        .map(|runtime| runtime.block_on(flags.cluster.connect()).map(|connected| (runtime, connected)))
        .transpose()?;
    let namespace =
        flags.namespace.as_deref().or(live.as_ref().map(|(_, (_, namespace))| namespace.as_str())).unwrap_or("default");
    let format = flags.output;
    let mut options = Options::default();
    options.nodes = flags.nodes.map(Into::into);
    options.fail_on = flags.fail_on;
    options.exempt_namespaces = flags.exempt_namespace;
    options.exempt_namespaces.push(flags.server_namespace.clone());
    options.size_for = (format == Format::Quota).then_some(flags.level);

    let mut input = read(&[&flags.filename[..], &flags.paths].concat(), namespace)?;
    if flags.strict {
        input.be_strict();
    }
    let previous = (!flags.previous.is_empty()).then(|| read(&flags.previous, namespace)).transpose()?;
    // What is merely odd about the running release is no longer anyone's to mend.
    let broken = previous.iter().flat_map(Input::findings).filter(|finding| finding.severity() == Severity::Error);
    let findings: Vec<_> = input.findings().iter().chain(broken).collect();
    findings.iter().for_each(complain);
    if findings.iter().any(|finding| finding.severity() == Severity::Error) {
        if format == Format::Github {
            print(&findings.into_iter().map(annotation).collect::<String>())?;
        }
        return Ok(FAILED.into());
    }

    let baseline = match (previous, &live) {
        (Some(previous), _) => Baseline::Previous(previous),
        (None, Some((runtime, (api, _)))) => {
            let mut snapshot = runtime.block_on(kquota_inspect::read_cluster(api, &input))?;
            runtime.block_on(kquota_inspect::note_staleness(api, &flags.server_namespace, &mut snapshot));
            Baseline::Live(snapshot)
        }
        (None, None) => Baseline::Empty,
    };
    let report = check(&input, &baseline, &options);
    if format == Format::Quota {
        report.findings().iter().filter(|finding| !finding.is_about_input()).for_each(complain);
    }
    print(&report.render(format))?;
    let code = if report.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    // The process is about to end, and freeing a large input piece by piece would only delay that.
    std::mem::forget((input, baseline, report));
    Ok(code)
}

fn read(paths: &[PathBuf], namespace: &str) -> anyhow::Result<Input> {
    let bar = ProgressBar::hidden().with_style(ProgressStyle::with_template("reading {bar:30} {bytes}/{total_bytes}")?);
    let shown = Once::new();
    let input = Input::read(paths, namespace, &|done, total| {
        bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        if bar.elapsed() > PATIENCE {
            shown.call_once(|| bar.set_draw_target(ProgressDrawTarget::stderr()));
        }
    });
    bar.finish_and_clear();
    Ok(input)
}
