//! What is to be written about one quota's grants. It makes no calls, so the simulation can drive it.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kquota_api::{GrantObject, GrantStatus};
use kquota_evaluators::{
    GrantPhase, GrantRecord, GrantUsage, InvalidGrant, Quota, QuotaKind, RecordedGrant,
    ResourceName, Rule, StoredGrant, Version, keeps_floors,
};
use serde_json::Value;
use smol_str::SmolStr;

use crate::{Cache, status};

/// How long a replica that does not lead leaves the beginning or the end of a grant to the leader.
const LEADERS_TURN: SignedDuration = SignedDuration::from_secs(2);

/// A ClusterQuota with its grants and its usage, copied so that the cache need not stay locked.
pub(crate) struct GrantedQuota {
    pub name: SmolStr,
    pub quota: Arc<Quota>,
    pub entries: Vec<RecordedGrant>,
    version: Version,
    floors_revision: Option<Version>,
    preconditions: Vec<Value>,
    usage: GrantUsage,
}

/// A record to store on a ClusterQuota.
#[cfg_attr(
    not(any(test, feature = "simulation")),
    expect(unreachable_pub, reason = "public for the simulation")
)]
pub struct NewRecord {
    pub(super) name: SmolStr,
    /// The tests that the stored quota must pass.
    pub preconditions: Vec<Value>,
    /// The version of the quota that it was worked out from. No two stored records have the same.
    pub revision: Version,
    /// The same, if the record changes the floors or their room. Otherwise it is the stored one.
    pub floors_revision: Option<Version>,
    /// The grants.
    pub entries: Vec<RecordedGrant>,
}

#[derive(Default)]
pub(crate) struct Plan<'g> {
    pub record: Option<NewRecord>,
    pub statuses: Vec<(&'g GrantObject, GrantStatus)>,
}

impl GrantedQuota {
    /// The valid ClusterQuotas that have grants in their record, or have one of these `names`.
    pub(crate) fn all(cache: &Cache, names: &BTreeSet<&str>) -> Vec<Self> {
        let mut all = Vec::new();
        for (uid, tracked) in cache.all_tracked() {
            let Some(object) = cache.quota_object(uid) else {
                continue;
            };
            let name = &object.name.name;
            let has_grants = !object.status.grants.is_empty() || names.contains(name.as_str());
            if object.name.kind != QuotaKind::ClusterQuota || !has_grants {
                continue;
            }
            let quota = tracked.quota();
            let is_unknown = |name: &&ResourceName| {
                object.status.has_enforced(quota, name)
                    && status::usage(cache, uid, tracked, name).is_err()
            };
            let limited = quota.limits().iter().map(|limit| &limit.name);
            all.push(Self {
                name: name.clone(),
                quota: quota.clone(),
                entries: object.status.grants.clone(),
                version: object.version,
                floors_revision: object.status.floors_revision,
                preconditions: status::preconditions(object),
                usage: GrantUsage {
                    occupancy: tracked.occupancy().clone(),
                    unknown: limited.filter(is_unknown).cloned().collect(),
                },
            });
        }
        all
    }

    /// What the leader writes, given all the QuotaGrants that name this quota.
    pub(crate) fn plan<'g>(&self, grants: &[&'g GrantObject], now: Timestamp) -> Plan<'g> {
        let readable = grants.iter().filter_map(|it| it.checked.as_ref().ok());
        let (entries, invalid) = self.record(now).follow(&Vec::from_iter(readable));
        // A grant's status says only what the quota's record has already.
        if entries != self.entries {
            return Plan {
                record: Some(self.replaced_by(entries)),
                statuses: Vec::new(),
            };
        }
        let status = |object: &GrantObject| match (&object.checked, invalid.get(&object.uid)) {
            (Err(why), _) | (_, Some(why)) => invalid_status(object, why),
            (Ok(stored), None) => self.status_of(stored, object.status.as_ref()),
        };
        Plan {
            record: None,
            statuses: grants.iter().map(|it| (*it, status(it))).collect(),
        }
    }

    /// What a replica writes that does not know the QuotaGrants.
    pub(crate) fn overdue(&self, now: Timestamp) -> Option<NewRecord> {
        let entries = self.record(now.checked_sub(LEADERS_TURN).ok()?).advance();
        let is_due = entries != self.entries && Rule::AnyReplicaEndsGrants.applies();
        is_due.then(|| self.replaced_by(entries))
    }

    /// Whether an active grant is in use. `None` for any other.
    pub(crate) fn is_in_use(&self, entry: &RecordedGrant) -> Option<bool> {
        let is_active = entry.phase == GrantPhase::Active;
        is_active.then(|| {
            self.usage
                .rests_on(&self.quota, &self.entries, &entry.grant)
        })
    }

    fn record(&self, now: Timestamp) -> GrantRecord<'_> {
        GrantRecord {
            quota: &self.quota,
            entries: &self.entries,
            usage: &self.usage,
            now,
        }
    }

    fn replaced_by(&self, entries: Vec<RecordedGrant>) -> NewRecord {
        let keeps_floors = keeps_floors(&self.entries, &entries);
        NewRecord {
            name: self.name.clone(),
            preconditions: self.preconditions.clone(),
            revision: self.version,
            floors_revision: if keeps_floors {
                self.floors_revision
            } else {
                Some(self.version)
            },
            entries,
        }
    }

    /// The status of a grant that is valid, or is over. It had the status `earlier`.
    fn status_of(&self, stored: &StoredGrant, earlier: Option<&GrantStatus>) -> GrantStatus {
        let mut own = self.entries.iter().filter(|entry| entry.uid == stored.uid);
        let scheduled = own.clone().find(|entry| entry.phase.is_scheduled());
        let phase = match scheduled {
            Some(entry) => entry.phase,
            // A grant that was ended by an edit drains under its earlier generation.
            None if own.any(|entry| entry.phase == GrantPhase::Draining) => GrantPhase::Draining,
            None => GrantPhase::Ended,
        };
        // A grant that was invalid to its end keeps the reason.
        if let Some(earlier) = earlier
            && phase == GrantPhase::Ended
            && (earlier.phase, earlier.observed_generation)
                == (GrantPhase::Invalid, stored.generation)
        {
            return earlier.clone();
        }
        GrantStatus {
            phase,
            reason: None,
            message: None,
            in_use: scheduled.and_then(|entry| self.is_in_use(entry)),
            observed_generation: stored.generation,
        }
    }
}

/// The status of a grant whose quota does not exist, or is invalid.
pub(super) fn without_quota(grant: &GrantObject) -> GrantStatus {
    invalid_status(grant, &InvalidGrant::UnknownQuota(grant.quota.clone()))
}

fn invalid_status(grant: &GrantObject, why: &InvalidGrant) -> GrantStatus {
    GrantStatus {
        phase: GrantPhase::Invalid,
        reason: Some(why.reason().into()),
        message: Some(why.to_string()),
        in_use: None,
        observed_generation: grant.generation,
    }
}
