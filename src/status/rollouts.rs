//! The lines about kept room, the surge, and the workloads that wait.

use kquota_api::WorkloadAmount;

use super::report::QuotaReport;

/// How many workloads each list names.
const NAMED: usize = 10;

pub(super) fn remarks(quota: &QuotaReport) -> Vec<String> {
    let mut lines = Vec::new();
    if !quota.kept.is_empty() {
        lines.push(format!(
            "{} is kept for pods that are being replaced",
            quota.show(&quota.kept)
        ));
    }
    if !quota.surge.is_empty() {
        lines.push(format!(
            "rollouts may use a surge of {}",
            quota.show(&quota.surge)
        ));
    }
    lines.extend(named(quota, &quota.surging, "has used the surge for"));
    lines.extend(named(quota, &quota.waiting, "has waited for"));
    lines
}

fn named(quota: &QuotaReport, workloads: &[WorkloadAmount], verb: &str) -> Vec<String> {
    let line = |it: &WorkloadAmount| {
        let amount = quota.show(&it.amount);
        format!(
            "{} in namespace {} {verb} {amount} since {}",
            it.workload, it.namespace, it.since.0
        )
    };
    let mut lines: Vec<_> = workloads.iter().take(NAMED).map(line).collect();
    if workloads.len() > NAMED {
        lines.push(format!("and {} more; see -o json", workloads.len() - NAMED));
    }
    lines
}
