//! `kquota check`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Once;
use std::time::Duration;

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use k8s_openapi::jiff::Timestamp;
use kquota_client::ApiServer;
use kquota_dryrun::{
    AllowUncounted, Baseline, Deployer, FailOn, Finding, Format, Input, Level, Options,
    ReadOptions, Rules, Severity, Source, annotation, check,
};
use kquota_evaluators::KubernetesVersion;
use tokio::runtime::Runtime;

use crate::output::{FAILED, complain, print};
use crate::{cluster, memory, serve};

/// A run that is over by then shows no progress.
const PATIENCE: Duration = Duration::from_millis(500);

/// What `--allow-uncounted` alone stands for.
const ANY_KIND: &str = "*";

/// Say whether manifests fit their quotas, whether they will roll out, and what must be raised
#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if everything fits, 1 if something is refused or could not be counted, 2 on bad input or usage.

Examples:
  kquota check manifests/examples/*.yaml
  helm template ./chart | kquota check -n shop quota.yaml -
  kquota check --live -n shop release/ --fail-on stuck
  kquota check -k overlays/prod --rules operators.yaml --allow-uncounted=Kafka
  kquota check --previous v1/ v2/ quota.yaml
  kquota check release/ -o quota --level rollout > quota.yaml
  kquota check --live release/ -o grant --at 2027-11-26 --until 2027-11-30"
)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub(crate) struct Flags {
    /// Files, directories, or - for standard input
    #[arg(value_name = "PATH", required_unless_present_any = ["filename", "kustomize"])]
    paths: Vec<PathBuf>,
    /// A file or a directory, as for kubectl. These are applied before the PATH arguments
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// A kustomization, which is built with kustomize or kubectl; may be repeated
    #[arg(short, long, value_name = "DIR")]
    kustomize: Vec<PathBuf>,
    /// A file of rules for custom resources and injected sidecars; may be repeated
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,
    /// The tool whose hooks and order count [default: Argo CD, if any object has its hooks or waves]
    #[arg(long, value_name = "TOOL")]
    deployer: Option<Deployer>,
    /// The namespace of objects that name none [default: default; with --live, the context's]
    #[arg(short, long, value_parser = serve::namespace_name)]
    namespace: Option<String>,
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// What -o quota and -o grant make room for
    #[arg(long, default_value = "steady")]
    level: Level,
    /// Have -o quota give each ClusterQuota the surge with which its workloads can all roll out at once
    #[arg(long)]
    surge: bool,
    /// Count the grants that are in force at this time, such as 2027-11-26 or 2027-11-26T18:00:00+01:00.
    /// The grant of -o grant begins then [default: now]
    #[arg(long, value_name = "TIME", value_parser = time)]
    at: Option<Timestamp>,
    /// When the grant of -o grant ends [default: a week after it begins]
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// Fail the run for these findings too. By default they are warnings
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    fail_on: Vec<FailOn>,
    /// Pass although objects of these kinds could not be counted; with no kind, anything
    #[arg(long, value_name = "KIND", value_delimiter = ',', num_args = 0..=1, require_equals = true, default_missing_value = ANY_KIND)]
    allow_uncounted: Vec<String>,
    /// The manifests of the release that is running now, to check an upgrade; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "live")]
    previous: Vec<PathBuf>,
    /// Read quotas, defaults and present usage from the cluster. Nothing is written
    #[arg(long)]
    live: bool,
    /// Send each pod template to the cluster as a dry run, and charge what its webhooks make of it
    #[arg(long, requires = "live")]
    dry_run_pods: bool,
    /// The namespace that kquota runs in, which it exempts
    #[arg(long, value_name = "NAMESPACE", default_value = serve::NAMESPACE)]
    server_namespace: String,
    /// A namespace in which ClusterQuotas refuse nothing, as for serve. With --live, the server's own
    /// list is used too
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = serve::namespace_name)]
    exempt_namespace: Vec<String>,
    /// How many pods each DaemonSet has
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// The version whose charges and defaults apply [default: 1.34; with --live, the cluster's]
    #[arg(long, value_name = "V")]
    kubernetes_version: Option<KubernetesVersion>,
    /// Treat warnings about the input as errors
    #[arg(long)]
    strict: bool,
    /// Give up, with exit status 2, rather than take more memory than this
    #[arg(long, value_name = "MIB", default_value_t = 700)]
    max_memory: u32,
    #[command(flatten)]
    cluster: cluster::Flags,
}

/// The cluster of `--live`.
struct Cluster {
    runtime: Runtime,
    api: ApiServer,
    context_namespace: String,
}

impl Cluster {
    fn connect(flags: &cluster::Flags) -> anyhow::Result<Self> {
        let runtime = cluster::runtime()?;
        let (api, context_namespace) = runtime.block_on(flags.connect())?;
        Ok(Self {
            runtime,
            api,
            context_namespace,
        })
    }

    fn kubernetes_version(&self) -> anyhow::Result<KubernetesVersion> {
        let version = kquota_dryrun::live::kubernetes_version(&self.api);
        Ok(self.runtime.block_on(version)?)
    }

    /// What the cluster holds now, as far as it matters to `input`.
    fn baseline(&self, input: &mut Input, flags: &Flags) -> anyhow::Result<Baseline> {
        self.runtime.block_on(async {
            let mut snapshot = kquota_dryrun::live::read_cluster(&self.api, input).await?;
            let server = &flags.server_namespace;
            kquota_dryrun::live::note_staleness(&self.api, server, &mut snapshot).await;
            kquota_dryrun::live::note_rights(&self.api, server, input, &mut snapshot).await;
            if flags.dry_run_pods {
                kquota_dryrun::live::try_pods(&self.api, input, &mut snapshot).await;
            }
            Ok(Baseline::Live(snapshot.into()))
        })
    }
}

impl Flags {
    fn sources(&self) -> Vec<Source> {
        let mut sources = as_sources(&self.filename);
        sources.extend(as_sources(&self.paths));
        sources.extend(self.kustomize.iter().cloned().map(Source::Kustomization));
        sources
    }

    fn options(&self) -> anyhow::Result<Options> {
        let allow_uncounted = if self.allow_uncounted.iter().any(|kind| kind == ANY_KIND) {
            AllowUncounted::All
        } else {
            AllowUncounted::Kinds(self.allow_uncounted.clone())
        };
        let exempt = self.exempt_namespace.iter().chain([&self.server_namespace]);
        let options = Options {
            nodes: self.nodes.map(Into::into),
            fail_on: self.fail_on.clone(),
            allow_uncounted,
            is_namespace_guessed: self.namespace.is_none() && !self.live,
            exempt_namespaces: exempt.cloned().collect(),
            sizes_surge: self.surge,
            size_for: (self.output == Format::Quota).then_some(self.level),
            ask_for: (self.output == Format::Grant).then_some(self.level),
            until: self.until,
            now: Timestamp::now(),
            at: self.at,
        };
        let term = options.term();
        if options.ask_for.is_some() {
            ensure!(
                term.end > term.start.max(options.now),
                "the grant must end in the future, and after it begins; see --at and --until"
            );
        } else {
            ensure!(self.until.is_none(), "--until needs -o grant");
        }
        Ok(options)
    }
}

pub(crate) fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    memory::limit_to(flags.max_memory)?;
    let options = flags.options()?;
    let cluster = if flags.live {
        Some(Cluster::connect(&flags.cluster)?)
    } else {
        None
    };
    let namespace = match (&flags.namespace, &cluster) {
        (Some(namespace), _) => namespace,
        (None, Some(cluster)) => &cluster.context_namespace,
        (None, None) => "default",
    };

    let rules = match Rules::read(&as_sources(&flags.rules)) {
        Ok(rules) => rules,
        Err(errors) => return refuse(&Vec::from_iter(&errors), flags.output),
    };
    let version = match (flags.kubernetes_version, &cluster) {
        (Some(given), _) => Ok(given),
        (None, Some(cluster)) => cluster.kubernetes_version(),
        (None, None) => Ok(KubernetesVersion::default()),
    };
    let reading = ReadOptions {
        rules,
        keep_pods: flags.dry_run_pods,
        deployer: flags.deployer,
        // Bad input is reported even if the cluster cannot be reached.
        version: version.as_ref().copied().unwrap_or_default(),
    };
    let mut input = read(&flags.sources(), namespace, &reading)?;
    if flags.strict {
        input.be_strict();
    }
    let previous = if flags.previous.is_empty() {
        None
    } else {
        Some(read(&as_sources(&flags.previous), namespace, &reading)?)
    };

    // What is merely odd about the running release is no longer anyone's to mend.
    let previous_errors = previous
        .iter()
        .flat_map(Input::findings)
        .filter(|finding| is_error(finding));
    let findings: Vec<_> = input.findings().iter().chain(previous_errors).collect();
    if findings.iter().any(|finding| is_error(finding)) {
        return refuse(&findings, flags.output);
    }
    // The report has those that are about what the input would do.
    for finding in findings.iter().filter(|finding| finding.is_about_input()) {
        complain(finding);
    }

    version?;
    let baseline = match (previous, &cluster) {
        (Some(mut previous), _) => {
            input.share_meters_with(&mut previous);
            Baseline::Previous(previous)
        }
        (None, Some(cluster)) => cluster.baseline(&mut input, &flags)?,
        (None, None) => Baseline::Empty,
    };
    let report = check(&input, &baseline, &options);
    if matches!(flags.output, Format::Quota | Format::Grant) {
        // This output is a manifest, which has no place for findings.
        for finding in report
            .findings()
            .iter()
            .filter(|finding| !finding.is_about_input())
        {
            complain(finding);
        }
    }
    print(&report.render(flags.output))?;
    let code = if report.passed() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    };
    // The process is about to end, and freeing a large input piece by piece would only delay that.
    std::mem::forget((input, baseline, report));
    Ok(code)
}

/// Ends a run whose input cannot be checked.
fn refuse(findings: &[&Finding], output: Format) -> anyhow::Result<ExitCode> {
    for finding in findings {
        complain(finding);
    }
    if output == Format::Github {
        print(&String::from_iter(findings.iter().copied().map(annotation)))?;
    }
    Ok(FAILED.into())
}

/// A time with its offset, or a day, which begins at midnight UTC.
fn time(text: &str) -> Result<Timestamp, &'static str> {
    let parsed = text
        .parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse());
    parsed.or(Err("use a form like 2027-11-26, or 2027-11-26T18:00:00Z"))
}

fn as_sources(paths: &[PathBuf]) -> Vec<Source> {
    paths.iter().cloned().map(Source::Path).collect()
}

fn is_error(finding: &Finding) -> bool {
    finding.severity() == Severity::Error
}

fn read(sources: &[Source], namespace: &str, options: &ReadOptions) -> anyhow::Result<Input> {
    let bar = ProgressBar::hidden().with_style(ProgressStyle::with_template(
        "reading {bar:30} {bytes}/{total_bytes}",
    )?);
    let shown = Once::new();
    let input = Input::read(sources, namespace, options, &|done, total| {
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
