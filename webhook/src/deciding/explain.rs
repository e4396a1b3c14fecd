//! The words of a 429. They reach the tenant, so they name nothing of another namespace.

use kquota_ledger::{Delay, Holder, Holdup};

/// How many of its own workloads a message names.
const NAMED: usize = 3;

pub(super) fn delay(delay: Delay, holdup: Option<&Holdup>, namespace: &str) -> String {
    let cause = match delay {
        Delay::InFlight => "its free room is reserved for requests that are not stored yet",
        Delay::Behind => "kquota's view of its usage is behind",
        Delay::Unfair => {
            "this namespace holds its share of the free room for objects that were never stored"
        }
        Delay::Overloaded => "too many requests are waiting",
    };
    match holdup {
        Some(Holdup::Held {
            holders,
            silent_replica,
            ..
        }) => {
            let mut parts = held_by(holders, namespace);
            if let Some(silent) = silent_replica {
                let seconds = silent.as_secs();
                parts.push(format!(
                    "by a kquota replica that has been silent for {seconds}s of at most 50s"
                ));
            }
            if parts.is_empty() {
                cause.into()
            } else {
                format!("{cause}: held {}", parts.join(", and "))
            }
        }
        Some(Holdup::Paused { remaining, .. }) => format!(
            "earlier creates of this workload or namespace held scarce room and were never \
             stored, perhaps because another webhook denied them; it gets its next chance in {}s",
            remaining.as_secs().saturating_add(1)
        ),
        Some(Holdup::Crowded) => format!("{cause}: too many that were admitted are not stored yet"),
        _ => cause.into(),
    }
}

fn held_by(holders: &[Holder], namespace: &str) -> Vec<String> {
    let (own, others): (Vec<_>, Vec<_>) = holders
        .iter()
        .partition(|holder| holder.namespace() == namespace);
    let mut parts = Vec::new();
    for holder in own.into_iter().take(NAMED) {
        let workload = holder.workload();
        let amount = holder.amount();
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
