//! Starts and stops a watch for each kind, as quotas name it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::GroupResource;
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::objects::ObjectFeed;
use crate::api::{Collection, Update};
use crate::{Handle, Observation, Reason};

const DEFINITIONS: GroupResource = GroupResource::from_static("customresourcedefinitions.apiextensions.k8s.io");
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(5);

pub async fn follow_limited_kinds(handle: Handle) -> Infallible {
    let mut feeds = BTreeMap::<GroupResource, AbortOnDropHandle<Infallible>>::new();
    let mut changes = handle.interest_changes();
    loop {
        let interests = handle.read().interests();
        if let Some(interests) = interests {
            for (kind, feed) in feeds.extract_if(.., |kind, _| !interests.contains_key(kind)).collect::<Vec<_>>() {
                feed.abort();
                let _ = feed.await;
                handle.write(|cache| cache.forget(&kind));
                tracing::info!(%kind, "no longer watched");
            }
            for kind in interests.into_keys() {
                let feed = || AbortOnDropHandle::new(tokio::spawn(follow_kind(handle.clone(), kind.clone())));
                feeds.entry(kind.clone()).or_insert_with(feed);
            }
        }
        // The sender lives in the handle.
        let _ = changes.changed().await;
    }
}

async fn follow_kind(handle: Handle, kind: GroupResource) -> Infallible {
    handle.write(|cache| cache.observe(&kind, Observation::Syncing(Reason::Listing)));
    let defined = Notify::new();
    let follow = async {
        let mut feed = ObjectFeed::new(handle.clone(), kind.clone());
        let mut retry = FIRST_RETRY;
        loop {
            let observation = match handle.api().discover(&kind).await {
                Ok(Some(served)) if served.countable => {
                    let collection = served.collection(None);
                    handle.write(|cache| cache.serve(served));
                    Observation::after(
                        &handle.api().follow_until_failure(&collection, |update| feed.apply(update)).await,
                    )
                }
                Ok(Some(_)) => Observation::Unwatched(Reason::NotCountable),
                Ok(None) => Observation::Unwatched(Reason::NotServed),
                Err(error) => Observation::after(&error),
            };
            handle.write(|cache| cache.observe(&kind, observation));
            // Discovery shows a CRD a moment after its event, so the retries start again from the quickest.
            retry = tokio::select! {
                () = sleep(retry) => (retry * 2).min(LAST_RETRY),
                () = defined.notified() => FIRST_RETRY,
            };
        }
    };
    // The group of a custom resource always has a dot.
    if kind.has_evaluator() || !kind.group().contains('.') {
        return follow.await;
    }
    let definition = Collection::new(&DEFINITIONS, "v1", None).metadata_only(true).named(&kind.to_string());
    let on_change = |update: Update| {
        if matches!(update, Update::Item(_) | Update::Put(..)) {
            defined.notify_one();
        }
    };
    tokio::select! {
        never = follow => never,
        never = handle.api().follow(&definition, on_change) => never,
    }
}

/// No event marks the end of a pod's deletion grace, so a timer does.
pub async fn release_overdue_pods(handle: Handle) -> Infallible {
    loop {
        sleep(Duration::from_secs(1)).await;
        let now = Timestamp::now();
        if handle.read().has_overdue_pods(now) {
            handle.write(|cache| cache.release_overdue_pods(now));
        }
    }
}
