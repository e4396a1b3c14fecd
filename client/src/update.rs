//! The steps of a list-watch, and what takes them.

use kquota_evaluators::Version;
use serde_json::value::RawValue;

use crate::Error;

/// One step of a list-watch.
pub enum Update<'a> {
    /// A list begins, and any unfinished one is void.
    Listing,
    /// One object of the list that is under way.
    Item(&'a RawValue),
    /// The list is whole: what it did not show is gone.
    Listed(Version),
    /// The watch showed an object being created or changed.
    Put(&'a RawValue, Version),
    /// The watch showed a deletion, with the object's last state.
    Deleted(&'a RawValue, Version),
    /// Every change up to this version has been shown.
    Bookmark(Version),
    /// Nothing more will be seen until the next list.
    Failed(&'a Error),
}

/// Takes the steps of a list-watch. It can put off the work of a long list, so that this is done in
/// pieces, between which other tasks run.
pub trait Sink {
    /// Takes one step.
    fn apply(&mut self, update: Update);
    /// Whether work is left from [`Update::Listed`]. No further step comes while there is.
    fn has_backlog(&self) -> bool {
        false
    }
    /// Does one piece of that.
    fn work_off(&mut self) {}
}

impl<F: FnMut(Update)> Sink for F {
    fn apply(&mut self, update: Update) {
        self(update);
    }
}
