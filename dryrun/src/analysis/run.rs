//! All that the analysis has to go on.

use std::collections::BTreeSet;

use crate::finding::Reason;
use crate::simulate::{Applied, Environment, Grants, Installation, QuotaId, Quotas, Release};
use crate::{Baseline, FailOn, Input, Options, Severity};

pub(crate) struct Run<'a> {
    pub input: &'a Input,
    pub baseline: &'a Baseline,
    pub options: &'a Options,
    pub environment: &'a Environment<'a>,
    pub grants: &'a Grants<'a>,
    pub release: &'a Release<'a>,
    /// The release under its quotas.
    pub actual: Installation<'a>,
    /// The release under quotas that only count.
    pub unlimited: Installation<'a>,
    /// The quotas that are in the input, or cover any of it.
    pub relevant: BTreeSet<QuotaId>,
    /// Whether no quota covers any object, and no cluster shows that this is right.
    pub has_checked_nothing: bool,
}

impl<'a> Run<'a> {
    /// With what is actually admitted.
    pub(crate) fn quotas(&self) -> &Quotas<'a> {
        &self.actual.cluster.quotas
    }

    /// Whether a person should hear of the quota. A live cluster has other teams' too.
    pub(crate) fn applies(&self, quota: QuotaId) -> bool {
        self.relevant.contains(&quota)
    }

    /// Whether objects may be in this namespace only because `-n` is missing or wrong. No quota
    /// covers it, and either `-n` was not given, or no quota covers anything else either.
    pub(crate) fn may_be_misplaced(&self, namespace: &str) -> bool {
        let is_doubtful = self.options.is_namespace_guessed || self.has_checked_nothing;
        is_doubtful && namespace == self.input.namespace && !self.quotas().covers(namespace)
    }

    /// What became of each object that the API server stores, or will once its hook runs.
    pub(crate) fn admitted(&self) -> impl Iterator<Item = &Applied<'a>> {
        let all = self.actual.applied.iter();
        all.filter(|applied| applied.rejection.is_none())
    }

    /// Of a finding that fails the run only if the user asked for one of `causes` to.
    pub(crate) fn severity(&self, causes: &[FailOn]) -> Severity {
        if causes
            .iter()
            .any(|cause| self.options.fail_on.contains(cause))
        {
            Severity::Error
        } else {
            Severity::Warning
        }
    }

    /// Of a finding about what a later pod, rollout or upgrade would meet. Whoever fails on a slow
    /// rollout also fails on anything worse.
    pub(crate) fn severity_of_forecast(&self, reason: Reason) -> Severity {
        match reason {
            Reason::RolloutSlow => self.severity(&[FailOn::Slow]),
            _ => self.severity(&[FailOn::Stuck, FailOn::Slow]),
        }
    }
}
