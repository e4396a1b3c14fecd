//! What the cache knows of the cluster's Meters, beside the quotas' records of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use kquota_api::RecordedMeter;
use kquota_evaluators::{FieldTerm, GroupResource};

use super::sync_state::SyncProblem;

/// Each Meter by its name, as it would be recorded or with the reason why it cannot be.
pub(crate) type Meters = BTreeMap<String, Result<RecordedMeter, String>>;
/// A kind that an edited Meter charges, with one of the terms that read it if there is any.
pub(crate) type Probe = (GroupResource, Option<Arc<FieldTerm>>);
/// What keeps each kind from being counted, if anything does.
pub(crate) type Probed = BTreeMap<Probe, Option<SyncProblem>>;
