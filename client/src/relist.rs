//! Follows a collection that is small enough to be handed over whole after each list.

use std::convert::Infallible;

use kquota_evaluators::Version;
use serde_json::value::RawValue;

use crate::{ApiServer, Collection, Error, Update};

/// What has happened to a collection of `T`, and the version that it has reached by that.
pub enum Change<'a, T> {
    /// The collection has exactly these objects. Any number of changes may have gone unseen before.
    Replaced(Vec<T>, Version),
    /// An object was created or updated.
    Put(T, Version),
    /// An object was deleted.
    Deleted(T, Version),
    /// Nothing that can be read has changed.
    Advanced(Version),
    /// Nothing more will be seen until the collection is replaced.
    Failed(&'a Error),
}

/// Turns the steps of a list-watch into changes. It keeps a list back until that is whole.
pub struct Relist<T> {
    listed: Vec<T>,
}

impl<T> Default for Relist<T> {
    fn default() -> Self {
        Self { listed: Vec::new() }
    }
}

impl<T> Relist<T> {
    /// The change that `update` completes, if any. Objects that `read` makes nothing of are passed
    /// over.
    pub fn apply<'a>(
        &mut self,
        update: Update<'a>,
        read: impl FnOnce(&RawValue) -> Option<T>,
    ) -> Option<Change<'a, T>> {
        let change = match update {
            Update::Listing => {
                self.listed.clear();
                return None;
            }
            Update::Item(raw) => {
                self.listed.extend(read(raw));
                return None;
            }
            Update::Listed(version) => Change::Replaced(std::mem::take(&mut self.listed), version),
            Update::Put(raw, version) => {
                read(raw).map_or(Change::Advanced(version), |new| Change::Put(new, version))
            }
            Update::Deleted(raw, version) => read(raw).map_or(Change::Advanced(version), |gone| {
                Change::Deleted(gone, version)
            }),
            Update::Bookmark(version) => Change::Advanced(version),
            Update::Failed(error) => Change::Failed(error),
        };
        Some(change)
    }
}

impl ApiServer {
    /// As [`ApiServer::follow`], through a [`Relist`].
    pub async fn follow_as<T>(
        &self,
        from: &Collection,
        read: impl Fn(&RawValue) -> Option<T>,
        mut on_change: impl FnMut(Change<T>),
    ) -> Infallible {
        let mut relist = Relist::default();
        let sink = move |update: Update| {
            if let Some(change) = relist.apply(update, &read) {
                on_change(change);
            }
        };
        self.follow(from, sink).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(raw: &RawValue) -> Option<u8> {
        raw.get().parse().ok()
    }

    fn raw(text: &str) -> &RawValue {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn a_list_is_handed_over_whole_and_one_that_was_cut_off_is_void() {
        let mut relist = Relist::default();
        let cut_off = [Update::Listing, Update::Item(raw("1"))];
        let whole = [
            Update::Listing,
            Update::Item(raw("2")),
            Update::Item(raw("{}")),
            Update::Item(raw("3")),
        ];
        for update in cut_off.into_iter().chain(whole) {
            assert!(relist.apply(update, number).is_none());
        }
        let change = relist.apply(Update::Listed(Version(7)), number);
        assert!(matches!(change, Some(Change::Replaced(listed, Version(7))) if listed == [2, 3]));
    }

    #[test]
    fn an_object_that_cannot_be_read_still_advances_the_version() {
        for update in [
            Update::Put(raw("{}"), Version(8)),
            Update::Deleted(raw("{}"), Version(8)),
        ] {
            let change = Relist::default().apply(update, number);
            assert!(matches!(change, Some(Change::Advanced(Version(8)))));
        }
    }
}
