//! The table of what one Meter charges, for a person.

use crate::analysis::MeterResult;

/// No more objects are shown. `-o json` has them all.
const MOST_ROWS: usize = 30;

pub(super) const HEADER: [&str; 3] = ["OBJECT", "CHARGE", "TERMS, FOR ONE OF EACH"];

pub(super) fn title(meter: &MeterResult) -> String {
    let MeterResult {
        name,
        total,
        charges,
        ..
    } = meter;
    if charges.is_empty() {
        return format!("Meter {name} charges nothing of the input");
    }
    format!("Meter {name} charges {total}")
}

pub(super) fn rows(meter: &MeterResult) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for charge in meter.charges.iter().take(MOST_ROWS) {
        let terms = if charge.must_specify.is_empty() {
            charge.terms.join(" + ")
        } else {
            format!("must specify {}", charge.must_specify.join(", "))
        };
        rows.push(vec![
            charge.id.to_string(),
            charge.amount.to_string(),
            terms,
        ]);
    }
    if let Some(more @ 1..) = meter.charges.len().checked_sub(MOST_ROWS) {
        rows.push(vec![
            format!("and {more} more"),
            String::new(),
            "see -o json".into(),
        ]);
    }
    rows
}
