//! Members as a table: those of one quota, or with `--members` those of all.

use kquota_api::WorkloadAmount;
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
                team.quota.name_with_mode(),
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
                waiting(&team, name),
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
            available: team
                .available
                .get(name)
                .map_or("?".into(), |it| unit.show_at_least(it)),
        }
    }
}

/// The workloads that lack this resource. One that seems to lack none stands beside the fullest.
fn waiting(team: &Team, name: &ResourceName) -> String {
    let is_fullest = team.fullest().is_some_and(|(fullest, _)| fullest == name);
    let lacks_it = |workload: &&WorkloadAmount| {
        let lacking = workload.amount.beyond(&team.available);
        lacking.get(name).is_some() || (lacking.is_empty() && is_fullest)
    };
    let mut workloads = team.waiting().filter(lacks_it);
    let named = workloads.by_ref().take(NAMED);
    let mut names: Vec<_> = named
        .map(|it| format!("{} in {}", it.workload, it.namespace))
        .collect();
    let more = workloads.count();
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
