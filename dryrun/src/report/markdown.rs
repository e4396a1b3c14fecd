//! For a pull request comment or a job summary.

use std::fmt::Write;

use super::figures::{Cell, Table, shown, title};
use super::last_line::{summary, verdict};
use super::{meters, printable};
use crate::analysis::Analysis;

/// Escapes every character that could start markup or HTML, or end a cell.
fn prose(text: &str) -> String {
    let mut safe = String::new();
    for character in printable(text).chars() {
        match character {
            '&' => safe.push_str("&amp;"),
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' | '!' => {
                safe.extend(['\\', character]);
            }
            _ => safe.push(character),
        }
    }
    safe
}

pub(super) fn render(report: &Analysis) -> String {
    let mut text = format!(
        "## kquota: {}\n\n{}.\n",
        verdict(report),
        prose(&summary(report))
    );
    for meter in &report.meters {
        let _ = writeln!(text, "\n### {}", prose(&meters::title(meter)));
        if !meter.charges.is_empty() {
            let _ = writeln!(text, "\n| {} |\n|---|--:|---|", meters::HEADER.join(" | "));
        }
        for row in meters::rows(meter) {
            let cells: Vec<_> = row.iter().map(|cell| prose(cell)).collect();
            let _ = writeln!(text, "| {} |", cells.join(" | "));
        }
    }
    for quota in shown(report) {
        let Table { header, rows } = Table::of(quota);
        let _ = writeln!(text, "\n### {}\n", prose(&title(quota)));
        let _ = writeln!(text, "| {} |", header.join(" | "));
        let _ = writeln!(text, "|---{}|", "|--:".repeat(header.len() - 1));
        for (name, cells) in rows {
            let cells: Vec<_> = cells.iter().map(cell).collect();
            let _ = writeln!(text, "| {} | {} |", prose(name.as_str()), cells.join(" | "));
        }
    }
    if !report.findings.is_empty() {
        text += "\n### Findings\n\n";
    }
    for finding in &report.findings {
        let place = finding
            .place
            .as_ref()
            .map(|place| format!(" {}", prose(&place.to_string())))
            .unwrap_or_default();
        let _ = writeln!(
            text,
            "- **{}**{place}: {}",
            finding.severity,
            prose(&finding.message)
        );
    }
    text
}

fn cell(cell: &Cell) -> String {
    match cell {
        Cell::Within(amount) => amount.clone(),
        Cell::AboveHard(amount) => format!("**{amount}**"),
        Cell::Absent => "-".into(),
    }
}
