//! GitHub Actions workflow commands, which show as annotations at the file and line.

use super::last_line::{summary, verdict};
use super::printable;
use crate::analysis::Analysis;
use crate::finding::{Finding, Severity};

fn data(text: &str) -> String {
    printable(
        &text
            .replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A"),
    )
}

/// One finding as a workflow command.
pub fn annotation(finding: &Finding) -> String {
    let command = match finding.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "notice",
    };
    let place = finding.place.as_ref().map(|place| {
        // The lines of a template are not those of what it renders.
        let (file, line) = match &place.source {
            Some(source) => (source.as_str(), 1),
            None => (&*place.file, place.line),
        };
        let file = data(file.trim_start_matches("./"))
            .replace(':', "%3A")
            .replace(',', "%2C");
        format!("file={file},line={line},")
    });
    format!(
        "::{command} {}title=kquota {}::{}\n",
        place.unwrap_or_default(),
        finding.reason,
        data(&finding.message)
    )
}

/// The runner obeys its older form of command, `##[name]`, anywhere in a line.
fn last_line(report: &Analysis) -> String {
    printable(&summary(report)).replace("##[", "## [")
}

pub(super) fn render(report: &Analysis) -> String {
    report
        .findings
        .iter()
        .map(annotation)
        .chain([format!("{}: {}\n", verdict(report), last_line(report))])
        .collect()
}
