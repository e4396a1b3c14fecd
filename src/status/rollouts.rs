//! The lines about kept room, the surge, and the workloads that wait.

use kquota_api::WorkloadAmount;
use kquota_dryrun::printable;
use kquota_evaluators::ResourceList;

/// How many workloads each list names.
const NAMED: usize = 10;

pub(super) fn remarks(
    surge: &ResourceList,
    kept: &ResourceList,
    surging: &[WorkloadAmount],
    waiting: &[WorkloadAmount],
) -> String {
    let mut lines = Vec::new();
    if !kept.is_empty() {
        lines.push(format!("{kept} is kept for pods that are being replaced"));
    }
    if !surge.is_empty() {
        lines.push(format!("rollouts may use a surge of {surge}"));
    }
    lines.extend(named(surging, "has used the surge for"));
    lines.extend(named(waiting, "has waited for"));
    lines
        .iter()
        .map(|line| ["  ", &printable(line), "\n"].concat())
        .collect()
}

fn named(workloads: &[WorkloadAmount], verb: &str) -> Vec<String> {
    let line = |WorkloadAmount {
                    namespace,
                    workload,
                    amount,
                    since,
                }: &WorkloadAmount| {
        format!(
            "{workload} in namespace {namespace} {verb} {amount} since {}",
            since.0
        )
    };
    let mut lines: Vec<_> = workloads.iter().take(NAMED).map(line).collect();
    if workloads.len() > NAMED {
        lines.push(format!("and {} more; see -o json", workloads.len() - NAMED));
    }
    lines
}
