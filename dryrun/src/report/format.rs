//! The result of a check, and the ways to print it.

use serde::Serialize;

use super::{github, junit, markdown, terminal, text};
use crate::analysis::Analysis;
use crate::{Finding, to_yaml};

/// What a check found. Every output is a rendering of it, and `-o json` is the thing itself.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Report(Analysis);

/// A way to print a [`Report`]. A table has colour codes, which the caller strips where they are
/// not wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal.
    Table,
    /// The whole report, for a program.
    Json,
    /// For a pull request or a job summary.
    Markdown,
    /// For a CI system's test results.
    Junit,
    /// GitHub Actions annotations, at file and line.
    Github,
    /// Quotas sized for the input.
    Quota,
    /// The smallest QuotaGrants with which the input fits.
    Grant,
}

impl Report {
    pub(crate) fn new(analysis: Analysis) -> Self {
        Self(analysis)
    }

    /// Whether nothing was refused or left uncounted, and no cause of `--fail-on` was found.
    pub fn passed(&self) -> bool {
        self.0.passed
    }

    /// The most severe first.
    pub fn findings(&self) -> &[Finding] {
        &self.0.findings
    }

    /// The whole text of one output.
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Table => terminal::render(&self.0),
            Format::Json => text::json(self),
            Format::Markdown => markdown::render(&self.0),
            Format::Junit => junit::render(&self.0),
            Format::Github => github::render(&self.0),
            Format::Quota | Format::Grant => self
                .0
                .manifests
                .iter()
                .map(to_yaml)
                .collect::<Vec<_>>()
                .join("---\n"),
        }
    }
}
