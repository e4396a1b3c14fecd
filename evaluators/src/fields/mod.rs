//! The `fields` of Meters: paths into any object, and what they read of it.

mod document;
pub(crate) mod field_term;
pub(crate) mod path;
pub(crate) mod readings;
