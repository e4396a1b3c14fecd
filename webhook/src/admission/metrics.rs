//! Metrics of the decisions.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::answer::Answer;

pub(crate) const LATENCY_BUCKETS: [f64; 12] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 1.0, 3.0,
];

pub(super) struct Metrics {
    decisions: Family<[(&'static str, &'static str); 1], Counter>,
    latency: Histogram,
}

impl Metrics {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            decisions: Family::default(),
            latency: Histogram::new(LATENCY_BUCKETS),
        };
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

        metrics
    }

    pub(super) fn count_decision(&self, result: &'static str, took: Duration) {
        self.decisions.get_or_create(&[("result", result)]).inc();
        self.latency.observe(took.as_secs_f64());
    }
}
