//! Exact Kubernetes quantities, and lists of them by resource name.

pub(crate) mod exact;
pub(crate) mod headroom;
pub(crate) mod list;
pub(crate) mod name;
mod packed;
mod parse;
mod print;
pub(crate) mod unit;
mod value;

pub use parse::QuantityError;
pub use value::Quantity;
