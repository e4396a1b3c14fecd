//! Reads one page of a list, with one of its objects in memory at a time.
//!
//! A page is limited only by its number of objects, and a tenant can make each of them megabytes
//! long. serde_json parses every value. This module steps over the punctuation between them, since
//! serde cannot pause for the network in the middle of a document.

use http_body_util::BodyExt;
use kquota_evaluators::Version;
use kube::client::Body;
use serde::Deserialize;
use serde::de::Error as _;
use serde_json::value::RawValue;

use crate::Error;

/// The least that is read at once. A value that the buffer cuts off is parsed again.
const LEAST_READ: usize = 64 << 10;

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PageMeta {
    pub resource_version: Version,
    pub r#continue: Option<String>,
}

/// Hands each object to `take`, and returns the page's metadata. Fails after `most_bytes`.
pub(crate) async fn read(
    body: Body,
    most_bytes: usize,
    mut take: impl FnMut(&RawValue),
) -> Result<PageMeta, Error> {
    let mut json = JsonReader {
        body,
        buffer: Vec::new(),
        position: 0,
        bytes_left: most_bytes,
    };
    let mut metadata = None;
    json.expect(b'{').await?;
    while !json.skip(b'}').await? {
        let field = json.value(|name| name.get().to_owned()).await?;
        json.expect(b':').await?;
        if field == r#""items""# && json.skip(b'[').await? {
            while !json.skip(b']').await? {
                json.value(&mut take).await?;
                json.skip(b',').await?;
            }
        } else if field == r#""metadata""# {
            metadata = Some(json.value(|raw| serde_json::from_str(raw.get())).await??);
        } else {
            json.value(|_| ()).await?;
        }
        json.skip(b',').await?;
    }
    // A connection is used again only once its reply has been read to the end.
    while json.read_frame().await? {}
    metadata.ok_or_else(|| malformed("a list has no metadata"))
}

struct JsonReader {
    body: Body,
    buffer: Vec<u8>,
    /// How much of the buffer has been consumed.
    position: usize,
    bytes_left: usize,
}

impl JsonReader {
    /// Consumes the next value, which must not be a number: the buffer could end inside that.
    async fn value<T>(&mut self, take: impl FnOnce(&RawValue) -> T) -> Result<T, Error> {
        loop {
            let mut values = serde_json::Deserializer::from_slice(self.unread()).into_iter();
            match values.next() {
                Some(Ok(value)) => {
                    let taken = take(value);
                    self.position += values.byte_offset();
                    return Ok(taken);
                }
                Some(Err(error)) if !error.is_eof() => return Err(error.into()),
                _ => self.read_more().await?,
            }
        }
    }

    /// Consumes a punctuation mark if it comes next, and returns whether it did.
    async fn skip(&mut self, mark: u8) -> Result<bool, Error> {
        while self.unread().trim_ascii_start().is_empty() {
            self.read_more().await?;
        }
        let Some(rest) = self.unread().trim_ascii_start().strip_prefix(&[mark]) else {
            return Ok(false);
        };
        self.position = self.buffer.len() - rest.len();
        Ok(true)
    }

    async fn expect(&mut self, mark: u8) -> Result<(), Error> {
        if self.skip(mark).await? {
            Ok(())
        } else {
            Err(malformed("a list is not a JSON object"))
        }
    }

    fn unread(&self) -> &[u8] {
        self.buffer.get(self.position..).unwrap_or_default()
    }

    /// Doubles what is unread, so that all the tries at a long value take linear time together.
    async fn read_more(&mut self) -> Result<(), Error> {
        self.buffer.drain(..self.position);
        self.position = 0;
        let unread = self.buffer.len();
        let wanted = LEAST_READ.max(2 * unread);
        while self.buffer.len() < wanted && self.read_frame().await? {}
        if self.buffer.len() == unread {
            return Err(malformed("a list ends early"));
        }
        Ok(())
    }

    /// Returns whether the body went on.
    async fn read_frame(&mut self) -> Result<bool, Error> {
        let Some(frame) = self.body.frame().await else {
            return Ok(false);
        };
        let bytes = frame?.into_data().unwrap_or_default();
        let bytes_left = self.bytes_left.checked_sub(bytes.len());
        self.bytes_left = bytes_left.ok_or(Error::TooLarge)?;
        self.buffer.extend_from_slice(&bytes);
        Ok(true)
    }
}

fn malformed(reason: &str) -> Error {
    serde_json::Error::custom(reason).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn items_of(page: &str, most_bytes: usize) -> Result<Vec<String>, Error> {
        let mut items = Vec::new();
        let take = |item: &RawValue| items.push(item.get().to_owned());
        let metadata = read(page.as_bytes().to_vec().into(), most_bytes, take).await?;
        assert_eq!(metadata.resource_version, Version(7));
        Ok(items)
    }

    const METADATA: &str = r#""metadata": {"resourceVersion": "7"}"#;

    #[tokio::test]
    async fn the_items_are_read_wherever_they_stand_and_whatever_they_hold() {
        let tricky = r#"{"items":["]},\"é"]}"#;
        let cases: [(String, &[&str]); 4] = [
            (format!(r#"{{"kind":"List",{METADATA},"items":[]}}"#), &[]),
            (format!(r#"{{{METADATA},"items":null}}"#), &[]),
            (format!(r#"{{"items":[{tricky}],{METADATA}}}"#), &[tricky]),
            (
                format!("{{\n {METADATA} ,\n \"items\" : [ {{}} ,\n {tricky} ]\n}}\n"),
                &["{}", tricky],
            ),
        ];
        for (page, want) in cases {
            assert_eq!(items_of(&page, usize::MAX).await.unwrap(), want, "{page}");
        }
    }

    #[tokio::test]
    async fn a_page_that_is_cut_off_or_too_large_is_an_error() {
        let page = format!(r#"{{{METADATA},"items":[{{"a":"b"}},{{}}]}}"#);
        for length in 0..page.len() {
            let cut_off = items_of(&page[..length], usize::MAX).await;
            assert!(matches!(cut_off, Err(Error::Json(_))), "{length}");
        }
        let too_large = items_of(&page, page.len() - 1).await.unwrap_err();
        assert!(matches!(too_large, Error::TooLarge) && !too_large.is_outage());
    }
}
