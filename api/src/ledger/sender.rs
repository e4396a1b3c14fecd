//! Who sent a request, which decides how it may be held back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// The name of the user who sent the creates. Kubernetes' own controllers have none.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct Sender(#[schemars(with = "Option<String>")] Option<SmolStr>);

impl Sender {
    /// One of Kubernetes' own controllers. They repeat a create that fails, and have only a few
    /// workers for the whole cluster.
    pub const CONTROLLER: Self = Self(None);

    /// Anyone else. A CI system may fail a job for good at the first refusal.
    pub fn user(name: &str) -> Self {
        Self(Some(name.into()))
    }

    /// Whether this is [`Self::CONTROLLER`].
    pub fn is_controller(&self) -> bool {
        self.0.is_none()
    }
}
