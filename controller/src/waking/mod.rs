//! Wakes a refused workload as soon as its pod would fit. Only the leader does.
//!
//! After each failed create, a controller waits twice as long, up to 17 minutes. Any write to its
//! object makes it try again at once, so kquota sets a condition in the object's status.

mod controllers;
mod failure;
mod needs;
mod round;
mod waiters;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use futures::future::{join_all, select_all};
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kquota_client::{Change, Collection, Error};
use parking_lot::Mutex;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::Handle;
use crate::workload_kind::WorkloadKind;
use controllers::{KINDS, Short};
use failure::FailedCreate;
use round::Round;
use waiters::Waiters;

/// The pause between two rounds.
const PAUSE: Duration = Duration::from_millis(250);
/// The type of the condition that is set. The shipped policy lets kquota write no other.
const CONDITION: &str = "WokenByKquota";

pub(crate) async fn wake_workloads(handle: Handle) -> Infallible {
    // Templates are charged by the rules of the cluster's version, which a ready cache knows.
    handle.until(|cache| cache.unready().is_none()).await;
    handle.while_leading(|| lead(&handle)).await
}

async fn lead(handle: &Handle) -> Infallible {
    let _forget = ForgetWaiting(handle);
    let waiters = Mutex::default();
    let listed = watch::Sender::new(BTreeSet::new());
    let watches = KINDS.map(|kind| Box::pin(follow_controllers(handle, kind, &waiters, &listed)));
    let rest = async {
        // An Event counts only for an object that is known to lack pods.
        let _ = listed
            .subscribe()
            .wait_for(|kinds| kinds.len() == KINDS.len())
            .await;
        tokio::select! {
            never = follow_events(handle, &waiters) => never,
            never = run_rounds(handle, &waiters) => never,
        }
    };
    tokio::select! {
        (never, ..) = select_all(watches) => never,
        never = rest => never,
    }
}

/// Clears who waits once this replica no longer finds that out.
struct ForgetWaiting<'a>(&'a Handle);

impl Drop for ForgetWaiting<'_> {
    fn drop(&mut self) {
        self.0.write(|cache| cache.set_waiting(None));
    }
}

async fn follow_controllers(
    handle: &Handle,
    kind: WorkloadKind,
    waiters: &Mutex<Waiters>,
    listed: &watch::Sender<BTreeSet<WorkloadKind>>,
) -> Infallible {
    let read = |object: &RawValue| {
        let version = handle.read().context().version;
        controllers::read(kind, version, object)
    };
    let on_change = |change: Change<(_, Option<Box<Short>>)>| match change {
        Change::Replaced(all, _) => {
            let short = all
                .into_iter()
                .filter_map(|(uid, short)| Some((uid, *short?)));
            waiters.lock().replace(kind, short.collect());
            listed.send_if_modified(|kinds| kinds.insert(kind));
        }
        Change::Put((uid, short), _) => waiters.lock().put(uid, short.map(|short| *short)),
        Change::Deleted((uid, _), _) => waiters.lock().put(uid, None),
        Change::Advanced(_) => {}
        Change::Failed(error) => {
            tracing::warn!(%error, kind = kind.name(), "cannot watch workloads to wake them");
        }
    };
    let all = Collection::new(&kind.resource(), "v1", None);
    handle.api().follow_as(&all, read, on_change).await
}

async fn follow_events(handle: &Handle, waiters: &Mutex<Waiters>) -> Infallible {
    let on_change = |change: Change<FailedCreate>| match change {
        Change::Replaced(mut all, _) => {
            all.sort_by_key(|event| event.last);
            let mut waiters = waiters.lock();
            for event in all {
                waiters.note_event(event);
            }
        }
        Change::Put(event, _) => waiters.lock().note_new_event(event, Timestamp::now()),
        Change::Deleted(..) | Change::Advanced(_) => {}
        Change::Failed(error) => {
            tracing::warn!(%error, "cannot watch Events, so workloads are woken by their templates alone");
        }
    };
    let events = Collection::of::<Event>(None)
        .with_fields("reason=FailedCreate")
        .uncached();
    handle
        .api()
        .follow_as(&events, FailedCreate::read, on_change)
        .await
}

async fn run_rounds(handle: &Handle, waiters: &Mutex<Waiters>) -> Infallible {
    loop {
        sleep(PAUSE).await;
        if !knows_usage(handle) || !handle.is_leading() {
            continue;
        }
        let round = Round::new(handle, &mut waiters.lock(), Timestamp::now());
        if handle.read().waiting() != Some(&round.waiting) {
            handle.write(|cache| cache.set_waiting(Some(round.waiting)));
        }
        let results = join_all(round.to_wake.iter().map(|short| wake(handle, short))).await;
        let errors = results.into_iter().filter_map(Result::err);
        sleep(
            errors
                .filter_map(|error| error.retry_after())
                .max()
                .unwrap_or_default(),
        )
        .await;
    }
}

/// Usage that is not known yet would look like room.
fn knows_usage(handle: &Handle) -> bool {
    let knows_in_tree = handle.settings().resource_quotas || handle.resource_quotas().are_known();
    let cache = handle.read();
    knows_in_tree && cache.unready().is_none() && cache.still_listing().is_none()
}

async fn wake(
    handle: &Handle,
    Short {
        kind,
        namespace,
        name,
        ..
    }: &Short,
) -> Result<(), Error> {
    let now = Timestamp::now();
    let condition = json!({
        "type": CONDITION,
        "status": "True",
        "reason": "QuotaHasRoom",
        // A patch that changes nothing wakes nobody, so this has the time in full.
        "message": format!("at {now}, its quotas had room for a pod"),
        "lastTransitionTime": Time(now),
    });
    let objects = Collection::new(&kind.resource(), "v1", Some(namespace));
    let patch = json!({"status": {"conditions": [condition]}});
    if let Err(error) = handle.api().merge_status(&objects, name, &patch).await {
        tracing::warn!(%error, kind = kind.name(), %namespace, %name, "cannot wake a workload");
        return Err(error);
    }
    handle.0.wakes.inc();
    Ok(())
}
