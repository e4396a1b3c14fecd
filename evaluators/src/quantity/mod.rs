//! Exact Kubernetes quantities.

mod parse;
mod print;
mod value;

pub use parse::QuantityError;
pub use value::Quantity;
