//! Each quota as a person reads it in a terminal.

use kquota_dryrun::{printable, table};
use kquota_evaluators::{Quantity, ResourceList};

use super::pool::{self, PoolReport};
use super::report::{HeldRoom, QuotaReport, Report};
use super::{grants, members, rollouts};

const BAR: u64 = 20;

pub(super) fn render(report: &Report) -> String {
    Vec::from_iter(report.shown().map(of_quota)).join("\n")
}

fn of_quota(quota: &QuotaReport) -> String {
    let mut text = format!(
        "{} ({})\n",
        printable(&quota.name.to_string()),
        quota.summary()
    );
    if quota.hard.is_empty() && quota.member_count.is_some() {
        text += "  only its members are limited\n";
    } else {
        text += &limits(quota);
    }
    for line in remarks(quota) {
        text += &format!("  {}\n", printable(&line));
    }
    text += &members::of_quota(quota);

    let namespaces = quota.namespaces.iter().flatten();
    text += &ranking(
        quota,
        "NAMESPACE",
        namespaces.map(|it| (it.name.clone(), &it.used)),
    );
    let workloads = quota.workloads.iter().flatten();
    let workloads = workloads.map(|it| {
        (
            format!("{} {}/{}", it.kind, it.namespace, it.name),
            &it.used,
        )
    });
    text + &ranking(quota, "WORKLOAD", workloads)
}

fn limits(quota: &QuotaReport) -> String {
    let mut header = vec!["RESOURCE", "USED"];
    if quota.node_pool.is_some() {
        header.extend(pool::COLUMNS);
    }
    header.extend(["RESERVED", "HARD", "# USED, + RESERVED"]);

    let rows = quota.hard.iter().map(|(name, hard)| {
        let unit = quota.unit(name);
        let cell = |amount: Option<Quantity>| amount.map_or("?".into(), |amount| unit.show(amount));
        let used = quota.used.get(name);
        let reserved = quota
            .reserved
            .as_ref()
            .map(|reserved| reserved.amount(name));
        let bar = used.map_or("not counted".into(), |used| {
            bar(used, reserved.unwrap_or_default(), hard)
        });
        let mut row = vec![name.to_string(), cell(used)];
        if let Some(pool) = &quota.node_pool {
            row.extend(pool.cells(name).map(cell));
        }
        row.extend([cell(reserved), unit.show(hard), bar]);
        row
    });
    table(&header, &rows.collect::<Vec<_>>())
}

/// The lines below the quota's own table.
fn remarks(quota: &QuotaReport) -> Vec<String> {
    let mut lines = Vec::from_iter(quota.node_pool.iter().map(PoolReport::remark));
    lines.extend(quota.grants.iter().filter_map(grants::remark));
    if !quota.idle_floors.is_empty() {
        lines.push(format!(
            "{} is kept for floors that are not used",
            quota.show(&quota.idle_floors)
        ));
    }
    if let Some(time) = &quota.update_time {
        lines.push(format!("from its AppliedClusterQuota, written at {time}"));
    }
    lines.extend(quota.troubles());
    for HeldRoom {
        namespace,
        kind,
        name,
        reserved,
    } in &quota.overdue
    {
        lines.push(format!(
            "{kind} {namespace}/{name} holds {} for objects that were admitted and not stored",
            quota.show(reserved)
        ));
    }
    lines.extend(rollouts::remarks(quota));
    lines
}

fn ranking<'a>(
    quota: &QuotaReport,
    title: &str,
    users: impl Iterator<Item = (String, &'a ResourceList)>,
) -> String {
    let mut header = vec![title];
    header.extend(quota.used.names().map(|name| name.as_str()));
    let row = |(user, used): (String, &ResourceList)| {
        let amounts = quota
            .used
            .names()
            .map(|name| quota.unit(name).show(used.amount(name)));
        [user].into_iter().chain(amounts).collect()
    };
    let rows: Vec<_> = users.map(row).collect();
    if rows.is_empty() {
        return String::new();
    }
    format!("\n{}", table(&header, &rows))
}

fn bar(used: Quantity, reserved: Quantity, hard: Quantity) -> String {
    let cells = |amount: Quantity| {
        if amount.is_zero() {
            0
        } else {
            amount.times(BAR).holds(hard).clamp(1, BAR) as usize
        }
    };
    let full = cells(used);
    let held = cells(used + reserved);
    let percent = if hard.is_zero() {
        String::new()
    } else {
        format!(" {}%", used.times(100).holds(hard))
    };
    format!(
        "[{}{}{}]{percent}",
        "#".repeat(full),
        "+".repeat(held.saturating_sub(full)),
        ".".repeat(BAR as usize - held.max(full))
    )
}
