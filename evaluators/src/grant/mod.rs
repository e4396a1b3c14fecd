//! Grants: raises of a quota's limits that begin and end by themselves.
//!
//! Admission never reads a QuotaGrant or a clock. It reads the *record* in the quota's status, which
//! lists the grants with their phases, and binds as an edit of the quota does.

pub(crate) mod record;
#[cfg(test)]
mod tests;
pub(crate) mod usage;
pub(crate) mod validity;
