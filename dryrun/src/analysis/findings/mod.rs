//! Turns what happened in the model cluster into a report that a person can act on.

mod gaps;
mod objects;
mod quotas;

use kquota_evaluators::{ResourceList, ResourceName};

use crate::analysis::needs::Needs;
use crate::analysis::sizing;
use crate::finding::Severity;
use crate::model::cluster::{Applied, Cluster};
use crate::model::plan::Plan;
use crate::model::policy::Policy;
use crate::options::{FailOn, Level};
use crate::report::Report;
use crate::{Baseline, Input, Options};

pub struct Run<'a> {
    pub input: &'a Input,
    pub baseline: &'a Baseline,
    pub options: &'a Options,
    pub policy: &'a Policy<'a>,
    pub plans: &'a [Plan<'a>],
    /// Manifests left out because a controller makes them from another.
    pub generated: usize,
    pub cluster: &'a Cluster<'a>,
    pub needs: Needs<'a>,
    pub before: Option<&'a [ResourceList]>,
}

impl Run<'_> {
    fn severity(&self, causes: &[FailOn]) -> Severity {
        if causes.iter().any(|cause| self.options.fail_on.contains(cause)) {
            Severity::Error
        } else {
            Severity::Warning
        }
    }
}

pub fn report(run: &Run, applied: Vec<Applied>) -> Report {
    let mut findings = run.input.findings.clone();
    let (mut objects, mut levels) = (objects::outcomes(run, applied, &mut findings), run.needs.levels());
    let refused = findings.iter().any(|finding| finding.severity == Severity::Error);

    let books = &run.cluster.books.books;
    let counted = |name: &ResourceName, _| name.counted_from().is_some_and(|kind| run.policy.serves(&kind));
    for needed in &mut levels {
        Level::ALL.into_iter().for_each(|level| needed.at_mut(level).retain(counted));
    }
    let sized = run.options.size_for.into_iter().flat_map(|level| {
        let specs = run.policy.quotas.values().map(|source| Some(source.spec)).chain(std::iter::repeat(None));
        books
            .iter()
            .zip(specs)
            .zip(&levels)
            .map(move |((book, spec), needed)| sizing::resized(book.quota, spec, needed.at(level)))
    });
    let defaults = run.options.size_for.map(|_| sizing::zero_defaults(run.plans, &run.cluster.books));
    let sized = sized.chain(defaults.into_iter().flatten()).collect();

    let quotas = quotas::reports(run, levels, refused, &mut findings);
    objects::rollouts(run, &mut objects, refused, &mut findings);
    gaps::list(run, &objects, &mut findings);
    findings.sort_by_key(|finding| finding.severity);
    Report {
        passed: findings.iter().all(|finding| finding.severity != Severity::Error),
        objects,
        quotas,
        findings,
        sized,
    }
}
