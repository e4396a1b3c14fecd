//! The Meter, and the copy of it in the status of each quota that limits it.

pub(crate) mod recorded;
mod schema;
pub(crate) mod spec;
