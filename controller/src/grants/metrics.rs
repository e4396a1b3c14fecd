//! The gauges of grants. Every replica has them, since they come from the quotas' records.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use kquota_evaluators::GrantPhase;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::Gauge;

use super::plan::GrantedQuota;
use crate::Handle;
use crate::gauges::{Labels, quota_labels, resource_gauges};

pub(crate) fn grant_gauges(encoder: &mut DescriptorEncoder, handle: &Handle) -> fmt::Result {
    let quotas = GrantedQuota::all(&handle.read(), &BTreeSet::new());
    let mut amounts = Vec::new();
    let mut ends = BTreeMap::new();
    let mut in_use = BTreeMap::new();
    // A grant that has been edited can be draining more than once.
    let mut draining = BTreeMap::new();
    for quota in &quotas {
        for entry in &quota.entries {
            let grant = &entry.grant;
            let mut labels = quota_labels(quota.quota.name());
            labels.push(("grant", grant.name.clone()));
            labels.extend(grant.member_name().map(|it| ("member", it.to_string())));
            if entry.phase == GrantPhase::Draining {
                draining.entry(labels).or_insert(entry.since.0.as_second());
            } else if let Some(is_in_use) = quota.is_in_use(entry) {
                let limits = [
                    ("hard", &grant.hard),
                    ("floor", grant.floor()),
                    ("cap", grant.cap()),
                ];
                for (limit, amount) in limits {
                    amounts.push(([&labels[..], &[("limit", limit.into())]].concat(), amount));
                }
                ends.insert(labels.clone(), grant.ends().as_second());
                in_use.insert(labels, i64::from(is_in_use));
            }
        }
    }

    let help = "What an active grant adds to hard, or to its member's floor or cap.";
    resource_gauges(encoder, ("grant_amount", help), amounts.into_iter())?;
    let help = "When an active grant ends, as a Unix time.";
    gauge(encoder, ("grant_end_timestamp_seconds", help), &ends)?;
    let help = "1 if the present usage would be above the limits at the end of an active grant.";
    gauge(encoder, ("grant_in_use", help), &in_use)?;
    let help = "Since when a grant is draining, as a Unix time.";
    gauge(encoder, ("grant_draining_since_seconds", help), &draining)
}

fn gauge(
    encoder: &mut DescriptorEncoder,
    (name, help): (&str, &str),
    series: &BTreeMap<Labels, i64>,
) -> fmt::Result {
    let mut metric = encoder.encode_descriptor(name, help, None, Gauge)?;
    for (labels, value) in series {
        metric.encode_family(labels)?.encode_gauge(value)?;
    }
    Ok(())
}
