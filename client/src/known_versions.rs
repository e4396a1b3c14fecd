//! Compares a new list with what the watch before it has shown.
//!
//! After a restore of etcd that undid few writes, the list's own version can be later than any that
//! was seen. An object whose change was undone still gives the restore away.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use kquota_evaluators::Version;
use kquota_evaluators::stored::Meta;
use serde_json::value::RawValue;

use crate::Update;

/// The version of each object of one collection.
#[derive(Default)]
pub(crate) struct KnownVersions {
    versions: HashMap<UidDigest, Version>,
    /// Every change up to this version is in `versions`.
    reached: Version,
    /// The list that is under way.
    listed: HashMap<UidDigest, Version>,
    digests: RandomState,
}

/// It takes a tenth of the memory of a UID. If two are ever equal, the replica only starts over, with
/// other digests.
#[derive(PartialEq, Eq, Hash)]
struct UidDigest(u64);

/// Whether a step of a list-watch agrees with the steps before it.
#[derive(Debug, PartialEq)]
pub(crate) enum Consistency {
    Consistent,
    Undone,
}

impl KnownVersions {
    pub(crate) fn observe(&mut self, update: &Update) -> Consistency {
        match *update {
            Update::Listing => self.listed.clear(),
            Update::Item(object) => return self.compare(object),
            Update::Listed(version) => {
                self.versions = std::mem::take(&mut self.listed);
                self.reached = version;
            }
            Update::Put(object, version) => {
                self.versions.extend(self.identity(object));
                self.reached = version;
            }
            Update::Deleted(object, version) => {
                if let Some((uid, _)) = self.identity(object) {
                    self.versions.remove(&uid);
                }
                self.reached = version;
            }
            Update::Bookmark(version) => self.reached = version,
            Update::Failed(_) => {}
        }
        Consistency::Consistent
    }

    fn compare(&mut self, object: &RawValue) -> Consistency {
        let Some((uid, version)) = self.identity(object) else {
            return Consistency::Consistent;
        };
        let is_new_change = version > self.reached;
        let is_as_shown = self.versions.get(&uid) == Some(&version);
        self.listed.insert(uid, version);
        if is_new_change || is_as_shown {
            Consistency::Consistent
        } else {
            Consistency::Undone
        }
    }

    fn identity(&self, object: &RawValue) -> Option<(UidDigest, Version)> {
        let meta = Meta::of(object).ok()?;
        let digest = UidDigest(self.digests.hash_one(&meta.uid));
        Some((digest, meta.version()?))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::*;

    fn object(uid: &str, version: u64) -> Box<RawValue> {
        let metadata = json!({"uid": uid, "resourceVersion": version.to_string()});
        to_raw_value(&json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn a_listed_object_shows_a_restore_unless_it_is_as_last_seen_or_has_changed_since() {
        for (uid, version, want) in [
            ("untouched", 1, Consistency::Consistent),
            ("updated", 5, Consistency::Consistent),
            ("updated", 9, Consistency::Consistent),
            ("unseen", 9, Consistency::Consistent),
            ("updated", 2, Consistency::Undone),
            ("updated", 7, Consistency::Undone),
            ("deleted", 3, Consistency::Undone),
            ("unseen", 8, Consistency::Undone),
        ] {
            let mut known = KnownVersions::default();
            for update in [
                Update::Listing,
                Update::Item(&object("untouched", 1)),
                Update::Item(&object("updated", 2)),
                Update::Item(&object("deleted", 3)),
                Update::Listed(Version(4)),
                Update::Put(&object("updated", 5), Version(5)),
                Update::Deleted(&object("deleted", 6), Version(6)),
                Update::Bookmark(Version(8)),
                // A list that is cut off changes nothing.
                Update::Listing,
                Update::Item(&object("untouched", 9)),
                Update::Listing,
            ] {
                assert_eq!(known.observe(&update), Consistency::Consistent);
            }
            let found = known.observe(&Update::Item(&object(uid, version)));
            assert_eq!(found, want, "{uid} at {version}");
        }
    }
}
