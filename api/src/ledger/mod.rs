//! QuotaLedger: where replicas record the room that they hold in one quota.

pub(crate) mod holds;
pub(crate) mod member_amounts;
pub(crate) mod overdue;
pub(crate) mod sender;
