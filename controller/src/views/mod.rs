//! Keeps an AppliedClusterQuota in each namespace of each ClusterQuota. Only the leader does.
//!
//! One change of a total concerns every namespace of its quota, so the writes go in small batches
//! at a fixed pace, and a namespace's own changes go first.

mod content;
mod plan;
mod stored;

use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use kquota_api::AppliedClusterQuota;
use kquota_client::{ApiServer, Change, Collection, Error};
use kquota_evaluators::Version;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::Handle;
use plan::{Step, Write};
use stored::{Seen, StoredViews};

/// The pause between two batches.
const PAUSE: Duration = Duration::from_millis(500);

pub(crate) async fn keep_views(handle: Handle) -> Infallible {
    let keep = || async {
        let stored = Mutex::new(StoredViews::default());
        tokio::select! {
            never = follow(handle.api(), &stored) => never,
            never = write_batches(&handle, &stored) => never,
        }
    };
    handle.while_leading(keep).await
}

async fn follow(api: &ApiServer, stored: &Mutex<StoredViews>) -> Infallible {
    let mut has_warned = false;
    let on_change = |change: Change<Seen>| {
        let failure = match &change {
            Change::Failed(error) => Some(error),
            _ => None,
        };
        if let Some(error) = failure
            && !has_warned
        {
            tracing::warn!(%error, "cannot list AppliedClusterQuotas, so tenants get none");
        }
        has_warned = failure.is_some();
        stored.lock().apply(change);
    };
    let all = Collection::of::<AppliedClusterQuota>(None);
    api.follow_as(&all, Seen::read, on_change).await
}

async fn write_batches(handle: &Handle, stored: &Mutex<StoredViews>) -> Infallible {
    loop {
        sleep(PAUSE).await;
        let statuses = handle.observer().snapshot();
        let batch = plan::next_batch(
            &handle.read(),
            &statuses,
            &mut stored.lock(),
            Timestamp::now(),
        );
        let results = join_all(batch.iter().map(|write| send(handle.api(), write))).await;

        let mut retry_after = Duration::ZERO;
        for (write, result) in batch.into_iter().zip(results) {
            if let Err(error) = &result {
                retry_after = retry_after.max(error.retry_after().unwrap_or_default());
            }
            plan::conclude(&mut stored.lock(), write, result);
        }
        sleep(retry_after).await;
    }
}

/// Returns the version that it stored, if any.
async fn send(api: &ApiServer, Write { key, step }: &Write) -> Result<Option<Version>, Error> {
    let views = Collection::of::<AppliedClusterQuota>(Some(&key.namespace));
    let set = |path: &str, value: &Value| json!({"op": "add", "path": path, "value": value});
    // Someone else's finalizer could hold up the deletion of the namespace.
    let no_finalizers = set("/metadata/finalizers", &json!([]));
    let patch = match step {
        Step::Create(view) => return api.create(&views, &view.object).await.map(Some),
        Step::Delete => return api.delete(&views, &key.name).await.map(|()| None),
        Step::RemoveFinalizers => vec![no_finalizers],
        Step::Update(view) => vec![
            no_finalizers,
            set(
                "/metadata/ownerReferences",
                &view.object["metadata"]["ownerReferences"],
            ),
            set("/spec", &view.object["spec"]),
            set("/status", &view.object["status"]),
        ],
    };
    api.patch(&views, &key.name, &patch).await.map(Some)
}
