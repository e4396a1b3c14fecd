//! A throwaway Kubernetes control plane on loopback, with kquota on it, for the tests, the demo and
//! the benchmark.
//!
//! Everything here panics when it cannot do its job, and ends its own processes when it is dropped.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a failure here should stop the run"
)]

mod accounts;
mod browser;
mod client;
mod control_plane;
mod kubelets;
mod link;
pub mod objects;
mod peak;
mod process;
mod proxy;
mod replica;
pub mod webhook;

use std::time::{Duration, Instant};

pub use browser::Browser;
pub use client::{Client, Refused};
pub use control_plane::{ControlPlane, InTree, Variant};
use kquota_evaluators::{Quantity, ResourceList};
pub use kubelets::Kubelets;
pub use link::Link;
pub use peak::Peak;
pub use process::{
    Process, all_printed, free_port, helm, output_or_errors, peak_memory, repository, tool,
};
pub use proxy::Proxy;
pub use replica::{Fleet, Metrics, Replica};
use serde_json::Value;

/// Generous, because the tests share two cores with the control planes of other tests.
const PATIENCE: Duration = Duration::from_secs(75);

/// Polls until `observe` gives `want`.
#[track_caller]
pub fn eventually<T: PartialEq + std::fmt::Debug>(
    want: T,
    mut observe: impl AsyncFnMut() -> T,
) -> impl Future<Output = ()> {
    let caller = std::panic::Location::caller();
    async move {
        let began = Instant::now();
        loop {
            let got = observe().await;
            if got == want {
                return;
            }
            assert!(
                began.elapsed() < PATIENCE,
                "{caller}: still {got:?}, not {want:?}"
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

/// A JSON map of quantities, to compare by value.
pub fn amounts(list: &Value) -> ResourceList {
    serde_json::from_value::<Option<ResourceList>>(list.clone())
        .unwrap()
        .unwrap_or_default()
}

/// Kubernetes echoes a few spellings, such as `1.500`, in its messages. This gives them their
/// canonical form.
pub fn without_echoes(answer: &Value) -> Value {
    let text = answer.to_string();
    let mut parts = text.split('=');
    let first = parts.next().unwrap_or_default().to_owned();
    let canonical = parts.fold(first, |text, part| {
        let (value, rest) = part.split_at(part.find([',', '"']).unwrap_or(part.len()));
        format!(
            "{text}={}{rest}",
            value
                .parse::<Quantity>()
                .map_or(value.to_owned(), |value| value.to_string())
        )
    });
    serde_json::from_str(&canonical).unwrap()
}

/// The same cryptography as kquota's.
#[expect(deprecated, reason = "ring has no post-quantum key exchange")]
pub fn tls_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
