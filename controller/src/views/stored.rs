//! What is known of the stored views, from the watch and from the replies to writes.

use std::collections::{HashMap, HashSet};

use k8s_openapi::jiff::Timestamp;
use kquota_api::AppliedStatus;
use kquota_client::Change;
use kquota_evaluators::Version;
use kquota_evaluators::stored::Meta;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use smol_str::SmolStr;
use tokio::time::Instant;

use super::content::Digest;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub namespace: SmolStr,
    pub name: SmolStr,
}

/// What is kept of a view's content.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    pub content: Digest,
    pub own: Digest,
    /// The digest of the view's inputs, once the view has been compared with the cache.
    pub inputs: Option<Digest>,
    /// Half way to its `staleTime`.
    pub refresh_at: Timestamp,
}

impl Summary {
    /// `None` for an object that kquota cannot have written.
    pub(super) fn of(object: &Value) -> Option<Self> {
        let status = AppliedStatus::deserialize(&object["status"]).ok()?;
        let member = status.member.as_ref().map(|member| member.name.as_str());
        let updated = status.update_time?.0;
        let life = status.stale_time?.0.duration_since(updated);
        Some(Self {
            content: Digest::of_content(object),
            own: Digest::of_own(
                member,
                &status.used_here,
                [&status.surging, &status.waiting],
            ),
            inputs: None,
            refresh_at: updated.checked_add(life / 2).ok()?,
        })
    }
}

#[derive(Clone, Copy, Default)]
pub(super) enum State {
    #[default]
    Absent,
    Written(Summary),
    /// Someone other than kquota has changed the view.
    Edited,
    HasFinalizers,
}

#[derive(Default)]
pub(super) struct Entry {
    pub state: State,
    version: Version,
    /// When the view may next be written.
    pub rests_until: Option<Instant>,
}

impl Entry {
    /// The watch and the replies can overtake each other. At one version, the reply knows better.
    pub(super) fn replied(&mut self, version: Version, state: State) {
        if version >= self.version {
            self.version = version;
            self.state = state;
        }
    }

    fn watched(&mut self, version: Version, state: State) {
        if version > self.version {
            self.replied(version, state);
        }
    }
}

/// A view as a list or the watch shows it.
pub(super) struct Seen {
    key: Key,
    version: Version,
    state: State,
}

impl Seen {
    pub(super) fn read(raw: &RawValue) -> Option<Self> {
        let meta = Meta::of(raw).ok()?;
        let object: Value = serde_json::from_str(raw.get()).ok()?;
        let state = match Summary::of(&object) {
            _ if object["metadata"]["finalizers"].get(0).is_some() => State::HasFinalizers,
            Some(summary) => State::Written(summary),
            None => State::Edited,
        };
        Some(Self {
            version: meta.version()?,
            key: Key {
                namespace: meta.namespace,
                name: meta.name,
            },
            state,
        })
    }
}

#[derive(Default)]
pub(super) struct StoredViews {
    pub entries: HashMap<Key, Entry>,
    pub is_synced: bool,
}

impl StoredViews {
    pub(super) fn entry(&mut self, key: Key) -> &mut Entry {
        self.entries.entry(key).or_default()
    }

    pub(super) fn apply(&mut self, change: Change<Seen>) {
        match change {
            Change::Replaced(listed, version) => self.replace(listed, version),
            // A version that no reply has given is not of this replica's writing.
            Change::Put(Seen { key, state, .. }, version) => {
                let state = match state {
                    State::Written(_) => State::Edited,
                    other => other,
                };
                self.entry(key).watched(version, state);
            }
            Change::Deleted(seen, version) => self.entry(seen.key).watched(version, State::Absent),
            Change::Failed(_) => self.is_synced = false,
            _ => {}
        }
    }

    fn replace(&mut self, listed: Vec<Seen>, version: Version) {
        let present: HashSet<_> = listed.iter().map(|seen| &seen.key).collect();
        for (key, entry) in &mut self.entries {
            if !present.contains(key) {
                entry.watched(version, State::Absent);
            }
        }
        self.entries
            .reserve(listed.len().saturating_sub(self.entries.len()));
        for seen in listed {
            self.entry(seen.key).watched(seen.version, seen.state);
        }
        self.is_synced = true;
    }
}
