//! Starts and stops a watch for each kind, as quotas or the webhook need it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures::future::select_all;
use kquota_client::{Account, Backoff, Collection, Served, Update};
use kquota_evaluators::GroupResource;
use tokio::sync::Notify;
use tokio::task::JoinError;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::metadata::definition_of;
use super::objects::ObjectWatcher;
use crate::{Cache, Handle, SyncProblem, SyncState};

/// Discovery shows a CRD a moment after its event. Requests for its kind wait for that long.
const DISCOVERY_LAG: Duration = Duration::from_secs(2);

type Tasks = BTreeMap<GroupResource, AbortOnDropHandle<Infallible>>;

/// Panics if the task of a kind does: its kind would stay `Synced`, and never change again.
pub(crate) async fn follow_resources(handle: Handle) -> Infallible {
    let mut tasks = Tasks::new();
    let mut changes = handle.requirement_changes();
    loop {
        let limited = handle.read().resources_to_watch();
        if let Some(limited) = limited {
            let unwanted: Vec<_> = tasks
                .extract_if(.., |resource, _| !limited.contains(resource))
                .collect();
            for (resource, task) in unwanted {
                task.abort();
                pass_on_panic(task.await);
                handle.write(|cache| cache.forget(&resource));
                tracing::info!(%resource, "no longer watched");
            }
            for resource in limited {
                let start = || {
                    AbortOnDropHandle::new(tokio::spawn(follow_resource(
                        handle.clone(),
                        resource.clone(),
                    )))
                };
                tasks.entry(resource.clone()).or_insert_with(start);
            }
        }
        let any_tasks = !tasks.is_empty();
        tokio::select! {
            // The sender lives in the handle.
            _ = changes.changed() => {}
            (ended, ..) = async { select_all(tasks.values_mut()).await }, if any_tasks => {
                pass_on_panic(ended);
                // The task was cancelled, which only the end of the runtime does.
                return std::future::pending().await;
            }
        }
    }
}

fn pass_on_panic(ended: Result<Infallible, JoinError>) {
    let Err(error) = ended;
    if let Ok(panic) = error.try_into_panic() {
        std::panic::resume_unwind(panic);
    }
}

async fn follow_resource(handle: Handle, resource: GroupResource) -> Infallible {
    handle.write(|cache| cache.observe(&resource, SyncState::Syncing(SyncProblem::Listing)));
    let defined = Notify::new();
    let follow = async {
        let mut watcher = ObjectWatcher::new(handle.0.cache.clone(), resource.clone());
        let mut backoff = Backoff::default();
        let mut defined_at = None::<Instant>;
        loop {
            let (sync_state, error) =
                follow_until_failure(&handle, &resource, &mut watcher, &mut backoff, &defined)
                    .await;
            let is_new = defined_at.is_some_and(|at| at.elapsed() < DISCOVERY_LAG);
            if !(is_new && sync_state == SyncState::Unwatched(SyncProblem::NotServed)) {
                handle.write(|cache| cache.observe(&resource, sync_state));
            }
            // Once the leader reports the kind as watched, a replica that is still forbidden
            // refuses its requests. So it tries again at once.
            let was_watched = handle.read().was_watched_for_any(&resource);
            let is_granted = |cache: &Cache| !was_watched && cache.was_watched_for_any(&resource);
            tokio::select! {
                () = sleep(backoff.pause(error.as_ref())) => {}
                () = handle.until(is_granted) => {}
                () = defined.notified() => {
                    backoff = Backoff::default();
                    defined_at = Some(Instant::now());
                    let listing = SyncState::Syncing(SyncProblem::Listing);
                    handle.write(|cache| cache.observe(&resource, listing));
                }
            }
        }
    };
    // The group of a custom resource always has a dot.
    if resource.has_evaluator() || !resource.group().contains('.') {
        return follow.await;
    }
    let definition = definition_of(&resource);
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

/// Follows a kind, and starts again whenever the quotas' Meters need other fields of it. Returns the
/// state that the kind is left in, and the failed call if there was one.
async fn follow_until_failure(
    handle: &Handle,
    resource: &GroupResource,
    watcher: &mut ObjectWatcher,
    backoff: &mut Backoff,
    defined: &Notify,
) -> (SyncState, Option<kquota_client::Error>) {
    loop {
        let wanted = handle.read().field_terms(resource);
        let (served, terms) = match handle.api().discover_for(resource, &wanted).await {
            Ok(Some(
                found @ (
                    Served {
                        countable: true, ..
                    },
                    _,
                ),
            )) => found,
            Ok(Some(_)) => return (SyncState::Unwatched(SyncProblem::NotCountable), None),
            Ok(None) => return (SyncState::Unwatched(SyncProblem::NotServed), None),
            Err(error) => return (SyncState::after(&error), Some(error)),
        };
        let collection = served.collection_for(&terms, None);
        let unserved = wanted.only(|term| !terms.contains(term));
        let awaits_version = !unserved.is_empty();
        handle.write(|cache| {
            cache.serve(served);
            cache.note_unserved(resource, unserved);
        });
        if lacks_rights(handle, resource).await {
            let reason = format!("{resource} is forbidden: kquota may not list and watch them");
            return (SyncState::Denied(SyncProblem::Forbidden(reason)), None);
        }
        watcher.read_with(terms);

        let new_version = async {
            defined.notified().await;
            sleep(DISCOVERY_LAG).await;
        };
        tokio::select! {
            error = feed(handle, resource, &collection, watcher, backoff) => {
                return (SyncState::after(&error), Some(error));
            }
            () = handle.until(|cache| cache.field_terms(resource) != wanted) => {}
            () = new_version, if awaits_version => {}
        }
    }
}

/// Lists and watches until that fails. It lists again when a quota needs what was dropped of a
/// large object.
async fn feed(
    handle: &Handle,
    resource: &GroupResource,
    collection: &Collection,
    watcher: &mut ObjectWatcher,
    backoff: &mut Backoff,
) -> kquota_client::Error {
    loop {
        // The list that begins now keeps all these fields, so only a later quota can need another
        // list.
        let listed_for = handle.read().kept_fields().clone();
        let needs_list = |cache: &Cache| {
            *cache.kept_fields() != listed_for && cache.needs_dropped_parts(resource)
        };
        tokio::select! {
            error = handle.api().follow_until_failure(collection, backoff, watcher) => return error,
            () = handle.until(needs_list) => {}
        }
    }
}

/// With the right to list and not to watch, a kind would be counted until its watch is refused. A
/// right that was never whole would then seem lost, and its requests would be refused. Every install
/// has both rights for the kinds that have an evaluator.
pub(super) async fn lacks_rights(handle: &Handle, resource: &GroupResource) -> bool {
    !resource.has_evaluator()
        && matches!(
            handle.api().may_follow(Account::Own, resource).await,
            Ok(false)
        )
}
