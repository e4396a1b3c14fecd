//! kquota's answer, and the AdmissionReview that carries it.

#![cfg_attr(
    not(feature = "simulation"),
    expect(unreachable_pub, reason = "public for the simulation")
)]

use std::fmt::Display;

use kquota_evaluators::{ObjectKey, Uid};
use kquota_ledger::RetryReason;
use serde_json::{Value, json};

use super::review::{API_VERSION, KIND, Write};

/// The reason with which a probe is refused. Nothing else gives it.
pub(crate) const PROBE_ARRIVED: &str = "KquotaProbeArrived";

/// What is said about an admitted request.
#[derive(Debug, Default)]
pub struct Notes {
    pub warnings: Vec<String>,
    /// For the audit log: what quotas in Audit mode would have refused.
    pub audit: Vec<String>,
}

/// There is no default: a request is allowed only by saying so.
#[derive(Debug)]
pub enum Answer {
    /// The write may go on.
    Allowed(Notes),
    /// A 403, with its message.
    Refused(String),
    /// The 409 that the API server would give after admission, with its message.
    AlreadyExists(String),
    /// A 429.
    Delayed(Delayed),
    /// The review could not be read, for this reason.
    Invalid(String),
    /// The write was kquota's own probe of its registration, which is never to be stored.
    ProbeArrived,
}

/// A 429.
#[derive(Debug)]
pub struct Delayed {
    pub message: String,
    /// Whether Retry-After is sent. Tekton fails a task for good without it. But client-go follows
    /// it ten times within one call, which would keep one of kube-controller-manager's few workers
    /// from every other namespace.
    pub has_retry_after: bool,
    /// Whether the cause lies in this replica, so that another may do better.
    pub replica_is_behind: bool,
}

impl Delayed {
    pub(super) fn new(write: &Write, delay: RetryReason, reason: &str) -> Self {
        let ObjectKey { resource, name, .. } = &write.object;
        Self {
            message: format!("{resource} {name:?} cannot be admitted yet: {reason}; try again"),
            has_retry_after: !write.sender.is_controller(),
            replica_is_behind: delay.is_behind(),
        }
    }
}

impl Answer {
    /// The values of the `result` label in the metrics.
    pub const RESULTS: [&str; 4] = ["allowed", "refused", "delayed", "invalid"];

    /// Admits the request, with no warning.
    pub(super) fn allowed() -> Self {
        Self::Allowed(Notes::default())
    }

    pub(super) fn forbidden(write: &Write, reason: impl Display) -> Self {
        Self::Refused(write.object.resource.forbidden(&write.object.name, reason))
    }

    pub(super) fn already_exists(write: &Write) -> Self {
        let ObjectKey { resource, name, .. } = &write.object;
        Self::AlreadyExists(format!("{resource} {name:?} already exists"))
    }

    /// `None` for a probe, which is no decision.
    pub fn result(&self) -> Option<&'static str> {
        Some(match self {
            Self::Allowed(_) => "allowed",
            Self::Refused(_) | Self::AlreadyExists(_) => "refused",
            Self::Delayed(_) => "delayed",
            Self::Invalid(_) => "invalid",
            Self::ProbeArrived => return None,
        })
    }

    /// The AdmissionReview that answers the request of this UID.
    pub fn into_review(self, uid: &Uid) -> Value {
        let refusal = |code: u16, reason: &str, message: String, details: Value| {
            let status = json!({
                "status": "Failure",
                "code": code,
                "reason": reason,
                "message": message,
                "details": details,
            });
            json!({"uid": uid, "allowed": false, "status": status})
        };
        let response = match self {
            Self::Allowed(Notes { warnings, audit }) => {
                // The API server decodes even an empty list, on the path of every create.
                let mut response = json!({"uid": uid, "allowed": true});
                if !warnings.is_empty() {
                    response["warnings"] = warnings.into();
                }
                if !audit.is_empty() {
                    response["auditAnnotations"] = json!({"exceeded": audit.join("; ")});
                }
                response
            }
            Self::Refused(message) => refusal(403, "Forbidden", message, Value::Null),
            Self::AlreadyExists(message) => refusal(409, "AlreadyExists", message, Value::Null),
            Self::Delayed(Delayed {
                message,
                has_retry_after,
                ..
            }) => {
                let details = if has_retry_after {
                    json!({"retryAfterSeconds": 1})
                } else {
                    Value::Null
                };
                refusal(429, "TooManyRequests", message, details)
            }
            Self::ProbeArrived => refusal(
                403,
                PROBE_ARRIVED,
                "the probe has arrived".into(),
                Value::Null,
            ),
            Self::Invalid(message) => refusal(400, "BadRequest", message, Value::Null),
        };
        json!({"apiVersion": API_VERSION, "kind": KIND, "response": response})
    }
}
