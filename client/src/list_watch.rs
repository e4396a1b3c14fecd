//! List, then watch. Unlike kube-runtime's watcher, this shows list versions and bookmarks, and
//! keeps no object.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use kquota_evaluators::Version;
use kquota_evaluators::stored::Meta;
use kube::api::WatchParams;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until};

use crate::known_versions::{Consistency, KnownVersions};
use crate::{ApiServer, Backoff, Collection, Error, Sink, Update, transport};

/// How long the API server is asked to keep a watch open. Nothing else shows that a quiet watch is
/// alive: over HTTP/1.1 there are no pings, and a proxy answers TCP's own.
const WATCH_SECONDS: u32 = 6;
/// The same for a kind without a watch cache.
const LONG_WATCH_SECONDS: u32 = 290;
/// A silence that is this much longer than the watch is a dead connection.
const OVERTIME: Duration = Duration::from_secs(2);
/// How long the API server may take to open a watch.
const OPENING: Duration = Duration::from_secs(6);
/// How long after the API server was last heard a watch is still trusted. It covers a silence and
/// one more try.
const PATIENCE: Duration = Duration::from_secs(14);
/// An outage that is shorter than this is most likely one of several API servers going away. It is
/// not worth a list of a large collection from every replica.
const SHORT_OUTAGE: Duration = Duration::from_secs(1);
/// A collection of up to this many objects is cheap to list, if the API server caches it.
const FEW_OBJECTS: usize = 500;
/// A watch that ends sooner than this, and shows nothing, is not tried again at once.
const HEALTHY: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// How far a watch has got, and when it last heard from the API server.
struct Position {
    version: Version,
    /// How many objects the collection has at that version.
    objects: usize,
    heard: LastContact,
}

/// The last time that a watch heard from the API server.
#[derive(Clone, Copy)]
struct LastContact {
    at: Instant,
    /// How often the API server had been found away by then.
    interruptions: u64,
}

/// What must follow a watch that has ended without an error.
enum Next {
    Watch,
    List,
}

impl ApiServer {
    /// Follows a collection for ever, listing again after each failure.
    pub async fn follow(&self, from: &Collection, mut sink: impl FnMut(Update)) -> Infallible {
        let mut backoff = Backoff::default();
        let mut known = KnownVersions::default();
        let mut sink = |update: Update| {
            // Caches ignore a lower version of an object that they hold. After a restore of etcd
            // the namespace cache would keep labels that were undone, so the replica starts over.
            if known.observe(&update) == Consistency::Undone {
                self.note_versions_went_back(&from.request.url_path);
            }
            sink(update);
        };
        loop {
            let error = self
                .follow_until_failure(from, &mut backoff, &mut sink)
                .await;
            sink(Update::Failed(&error));
            sleep(backoff.pause(Some(&error))).await;
        }
    }

    /// Follows a collection through dropped connections and expired versions, until it is refused
    /// or stays away. `backoff` starts anew whenever a watch works, and not when only a list does.
    pub async fn follow_until_failure(
        &self,
        from: &Collection,
        backoff: &mut Backoff,
        sink: &mut impl Sink,
    ) -> Error {
        let mut position = match self.list_into(from, sink).await {
            Ok(position) => position,
            Err(error) => return error,
        };
        let mut must_list = false;
        loop {
            let failure = if must_list {
                match self.list_into(from, sink).await {
                    Ok(listed) => {
                        position = listed;
                        must_list = false;
                        continue;
                    }
                    Err(error) => Some(error),
                }
            } else {
                let began = Instant::now();
                let earlier = position.version;
                let failure = match self.watch(from, &mut position, sink).await {
                    Ok(Next::Watch) => None,
                    Ok(Next::List) => {
                        let path = &from.request.url_path;
                        tracing::info!(path, "the API server was away; listing again");
                        must_list = true;
                        continue;
                    }
                    Err(error) => Some(error),
                };
                // A watch that ends at once with nothing to show must not be repeated at once.
                let was_useful = position.version > earlier || began.elapsed() >= HEALTHY;
                if failure.is_none() && was_useful {
                    *backoff = Backoff::default();
                    continue;
                }
                failure
            };

            let error = match failure {
                Some(error) if error.code() == Some(410) => {
                    tracing::info!(
                        path = from.request.url_path,
                        "the watch expired; listing again"
                    );
                    must_list = true;
                    None
                }
                // Forbidden, or not served: trying again soon would not help.
                Some(error) if matches!(error.code(), Some(403..=405)) => return error,
                Some(error) if error.is_outage() => {
                    self.transport.note_interruption();
                    Some(error)
                }
                other => other,
            };
            let retry_at = Instant::now() + backoff.pause(error.as_ref());
            if let Some(error) = error {
                tracing::debug!(%error, path = from.request.url_path, "watch interrupted");
                if retry_at > position.heard.at + PATIENCE {
                    sleep_until(position.heard.at + PATIENCE).await;
                    return error;
                }
            }
            sleep_until(retry_at).await;
        }
    }

    fn contact_now(&self) -> LastContact {
        LastContact {
            at: Instant::now(),
            interruptions: self.transport.interruptions(),
        }
    }

    /// Never over: the API server may have come back on a restored etcd. A watch would then resume
    /// without showing what was undone, so a list must come first. A small cluster's API server can
    /// restart within a short outage.
    fn may_have_restarted(&self, from: &Collection, position: &Position) -> bool {
        let was_away = self.transport.interruptions() != position.heard.interruptions;
        let was_short = position.heard.at.elapsed() < SHORT_OUTAGE;
        let is_cheap_to_list = position.objects <= FEW_OBJECTS && !from.is_uncached;
        was_away && (is_cheap_to_list || !was_short)
    }

    async fn list_into(&self, from: &Collection, sink: &mut impl Sink) -> Result<Position, Error> {
        sink.apply(Update::Listing);
        let mut objects = 0;
        let take = |item: &RawValue| {
            objects += 1;
            sink.apply(Update::Item(item));
        };
        let reached = self.continuity.reached(from);
        let version = self.list(from, take).await?;
        if version < reached {
            self.note_versions_went_back(&from.request.url_path);
        }
        self.continuity.reach(from, version);
        sink.apply(Update::Listed(version));
        while sink.has_backlog() {
            sink.work_off();
            yield_now().await;
        }
        Ok(Position {
            version,
            objects,
            heard: self.contact_now(),
        })
    }

    /// Runs one watch to its end. A connection that opened and then broke or fell silent is no
    /// error: the next watch decides whether to resume or to list.
    async fn watch(
        &self,
        from: &Collection,
        position: &mut Position,
        sink: &mut impl Sink,
    ) -> Result<Next, Error> {
        let seconds = if from.is_uncached {
            LONG_WATCH_SECONDS
        } else {
            WATCH_SECONDS
        };
        let silence = Duration::from_secs(seconds.into()) + OVERTIME;
        let params = WatchParams {
            field_selector: from.fields(),
            label_selector: from.labels.clone(),
            timeout: Some(seconds),
            ..WatchParams::default()
        };
        let request = &from.request;
        let since = position.version.0.to_string();
        let request = if from.metadata_only {
            request.watch_metadata(&params, &since)
        } else {
            request.watch(&params, &since)
        };
        let client = self.transport.client();
        let body = self
            .transport
            .within(OPENING, &client, transport::send(&client, request?))
            .await??;
        // Only now is the gap known: a starting API server takes connections at once, and answers
        // them when it is up.
        if self.may_have_restarted(from, position) {
            return Ok(Next::List);
        }
        position.heard = self.contact_now();
        let mut lines = pin!(
            body.into_data_stream()
                .map_err(std::io::Error::other)
                .into_async_read()
                .lines()
        );
        while let Ok(next) = self.transport.within(silence, &client, lines.next()).await {
            position.heard = self.contact_now();
            let text = match next {
                Some(Ok(text)) => text,
                // A replica that was paused during an outage sees only a broken connection. The long
                // watch of an uncached kind is exempt, because proxies cut it whenever it is idle.
                Some(Err(_)) if !from.is_uncached => {
                    self.transport.note_interruption();
                    break;
                }
                Some(Err(_)) | None => break,
            };
            let line: Line = serde_json::from_str(&text)?;
            if line.r#type == "ERROR" {
                return Err(Error::Status(serde_json::from_str(line.object.get())?));
            }
            let version = Meta::version_of(line.object)?;
            position.version = version;
            match line.r#type {
                "ADDED" => position.objects += 1,
                "DELETED" => position.objects = position.objects.saturating_sub(1),
                _ => {}
            }
            self.continuity.reach(from, version);
            sink.apply(match line.r#type {
                "BOOKMARK" => Update::Bookmark(version),
                "DELETED" => Update::Deleted(line.object, version),
                _ => Update::Put(line.object, version),
            });
        }
        Ok(Next::Watch)
    }
}
