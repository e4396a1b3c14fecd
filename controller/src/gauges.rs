//! Writes gauges that have a series for each quota and resource.

use std::borrow::Borrow;
use std::fmt;

use kquota_evaluators::{QuotaName, ResourceList};
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::Gauge;

pub(crate) type Labels = Vec<(&'static str, String)>;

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
    let series = quotas.map(|(quota, amounts)| (quota_labels(quota), amounts));
    resource_gauges(encoder, (name, help), series)
}

pub(crate) fn resource_gauges(
    encoder: &mut DescriptorEncoder,
    (name, help): (&str, &str),
    series: impl Iterator<Item = (Labels, impl Borrow<ResourceList>)>,
) -> fmt::Result {
    let mut metric = encoder.encode_descriptor(name, help, None, Gauge)?;
    for (labels, amounts) in series {
        for (resource, amount) in amounts.borrow().iter() {
            let mut labels = labels.clone();
            labels.push(("resource", resource.to_string()));
            // Only a name that nothing counts, or a member that no namespace can belong to, can
            // hold a character that would need escaping.
            if labels
                .iter()
                .any(|(_, value)| value.contains(['"', '\\', '\n']))
            {
                continue;
            }
            metric
                .encode_family(&labels)?
                .encode_gauge(&amount.to_gauge())?;
        }
    }
    Ok(())
}
