//! All that the analysis has to go on.

use std::collections::BTreeSet;

use crate::model::{Applied, Environment, Installation, QuotaId, Quotas, Release};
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

    /// Whether no quota covers this namespace, and objects may be in it only because neither they
    /// nor `-n` name one.
    pub(crate) fn may_be_misplaced(&self, namespace: &str) -> bool {
        let is_guess = self.options.is_namespace_guessed && namespace == self.input.namespace;
        is_guess && !self.quotas().covers(namespace)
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
}
