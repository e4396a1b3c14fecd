//! For a watch that only some quotas need.

use std::convert::Infallible;

use crate::{Cache, Handle};

pub(super) async fn until_needed(handle: &Handle, is_needed: impl Fn(&Cache) -> bool) {
    let mut changes = handle.interest_changes();
    while !is_needed(&handle.read()) {
        // The sender lives in the handle.
        let _ = changes.changed().await;
    }
}

pub(super) async fn while_needed(
    handle: &Handle,
    is_needed: fn(&Cache) -> bool,
    work: impl Future<Output = Infallible>,
) {
    tokio::select! {
        never = work => match never {},
        () = until_needed(handle, |cache| !is_needed(cache)) => {}
    }
}
