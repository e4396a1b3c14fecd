//! List, then watch. Unlike kube-runtime's watcher, this shows list versions and bookmarks, and keeps no object.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use kquota_evaluators::Version;
use kube::api::WatchParams;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::{Api, CALL_TIMEOUT, Collection, Error};
use crate::Meta;

/// The API server sends a bookmark each minute, so a longer silence is a dead connection.
const SILENCE: Duration = Duration::from_secs(80);
/// How long a watch may keep failing before what it delivered stops being trusted.
const PATIENCE: Duration = Duration::from_secs(15);

/// One step of a list-watch.
pub enum Update<'a> {
    /// A list begins, and any unfinished one is void.
    Listing,
    Item(&'a RawValue),
    /// The list is whole: what it did not show is gone.
    Listed(Version),
    Put(&'a RawValue, Version),
    Deleted(&'a RawValue, Version),
    Bookmark(Version),
    /// Nothing more will be seen until the next list.
    Failed(&'a Error),
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Api {
    /// Follows a collection for ever, listing again after each failure.
    pub async fn follow(&self, from: &Collection, mut sink: impl FnMut(Update)) -> Infallible {
        loop {
            let error = self.follow_until_failure(from, &mut sink).await;
            sink(Update::Failed(&error));
            sleep(jittered(Duration::from_secs(1))).await;
        }
    }

    /// Follows a collection through dropped connections and expired versions, until it is refused or stays away.
    pub(crate) async fn follow_until_failure(&self, from: &Collection, mut sink: impl FnMut(Update)) -> Error {
        let (mut version, mut failing_since, mut listed) = (None, None, false);
        loop {
            let (began, at_start) = (Instant::now(), version);
            let result = match &mut version {
                Some(version) => self.watch(from, version, &mut sink).await,
                None => {
                    sink(Update::Listing);
                    let list = self.list(from, |page| page.iter().for_each(|item| sink(Update::Item(item)))).await;
                    version = list.as_ref().ok().copied();
                    version.into_iter().for_each(|version| sink(Update::Listed(version)));
                    listed |= version.is_some();
                    if version.is_some() {
                        failing_since = None;
                        continue;
                    }
                    list.map(drop)
                }
            };
            if version > at_start {
                failing_since = None;
            }
            match result {
                Ok(()) => failing_since = None,
                Err(error) if error.code() == Some(410) => {
                    tracing::info!(path = from.request.url_path, "the watch expired; listing again");
                    version = None;
                }
                Err(error) if !listed || matches!(error.code(), Some(403..=405)) => return error,
                Err(error) if failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE => return error,
                Err(error) => tracing::debug!(%error, path = from.request.url_path, "watch interrupted"),
            }
            sleep(jittered(Duration::from_millis(200)).saturating_sub(began.elapsed())).await;
        }
    }

    /// Runs one watch to its end. A connection that opened and then broke is no error: the next resumes from it.
    async fn watch(
        &self,
        from: &Collection,
        version: &mut Version,
        sink: &mut impl FnMut(Update),
    ) -> Result<(), Error> {
        let params = WatchParams { field_selector: from.fields(), ..WatchParams::default() };
        let (request, since) = (&from.request, version.0.to_string());
        let request =
            if from.metadata_only { request.watch_metadata(&params, &since) } else { request.watch(&params, &since) };
        let stream = timeout(CALL_TIMEOUT, self.0.request_stream(request?)).await.map_err(|_| Error::Timeout)??;
        let mut lines = pin!(stream.lines());
        while let Ok(Some(Ok(text))) = timeout(SILENCE, lines.next()).await {
            let line: Line = serde_json::from_str(&text)?;
            if line.r#type == "ERROR" {
                return Err(Error::Status(serde_json::from_str(line.object.get())?));
            }
            *version = Meta::version_of(line.object)?;
            sink(match line.r#type {
                "BOOKMARK" => Update::Bookmark(*version),
                "DELETED" => Update::Deleted(line.object, *version),
                _ => Update::Put(line.object, *version),
            });
        }
        Ok(())
    }
}

/// Up to half as long again, so that replicas do not all retry together.
fn jittered(pause: Duration) -> Duration {
    pause + pause * fastrand::u32(0..50) / 100
}
