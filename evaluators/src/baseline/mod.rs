//! A workload's *baseline* in a quota: what its pods were charged before they began to go.
//!
//! While the pods are charged less than the baseline, the difference is *kept* for their
//! replacements. While they are charged more, the difference is *surging*.
//!
//! The baseline rises only when a pod is stored or grows, which admission has tested. It falls when
//! the workload is scaled down, when smaller pods replace larger ones, and when kept room lapses.

mod lapses;
mod live_pods;
mod published;
mod replacement;
#[cfg(test)]
mod tests;
mod workload;

pub use live_pods::Pods;
pub use published::{ObservedWorkload, PublishedBaseline};
pub use replacement::{NewPod, Replacement};
pub use workload::{Baseline, PodCharge, PodState, WorkloadRoom};
