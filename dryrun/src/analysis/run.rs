//! All that the analysis has to go on.

use std::collections::BTreeSet;

use crate::model::{Environment, Installation, QuotaId, Quotas, Release};
use crate::{Baseline, FailOn, Input, Options, Severity};

pub(crate) struct Run<'a> {
    pub input: &'a Input,
    pub baseline: &'a Baseline,
    pub options: &'a Options,
    pub environment: &'a Environment<'a>,
    pub release: &'a Release<'a>,
    /// The release under its quotas.
    pub actual: Installation<'a>,
    /// The release under quotas that only count.
    pub unlimited: Installation<'a>,
    /// The quotas that are in the input, or cover any of it.
    pub relevant: BTreeSet<QuotaId>,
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
}
