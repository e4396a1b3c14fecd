//! What is kept of the objects of one counted kind.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kquota_client::Served;
use kquota_evaluators::{Cost, Labels, Uid, Version};
use smol_str::SmolStr;

use super::observation::Watch;

/// What is kept of an object.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub uid: Uid,
    pub version: Version,
    pub cost: Arc<Cost>,
    pub labels: Arc<Labels>,
    pub charged_until: Option<Timestamp>,
}

/// The objects of one kind, by namespace and name.
#[derive(Default)]
pub(super) struct Objects {
    pub(super) watch: Watch,
    pub(super) served: Option<Served>,
    /// Boxed, because up to half of a table is empty.
    pub(super) by_namespace: HashMap<SmolStr, HashMap<SmolStr, Box<Object>>>,
}
