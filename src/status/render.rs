//! The status of quotas as a table or as JSON.

use std::fmt::Write;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kquota_api::{Holder, Ledger, MemberStatus, NamespaceUsage, Status, WorkloadAmount};
use kquota_dryrun::{printable, table};
use kquota_evaluators::{Enforcement, Quantity, QuotaName, RecordedGrant, ResourceList};
use serde::Serialize;

use super::pool::{self, PoolReport};
use super::valid::ValidQuota;
use super::{grants, members, rollouts};

/// How many namespaces and workloads are shown.
pub(super) const LARGEST: usize = 10;
const BAR: u64 = 20;

/// The quotas at one instant.
#[derive(PartialEq, Serialize)]
pub(super) struct Report {
    pub(super) quotas: Vec<QuotaReport>,
    pub(super) warnings: Vec<String>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct QuotaReport {
    #[serde(flatten)]
    name: QuotaName,
    enforcement: Enforcement,
    hard: ResourceList,
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    granted: ResourceList,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    grants: Vec<RecordedGrant>,
    used: ResourceList,
    /// `None` if the ledgers cannot be read.
    reserved: Option<ResourceList>,
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    surge: ResourceList,
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    kept: ResourceList,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    surging: Vec<WorkloadAmount>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    waiting: Vec<WorkloadAmount>,
    /// The workloads that hold reserved room for objects that have not appeared.
    overdue: Vec<HeldRoom>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace_count: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    member_count: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    members: Vec<MemberStatus>,
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    idle_floors: ResourceList,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_pool: Option<PoolReport>,
    /// When the AppliedClusterQuota was written, if all this is from one.
    #[serde(skip_serializing_if = "Option::is_none")]
    update_time: Option<String>,
    conditions: Vec<Condition>,
    /// Whether the status is of an earlier spec.
    outdated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespaces: Option<Vec<NamespaceUsage>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workloads: Option<Vec<WorkloadUsage>>,
    #[serde(skip)]
    pub is_in_table: bool,
}

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct WorkloadUsage {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    pub used: ResourceList,
}

#[derive(PartialEq, Serialize)]
struct HeldRoom {
    namespace: String,
    kind: String,
    name: String,
    reserved: ResourceList,
}

impl HeldRoom {
    fn of(holder: &Holder) -> Self {
        Self {
            namespace: holder.namespace.to_string(),
            kind: holder.workload.kind.to_string(),
            name: holder.workload.name.to_string(),
            reserved: holder.amount.clone(),
        }
    }
}

impl Report {
    /// What could not be read, or may be out of date.
    pub(super) fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// On one line, so that a watch gives one document a line.
    pub(super) fn to_json(&self) -> String {
        printable(&serde_json::to_string(self).unwrap_or_default()) + "\n"
    }

    /// The view as a person reads it in a terminal.
    pub(super) fn to_table(&self) -> String {
        let shown = self.quotas.iter().filter(|quota| quota.is_in_table);
        let tables: Vec<_> = shown.map(QuotaReport::to_table).collect();
        if !tables.is_empty() {
            return tables.join("\n");
        }
        let scope = if self.quotas.is_empty() {
            ""
        } else {
            " for this namespace"
        };
        let among = if self.warnings.is_empty() {
            ""
        } else {
            " among those that you may read"
        };
        format!("No quotas found{scope}{among}.\n")
    }
}

impl QuotaReport {
    pub(super) fn new(
        ValidQuota {
            quota,
            status,
            outdated,
            viewed_at,
            ..
        }: &ValidQuota,
        ledger: Option<&Ledger>,
    ) -> Self {
        let reserved = ledger.map(|spec| spec.reserved());
        let holders = ledger.map(Ledger::holders).unwrap_or_default();
        let mut report = Self {
            member_count: status.member_count,
            members: Vec::new(),
            idle_floors: status.idle_floors.clone(),
            node_pool: PoolReport::of(quota, status),
            update_time: viewed_at.map(|time| time.to_string()),
            name: quota.name().clone(),
            enforcement: quota.enforcement(),
            hard: quota.hard().clone(),
            granted: quota.granted(),
            grants: status.grants.clone(),
            used: status.used.clone(),
            reserved: reserved.map(|reserved| quota.hard().map(|name, _| reserved.amount(name))),
            surge: quota.surge().clone(),
            kept: status.kept.clone(),
            surging: status.surging.clone(),
            waiting: status.waiting.clone(),
            overdue: holders.iter().map(HeldRoom::of).collect(),
            namespace_count: status.namespace_count,
            conditions: status.conditions.clone(),
            outdated: *outdated,
            namespaces: None,
            workloads: None,
            is_in_table: true,
        };
        // A tenant's own part is what it came for.
        if viewed_at.is_some() {
            report.add_parts(status);
        }
        report
    }

    fn add_parts(&mut self, status: &Status) {
        self.members.clone_from(&status.members);
        self.namespaces = Some(status.namespaces.iter().take(LARGEST).cloned().collect());
    }

    pub(super) fn add_detail(&mut self, status: &Status, workloads: Vec<WorkloadUsage>) {
        self.add_parts(status);
        self.workloads = Some(workloads);
    }

    fn to_table(&self) -> String {
        let counted = |count: Option<u32>, noun: &str| match count {
            None => String::new(),
            Some(1) => format!(", 1 {noun}"),
            Some(count) => format!(", {count} {noun}s"),
        };
        let mut text = format!(
            "{} ({:?}{}{})\n",
            printable(&self.name.to_string()),
            self.enforcement,
            counted(self.namespace_count, "namespace"),
            counted(self.member_count, "member")
        );
        let unknown =
            |amount: Option<Quantity>| amount.map_or("?".into(), |amount| amount.to_string());
        let rows = self.hard.iter().map(|(name, hard)| {
            let used = self.used.get(name);
            let reserved = self.reserved.as_ref().map(|reserved| reserved.amount(name));
            let bar = used.map_or("not counted".into(), |used| {
                bar(used, reserved.unwrap_or_default(), hard)
            });
            let mut row = vec![name.to_string(), unknown(used)];
            if let Some(pool) = &self.node_pool {
                row.extend(pool.cells(name).map(unknown));
            }
            row.extend([unknown(reserved), hard.to_string(), bar]);
            row
        });
        if self.hard.is_empty() && self.member_count.is_some() {
            text += "  only its members are limited\n";
        } else {
            let mut header = vec!["RESOURCE", "USED"];
            if self.node_pool.is_some() {
                header.extend(pool::COLUMNS);
            }
            header.extend(["RESERVED", "HARD", "# USED, + RESERVED"]);
            text += &table(&header, &rows.collect::<Vec<_>>());
        }
        text += &self.remarks();
        text += &rollouts::remarks(&self.surge, &self.kept, &self.surging, &self.waiting);
        text += &members::to_table(&self.members, self.member_count);
        let namespaces = self
            .namespaces
            .iter()
            .flatten()
            .map(|namespace| (namespace.name.clone(), &namespace.used));
        let workloads = self
            .workloads
            .iter()
            .flatten()
            .map(|w| (format!("{} {}/{}", w.kind, w.namespace, w.name), &w.used));
        text + &self.ranking("NAMESPACE", namespaces) + &self.ranking("WORKLOAD", workloads)
    }

    /// The lines below the quota's own table.
    fn remarks(&self) -> String {
        let mut text = String::from_iter(self.node_pool.iter().map(PoolReport::remark));
        for line in grants::remarks(&self.grants) {
            let _ = writeln!(text, "  {}", printable(&line));
        }
        if !self.idle_floors.is_empty() {
            let line = format!("{} is kept for floors that are not used", self.idle_floors);
            let _ = writeln!(text, "  {}", printable(&line));
        }
        if let Some(time) = &self.update_time {
            let _ = writeln!(text, "  from its AppliedClusterQuota, written at {time}");
        }
        if self.outdated {
            text += "  its status is not yet of the present spec; if this lasts, kquota is not running\n";
        }
        let is_news = |condition: &&Condition| {
            matches!(
                (&*condition.type_, &*condition.status),
                ("Ready" | "FloorsKept", "False") | ("Exceeded", "True")
            )
        };
        for Condition {
            type_,
            status,
            reason,
            message,
            ..
        } in self.conditions.iter().filter(is_news)
        {
            let _ = writeln!(
                text,
                "  {}",
                printable(&format!("{type_}={status} ({reason}): {message}"))
            );
        }
        for HeldRoom {
            namespace,
            kind,
            name,
            reserved,
        } in &self.overdue
        {
            let line = format!(
                "{kind} {namespace}/{name} holds {reserved} for objects that were admitted and \
                 not stored"
            );
            let _ = writeln!(text, "  {}", printable(&line));
        }
        text
    }

    fn ranking<'a>(
        &self,
        title: &str,
        users: impl Iterator<Item = (String, &'a ResourceList)>,
    ) -> String {
        let header: Vec<_> = [title]
            .into_iter()
            .chain(self.used.names().map(|name| name.as_str()))
            .collect();
        let row = |(user, used): (String, &ResourceList)| {
            [user]
                .into_iter()
                .chain(self.used.names().map(|name| used.amount(name).to_string()))
                .collect()
        };
        let rows: Vec<_> = users.map(row).collect();
        if rows.is_empty() {
            String::new()
        } else {
            format!("\n{}", table(&header, &rows))
        }
    }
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
