//! One quota of the model cluster, with its usage.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kquota_evaluators::{
    ChargeContext, Footprint, Headroom, Member, Quota, Replacement, ResourceList, ResourceName,
};

use super::WrittenQuota;

/// One of [`Quotas`](super::Quotas), and the same quota in any clone of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QuotaId(pub(super) usize);

/// A whole quota, or one member's part of one.
#[derive(Clone)]
pub(crate) struct QuotaUsage<'a> {
    pub id: QuotaId,
    pub quota: &'a Quota,
    /// `None` for one that is only proposed. That counts, and never refuses.
    pub written: Option<WrittenQuota<'a>>,
    /// Set for a part.
    pub member: Option<Member>,
    /// The quota that it is a part of, or itself.
    pub whole: QuotaId,
    pub(super) parts: BTreeMap<Member, QuotaId>,
    /// What the members that have no part leave unused of their floors.
    pub(super) idle_elsewhere: ResourceList,
    /// What the workload that is being applied may use of the grants that are draining.
    pub(super) draining: Replacement,
    pub context: Arc<ChargeContext>,
    pub used: ResourceList,
    /// What was used before the input.
    pub before: ResourceList,
    /// The most that the hooks before the ordinary objects took it to.
    pub early_peak: ResourceList,
    /// The most that anything later took it to on the way, which may be more than stays `used`.
    pub late_peak: ResourceList,
    /// Whether it counted anything of the input.
    pub applied: bool,
    /// The resources that some pod of the input left out, although this quota demands them.
    pub unspecified: BTreeSet<ResourceName>,
}

impl<'a> QuotaUsage<'a> {
    pub(super) fn new(
        id: QuotaId,
        quota: &'a Quota,
        written: Option<WrittenQuota<'a>>,
        context: Arc<ChargeContext>,
    ) -> Self {
        Self {
            id,
            quota,
            written,
            member: None,
            whole: id,
            parts: BTreeMap::new(),
            idle_elsewhere: ResourceList::default(),
            draining: Replacement::default(),
            context,
            used: ResourceList::default(),
            before: ResourceList::default(),
            early_peak: ResourceList::default(),
            late_peak: ResourceList::default(),
            applied: false,
            unspecified: BTreeSet::new(),
        }
    }

    /// The quota's `hard`, or a part's cap.
    pub(crate) fn hard(&self) -> &'a ResourceList {
        self.hard_in(self.quota)
    }

    /// The same in another version of the quota.
    pub(crate) fn hard_in<'q>(&self, quota: &'q Quota) -> &'q ResourceList {
        match (&self.member, quota.shares()) {
            (None, _) => quota.hard(),
            (Some(member), Some(shares)) => shares.cap(member),
            (Some(_), None) => ResourceList::none(),
        }
    }

    /// The part of [`QuotaUsage::hard`] that grants add.
    pub(crate) fn granted(&self) -> ResourceList {
        self.hard()
            .beyond(self.hard_in(self.quota.without_grants()))
    }

    /// What the members that have no part would leave unused of their floors, in another version of
    /// the quota. `idle` is what they leave in the version `from`.
    pub(super) fn move_idle(&self, idle: &ResourceList, from: &Quota, to: &Quota) -> ResourceList {
        let status = self
            .written
            .and_then(|written| written.status()?.members.as_ref());
        let idle_in = |quota: &Quota| {
            let mut idle = ResourceList::default();
            let Some(shares) = quota.shares() else {
                return idle;
            };
            let own = quota.without_grants().shares();
            for member in shares.named().filter(|it| !self.parts.contains_key(it)) {
                let floor = shares.floor(member);
                match status.and_then(|status| status.usage_of(member)) {
                    Some(used) => idle.add(&floor.beyond(used)),
                    // A view has the floors of other members only in its total, and not their usage.
                    None => idle.add(
                        &floor.beyond(own.map_or(ResourceList::none(), |it| it.floor(member))),
                    ),
                }
            }
            idle
        };
        idle.plus(&idle_in(to)).beyond(&idle_in(from))
    }

    /// That of a part. A whole quota has none.
    pub(crate) fn floor(&self) -> &'a ResourceList {
        self.floor_in(self.quota)
    }

    /// The same in another version of the quota.
    pub(crate) fn floor_in<'q>(&self, quota: &'q Quota) -> &'q ResourceList {
        let of_part = quota.shares().zip(self.member.as_ref());
        of_part.map_or(ResourceList::none(), |(shares, member)| {
            shares.floor(member)
        })
    }

    /// What `taken` leaves of [`QuotaUsage::hard`].
    pub(crate) fn headroom<'r>(&'r self, taken: &'r ResourceList) -> Headroom<'r> {
        Headroom::new(self.hard(), taken)
    }

    /// The fields that lead from the spec to [`QuotaUsage::hard`].
    pub(crate) fn path(&self) -> Vec<&str> {
        match &self.member {
            None => vec!["hard"],
            Some(_) if self.has_default_cap() => vec!["shares", "default", "hard"],
            Some(member) => vec!["shares", "members", member.as_str(), "hard"],
        }
    }

    /// Whether it is the part of a member that the spec does not name.
    pub(crate) fn has_default_cap(&self) -> bool {
        let of_part = self
            .quota
            .without_grants()
            .shares()
            .zip(self.member.as_ref());
        of_part.is_some_and(|(shares, member)| !shares.names(member))
    }

    /// The field to raise, if the quota has several.
    pub(crate) fn field(&self) -> Option<String> {
        self.quota.shares()?;
        let path = match self
            .written
            .and_then(|written| written.body.foreign.as_ref())
        {
            Some(foreign) => foreign.hard_at.join("."),
            None => self.path().join("."),
        };
        Some(format!("spec.{path}"))
    }

    /// What the cluster's status says that it uses.
    pub(crate) fn used_by_status(&self) -> Option<&'a ResourceList> {
        let written = self.written?;
        let status = written.status()?;
        match &self.member {
            None => Some(&status.used),
            // Its members may not be those of the stored quota.
            Some(_) if written.is_changed => None,
            Some(member) => status.members.as_ref()?.used.get(member),
        }
    }

    /// Whether it is real, and denies what does not fit.
    pub(crate) fn can_refuse(&self) -> bool {
        self.written.is_some() && self.quota.is_enforced()
    }

    /// Whether it is real, and in `Warn` or `Audit`.
    pub(crate) fn only_reports(&self) -> bool {
        self.written.is_some() && !self.quota.is_enforced()
    }

    /// The least `hard` with which nothing is refused on the way.
    pub(crate) fn peak(&self) -> ResourceList {
        let mut peak = self.used.clone();
        peak.raise_to(&self.early_peak);
        peak.raise_to(&self.late_peak);
        peak
    }

    /// Whether it does not exist until the release's ordinary objects are applied.
    pub(super) fn comes_with_release(&self) -> bool {
        self.written.is_some_and(|written| {
            written.earlier.is_none() && written.manifest.delivery.follows_early_hooks()
        })
    }

    /// What to raise: its kind, namespace and name, after its field if it has several.
    pub(crate) fn name(&self) -> String {
        let name = match self.written {
            Some(written) => written.manifest.id.to_string(),
            None => self.quota.name().to_string(),
        };
        match self.field() {
            Some(field) => format!("{field} of {name}"),
            None => name,
        }
    }

    /// Whether the input changes it in a live cluster.
    pub(crate) fn is_changed(&self) -> bool {
        self.written.is_some_and(|written| written.is_changed)
    }

    /// Whether it is judged with all that a live cluster runs under it.
    pub(crate) fn checks_all_workloads(&self) -> bool {
        self.written
            .is_some_and(|written| written.checks_all_workloads)
    }

    /// Whether kquota enforces it, and neither Kubernetes nor OpenShift.
    pub(crate) fn is_cluster_quota(&self) -> bool {
        self.written
            .is_some_and(|written| written.is_cluster_quota())
    }

    /// What so many objects together use of it.
    pub(crate) fn charge_of_all<'o>(
        &self,
        objects: impl IntoIterator<Item = &'o Footprint>,
    ) -> ResourceList {
        self.quota.charge_of_all(objects, &self.context)
    }

    pub(crate) fn charge_of(&self, object: &Footprint) -> ResourceList {
        self.quota.charge_of(object, &self.context)
    }
}
