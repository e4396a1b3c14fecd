//! The controller's gauges. They are read at each scrape, so a deleted quota leaves no series
//! behind.

use std::fmt;

use kquota_evaluators::{QuotaName, ResourceList};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::Gauge;

use crate::{Handle, Observation};

pub(crate) struct Metrics(pub Handle);

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metrics")
    }
}

/// The labels that name a quota.
pub fn quota_labels(name: &QuotaName) -> Vec<(&'static str, String)> {
    let namespace = name.namespace.as_deref().unwrap_or_default().to_owned();
    vec![
        ("kind", name.kind.to_string()),
        ("quota_namespace", namespace),
        ("quota", name.name.to_string()),
    ]
}

/// Writes one gauge, with a series for each resource of each quota.
pub fn quota_gauges<'a>(
    encoder: &mut DescriptorEncoder,
    (name, help): (&str, &str),
    quotas: impl Iterator<Item = (&'a QuotaName, &'a ResourceList)>,
) -> fmt::Result {
    let mut metric = encoder.encode_descriptor(name, help, None, Gauge)?;
    for (quota, amounts) in quotas {
        // Only a name that nothing counts can hold a character that would need escaping.
        for (resource, amount) in amounts
            .iter()
            .filter(|(name, _)| !name.as_str().contains(['"', '\\', '\n']))
        {
            let mut labels = quota_labels(quota);
            labels.push(("resource", resource.to_string()));
            metric
                .encode_family(&labels)?
                .encode_gauge(&amount.to_gauge())?;
        }
    }
    Ok(())
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let reports = self.0.observer().snapshot();
        let hard = reports
            .values()
            .map(|report| (&report.name, &report.status.hard));
        quota_gauges(
            &mut encoder,
            ("quota_hard", "The limit, in cores, bytes or objects."),
            hard,
        )?;
        let used = reports
            .values()
            .map(|report| (&report.name, &report.status.used));
        quota_gauges(
            &mut encoder,
            (
                "quota_used",
                "What stored objects use. Absent while unobserved.",
            ),
            used,
        )?;

        let watches: Vec<_> = (self.0.read().watches().into_iter())
            .map(|(kind, watch)| {
                (
                    kind.to_string(),
                    watch.observation.name(),
                    watch.heard.elapsed(),
                )
            })
            .collect();
        let mut metric = encoder.encode_descriptor(
            "watch_state",
            "1 for the state that a kind is in.",
            None,
            Gauge,
        )?;
        for (kind, current, _) in &watches {
            for state in Observation::NAMES {
                metric
                    .encode_family(&[("kind", kind.as_str()), ("state", state)])?
                    .encode_gauge(&i64::from(state == *current))?;
            }
        }
        let help = "Time since a kind's last event, bookmark or list.";
        let mut metric = encoder.encode_descriptor("watch_staleness_seconds", help, None, Gauge)?;
        for (kind, _, silence) in &watches {
            metric
                .encode_family(&[("kind", kind.as_str())])?
                .encode_gauge(&silence.as_secs_f64())?;
        }

        let (depth, busy) = self.0.0.cache.queue.load();
        for (name, help, value) in [
            ("queue_depth", "Quotas waiting for a status worker.", depth),
            ("workers_busy", "Status workers at work.", busy),
            (
                "workers",
                "Status workers configured.",
                self.0.settings().workers.get(),
            ),
            (
                "leader",
                "1 if this replica writes status.",
                usize::from(*self.0.0.leading.borrow()),
            ),
        ] {
            encoder
                .encode_descriptor(name, help, None, Gauge)?
                .encode_gauge(&(value as i64))?;
        }
        Ok(())
    }
}
