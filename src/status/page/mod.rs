//! `kquota status -o html`: one page that has no script, and loads nothing.

mod chart;
mod overview;
mod quota;

use k8s_openapi::jiff::Timestamp;
use kquota_dryrun::printable;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value, escape_formatter};
use serde::Serialize;

use super::grants::Reasons;
use super::report::Report;
use overview::Overview;
use quota::Section;

#[derive(Serialize)]
struct Page<'a> {
    time: String,
    warnings: &'a [String],
    /// The percentage from which a team is near its limit.
    near: u64,
    overview: Overview,
    /// The fullest first.
    quotas: Vec<Section>,
}

pub(super) fn render(report: &Report, reasons: &Reasons, now: Timestamp) -> anyhow::Result<String> {
    let mut quotas: Vec<_> = report
        .shown()
        .map(|quota| Section::of(quota, reasons))
        .collect();
    quotas.sort_by_key(|quota| std::cmp::Reverse(quota.percent));
    let page = Page {
        time: quota::minute(now),
        warnings: report.warnings(),
        near: overview::NEAR,
        overview: Overview::of(report),
        quotas,
    };

    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.add_global(
        "style",
        Value::from_safe_string(include_str!("style.css").into()),
    );
    // Escaping keeps a name from being markup. It must not reorder the text around it either.
    templates.set_formatter(|out, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => escape_formatter(out, state, &printable(text).into()),
        _ => escape_formatter(out, state, value),
    });
    // The name's extension is what turns escaping on.
    Ok(templates.render_named_str("page.html", include_str!("page.html"), Serde(&page))? + "\n")
}
