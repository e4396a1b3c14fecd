//! One quota's section of the page.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use kquota_api::WorkloadAmount;
use kquota_evaluators::{Enforcement, Member, RecordedGrant};
use serde::Serialize;

use super::chart::Chart;
use crate::status::grants::{self, Reasons};
use crate::status::pool::PoolReport;
use crate::status::report::QuotaReport;
use crate::status::teams::Team;

#[derive(Serialize)]
pub(super) struct Section {
    /// No ClusterQuota has a slash in its name, so this also tells the sections apart.
    name: String,
    kind: String,
    summary: String,
    is_enforced: bool,
    /// Of its fullest limit, or its fullest team.
    pub percent: Option<u64>,
    troubles: Vec<String>,
    remarks: Vec<String>,
    charts: Vec<Chart>,
    grants: Vec<GrantLine>,
    waiting: Vec<WorkloadLine>,
    surging: Vec<WorkloadLine>,
}

#[derive(Serialize)]
struct GrantLine {
    text: String,
    reason: Option<String>,
}

#[derive(Serialize)]
struct WorkloadLine {
    workload: String,
    namespace: String,
    member: Option<String>,
    amount: String,
    since: String,
}

impl Section {
    pub(super) fn of(quota: &QuotaReport, reasons: &Reasons) -> Self {
        let teams = Team::fullest_first([quota]);
        let mut names = BTreeSet::from_iter(quota.hard.names());
        names.extend(teams.iter().flat_map(Team::resources));
        let charts: Vec<_> = names
            .into_iter()
            .map(|name| Chart::of(quota, &teams, name))
            .collect();

        let mut remarks = Vec::from_iter(quota.node_pool.iter().map(PoolReport::remark));
        if let Some(time) = &quota.update_time {
            remarks.push(format!("as one namespace may see it, at {time}"));
        }
        let grant = |entry: &RecordedGrant| {
            let is_anothers = entry.grant.member_name() == Some(&Member::other());
            let reason = if is_anothers {
                None
            } else {
                reasons.get(&entry.uid)
            };
            Some(GrantLine {
                text: grants::remark(entry)?,
                reason: reason.cloned(),
            })
        };
        let of_teams = teams
            .iter()
            .filter_map(Team::fullest)
            .map(|(_, percent)| percent);
        let of_limits = charts.iter().filter_map(|chart| chart.percent);
        let lines =
            |all: &[WorkloadAmount]| all.iter().map(|it| WorkloadLine::of(quota, it)).collect();
        Self {
            name: quota.short_name(),
            kind: quota.name.kind.to_string(),
            summary: quota.summary(),
            is_enforced: quota.enforcement == Enforcement::Deny,
            percent: of_teams.chain(of_limits).max(),
            troubles: quota.troubles(),
            remarks,
            charts,
            grants: quota.grants.iter().filter_map(grant).collect(),
            waiting: lines(&quota.waiting),
            surging: lines(&quota.surging),
        }
    }
}

impl WorkloadLine {
    fn of(quota: &QuotaReport, entry: &WorkloadAmount) -> Self {
        Self {
            workload: entry.workload.clone(),
            namespace: entry.namespace.clone(),
            member: entry.member.clone(),
            amount: quota.show(&entry.amount).replace(',', ", "),
            since: minute(entry.since.0),
        }
    }
}

pub(super) fn minute(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}
