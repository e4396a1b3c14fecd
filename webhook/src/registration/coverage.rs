//! What the API server can be relied on to send, which is what status may call enforced.

use std::time::{Duration, Instant};

use kquota_controller::{Interception, Missing};
use kquota_evaluators::{GroupResource, Labels, Quota};

use super::registered::Registered;
use super::routing::{Exempt, Failing, RequiredRule, Routing};

/// The API server learns of a changed configuration through a watch too. This lets it finish.
pub(super) const PROPAGATION: Duration = Duration::from_millis(250);

#[derive(Clone, PartialEq)]
pub(super) struct RulesInEffect {
    pub exempt: Exempt,
    /// The configurations as they have been for long enough to be in force.
    pub settled: Registered,
    /// The webhook pairs that have been read, in force or not.
    pub stored: Routing,
    /// The webhook pairs that are stored now, or are about to be. Status stops calling a resource
    /// enforced as soon as they lack its rule.
    pub latest: Routing,
    pub unreachable: Option<String>,
    /// Why each configuration cannot be kept up to date.
    pub closed_failure: Option<String>,
    pub open_failure: Option<String>,
}

impl RulesInEffect {
    fn need(
        &self,
        quota: &Quota,
        resource: &GroupResource,
        version: Option<&str>,
    ) -> Option<RequiredRule> {
        let mut needs = RequiredRule::of(quota, &self.exempt).into_iter();
        let need = needs.find(|need| need.resource == *resource)?;
        Some(need.at_version(version))
    }
}

impl Interception for RulesInEffect {
    fn missing(
        &self,
        quota: &Quota,
        resource: &GroupResource,
        version: Option<&str>,
    ) -> Option<Missing> {
        let need = self.need(quota, resource, version)?;
        if self.settled.routing.meets(&need) && self.latest.meets(&need) {
            return None;
        }
        let failure = match need.failing {
            Failing::Closed => self.closed_failure.as_ref(),
            Failing::Open => self.open_failure.as_ref().or(self.closed_failure.as_ref()),
        };
        Some(match (failure, &self.unreachable) {
            (Some(failure), _) => Missing::Failed(failure.clone()),
            (_, Some(reason)) => Missing::Unreachable(reason.clone()),
            _ => Missing::Pending,
        })
    }

    fn is_absent(&self, quota: &Quota, resource: &GroupResource, version: Option<&str>) -> bool {
        let Some(need) = self.need(quota, resource, version) else {
            return false;
        };
        let is_first_read = self.settled == Registered::default();
        let is_in_force = is_first_read || self.settled.routing.meets(&need);
        !is_in_force || !self.stored.meets(&need)
    }

    fn leaves_out(&self, resource: &GroupResource, namespace: &Labels) -> bool {
        self.settled.leaves_out(resource, namespace)
    }
}

/// Follows the stored configurations, [`PROPAGATION`] behind.
#[derive(Default)]
pub(super) struct Propagation {
    pub settled: Registered,
    /// A later state does not replace this one while it waits, or a run of changes would let none
    /// settle.
    next: Option<(Registered, Instant)>,
}

impl Propagation {
    pub(super) fn observe(&mut self, stored: &Registered, now: Instant) {
        if let Some((next, _)) = self.next.take_if(|(_, due)| now >= *due) {
            self.settled = next;
        }
        if self.next.is_none() && self.settled != *stored {
            self.next = Some((stored.clone(), now + PROPAGATION));
        }
    }

    /// The state that is settling, or else the settled one.
    pub(super) fn newest(&self) -> &Registered {
        self.next.as_ref().map_or(&self.settled, |(next, _)| next)
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.next.as_ref().map(|(_, due)| *due)
    }
}

#[cfg(test)]
mod tests {
    use kquota_api::StoredQuota;
    use kquota_evaluators::QuotaKind;
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::*;

    #[test]
    fn a_rule_is_absent_unless_it_is_stored_and_either_in_force_or_in_the_first_read() {
        let metadata = json!({"name": "q", "uid": "q", "resourceVersion": "1"});
        let spec = json!({"namespaceSelector": {}, "hard": {"pods": "1"}});
        let raw = to_raw_value(&json!({"metadata": metadata, "spec": spec})).unwrap();
        let meta = serde_json::from_value(metadata).unwrap();
        let object = StoredQuota::read(QuotaKind::ClusterQuota, &meta, &raw);
        let quota = &object.to_quota(Default::default()).unwrap();
        let exempt = Exempt(Vec::new());
        let needs = RequiredRule::of(quota, &exempt).into_iter().collect();

        let unread = Registered::default();
        let mut without = Registered::default();
        without.bundle = "ca".into();
        let mut with = without.clone();
        with.routing = Routing::of(&needs, &exempt).0;
        for (case, settled, stored, is_absent) in [
            ("in force", &with, &with, false),
            ("in the first read", &unread, &with, false),
            ("not in the first read", &unread, &without, true),
            ("just added", &without, &with, true),
            ("just removed", &with, &without, true),
        ] {
            let coverage = RulesInEffect {
                exempt: exempt.clone(),
                settled: settled.clone(),
                stored: stored.routing.clone(),
                latest: with.routing.clone(),
                unreachable: None,
                closed_failure: None,
                open_failure: None,
            };
            let answer = coverage.is_absent(quota, &GroupResource::PODS, None);
            assert_eq!(answer, is_absent, "{case}");
        }
    }
}
