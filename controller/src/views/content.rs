//! What a view says, and digests by which to tell whether it must be written again.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kquota_api::{
    AppliedClusterQuota, AppliedStatus, ClusterQuotaSpec, RecordedMeter, StoredQuota,
    WorkloadAmount,
};
use kquota_evaluators::{Member, QuotaKind, ResourceList, ResourceName};
use kube::Resource;
use serde_json::{Value, json};

use crate::cache::CoveredNamespace;
use crate::status::{LISTED_WORKLOADS, conditions, members};
use crate::{Cache, QuotaStatus, TrackedQuota};

/// How many resources the printer column names.
const IN_SUMMARY: usize = 4;

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) struct Digest(u64);

impl Digest {
    fn of(value: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }

    /// The digest of a view's spec and status, without its times.
    pub(super) fn of_content(object: &Value) -> Self {
        let fields = object["status"].as_object().into_iter().flatten();
        let mut status: Vec<_> = fields.filter(|(name, _)| !name.ends_with("Time")).collect();
        status.sort_by_key(|(name, _)| *name);
        Self::of((&object["spec"], status))
    }

    /// The digest of what only the namespace itself can change.
    pub(super) fn of_own(
        member: Option<&str>,
        used_here: &ResourceList,
        named: [&[WorkloadAmount]; 2],
    ) -> Self {
        let in_use = used_here.iter().filter(|(_, amount)| amount.is_positive());
        let named =
            named.map(|all| Vec::from_iter(all.iter().map(|it| (&it.workload, &it.amount))));
        Self::of((member, Vec::from_iter(in_use), named))
    }
}

/// The workloads of one namespace that a view names. A tenant is told of no other's.
#[derive(Default)]
struct NamedWorkloads {
    surging: Vec<WorkloadAmount>,
    waiting: Vec<WorkloadAmount>,
}

/// One ClusterQuota, as its views are made from it.
pub(super) struct Source<'a> {
    object: &'a StoredQuota,
    tracked: &'a TrackedQuota,
    /// The report says which resources are counted, and has the conditions.
    report: &'a QuotaStatus,
    /// The digest of the figures that are the same for every namespace.
    totals: Digest,
    /// The workloads that the report names, by namespace.
    workloads: HashMap<&'a str, NamedWorkloads>,
    /// The spec is decoded only when a view must be written.
    written_spec: OnceCell<Option<ClusterQuotaSpec>>,
}

impl<'a> Source<'a> {
    /// `None` while the status is of another spec.
    pub(super) fn new(
        object: &'a StoredQuota,
        tracked: &'a TrackedQuota,
        report: &'a QuotaStatus,
    ) -> Option<Self> {
        let status = &report.status;
        let conditions = status.conditions.iter();
        let conditions = conditions.map(|it| (&it.status, &it.message, it.last_transition_time.0));
        let totals = Digest::of((
            &object.uid,
            (
                object.generation,
                object.status.grants_revision,
                object.status.meters_revision,
            ),
            Vec::from_iter(object.status.meters.iter().map(|it| it.was_counted)),
            Vec::from_iter(status.used.names()),
            Vec::from_iter(conditions),
            tracked.used(),
            tracked.members().idle_floors(),
            &status.node_pool,
            &status.kept,
            tracked.occupancy().with_kept().members.idle_floors(),
            tracked.occupancy().floor_allowance(tracked.quota()),
        ));
        let mut workloads = HashMap::<_, NamedWorkloads>::new();
        for entry in &status.surging {
            let named = workloads.entry(entry.namespace.as_str()).or_default();
            named.surging.push(entry.clone());
        }
        for entry in &report.waiting {
            let named = workloads.entry(entry.namespace.as_str()).or_default();
            if named.waiting.len() < LISTED_WORKLOADS {
                named.waiting.push(entry.clone());
            }
        }
        (status.observed_generation == object.generation).then_some(Self {
            object,
            tracked,
            report,
            totals,
            workloads,
            written_spec: OnceCell::new(),
        })
    }

    /// As [`Digest::of_own`].
    pub(super) fn own(&self, namespace: &str, covered: &CoveredNamespace) -> Digest {
        let has_shares = self.tracked.quota().shares().is_some();
        Digest::of_own(
            has_shares.then_some(covered.member.as_str()),
            &covered.usage.used,
            self.named(namespace),
        )
    }

    /// The digest of all that a view is made from, which is cheaper to work out than the view.
    pub(super) fn inputs(&self, namespace: &str, covered: &CoveredNamespace) -> Digest {
        let of_member = self.tracked.members().of(&covered.member);
        let kept = self.tracked.occupancy().kept_for(&covered.member);
        Digest::of((self.totals, self.own(namespace, covered), of_member, kept))
    }

    /// The namespace's workloads that are surging, and those that wait.
    fn named(&self, namespace: &str) -> [&[WorkloadAmount]; 2] {
        let named = self.workloads.get(namespace);
        named.map_or([&[], &[]], |it| [&it.surging, &it.waiting])
    }

    /// The object to store. It is stale once it has not been written for `life`.
    pub(super) fn view(
        &self,
        cache: &Cache,
        namespace: &str,
        covered: &CoveredNamespace,
        now: Timestamp,
        life: SignedDuration,
    ) -> Value {
        let mut status = self.figures(covered);
        [status.surging, status.waiting] = self.named(namespace).map(<[_]>::to_vec);
        status.exempt = cache.is_exempt(namespace);
        status.update_time = Some(Time(now));
        status.stale_time = now.checked_add(life).ok().map(Time);

        let name = &self.object.name.name;
        // The garbage collector then removes it with the quota, even if kquota has gone first.
        let owner = json!({
            "apiVersion": QuotaKind::ClusterQuota.api_version(),
            "kind": QuotaKind::ClusterQuota,
            "name": name,
            "uid": self.object.uid,
        });
        let written = self
            .written_spec
            .get_or_init(|| self.object.cluster_quota_spec().ok());
        json!({
            "apiVersion": AppliedClusterQuota::api_version(&()),
            "kind": AppliedClusterQuota::kind(&()),
            "metadata": {"namespace": namespace, "name": name, "ownerReferences": [owner]},
            "spec": written.as_ref().map(|spec| spec.for_namespace(namespace, &covered.member)),
            "status": status,
        })
    }

    /// A Meter that is only in another member's cap is none of this one's business.
    fn meters_of(&self, member: &Member) -> Vec<RecordedMeter> {
        let quota = self.tracked.quota();
        let names = quota.hard().names().chain(quota.cap_of(member).names());
        let names: Vec<_> = names.filter_map(ResourceName::meter).collect();
        let record = self.object.status.meters.iter();
        let limited = record.filter(|it| names.contains(&it.name.as_str()));
        limited.cloned().collect()
    }

    fn figures(&self, CoveredNamespace { member, usage, .. }: &CoveredNamespace) -> AppliedStatus {
        let tracked = self.tracked;
        let counted = &self.report.status.used;
        let available = members::available(tracked, member, counted);
        let grants = self.object.status.grants.iter();
        let mut status = AppliedStatus {
            hard: tracked.quota().hard().clone(),
            granted: tracked.quota().granted(),
            grants: Vec::from_iter(grants.filter_map(|entry| entry.for_member(member))),
            meters: self.meters_of(member),
            watched_kinds: self.report.status.watched_kinds.clone(),
            used: available.map(|name, _| tracked.used().amount(name)),
            used_here: available.map(|name, _| usage.used.amount(name)),
            available,
            kept: self.report.status.kept.clone(),
            node_pool: self.report.status.node_pool.clone(),
            ..AppliedStatus::default()
        };
        // A cap that is only another member's is none of this one's business.
        status
            .kept
            .retain(|name, _| status.used.get(name).is_some());
        if let Some(pool) = &mut status.node_pool {
            for part in [&mut pool.bound, &mut pool.may_land] {
                part.retain(|name, _| status.used.get(name).is_some());
            }
        }
        status.summary = summary(&status.available);
        status.conditions = conditions::for_member(self.report, tracked, member);
        if let Some(shares) = tracked.quota().shares() {
            status.member = Some(members::status_of(tracked, shares, member, counted));
            status.kept_for_others = tracked.idle_floors_of_others(member);
            status
                .kept_for_others
                .retain(|name, _| counted.get(name).is_some());
        }
        status
    }
}

fn summary(available: &ResourceList) -> String {
    let mut parts: Vec<_> = available
        .iter()
        .map(|(name, left)| format!("{name}={left}"))
        .collect();
    if parts.len() > IN_SUMMARY {
        parts.truncate(IN_SUMMARY);
        parts.push("...".into());
    }
    parts.join(",")
}
