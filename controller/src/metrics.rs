//! The controller's gauges. They are read at each scrape, so a deleted quota leaves no series
//! behind.

use std::fmt;

use kquota_api::{MemberStatus, WorkloadAmount};
use kquota_evaluators::{QuotaKind, QuotaName, ResourceList, Uid};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::Gauge;

use crate::gauges::{Labels, quota_gauges, quota_labels, resource_gauges};
use crate::grants::metrics::grant_gauges;
use crate::status::LISTED_WORKLOADS;
use crate::{Cache, Handle, QuotaStatus, SyncState};

pub(crate) struct Metrics(pub Handle);

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metrics")
    }
}

/// Writes gauges only for the members that status lists, which bounds the number of series.
fn member_gauges(encoder: &mut DescriptorEncoder, reports: &[&QuotaStatus]) -> fmt::Result {
    let mut gauge = |name, help, amounts: fn(&MemberStatus) -> &ResourceList| {
        let series = reports.iter().flat_map(|report| {
            report.status.members.iter().map(|member| {
                let mut labels = quota_labels(&report.name);
                labels.push(("member", member.name.clone()));
                (labels, amounts(member))
            })
        });
        resource_gauges(encoder, (name, help), series)
    };
    gauge(
        "member_floor",
        "The room that is kept for a member.",
        |it| &it.floor,
    )?;
    gauge("member_hard", "A member's cap.", |it| &it.hard)?;
    gauge("member_used", "What a member's stored objects use.", |it| {
        &it.used
    })?;
    gauge(
        "member_available",
        "What a member could still take.",
        |it| &it.available,
    )
}

/// Writes two gauges for the workloads that are in one `state`: their room, and since when.
fn workload_gauges<'a>(
    encoder: &mut DescriptorEncoder,
    (state, help): (&str, &str),
    quotas: impl Iterator<Item = (&'a QuotaName, &'a [WorkloadAmount])>,
) -> fmt::Result {
    let mut series = Vec::new();
    for (quota, workloads) in quotas {
        for entry in workloads.iter().take(LISTED_WORKLOADS) {
            let mut labels = quota_labels(quota);
            labels.push(("workload_namespace", entry.namespace.clone()));
            // An owner reference can have any name.
            labels.push(("workload", entry.workload.replace(['"', '\\', '\n'], "_")));
            series.push((labels, entry));
        }
    }
    let amounts = series
        .iter()
        .map(|(labels, entry)| (labels.clone(), &entry.amount));
    resource_gauges(encoder, (&format!("workload_{state}"), help), amounts)?;

    let name = format!("workload_{state}_since_seconds");
    let help = format!("Since when a workload is {state}, as a Unix time.");
    let mut metric = encoder.encode_descriptor(&name, &help, None, Gauge)?;
    for (labels, entry) in &series {
        metric
            .encode_family(labels)?
            .encode_gauge(&entry.since.0.as_second())?;
    }
    Ok(())
}

/// The gauges of kept room, of the surge, and of the workloads that wait.
fn replacement_gauges(
    encoder: &mut DescriptorEncoder,
    handle: &Handle,
    reports: &[&QuotaStatus],
) -> fmt::Result {
    let kept = reports.iter().map(|it| {
        (
            &it.name,
            it.status.used.map(|name, _| it.status.kept.amount(name)),
        )
    });
    let kept = kept.filter(|(name, _)| name.kind == QuotaKind::ClusterQuota);
    let help = "The room that is kept for pods that are being replaced.";
    resource_gauges(
        encoder,
        ("quota_kept", help),
        kept.map(|(name, kept)| (quota_labels(name), kept)),
    )?;

    let quotas: Vec<_> = handle.read().quotas().cloned().collect();
    let surges = quotas.iter().map(|quota| (quota.name(), quota.surge()));
    quota_gauges(
        encoder,
        (
            "quota_surge",
            "How far replacement pods may pass the limit.",
        ),
        surges,
    )?;

    let surging = reports.iter().map(|it| (&it.name, &it.status.surging[..]));
    workload_gauges(
        encoder,
        ("surging", "What a workload's rollout uses of the surge."),
        surging,
    )?;

    let waiting = handle.read().waiting().cloned().unwrap_or_default();
    let waiting = waiting
        .iter()
        .map(|(quota, workloads)| (quota, &workloads[..]));
    workload_gauges(
        encoder,
        ("waiting", "The room that a workload's missing pods need."),
        waiting,
    )
}

/// One series for each condition. Its `status` and `reason` change with the condition's.
fn condition_gauges(encoder: &mut DescriptorEncoder, reports: &[&QuotaStatus]) -> fmt::Result {
    let help = "1 for the state that a ClusterQuota's condition is in.";
    let mut metric = encoder.encode_descriptor("quota_condition", help, None, Gauge)?;
    for report in reports {
        for condition in &report.status.conditions {
            let mut labels = quota_labels(&report.name);
            labels.push(("condition", condition.type_.clone()));
            labels.push(("status", condition.status.clone()));
            labels.push(("reason", condition.reason.clone()));
            metric.encode_family(&labels)?.encode_gauge(&1_i64)?;
        }
    }
    Ok(())
}

/// What each namespace uses of a ClusterQuota. Status lists only the largest, so this is read from
/// the cache.
fn namespace_series(cache: &Cache, uid: &Uid, report: &QuotaStatus) -> Vec<(Labels, ResourceList)> {
    let mut series = Vec::new();
    let Some(tracked) = cache.quota(uid) else {
        return series;
    };
    if report.name.kind != QuotaKind::ClusterQuota {
        return series;
    }
    for (namespace, covered) in tracked.namespaces() {
        let mut labels = quota_labels(&report.name);
        if tracked.quota().shares().is_some() {
            labels.push(("member", covered.member.as_str().into()));
        }
        // Prometheus gives every series the `namespace` of the pod that it scraped.
        labels.push(("workload_namespace", namespace.to_string()));
        // Unknown usage is not zero, so only a resource that the quota's status counts gets a
        // series.
        let counted = &report.status.used;
        let used = counted.map(|name, _| covered.usage.used.amount(name));
        series.push((labels, used));
    }
    series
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
        let granted = reports.values().map(|it| (&it.name, &it.status.granted));
        let help = "The part of the limit that grants add.";
        quota_gauges(&mut encoder, ("quota_granted", help), granted)?;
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

        let all: Vec<_> = reports.values().map(AsRef::as_ref).collect();
        member_gauges(&mut encoder, &all)?;
        condition_gauges(&mut encoder, &all)?;
        replacement_gauges(&mut encoder, &self.0, &all)?;
        grant_gauges(&mut encoder, &self.0)?;
        if self.0.settings().namespace_metrics {
            // The cache is let go after each quota, since watches wait while it is held.
            let series = reports
                .iter()
                .flat_map(|(uid, report)| namespace_series(&self.0.read(), uid, report));
            let help = "What a namespace's stored objects use of a ClusterQuota.";
            resource_gauges(&mut encoder, ("namespace_used", help), series)?;
        }

        let watches: Vec<_> = (self.0.read().watches().into_iter())
            .map(|(resource, watch)| {
                (
                    resource.to_string(),
                    watch.sync_state.name(),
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
        for (resource, current, _) in &watches {
            for state in SyncState::NAMES {
                metric
                    .encode_family(&[("kind", resource.as_str()), ("state", state)])?
                    .encode_gauge(&i64::from(state == *current))?;
            }
        }
        let help = "Time since a kind's last event, bookmark or list.";
        let mut metric = encoder.encode_descriptor("watch_staleness_seconds", help, None, Gauge)?;
        for (resource, _, silence) in &watches {
            metric
                .encode_family(&[("kind", resource.as_str())])?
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
                usize::from(self.0.is_leading()),
            ),
        ] {
            encoder
                .encode_descriptor(name, help, None, Gauge)?
                .encode_gauge(&(value as i64))?;
        }
        Ok(())
    }
}
