//! Shows that the API server can reach the webhook, before any more requests are made to depend on
//! that.
//!
//! A replica sends the dry run of a ledger. A webhook that fails open matches that alone, and
//! whichever replica gets the call refuses it, with a reason that nothing else gives.

use std::time::Instant;

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kquota_api::{Ledger, QuotaLedger};
use kquota_client::{Backoff, Error};
use kquota_controller::Handle;
use kquota_evaluators::NAMESPACE_NAME_LABEL;
use kube::ResourceExt;

use crate::admission::PROBE_ARRIVED;
use crate::admission::ledger::ledgers;

pub(super) const WEBHOOK: &str = "probe.kquota.dev";
const LABEL: &str = "kquota.dev/probe";
/// The first tries can fail only because a Service or the API server has not caught up with a new
/// replica.
const FAILURES_TO_REPORT: u32 = 4;

pub(super) fn rule() -> RuleWithOperations {
    RuleWithOperations {
        api_groups: Some(vec![Ledger::RESOURCE.group().into()]),
        api_versions: Some(vec![Ledger::VERSION.into()]),
        operations: Some(vec!["CREATE".into()]),
        resources: Some(vec![Ledger::RESOURCE.resource().into()]),
        scope: Some("Namespaced".into()),
    }
}

pub(super) fn object_selector() -> LabelSelector {
    with_label(LABEL, "true")
}

pub(super) fn namespace_selector(namespace: &str) -> LabelSelector {
    with_label(NAMESPACE_NAME_LABEL, namespace)
}

fn with_label(key: &str, value: &str) -> LabelSelector {
    LabelSelector {
        match_labels: Some([(key.into(), value.into())].into()),
        match_expressions: None,
    }
}

#[derive(Default)]
pub(super) struct ReachabilityProbe {
    backoff: Backoff,
    retry_at: Option<Instant>,
    failures: u32,
    reason: String,
}

impl ReachabilityProbe {
    /// Whether a call arrives now. After a failure it is false, without a try, until
    /// [`ReachabilityProbe::retry_at`].
    pub(super) async fn arrives(&mut self, handle: &Handle) -> bool {
        if self.retry_at.is_some_and(|at| Instant::now() < at) {
            return false;
        }
        let mut ledger = QuotaLedger::new("probe", Ledger::default());
        ledger.labels_mut().insert(LABEL.into(), "true".into());
        let error = match handle.api().dry_run_create(&ledgers(handle), &ledger).await {
            Err(Error::Status(status)) if status.reason == PROBE_ARRIVED => {
                *self = Self::default();
                return true;
            }
            result => result.err(),
        };
        self.retry_at = Some(Instant::now() + self.backoff.pause(error.as_ref()));
        self.failures = self.failures.saturating_add(1);
        self.reason = match error {
            Some(error) => format!("kquota cannot test whether the API server reaches it: {error}"),
            None => "no call from the API server reaches kquota; check firewalls and network \
                policies for the webhook's port, and its CA bundle"
                .into(),
        };
        if self.failures == FAILURES_TO_REPORT {
            tracing::warn!(reason = self.reason, "new webhook rules are withheld");
        }
        false
    }

    pub(super) fn retry_at(&self) -> Option<Instant> {
        self.retry_at
    }

    /// Why the webhook counts as unreachable, if it does.
    pub(super) fn failure(&self) -> Option<&str> {
        (self.failures >= FAILURES_TO_REPORT).then_some(&self.reason)
    }
}
