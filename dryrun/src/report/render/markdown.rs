//! For a pull request comment or a job summary.

use std::fmt::Write;

use super::printable;
use crate::report::Report;

/// Escapes every character that could start markup or HTML, or end a cell.
fn prose(text: &str) -> String {
    let mut safe = String::new();
    for character in printable(text).chars() {
        match character {
            '&' => safe.push_str("&amp;"),
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' | '!' => safe.extend(['\\', character]),
            _ => safe.push(character),
        }
    }
    safe
}

pub fn render(report: &Report) -> String {
    let mut text = format!("## kquota: {}\n\n{}.\n", report.verdict(), report.summary());
    for quota in &report.quotas {
        let (header, rows) = quota.cells();
        let _ = write!(
            text,
            "\n### {}\n\n| {} |\n|---{}|\n",
            prose(&quota.name.to_string()),
            header.join(" | "),
            "|--:".repeat(header.len() - 1)
        );
        for row in rows {
            let cell = |cell: &String| {
                cell.strip_suffix(" !").map_or_else(|| prose(cell), |over| format!("**{}**", prose(over)))
            };
            let _ = writeln!(text, "| {} |", row.iter().map(cell).collect::<Vec<_>>().join(" | "));
        }
    }
    if !report.findings.is_empty() {
        text += "\n### Findings\n\n";
    }
    for finding in &report.findings {
        let place = finding.place.as_ref().map(|place| format!(" {}", prose(&place.to_string()))).unwrap_or_default();
        let _ = writeln!(text, "- **{}**{place}: {}", finding.severity, prose(&finding.message));
    }
    text
}
