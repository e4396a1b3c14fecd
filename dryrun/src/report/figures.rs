//! What the formats for people have in common: each quota's title and table.

use kquota_evaluators::{Enforcement, Quantity, ResourceName};

use crate::Level;
use crate::analysis::QuotaResult;

pub(super) fn title(quota: &QuotaResult) -> String {
    let mut title = quota.id.to_string();
    if quota.enforcement != Enforcement::Deny {
        title += &format!(" ({:?})", quota.enforcement);
    }
    if quota.estimated {
        title += ", with estimates";
    }
    title
}

pub(super) struct Table<'a> {
    pub header: Vec<&'static str>,
    pub rows: Vec<(&'a ResourceName, Vec<Cell>)>,
}

pub(super) enum Cell {
    Within(Quantity),
    AboveHard(Quantity),
    NotCounted,
}

impl<'a> Table<'a> {
    pub(super) fn of(quota: &'a QuotaResult) -> Self {
        let mut columns = Vec::from_iter(quota.before.as_ref().map(|before| ("BEFORE", before)));
        columns.extend([
            ("USED", &quota.used),
            ("HARD", &quota.hard),
            ("STEADY", quota.needed.at(Level::Steady)),
            ("ROLLOUT", quota.needed.at(Level::Rollout)),
            ("AUTOSCALED", quota.needed.at(Level::Autoscaled)),
            ("WORST", quota.needed.at(Level::Worst)),
        ]);
        let rows = quota.hard.iter().map(|(name, hard)| {
            let cells = columns.iter().map(|(_, amounts)| match amounts.get(name) {
                Some(amount) if amount > hard => Cell::AboveHard(amount),
                Some(amount) => Cell::Within(amount),
                None => Cell::NotCounted,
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
