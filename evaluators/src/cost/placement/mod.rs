//! What an object says of the nodes that it may be on.

mod constraints;
mod named;
mod size;
mod term;

pub(crate) use constraints::Constraints;
pub use named::Placement;
pub(crate) use term::Term;
