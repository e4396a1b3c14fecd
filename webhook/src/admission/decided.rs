//! A decision as the API server and the quota's owner get it: an answer, and incidents to record.

#![cfg_attr(
    not(feature = "simulation"),
    expect(unreachable_pub, reason = "public for the simulation")
)]

use std::collections::BTreeSet;

use kquota_api::Holder;
use kquota_controller::{Cache, SyncProblem};
use kquota_evaluators::{Quota, Refusal, ResourceName, Uid, Verdict};
use kquota_ledger::{Cause, RetryReason};

use super::answer::{Answer, Delayed, Notes};
use super::demands::{QuotaDemand, headroom};
use super::explain;
use super::review::Write;

/// An answer, and what is to be recorded with it.
#[derive(Debug)]
pub struct Decision {
    /// The answer for the API server.
    pub answer: Answer,
    /// What to report as Events and metrics, each with the quota that it concerns.
    pub(super) incidents: Vec<(Uid, Incident)>,
}

/// Something that a quota's owner should hear of.
#[derive(Debug)]
pub(super) enum Incident {
    Refused(Refusal),
    /// The quota refused, since kquota may not list what it counts.
    Uncounted(String),
    /// The quota is in `Warn` or `Audit` mode, and would have refused.
    Waived(Refusal),
    RoomHeld(Holder),
}

impl Decision {
    pub(super) fn allowed() -> Self {
        Self {
            answer: Answer::allowed(),
            incidents: Vec::new(),
        }
    }

    /// Admits the write, with the quotas' warnings and audit notes.
    pub(super) fn admitted(write: &Write, demands: &[QuotaDemand]) -> Self {
        let mut notes = Notes::default();
        let mut incidents = Vec::new();
        for demand in demands {
            let refusal = match demand.verdict(&headroom(demand, write)) {
                Verdict::Fits => continue,
                Verdict::NearLimit(warning) => {
                    notes.warnings.push(warning);
                    continue;
                }
                Verdict::Warn(refusal) => {
                    notes.warnings.push(refusal.to_string());
                    refusal
                }
                Verdict::Audit(refusal) => {
                    notes.audit.push(refusal.to_string());
                    refusal
                }
            };
            incidents.push((demand.key.uid.clone(), Incident::Waived(refusal)));
        }
        Self {
            answer: Answer::Allowed(notes),
            incidents,
        }
    }

    pub(super) fn refused(write: &Write, quota: &Uid, refusal: Refusal) -> Self {
        Self {
            answer: Answer::forbidden(write, &refusal),
            incidents: vec![(quota.clone(), Incident::Refused(refusal))],
        }
    }

    pub(super) fn uncounted(
        write: &Write,
        uid: &Uid,
        quota: &Quota,
        names: BTreeSet<&ResourceName>,
        reason: &SyncProblem,
    ) -> Self {
        let quota = &quota.name().name;
        let names: Vec<_> = names.into_iter().map(ResourceName::as_str).collect();
        let reason = format!(
            "status unknown for quota: {quota}, resources: {}: {reason}",
            names.join(",")
        );
        Self {
            answer: Answer::forbidden(write, &reason),
            incidents: vec![(uid.clone(), Incident::Uncounted(reason))],
        }
    }

    /// A 403 in Kubernetes' words, on which CI systems wait and try again.
    pub(super) fn withheld(write: &Write, quota: &Uid, refusal: &Refusal, cause: &Cause) -> Self {
        let explained = explain::cause(cause, &write.object.namespace);
        let room_held = |holder: &Holder| (quota.clone(), Incident::RoomHeld(holder.clone()));
        Self {
            answer: Answer::forbidden(write, format_args!("{refusal}; {explained}")),
            incidents: cause.workloads().iter().map(room_held).collect(),
        }
    }

    /// `None` if the quota is gone.
    pub(super) fn delayed(
        cache: &Cache,
        write: &Write,
        quota: &Uid,
        delay: RetryReason,
    ) -> Option<Self> {
        let name = &cache.quota(quota)?.quota().name().name;
        let reason = format!("quota {name}: {}", explain::delay(delay));
        Some(Self {
            answer: Answer::Delayed(Delayed::new(write, delay, &reason)),
            incidents: Vec::new(),
        })
    }
}
