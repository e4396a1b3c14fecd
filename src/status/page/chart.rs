//! One resource of a quota: a bar that is divided by team, and a row for each team.

use kquota_evaluators::{Quantity, ResourceList, ResourceName};
use serde::Serialize;

use crate::status::members::Cells;
use crate::status::report::QuotaReport;
use crate::status::teams::{Team, percent};

/// A team has its letter in the bar and in its row, so neither rests on colour. The teams that get
/// no letter are summed.
const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWX";

/// As many as the style sheet has.
const COLOURS: usize = 6;

#[derive(Serialize)]
pub(super) struct Chart {
    resource: String,
    /// `None` if it is not counted.
    used: Option<String>,
    /// `None` if only members are limited.
    hard: Option<Span>,
    pub percent: Option<u64>,
    /// The end of `hard` that grants add.
    granted: Option<Span>,
    surge: Option<Span>,
    kept: Option<Span>,
    /// What the rows are: teams, or without shares namespaces.
    has_teams: bool,
    rows: Vec<Row>,
}

/// An amount, and its place in a bar as CSS lengths.
#[derive(Serialize)]
struct Span {
    amount: String,
    start: String,
    width: String,
}

#[derive(Serialize)]
struct Row {
    /// `None` for the sum of the others.
    letter: Option<char>,
    colour: Option<usize>,
    name: String,
    /// In the quota's bar.
    used: Option<Span>,
    idle: Option<Span>,
    /// In the row's own bar.
    own: OwnBar,
    cells: Option<Cells>,
    percent: Option<u64>,
}

#[derive(Serialize)]
struct OwnBar {
    used: String,
    floor: Option<String>,
    cap: Option<String>,
}

/// What a row is made from.
struct Part<'a> {
    /// Its place among the quota's teams. `None` for the sum of the others.
    place: Option<usize>,
    name: &'a str,
    used: Quantity,
    idle: Quantity,
    team: Option<&'a Team<'a>>,
}

impl Chart {
    /// `teams` are the quota's, in the same order for each of its resources.
    pub(super) fn of(quota: &QuotaReport, teams: &[Team], name: &ResourceName) -> Self {
        let unit = quota.unit(name);
        let parts = parts(quota, teams, name);
        let used = quota.used.get(name);
        let hard = quota.hard.get(name);
        let [granted, surge, kept] =
            [&quota.granted, &quota.surge, &quota.kept].map(|it| it.amount(name));

        let taken = parts.iter().fold(kept, |sum, it| sum + it.used + it.idle);
        let length = taken.max(hard.unwrap_or_default() + surge);
        let span = |start: Quantity, amount: Quantity| Span {
            amount: unit.show(amount),
            start: css_length(start, length),
            width: css_length(amount, length),
        };
        let if_any = |start, amount: Quantity| amount.is_positive().then(|| span(start, amount));

        let mut end = Quantity::ZERO;
        let mut rows = Vec::new();
        for part in &parts {
            let own_length = part.bar_length(name, hard);
            let mark = |amounts: &ResourceList| Some(css_length(amounts.get(name)?, own_length));
            rows.push(Row {
                letter: part.place.and_then(|place| LETTERS.chars().nth(place)),
                colour: part.place.map(|place| place % COLOURS),
                name: part.name.into(),
                used: used.map(|_| span(end, part.used)),
                idle: if_any(end + part.used, part.idle),
                own: OwnBar {
                    used: css_length(part.used, own_length),
                    floor: part.team.and_then(|team| mark(team.floor)),
                    cap: part.team.and_then(|team| mark(team.cap)),
                },
                cells: part.team.map(|team| Cells::of(team, name)),
                percent: part.team.and_then(|team| team.percent(name)),
            });
            end = end + part.used + part.idle;
        }
        Self {
            resource: name.to_string(),
            used: used.map(|used| unit.show(used)),
            hard: hard.map(|hard| span(Quantity::ZERO, hard)),
            percent: used.zip(hard).map(|(used, hard)| percent(used, hard)),
            granted: hard.and_then(|hard| if_any(hard - granted, granted)),
            surge: hard.and_then(|hard| if_any(hard, surge)),
            kept: if_any(end, kept),
            has_teams: teams.iter().any(|team| team.member.is_some()),
            rows,
        }
    }
}

impl Part<'_> {
    /// How long its own bar is: as its limit, or longer if its usage, floor or cap is beyond that.
    fn bar_length(&self, name: &ResourceName, hard: Option<Quantity>) -> Quantity {
        let marks = match self.team {
            Some(team) => vec![team.limit(name), team.floor.get(name), team.cap.get(name)],
            None => vec![hard],
        };
        marks.into_iter().flatten().fold(self.used, Quantity::max)
    }
}

/// The members, or else the namespaces, and then whatever else the quota's totals have.
fn parts<'a>(quota: &'a QuotaReport, teams: &'a [Team], name: &ResourceName) -> Vec<Part<'a>> {
    let plain = |name, used| Part {
        place: None,
        name,
        used,
        idle: Quantity::ZERO,
        team: None,
    };
    let members = teams.iter().filter_map(|team| {
        Some(Part {
            idle: team.idle(name).unwrap_or_default(),
            team: Some(team),
            ..plain(team.member?, team.used.amount(name))
        })
    });
    let mut parts: Vec<_> = members.take(LETTERS.len()).collect();
    if parts.is_empty() {
        parts = match &quota.name.namespace {
            Some(namespace) => vec![plain(namespace, quota.used.amount(name))],
            None => {
                let namespaces = quota.namespaces.iter().flatten();
                namespaces
                    .map(|it| plain(&it.name, it.used.amount(name)))
                    .collect()
            }
        };
    }

    let mut others = plain("all others", quota.used.amount(name));
    others.idle = quota.idle_floors.amount(name);
    for (place, part) in parts.iter_mut().enumerate() {
        part.place = Some(place);
        others.used = (others.used - part.used).max(Quantity::ZERO);
        others.idle = (others.idle - part.idle).max(Quantity::ZERO);
    }
    // A team that has no limit on this resource has no figure for it either.
    parts.retain(|part| part.team.is_none_or(|team| team.resources().contains(name)));
    if others.used.is_positive() || others.idle.is_positive() {
        parts.push(others);
    }
    parts
}

/// The part that `amount` is of `length`, as a percentage with two decimals.
fn css_length(amount: Quantity, length: Quantity) -> String {
    let hundredths = percent(amount.times(100), length).min(100 * 100);
    format!("{}.{:02}%", hundredths / 100, hundredths % 100)
}
