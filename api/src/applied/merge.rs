//! What a tenant can learn of a ClusterQuota from the AppliedClusterQuotas of its namespaces.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::{Member, NAMESPACE_NAME_LABEL, RecordedGrant};
use kube::ResourceExt;

use crate::{AppliedClusterQuota, AppliedStatus, ClusterQuota, NamespaceUsage, Status};

/// A ClusterQuota, as far as some of its namespaces' views show it.
pub struct MergedViews {
    /// The most recent first.
    views: Vec<(AppliedClusterQuota, AppliedStatus)>,
}

impl MergedViews {
    /// One for each quota that these are views of.
    pub fn gather(views: impl IntoIterator<Item = AppliedClusterQuota>) -> Vec<Self> {
        let mut by_name = BTreeMap::<String, Vec<_>>::new();
        for mut view in views {
            let status = view.status.take().unwrap_or_default();
            let of_quota = by_name.entry(view.name_any()).or_default();
            of_quota.push((view, status));
        }
        let gathered = by_name.into_values().map(|mut views| {
            views.sort_by(|(_, a), (_, b)| b.update_time.cmp(&a.update_time));
            Self { views }
        });
        gathered.collect()
    }

    /// The namespaces whose views these are.
    pub fn namespaces(&self) -> Vec<String> {
        let views = self.views.iter();
        views.filter_map(|(view, _)| view.namespace()).collect()
    }

    /// When the oldest of the views was written.
    pub fn updated(&self) -> Option<Timestamp> {
        let (_, oldest) = self.views.last()?;
        Some(oldest.update_time.as_ref()?.0)
    }

    /// Why the figures may be out of date, if they may.
    pub fn staleness(&self, now: Timestamp) -> Option<String> {
        let is_stale =
            |status: &AppliedStatus| status.stale_time.as_ref().is_none_or(|at| now > at.0);
        let (view, _) = self.views.iter().find(|(_, status)| is_stale(status))?;
        Some(format!(
            "kquota may not be running, so the usage of ClusterQuotas may be out of date: \
             AppliedClusterQuota {} is overdue for an update",
            view.name_any()
        ))
    }

    /// A ClusterQuota that selects only these namespaces, and gives the real one's verdicts there.
    pub fn to_cluster_quota(&self) -> Option<ClusterQuota> {
        let (latest, _) = self.views.first()?;
        let mut spec = latest.spec.0.clone();
        spec.namespace_selector = LabelSelector {
            match_expressions: Some(vec![LabelSelectorRequirement {
                key: NAMESPACE_NAME_LABEL.into(),
                operator: "In".into(),
                values: Some(self.namespaces()),
            }]),
            match_labels: None,
        };
        // Each view has only its own member's floor and cap.
        if let Some(merged) = &mut spec.shares {
            for shares in self
                .views
                .iter()
                .filter_map(|(view, _)| view.spec.0.shares.clone())
            {
                merged.members.extend(shares.members);
                merged.default = shares.default.or(merged.default.take());
            }
        }
        let mut quota = ClusterQuota::new(&latest.name_any(), spec);
        quota.metadata.uid = latest.uid();
        quota.status = Some(self.status());
        Some(quota)
    }

    fn status(&self) -> Status {
        let mut status = Status::default();
        let mut members = BTreeMap::new();
        // Oldest first, so that the latest figures stand.
        for (view, seen) in self.views.iter().rev() {
            let namespace = view.namespace().unwrap_or_default();
            status.hard = seen.hard.clone();
            status.granted = seen.granted.clone();
            for (name, used) in seen.used.iter() {
                status.used.set(name, used);
            }
            for meter in &seen.meters {
                status.meters.retain(|it| it.name != meter.name);
                status.meters.push(meter.clone());
            }
            status.kept = seen.kept.clone();
            status.surging.extend_from_slice(&seen.surging);
            status.waiting.extend_from_slice(&seen.waiting);
            status.watched_kinds = seen.watched_kinds.clone();
            status.node_pool = seen.node_pool.clone();
            status.conditions = seen.conditions.clone();
            status.idle_floors = seen.kept_for_others.clone();
            if let Some(member) = &seen.member {
                status.idle_floors.add(&member.floor.beyond(&member.used));
                members.insert(&member.name, member.clone());
            }
            if seen.exempt {
                status.exempt_namespaces.push(namespace.clone());
            }
            status.namespaces.push(NamespaceUsage {
                name: namespace,
                used: seen.used_here.clone(),
            });
        }
        status.members = members.into_values().collect();
        status.grants = self.grants();
        status
    }

    /// The grants as each member's latest view has them.
    fn grants(&self) -> Vec<RecordedGrant> {
        let mut members = BTreeSet::new();
        let mut grants = Vec::<RecordedGrant>::new();
        for (index, (_, seen)) in self.views.iter().enumerate() {
            let member = seen.member.as_ref().map(|member| member.name.as_str());
            if !members.insert(member) {
                continue;
            }
            for entry in &seen.grants {
                let is_own = entry.grant.member_name().map(Member::as_str) == member;
                if index == 0 || is_own {
                    // Another member's view has the same grant, without its names.
                    grants.retain(|it| (&it.uid, it.generation) != (&entry.uid, entry.generation));
                    grants.push(entry.clone());
                }
            }
        }
        grants
    }
}
