//! What the formats for people have in common: each quota's title and table.

use std::collections::BTreeSet;

use kquota_evaluators::{Enforcement, ResourceName, Unit};

use crate::Level;
use crate::analysis::{Analysis, QuotaResult};

/// The quotas that apply, each followed by those of its members that have a floor or a cap.
pub(super) fn shown(report: &Analysis) -> impl Iterator<Item = &QuotaResult> {
    let applying = report.quotas.iter().filter(|quota| quota.applies);
    applying.flat_map(|quota| {
        let members = quota.members.iter();
        let bounded = members.filter(|part| !part.hard.is_empty() || !part.floor.is_empty());
        [quota].into_iter().chain(bounded)
    })
}

pub(super) fn title(quota: &QuotaResult) -> String {
    let mut title = quota.subject();
    if quota.enforcement != Enforcement::Deny {
        title += &format!(" ({:?})", quota.enforcement);
    }
    if quota.estimated {
        title += ", with estimates";
    }
    if !quota.kept_for_floors.is_empty() {
        title += &format!(
            ", with {} kept for other members' floors",
            quota.kept_for_floors
        );
    }
    title
}

pub(super) struct Table<'a> {
    pub header: Vec<&'static str>,
    pub rows: Vec<(&'a ResourceName, Vec<Cell>)>,
}

/// An amount, in the unit of its row.
pub(super) enum Cell {
    Within(String),
    AboveHard(String),
    /// It is not counted, or has no such limit.
    Absent,
}

impl<'a> Table<'a> {
    pub(super) fn of(quota: &'a QuotaResult) -> Self {
        let mut columns = Vec::from_iter(quota.before.as_ref().map(|before| ("BEFORE", before)));
        columns.push(("USED", &quota.used));
        match quota.member {
            Some(_) => columns.extend([("FLOOR", &quota.floor), ("CAP", &quota.hard)]),
            None => columns.push(("HARD", &quota.hard)),
        }
        columns.extend([
            ("STEADY", quota.needed.at(Level::Steady)),
            ("ROLLOUT", quota.needed.at(Level::Rollout)),
            ("AUTOSCALED", quota.needed.at(Level::Autoscaled)),
            ("WORST", quota.needed.at(Level::Worst)),
        ]);
        let names = BTreeSet::from_iter(quota.hard.names().chain(quota.floor.names()));
        let rows = names.into_iter().map(|name| {
            let is_above = |amount| quota.hard.get(name).is_some_and(|hard| amount > hard);
            let leading = [&quota.hard, &quota.floor, quota.needed.at(Level::Worst)];
            let unit = Unit::of(name, leading.map(|amounts| amounts.amount(name)));
            let cells = columns.iter().map(|(_, amounts)| match amounts.get(name) {
                Some(amount) if is_above(amount) => Cell::AboveHard(unit.show(amount)),
                Some(amount) => Cell::Within(unit.show(amount)),
                None => Cell::Absent,
            });
            (name, cells.collect())
        });
        let titles = columns.iter().map(|(title, _)| *title);
        Self {
            header: ["RESOURCE"].into_iter().chain(titles).collect(),
            rows: rows.collect(),
        }
    }
}
