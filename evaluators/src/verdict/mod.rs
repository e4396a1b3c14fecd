//! Whether a request fits a quota, and if it does not, why.

pub(crate) mod demand;
pub(crate) mod member_headroom;
pub(crate) mod occupancy;
mod omissions;
pub(crate) mod refusal;
