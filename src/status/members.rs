//! Members as a table: those of one quota, or with `--members` those of all.

use kquota_dryrun::{printable, table};
use kquota_evaluators::{Quantity, ResourceName};
use serde::Serialize;

use super::report::{QuotaReport, Report};
use super::teams::Team;

/// How many of a team's waiting workloads are named.
const NAMED: usize = 3;

/// A row for each resource of each member.
pub(super) fn of_quota(quota: &QuotaReport) -> String {
    let mut rows = Vec::new();
    for team in Team::all_of(quota) {
        let Some(member) = team.member else {
            continue;
        };
        for name in team.resources() {
            let Cells {
                floor,
                cap,
                used,
                available,
                ..
            } = Cells::of(&team, name);
            rows.push(vec![
                member.into(),
                name.to_string(),
                floor,
                cap,
                used,
                available,
            ]);
        }
    }
    if rows.is_empty() {
        return String::new();
    }
    let header = ["MEMBER", "RESOURCE", "FLOOR", "CAP", "USED", "AVAILABLE"];
    format!("\n{}{}", table(&header, &rows), unlisted(quota, ""))
}

/// Every team of every quota, fullest first. A team's rows stay together.
pub(super) fn of_all(report: &Report) -> String {
    let mut rows = Vec::new();
    for team in Team::fullest_first(report.shown()) {
        let mut waiting = waiting(&team);
        for name in team.resources() {
            let Cells {
                floor,
                cap,
                used,
                idle,
                available,
            } = Cells::of(&team, name);
            let full = team.percent(name).map_or("?".into(), |it| format!("{it}%"));
            let mut row = vec![
                team.quota.short_name(),
                team.member.unwrap_or("-").into(),
                name.to_string(),
            ];
            row.extend([
                floor,
                cap,
                used,
                idle,
                available,
                full,
                std::mem::take(&mut waiting),
            ]);
            rows.push(row);
        }
    }
    let header = [
        "QUOTA",
        "MEMBER",
        "RESOURCE",
        "FLOOR",
        "CAP",
        "USED",
        "IDLE",
        "AVAILABLE",
        "FULL",
        "WAITING",
    ];
    let mut text = table(&header, &rows);
    for quota in report.shown() {
        text += &unlisted(quota, &format!(" in {}", quota.name));
        for trouble in quota.troubles() {
            text += &format!("  {}\n", printable(&format!("{}: {trouble}", quota.name)));
        }
    }
    text
}

/// A team's figures for one resource. `-` is no such limit, and `?` is not counted.
#[derive(Serialize)]
pub(super) struct Cells {
    pub floor: String,
    pub cap: String,
    pub used: String,
    pub idle: String,
    pub available: String,
}

impl Cells {
    pub(super) fn of(team: &Team, name: &ResourceName) -> Self {
        let unit = team.quota.unit(name);
        let cell = |amount: Option<Quantity>, absent: &str| {
            amount.map_or(absent.into(), |it| unit.show(it))
        };
        Self {
            floor: cell(team.floor.get(name), "-"),
            cap: cell(team.cap.get(name), "-"),
            used: cell(team.used.get(name), "?"),
            idle: cell(team.idle(name), "-"),
            available: cell(team.available.get(name), "?"),
        }
    }
}

fn waiting(team: &Team) -> String {
    let named = team.waiting().take(NAMED);
    let mut names: Vec<_> = named
        .map(|it| format!("{} in {}", it.workload, it.namespace))
        .collect();
    let more = team.waiting().skip(NAMED).count();
    if more > 0 {
        names.push(format!("and {more} more"));
    }
    names.join(", ")
}

fn unlisted(quota: &QuotaReport, place: &str) -> String {
    match quota.unlisted_members {
        0 => String::new(),
        more => format!(
            "  and {more} more{}; see the AppliedClusterQuotas of their namespaces\n",
            printable(place)
        ),
    }
}
