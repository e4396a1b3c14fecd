//! The status of quotas, which every output is a rendering of. Its fields are those of `-o json`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kquota_api::{Holder, Ledger, MemberStatus, NamespaceUsage, Status, WorkloadAmount};
use kquota_dryrun::printable;
use kquota_evaluators::{
    Enforcement, Member, QuotaName, RecordedGrant, ResourceList, ResourceName, Unit,
};
use serde::Serialize;

use super::pool::PoolReport;
use super::valid::ValidQuota;
use crate::output::counted;

/// How many namespaces and workloads are shown.
pub(super) const LARGEST: usize = 10;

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
    pub name: QuotaName,
    pub enforcement: Enforcement,
    pub hard: ResourceList,
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    pub granted: ResourceList,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<RecordedGrant>,
    pub used: ResourceList,
    /// `None` if the ledgers cannot be read.
    pub reserved: Option<ResourceList>,
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    pub surge: ResourceList,
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    pub kept: ResourceList,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub surging: Vec<WorkloadAmount>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<WorkloadAmount>,
    /// The workloads that hold reserved room for objects that have not appeared.
    pub overdue: Vec<HeldRoom>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_count: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member_count: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberStatus>,
    #[serde(skip_serializing_if = "ResourceList::is_empty")]
    pub idle_floors: ResourceList,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_pool: Option<PoolReport>,
    /// When the AppliedClusterQuota was written, if all this is from one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update_time: Option<String>,
    pub conditions: Vec<Condition>,
    /// Whether the status is of an earlier spec.
    pub outdated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<NamespaceUsage>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Vec<WorkloadUsage>>,
    #[serde(skip)]
    pub is_shown: bool,
    /// How many members its status has no room for.
    #[serde(skip)]
    pub unlisted_members: usize,
}

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct WorkloadUsage {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    pub used: ResourceList,
}

#[derive(PartialEq, Serialize)]
pub(super) struct HeldRoom {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    pub reserved: ResourceList,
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

    /// The quotas that people are shown. JSON has the others too.
    pub(super) fn shown(&self) -> impl Iterator<Item = &QuotaReport> {
        self.quotas.iter().filter(|quota| quota.is_shown)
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
            is_shown: true,
            unlisted_members: 0,
        };
        // A tenant's own part is what it came for.
        if viewed_at.is_some() {
            report.add_parts(status);
        }
        report
    }

    pub(super) fn add_parts(&mut self, status: &Status) {
        let count = status.member_count.unwrap_or(0) as usize;
        self.unlisted_members = count.saturating_sub(status.members.len());
        self.members.clone_from(&status.members);
        self.namespaces = Some(status.namespaces.iter().take(LARGEST).cloned().collect());
    }

    /// Leaves out the other members, with their workloads and what their grants say of them.
    pub(super) fn keep_member(&mut self, member: &str) {
        self.members.retain(|it| it.name == member);
        self.unlisted_members = 0;
        self.namespaces = None;
        // Nothing says which member these belong to.
        self.overdue.clear();
        let own = Member::from(member);
        self.grants = self
            .grants
            .iter()
            .filter_map(|it| it.for_member(&own))
            .collect();
        for workloads in [&mut self.surging, &mut self.waiting] {
            workloads.retain(|it| it.member.as_deref() == Some(member));
        }
    }

    /// The conditions that show a fault, in words.
    pub(super) fn troubles(&self) -> Vec<String> {
        let is_trouble = |condition: &&Condition| {
            matches!(
                (&*condition.type_, &*condition.status),
                ("Ready" | "FloorsKept", "False") | ("Exceeded", "True")
            )
        };
        let line =
            |it: &Condition| format!("{}={} ({}): {}", it.type_, it.status, it.reason, it.message);
        let mut lines = Vec::new();
        if self.outdated {
            lines.push(
                "its status is not yet of the present spec; if this lasts, kquota is not running"
                    .into(),
            );
        }
        lines.extend(self.conditions.iter().filter(is_trouble).map(line));
        lines
    }

    /// Its name, after its namespace if it is a ResourceQuota.
    pub(super) fn short_name(&self) -> String {
        match &self.name.namespace {
            Some(namespace) => format!("{namespace}/{}", self.name.name),
            None => self.name.name.to_string(),
        }
    }

    /// The same with its mode, if that is one in which a full quota refuses nothing.
    pub(super) fn name_with_mode(&self) -> String {
        match self.enforcement {
            Enforcement::Deny => self.short_name(),
            mode => format!("{} ({mode:?})", self.short_name()),
        }
    }

    /// Such as `Deny, 2 namespaces, 2 members`.
    pub(super) fn summary(&self) -> String {
        let counts = [
            (self.namespace_count, "namespace"),
            (self.member_count, "member"),
        ];
        let mut parts = vec![format!("{:?}", self.enforcement)];
        for (count, noun) in counts {
            parts.extend(count.map(|count| counted(count as usize, noun)));
        }
        parts.join(", ")
    }

    /// The unit in which people are shown every amount of a resource of this quota.
    pub(super) fn unit(&self, name: &ResourceName) -> Unit {
        let caps = self.members.iter().map(|member| &member.hard);
        let lists = [&self.hard].into_iter().chain(caps).chain([&self.used]);
        Unit::of(name, lists.map(|amounts| amounts.amount(name)))
    }

    /// The amounts in those units, such as `requests.cpu=1.5,requests.memory=0.5Gi`.
    pub(super) fn show(&self, amounts: &ResourceList) -> String {
        let entry = |(name, amount)| format!("{name}={}", self.unit(name).show(amount));
        Vec::from_iter(amounts.iter().map(entry)).join(",")
    }
}
