//! What the quotas would have to be, and what to tell the user.

pub(crate) mod findings;
pub(crate) mod needs;
pub(crate) mod sizing;
