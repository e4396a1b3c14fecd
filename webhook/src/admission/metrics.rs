//! Metrics of the decisions.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kquota_controller::{Handle, quota_labels};
use kquota_evaluators::Uid;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::answer::Answer;

pub(crate) const LATENCY_BUCKETS: [f64; 12] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 1.0, 3.0,
];

pub(super) struct Metrics {
    handle: Handle,
    decisions: Family<[(&'static str, &'static str); 1], Counter>,
    latency: Histogram,
    violations: Mutex<BTreeMap<Uid, u64>>,
}

impl Metrics {
    pub(super) fn register(handle: Handle, registry: &mut Registry) -> Arc<Self> {
        let metrics = Arc::new(Self {
            handle,
            decisions: Family::default(),
            latency: Histogram::new(LATENCY_BUCKETS),
            violations: Mutex::default(),
        });
        // A series that starts at zero shows its first rise.
        for result in Answer::RESULTS {
            drop(metrics.decisions.get_or_create(&[("result", result)]));
        }
        registry.register(
            "admission_decisions",
            "Answers to the API server",
            metrics.decisions.clone(),
        );
        registry.register(
            "admission_duration_seconds",
            "Time to answer a review",
            metrics.latency.clone(),
        );
        registry.register_collector(Box::new(ByQuota(metrics.clone())));
        metrics
    }

    pub(super) fn count_decision(&self, result: &'static str, took: Duration) {
        self.decisions.get_or_create(&[("result", result)]).inc();
        self.latency.observe(took.as_secs_f64());
    }

    pub(super) fn count_violation(&self, quota: Uid) {
        *self.violations.lock().entry(quota).or_default() += 1;
    }

    pub(super) fn forget_if_deleted(&self, quota: &Uid) {
        if self.handle.read().quota(quota).is_none() {
            self.violations.lock().remove(quota);
        }
    }
}

/// Series that name a quota are made at each scrape from the quotas that exist.
struct ByQuota(Arc<Metrics>);

impl fmt::Debug for ByQuota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ByQuota")
    }
}

impl Collector for ByQuota {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let reports = self.0.handle.observer().snapshot();
        let violations = self.0.violations.lock().clone();
        let help = "Requests that did not fit a quota, whether or not it is enforced.";
        let mut metric =
            encoder.encode_descriptor("quota_violations", help, None, MetricType::Counter)?;
        for (uid, report) in &reports {
            let Some(enforcement) = self
                .0
                .handle
                .read()
                .quota(uid)
                .map(|tracked| tracked.quota().enforcement())
            else {
                continue;
            };
            let mut labels = quota_labels(&report.name);
            labels.push(("enforcement", format!("{enforcement:?}")));
            let count = violations.get(uid).copied().unwrap_or(0);
            metric
                .encode_family(&labels)?
                .encode_counter::<NoLabelSet, _, u64>(&count, None)?;
        }
        Ok(())
    }
}
