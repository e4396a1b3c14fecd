//! The Events that tell of a grant which is about to end, or is draining.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kquota_api::QuotaGrant;
use kquota_client::ApiServer;
use kquota_evaluators::{GrantPhase, RecordedGrant, Uid};
use kube::Resource;

use super::plan::GrantedQuota;

/// How long before its end a grant that is in use gets its first Event. The alert has the same.
const NOTICE: SignedDuration = SignedDuration::from_hours(24);
/// How long a grant must have been draining to get its first. Pods take a moment to stop.
const SETTLING: SignedDuration = SignedDuration::from_secs(5);
/// The API server keeps an Event for an hour.
const AGAIN: SignedDuration = SignedDuration::from_mins(50);

/// When each grant last got an Event, by its UID and the Event's reason.
#[derive(Default)]
pub(super) struct Reminders(HashMap<(Uid, &'static str), Timestamp>);

impl Reminders {
    /// Records the Events that are due for a quota's grants.
    pub(super) fn remind(&mut self, api: &ApiServer, quota: &GrantedQuota, now: Timestamp) {
        self.0.retain(|_, last| now.duration_since(*last) < AGAIN);
        for entry in &quota.entries {
            let Some((reason, message)) = news(quota, entry, now) else {
                continue;
            };
            let key = (entry.uid.clone(), reason);
            if self.0.contains_key(&key) {
                continue;
            }
            self.0.insert(key, now);
            api.record_warning(reference(entry), reason.into(), message);
        }
    }
}

/// The reason and the message of the Event that a grant deserves, if any.
fn news(
    quota: &GrantedQuota,
    entry: &RecordedGrant,
    now: Timestamp,
) -> Option<(&'static str, String)> {
    let name = &quota.name;
    let ends = entry.grant.ends();
    let additions = entry.grant.additions();
    if entry.phase == GrantPhase::Draining && now.duration_since(entry.since.0) >= SETTLING {
        let message = format!(
            "usage of ClusterQuota {name} has been above its limits since {}, without {additions}; \
             scale down, or grant again",
            entry.since.0
        );
        return Some(("GrantDraining", message));
    }
    if ends.duration_since(now) <= NOTICE && quota.is_in_use(entry) == Some(true) {
        let message = format!(
            "it ends at {ends}, and usage of ClusterQuota {name} does not fit without {additions}; \
             scale down, or move notAfter"
        );
        return Some(("GrantEnding", message));
    }
    None
}

fn reference(entry: &RecordedGrant) -> ObjectReference {
    ObjectReference {
        api_version: Some(QuotaGrant::api_version(&()).into()),
        kind: Some(QuotaGrant::kind(&()).into()),
        name: Some(entry.grant.name.clone()),
        uid: Some(entry.uid.to_string()),
        ..ObjectReference::default()
    }
}
