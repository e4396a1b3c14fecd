//! One small writer for each format. Names and messages are the user's text, and stay text in all of them.

mod github;
mod junit;
mod markdown;
mod terminal;

use std::fmt::Write;

pub use github::annotation;
pub use terminal::table;

use crate::finding::{Reason, Severity};
use crate::options::Level;
use crate::report::{QuotaReport, Report};
use crate::yaml::to_yaml;

/// A way to print a [`Report`]. A table has colour codes, which the caller strips where they are not wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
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
}

impl Report {
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Table => terminal::render(self),
            Format::Json => json(self),
            Format::Markdown => markdown::render(self),
            Format::Junit => junit::render(self),
            Format::Github => github::render(self),
            Format::Quota => self.sized.iter().map(to_yaml).collect::<Vec<_>>().join("---\n"),
        }
    }

    fn summary(&self) -> String {
        let refused = self.objects.iter().filter(|object| !object.allowed).count();
        let pods = self.objects.iter().filter_map(|object| object.pods);
        let (admitted, wanted) =
            pods.fold((0_u128, 0_u128), |(a, w), pods| (a + u128::from(pods.admitted), w + u128::from(pods.wanted)));
        let count =
            |what: &dyn Fn(&crate::Finding) -> bool| self.findings.iter().filter(|finding| what(finding)).count();
        let mut summary = format!("{} of {} objects", self.objects.len() - refused, self.objects.len());
        if wanted > 0 {
            let _ = write!(summary, " and {admitted} of {wanted} workload pods");
        }
        summary += " admitted";
        for (count, what) in [
            (count(&|f| f.severity == Severity::Warning), "warning"),
            (count(&|f| f.reason == Reason::Skipped), "skipped file"),
        ] {
            if count > 0 {
                let _ = write!(summary, ", {count} {what}{}", if count == 1 { "" } else { "s" });
            }
        }
        summary
    }

    fn verdict(&self) -> &'static str {
        if self.passed { "PASS" } else { "FAIL" }
    }
}

impl QuotaReport {
    /// The header and the rows of the quota's table.
    fn cells(&self) -> (Vec<&'static str>, Vec<Vec<String>>) {
        let before = self.before.iter().map(|before| ("BEFORE", before));
        let needed =
            ["STEADY", "ROLLOUT", "AUTOSCALED", "WORST"].into_iter().zip(Level::ALL.map(|level| self.needed.at(level)));
        let columns: Vec<_> = before.chain([("USED", &self.used), ("HARD", &self.hard)]).chain(needed).collect();
        let rows = self.hard.iter().map(|(name, hard)| {
            let cells = columns.iter().map(|(_, list)| match list.get(name) {
                Some(amount) if amount > hard => format!("{amount} !"),
                Some(amount) => amount.to_string(),
                None => "-".into(),
            });
            [name.to_string()].into_iter().chain(cells).collect()
        });
        (["RESOURCE"].into_iter().chain(columns.iter().map(|(title, _)| *title)).collect(), rows.collect())
    }
}

fn is_unsafe(character: char) -> bool {
    // The ranges reorder or break the text around them; the last two are not allowed in XML.
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` with every control character written as an escape, so that a terminal shows it and does not obey it.
pub fn printable(text: &str) -> String {
    escaped(text, |_| true)
}

fn escaped(text: &str, also: impl Fn(char) -> bool) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) && also(character) {
            let _ = write!(safe, "\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    safe
}

/// serde_json escapes only what JSON requires, which leaves DEL and the C1 controls.
fn json(report: &Report) -> String {
    escaped(&serde_json::to_string_pretty(report).unwrap_or_default(), |character| character != '\n') + "\n"
}
