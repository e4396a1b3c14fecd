//! Follows one named object that all replicas maintain together.

use std::convert::Infallible;

use kquota_client::{ApiServer, Collection, Update};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::watch;

#[derive(Clone)]
pub enum Known<T> {
    /// With the reason.
    Unread(String),
    Absent,
    Present(T),
}

pub async fn follow_one<T: DeserializeOwned>(
    api: &ApiServer,
    from: &Collection,
    name: &str,
    latest: watch::Sender<Known<T>>,
) -> Infallible {
    let read = |raw: &RawValue| {
        serde_json::from_str(raw.get()).map_or(Known::Unread("it is malformed".into()), Known::Present)
    };
    let mut listed = None;
    let sink = |update: Update| {
        latest.send_replace(match update {
            Update::Listing => return listed = None,
            Update::Item(raw) => return listed = Some(read(raw)),
            Update::Bookmark(_) => return,
            Update::Listed(_) => listed.take().unwrap_or(Known::Absent),
            Update::Put(raw, _) => read(raw),
            Update::Deleted(..) => Known::Absent,
            Update::Failed(error) => Known::Unread(error.to_string()),
        });
    };
    api.follow(&from.clone().named(name), sink).await
}

/// The watch will show what the winner wrote.
pub fn lost_race_is_fine<T>(result: Result<T, kquota_client::Error>) -> Result<(), String> {
    match result {
        Err(error) if error.code() != Some(409) => Err(error.to_string()),
        _ => Ok(()),
    }
}
