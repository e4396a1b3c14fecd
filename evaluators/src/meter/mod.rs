//! Meters: resources that a cluster defines, from what kquota counts already and from the fields of
//! any object.

pub(crate) mod charge;
mod document;
pub(crate) mod field_term;
pub(crate) mod path;
pub(crate) mod readings;
