//! Follows one named object that all replicas maintain together.

use std::convert::Infallible;

use kquota_client::{ApiServer, Change, Collection, Error};
use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::watch;

#[derive(Clone)]
pub(crate) enum Known<T> {
    /// The object cannot be read, for this reason.
    Unread(String),
    Absent,
    Present(T),
}

pub(crate) async fn follow_one<T: Resource<DynamicType = ()> + DeserializeOwned>(
    api: &ApiServer,
    namespace: Option<&str>,
    name: &str,
    latest: watch::Sender<Known<T>>,
) -> Infallible {
    let read = |raw: &RawValue| {
        let object = serde_json::from_str(raw.get());
        Some(object.map_or(Known::Unread("it is malformed".into()), Known::Present))
    };
    let on_change = |change: Change<Known<T>>| {
        latest.send_replace(match change {
            Change::Replaced(mut listed, _) => listed.pop().unwrap_or(Known::Absent),
            Change::Put(known, _) => known,
            Change::Deleted(..) => Known::Absent,
            Change::Failed(error) => Known::Unread(error.to_string()),
            _ => return,
        });
    };
    api.follow_as(&Collection::of::<T>(namespace).named(name), read, on_change)
        .await
}

/// The watch will show what the winner wrote.
pub(crate) fn lost_race_is_fine<T>(result: Result<T, Error>) -> Result<(), String> {
    match result {
        Err(error) if !error.is_conflict() => Err(error.to_string()),
        _ => Ok(()),
    }
}
