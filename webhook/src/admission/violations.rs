//! Counts the requests that did not fit, by quota and by member.
//!
//! Series are made at each scrape, for the quotas that exist and the members that their status
//! lists. That bounds their number, and each starts at zero, so that its first rise shows.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use kquota_api::MemberStatus;
use kquota_controller::{Handle, quota_labels};
use kquota_evaluators::{Member, Uid};
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

/// Clones share the counts.
#[derive(Clone)]
pub(super) struct Violations {
    handle: Handle,
    by_quota: Arc<Mutex<BTreeMap<Uid, Counts>>>,
}

#[derive(Clone, Default)]
struct Counts {
    total: u64,
    /// The members that status does not list share [`Member::other`].
    by_member: BTreeMap<Member, u64>,
}

type Series = (Vec<(&'static str, String)>, u64);

impl Violations {
    pub(super) fn register(handle: Handle, registry: &mut Registry) -> Self {
        let violations = Self {
            handle,
            by_quota: Arc::default(),
        };
        registry.register_collector(Box::new(violations.clone()));
        violations
    }

    pub(super) fn count(&self, quota: Uid, member: &Member) {
        let report = self.handle.observer().status_of(&quota);
        let listed = report.as_ref().map_or(&[][..], |it| &it.status.members);
        let mut by_quota = self.by_quota.lock();
        by_quota.entry(quota).or_default().add(member, listed);
    }

    pub(super) fn forget_if_deleted(&self, quota: &Uid) {
        if self.handle.read().quota(quota).is_none() {
            self.by_quota.lock().remove(quota);
        }
    }
}

impl Counts {
    fn add(&mut self, member: &Member, listed: &[MemberStatus]) {
        self.total += 1;
        let is_listed = listed.iter().any(|it| it.name == member.as_str());
        let member = if is_listed {
            member.clone()
        } else {
            Member::other()
        };
        *self.by_member.entry(member).or_default() += 1;

        // Members such as previews come and go, and must not pile up here.
        if self.by_member.len() > 2 * listed.len() + 1 {
            self.by_member = self.of_members(listed).collect();
        }
    }

    fn of_members(&self, listed: &[MemberStatus]) -> impl Iterator<Item = (Member, u64)> {
        let members = listed.iter().map(|it| Member::from(it.name.as_str()));
        members.chain([Member::other()]).map(|member| {
            let count = self.by_member.get(&member).copied().unwrap_or(0);
            (member, count)
        })
    }
}

impl fmt::Debug for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Violations")
    }
}

impl Collector for Violations {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut by_quota = self.by_quota.lock().clone();
        let mut of_quotas = Vec::new();
        let mut of_members = Vec::new();
        for (uid, report) in self.handle.observer().snapshot() {
            let Some(quota) = self
                .handle
                .read()
                .quota(&uid)
                .map(|it| Arc::clone(it.quota()))
            else {
                continue;
            };
            let counts = by_quota.remove(&uid).unwrap_or_default();
            let mut labels = quota_labels(&report.name);
            labels.push(("enforcement", format!("{:?}", quota.enforcement())));
            if quota.shares().is_some() {
                for (member, count) in counts.of_members(&report.status.members) {
                    let mut labels = labels.clone();
                    labels.push(("member", member.to_string()));
                    of_members.push((labels, count));
                }
            }
            of_quotas.push((labels, counts.total));
        }
        let help = "Requests that did not fit a quota, whether or not it is enforced.";
        counters(&mut encoder, "quota_violations", help, &of_quotas)?;
        let help =
            "A member's requests that did not fit its quota, whether or not that is enforced.";
        counters(&mut encoder, "member_violations", help, &of_members)
    }
}

fn counters(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: &[Series],
) -> fmt::Result {
    let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
    for (labels, count) in series {
        metric
            .encode_family(labels)?
            .encode_counter::<NoLabelSet, _, u64>(count, None)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(names: &[&str]) -> Vec<MemberStatus> {
        let member = |name: &&str| MemberStatus {
            name: name.to_string(),
            ..MemberStatus::default()
        };
        names.iter().map(member).collect()
    }

    #[test]
    fn members_that_come_and_go_leave_no_counts_behind() {
        let mut counts = Counts::default();
        for index in 0..1000 {
            let preview = format!("pr-{index}");
            let listed = listed(&["main", &preview]);
            for member in ["main", &preview, "unlisted"] {
                counts.add(&member.into(), &listed);
            }
            assert!(counts.by_member.len() <= 5, "{index}");
        }
        let listed = listed(&["main", "pr-999", "new"]);
        let shown = counts
            .of_members(&listed)
            .map(|(member, count)| format!("{member}={count}"));
        assert_eq!(
            Vec::from_iter(shown),
            ["main=1000", "pr-999=1", "new=0", "(other)=1000"]
        );
        assert_eq!(counts.total, 3000);
    }
}
