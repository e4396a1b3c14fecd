//! Makes refusals, violations and held room visible on the quota, as Events.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use kquota_api::Holder;
use kquota_controller::Handle;
use kquota_evaluators::{QuotaName, Uid};
use parking_lot::Mutex;

use super::explain;
use super::review::Write;

/// In each window, a replica reports each workload once, and only so many workloads for each quota
/// and reason.
const WINDOW: Duration = Duration::from_secs(60);
const PER_QUOTA: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Reason {
    Refused,
    /// A `Warn` or `Audit` quota admitted what does not fit.
    WouldRefuse,
    RoomHeld,
}

pub(super) struct Recorder {
    handle: Handle,
    window: Mutex<Window>,
}

struct Window {
    began: Instant,
    reported: HashMap<(Uid, Reason), HashSet<String>>,
}

impl Recorder {
    pub(super) fn new(handle: Handle) -> Self {
        Self {
            handle,
            window: Mutex::new(Window {
                began: Instant::now(),
                reported: HashMap::new(),
            }),
        }
    }

    pub(super) fn refused(
        &self,
        uid: &Uid,
        quota: &QuotaName,
        write: &Write,
        refusal: &impl Display,
    ) {
        let subject = subject(write);
        self.record(
            uid,
            quota,
            Reason::Refused,
            &subject,
            format_args!("Refused {subject}: {refusal}"),
        );
    }

    pub(super) fn would_refuse(
        &self,
        uid: &Uid,
        quota: &QuotaName,
        write: &Write,
        refusal: &impl Display,
    ) {
        let subject = subject(write);
        self.record(
            uid,
            quota,
            Reason::WouldRefuse,
            &subject,
            format_args!("Would refuse {subject}: {refusal}"),
        );
    }

    /// Says whose room has kept a request out.
    pub(super) fn room_held(&self, uid: &Uid, quota: &QuotaName, holder: &Holder) {
        let subject = format!("{} in namespace {}", holder.workload, holder.namespace);
        let amount = &holder.amount;
        let age = explain::age(holder);
        let message = format_args!(
            "{subject} has held {amount} {age}, for objects that were admitted and not stored; \
             requests that need the room are refused"
        );
        self.record(uid, quota, Reason::RoomHeld, &subject, message);
    }

    fn record(
        &self,
        uid: &Uid,
        quota: &QuotaName,
        reason: Reason,
        subject: &str,
        message: impl Display,
    ) {
        if !self.is_news(uid, reason, subject) {
            return;
        }
        let about = ObjectReference {
            api_version: Some(quota.kind.api_version().into()),
            kind: Some(quota.kind.to_string()),
            namespace: quota.namespace.as_deref().map(Into::into),
            name: Some(quota.name.to_string()),
            uid: Some(uid.to_string()),
            ..ObjectReference::default()
        };
        let reason = format!("{reason:?}");
        self.handle
            .api()
            .record_warning(about, reason, message.to_string());
    }

    fn is_news(&self, quota: &Uid, reason: Reason, subject: &str) -> bool {
        let mut window = self.window.lock();
        if window.began.elapsed() >= WINDOW {
            *window = Window {
                began: Instant::now(),
                reported: HashMap::new(),
            };
        }
        let reported = window.reported.entry((quota.clone(), reason)).or_default();
        reported.len() < PER_QUOTA && reported.insert(subject.to_owned())
    }
}

fn subject(
    Write {
        object, workload, ..
    }: &Write,
) -> String {
    if workload.is_controller() {
        format!(
            "{} of {workload} in namespace {}",
            object.resource, object.namespace
        )
    } else {
        format!(
            "{}/{} in namespace {}",
            object.resource, object.name, object.namespace
        )
    }
}
