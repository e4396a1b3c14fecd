//! Lists in many namespaces.

use futures::{Stream, StreamExt, stream};

const AT_ONCE: usize = 8;

/// Reads a few lists at a time, and gives their results in order.
pub fn in_order<F: Future>(lists: impl IntoIterator<Item = F>) -> impl Stream<Item = F::Output> {
    stream::iter(lists).buffered(AT_ONCE)
}
