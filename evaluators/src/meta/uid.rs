//! The identity of one object.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smol_str::SmolStr;
use uuid::Uuid;

/// `metadata.uid`: unlike a name, it is never used twice.
///
/// Two UIDs are equal if their texts are. UUIDs sort as their texts do, and before any other text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uid(Form);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Form {
    /// What the API server assigns. The cache has one for each pod, and this form needs no allocation.
    Uuid(Uuid),
    /// Any other text, as an owner reference or an aggregated API may have.
    Text(SmolStr),
}

impl Uid {
    /// Whether the UID is empty, as it is before the API server assigns one.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Default for Uid {
    fn default() -> Self {
        Self(Form::Text(SmolStr::default()))
    }
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        // Kubernetes compares UIDs as text, so a UUID in capitals or without hyphens is another UID.
        let is_canonical =
            |uuid: Uuid| uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == text;
        match Uuid::try_parse(text) {
            Ok(uuid) if is_canonical(uuid) => Self(Form::Uuid(uuid)),
            _ => Self(Form::Text(text.into())),
        }
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Uuid(uuid) => uuid.hyphenated().fmt(f),
            Form::Text(text) => text.fmt(f),
        }
    }
}

impl fmt::Debug for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Uid").field(&self.to_string()).finish()
    }
}

impl Serialize for Uid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Uid {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = SmolStr::deserialize(deserializer)?;
        Ok(text.as_str().into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SPELLINGS: [&str; 8] = [
        "0a1b2c3d-0000-4000-8000-00000000000f",
        "0A1B2C3D-0000-4000-8000-00000000000F",
        "0a1b2c3d00004000800000000000000f",
        "{0a1b2c3d-0000-4000-8000-00000000000f}",
        "urn:uuid:0a1b2c3d-0000-4000-8000-00000000000f",
        "00000000-0000-0000-0000-000000000000",
        "wéb",
        "",
    ];

    #[test]
    fn a_uid_is_written_as_it_was_read() {
        for text in SPELLINGS {
            let uid: Uid = serde_json::from_value(json!(text)).unwrap();
            assert_eq!(uid.to_string(), text);
            assert_eq!(json!(uid), json!(text));
            assert_eq!(uid.is_empty(), text.is_empty(), "{text:?}");
        }
    }

    #[test]
    fn uids_are_equal_only_if_their_texts_are() {
        for one in SPELLINGS {
            for other in SPELLINGS {
                let are_equal = Uid::from(one) == Uid::from(other);
                assert_eq!(are_equal, one == other, "{one:?} and {other:?}");
            }
        }
    }

    #[test]
    fn the_api_servers_uids_need_no_allocation_and_sort_as_their_texts_do() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut texts = Vec::from_iter((0..200).map(|_| Uuid::from_u128(rng.u128(..)).to_string()));
        texts.sort();
        let uids = Vec::from_iter(texts.iter().map(|text| Uid::from(text.as_str())));
        assert!(uids.is_sorted());
        assert!(uids.iter().all(|uid| matches!(uid.0, Form::Uuid(_))));
    }
}
