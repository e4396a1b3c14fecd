//! Why a request that stored objects leave room for is not admitted. These words reach the tenant,
//! so they name nothing of another namespace.

use kquota_api::Holder;
use kquota_ledger::{Cause, Holders, RetryReason};

/// How many of its own workloads a message names.
const NAMED: usize = 3;

/// The words of a 429.
pub(super) fn delay(delay: RetryReason) -> &'static str {
    match delay {
        RetryReason::InFlight => "other requests kept it from its turn",
        RetryReason::Behind | RetryReason::StillBehind => "kquota's view of its usage is behind",
        RetryReason::Overloaded => "too many requests are waiting",
        RetryReason::Crowded => "too many requests that were admitted are not stored yet",
    }
}

/// What follows Kubernetes' words in a 403: the true cause, and how long it can last.
pub(super) fn cause(cause: &Cause, namespace: &str) -> String {
    match cause {
        Cause::Reserved(holders) => format!(
            "used includes room that is reserved for requests that are not stored yet: {}",
            held(holders, namespace)
        ),
        Cause::SenderLimit(holders) => format!(
            "used includes room that is kept for others, since this sender holds as much of the \
             free room as it may, for objects that are not stored yet: {}",
            held(holders, namespace)
        ),
        Cause::Paused { remaining } => format!(
            "used includes room that is kept for others, since earlier creates of this workload or \
             sender held scarce room and were never stored, perhaps because another webhook denied \
             them; it gets its next chance in {}s",
            remaining.as_secs().saturating_add(1)
        ),
    }
}

fn held(holders: &Holders, namespace: &str) -> String {
    let mut parts = held_by(&holders.workloads, namespace);
    if let Some(silent) = holders.silent_replica {
        let seconds = silent.as_secs();
        parts.push(format!(
            "by a kquota replica that has been silent for {seconds}s of at most 50s"
        ));
    }
    if parts.is_empty() {
        return "held for at most 40s".into();
    }
    format!("held {}", parts.join(", and "))
}

fn held_by(holders: &[Holder], namespace: &str) -> Vec<String> {
    let (own, others): (Vec<_>, Vec<_>) = holders
        .iter()
        .partition(|holder| holder.namespace == namespace);
    let mut parts = Vec::new();
    for holder in own.into_iter().take(NAMED) {
        let workload = &holder.workload;
        let amount = &holder.amount;
        parts.push(format!(
            "by {workload} in namespace {namespace} ({amount}) {}",
            age(holder)
        ));
    }
    if let Some(oldest) = others.into_iter().max_by_key(|holder| holder.age()) {
        parts.push(format!("by another namespace {}", age(oldest)));
    }
    parts
}

/// For how long a workload has held its room.
pub(super) fn age(holder: &Holder) -> String {
    format!("for {}s of at most 40s", holder.age().as_secs().min(40))
}
