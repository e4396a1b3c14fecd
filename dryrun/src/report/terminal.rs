//! For a person at a terminal.

use std::fmt::{self, Write};

use anstyle::{AnsiColor, Style};
use kquota_evaluators::ResourceName;

use super::figures::{Cell, Table, shown, title};
use super::last_line::{summary, verdict};
use super::{meters, printable};
use crate::analysis::Analysis;
use crate::finding::{Finding, Severity};

const BOLD: Style = Style::new().bold();

fn colour(colour: AnsiColor) -> Style {
    colour.on_default().bold()
}

/// Columns without rules, as kubectl prints them.
pub fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header);
    table.add_rows(
        rows.iter()
            .map(|row| row.iter().map(|cell| printable(cell))),
    );
    for column in table.column_iter_mut() {
        column.set_padding((2, 0));
    }
    table.trim_fmt() + "\n"
}

/// One line, with colour codes.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let style = colour(match self.severity {
            Severity::Error => AnsiColor::Red,
            Severity::Warning => AnsiColor::Yellow,
            Severity::Note => AnsiColor::Cyan,
        });
        let place = self
            .place
            .as_ref()
            .map(|place| format!("{place}: "))
            .unwrap_or_default();
        write!(
            f,
            "{style}{}:{style:#} {}{}",
            self.severity,
            printable(&place),
            printable(&self.message)
        )
    }
}

pub(super) fn render(report: &Analysis) -> String {
    let mut text = String::new();
    for meter in &report.meters {
        let _ = writeln!(text, "{BOLD}{}{BOLD:#}", printable(&meters::title(meter)));
        if !meter.charges.is_empty() {
            text += &table(&meters::HEADER, &meters::rows(meter));
        }
        text += "\n";
    }
    for quota in shown(report) {
        let Table { header, rows } = Table::of(quota);
        let rows: Vec<_> = rows.iter().map(|(name, cells)| row(name, cells)).collect();
        let _ = writeln!(
            text,
            "{BOLD}{}{BOLD:#}\n{}",
            printable(&title(quota)),
            table(&header, &rows)
        );
    }
    // What is wrong with the files themselves has gone to stderr.
    let findings: Vec<_> = report
        .findings
        .iter()
        .filter(|finding| !finding.is_about_input())
        .collect();
    for finding in &findings {
        let _ = writeln!(text, "{finding}");
    }
    let style = colour(if report.passed {
        AnsiColor::Green
    } else {
        AnsiColor::Red
    });
    let gap = if findings.is_empty() { "" } else { "\n" };
    let _ = writeln!(
        text,
        "{gap}{style}{}{style:#}: {}",
        verdict(report),
        printable(&summary(report))
    );
    text
}

fn row(name: &ResourceName, cells: &[Cell]) -> Vec<String> {
    let text = |cell: &Cell| match cell {
        Cell::Within(amount) => amount.clone(),
        Cell::AboveHard(amount) => format!("{amount} !"),
        Cell::Absent => "-".into(),
    };
    [name.to_string()]
        .into_iter()
        .chain(cells.iter().map(text))
        .collect()
}
