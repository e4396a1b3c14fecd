//! The top of the page: who is near a limit, what is idle, and who waits.

use std::cmp::Reverse;

use kquota_evaluators::{Quantity, ResourceName};
use serde::Serialize;

use crate::status::report::Report;
use crate::status::teams::{Team, percent};

/// How many teams each list has.
const LISTED: usize = 8;
/// From this percentage on, a team is listed as near its limit.
pub(super) const NEAR: u64 = 75;

#[derive(Serialize)]
pub(super) struct Overview {
    fullest: List,
    idle: List,
    waiting: List,
}

#[derive(Serialize)]
struct List {
    lines: Vec<Line>,
    /// How many lines are left out.
    more: usize,
}

#[derive(Serialize)]
struct Line {
    /// The id of the quota's section.
    section: String,
    quota: String,
    member: Option<String>,
    /// The figure that the list is about.
    figure: String,
    detail: String,
}

impl Overview {
    pub(super) fn of(report: &Report) -> Self {
        let teams = Team::fullest_first(report.shown());
        Self {
            fullest: List::of(near_their_limit(report, &teams)),
            idle: List::of(most_idle(&teams)),
            waiting: List::of(teams.iter().filter_map(waiting)),
        }
    }
}

impl List {
    fn of(mut all: impl Iterator<Item = Line>) -> Self {
        Self {
            lines: all.by_ref().take(LISTED).collect(),
            more: all.count(),
        }
    }
}

impl Line {
    fn new(team: &Team, figure: String, detail: String) -> Self {
        Self {
            section: team.quota.short_name(),
            quota: team.quota.name_with_mode(),
            member: team.member.map(Into::into),
            figure,
            detail,
        }
    }
}

/// A quota that many teams share can be nearly full while each could still double, so it is listed too.
fn near_their_limit(report: &Report, teams: &[Team]) -> impl Iterator<Item = Line> {
    let shared = report.shown().filter(|quota| !quota.members.is_empty());
    let wholes: Vec<_> = shared.map(Team::whole).collect();
    let near = |team: &Team| {
        let (name, percent) = team.fullest().filter(|(_, percent)| *percent >= NEAR)?;
        let detail = part_of(team, name, team.used.get(name)?, team.limit(name)?);
        Some((percent, Line::new(team, format!("{percent}%"), detail)))
    };
    largest_first(teams.iter().chain(&wholes).filter_map(near).collect())
}

fn largest_first(mut lines: Vec<(u64, Line)>) -> impl Iterator<Item = Line> {
    lines.sort_by_key(|(rank, _)| Reverse(*rank));
    lines.into_iter().map(|(_, line)| line)
}

/// The teams whose idle floors keep the largest part of their quota from others.
fn most_idle(teams: &[Team]) -> impl Iterator<Item = Line> {
    let largest = |team: &Team| {
        // In a quota that is over its limit, the rest of a floor may not be there.
        let free = |name| Some((name, team.idle(name)?.min(team.available.get(name)?)));
        let idle = team.floor.names().filter_map(free);
        let of_quota =
            |name, idle: Quantity| percent(idle.times(100), team.quota.hard.amount(name));
        let (name, idle) = idle
            .filter(|(_, idle)| idle.is_positive())
            .max_by_key(|(name, idle)| of_quota(name, *idle))?;
        let floor = team.floor.amount(name);
        let line = Line::new(
            team,
            format!("{}%", percent(idle, floor)),
            part_of(team, name, idle, floor),
        );
        Some((of_quota(name, idle), line))
    };
    largest_first(teams.iter().filter_map(largest).collect())
}

fn waiting(team: &Team) -> Option<Line> {
    let longest = team.waiting().next()?;
    let count = team.waiting().count();
    let others = if count > 1 { ", and others" } else { "" };
    Some(Line::new(
        team,
        count.to_string(),
        format!("{}{others}", longest.workload),
    ))
}

/// Such as `24.5Gi of 64Gi requests.memory`.
fn part_of(team: &Team, name: &ResourceName, part: Quantity, whole: Quantity) -> String {
    let unit = team.quota.unit(name);
    format!("{} of {} {name}", unit.show(part), unit.show(whole))
}
