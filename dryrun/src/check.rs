//! The dry run from end to end.

use crate::analysis::{Analysis, Run, proposed_quotas};
use crate::simulate::{Cluster, Environment, Expansion, Grants, Release};
use crate::{Baseline, Input, Options, Report};

/// Applies the input to a model of the cluster, its prerequisites first and the rest in order.
pub fn check(input: &Input, baseline: &Baseline, options: &Options) -> Report {
    let environment = Environment::new(input, baseline, options);
    let release = Release::expand(input, baseline, &environment);
    let proposed = match options.size_for {
        Some(_) => proposed_quotas(&release, &environment),
        None => Vec::new(),
    };

    // A quota is sized for what must fit once its grants have ended.
    let grants = match options.size_for {
        Some(_) => Grants::default(),
        None => Grants::new(input, baseline, &environment, options),
    };

    let mut cluster = Cluster::before(input, baseline, &environment, &grants, &proposed);
    cluster.prepare_for(&release);

    // Once to see what is refused, and once to see what the quotas would have to be.
    let copy = cluster.clone();
    let (actual, unlimited) = rayon::join(
        || cluster.install(&release),
        || copy.install_unlimited(&release),
    );

    let is_covered = |object: &Expansion| actual.cluster.quotas.covers(object.namespace());
    let has_checked_nothing =
        baseline.snapshot().is_none() && !release.objects.iter().any(is_covered);
    let run = Run {
        input,
        baseline,
        options,
        environment: &environment,
        grants: &grants,
        release: &release,
        relevant: actual.cluster.quotas.relevant_to(&release.objects),
        has_checked_nothing,
        actual,
        unlimited,
    };
    Report::new(Analysis::of(&run))
}
