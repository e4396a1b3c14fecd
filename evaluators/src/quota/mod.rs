//! A quota: its limits, and which objects it counts.

mod charges;
pub(crate) mod checked;
mod draining;
pub(crate) mod grant;
mod granted;
pub(crate) mod kept_fields;
pub(crate) mod limit;
pub mod lint;
pub(crate) mod member;
pub(crate) mod member_usage;
mod metered;
pub(crate) mod name;
pub(crate) mod pool;
pub(crate) mod scope;
pub(crate) mod shares;
pub(crate) mod spec;
