//! Who holds room for objects that have not appeared, as replicas tell each other.

use std::fmt;
use std::time::Duration;

use kquota_evaluators::{Owner, ResourceList};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Sender;

/// One replica's reservations for objects that should have been stored by now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Overdue {
    /// The room of those reservations.
    pub amount: ResourceList,
    /// The workloads that hold the most of it.
    pub holders: Vec<Holder>,
}

impl Overdue {
    /// Whether only the ages differ. Readers work those out, so they are not worth a write.
    pub fn is_like(&self, other: &Self) -> bool {
        let alike = |(a, b): (&Holder, &Holder)| a.key() == b.key() && a.amount == b.amount;
        self.amount == other.amount
            && self.holders.len() == other.holders.len()
            && self.holders.iter().zip(&other.holders).all(alike)
    }
}

/// A workload whose admitted objects have not appeared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Holder {
    /// The workload's namespace.
    #[schemars(with = "String")]
    pub namespace: SmolStr,
    /// The workload.
    #[serde(flatten)]
    pub workload: WorkloadRef,
    /// The user who sent the creates. It is absent for Kubernetes' own controllers.
    #[serde(default, skip_serializing_if = "Sender::is_controller")]
    pub sender: Sender,
    /// The room that it holds.
    pub amount: ResourceList,
    /// The age of its oldest reservation when this was written.
    #[schemars(extend("format" = "int64"))]
    pub seconds: u64,
}

impl Holder {
    /// How long the workload has held the oldest of its room.
    pub fn age(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    fn key(&self) -> (&SmolStr, &WorkloadRef, &Sender) {
        (&self.namespace, &self.workload, &self.sender)
    }

    /// One holder for each workload and sender, in the order of their names.
    pub fn merge(parts: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut parts: Vec<_> = parts.collect();
        parts.sort_by(|a, b| a.key().cmp(&b.key()));
        parts.dedup_by(|part, total| {
            let same = part.key() == total.key();
            if same {
                total.amount.add(&part.amount);
                total.seconds = total.seconds.max(part.seconds);
            }
            same
        });
        parts
    }
}

/// What a request comes from: its object's controller, or else the object itself. It prints as `Deployment/web`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadRef {
    /// The workload's kind.
    #[schemars(with = "String")]
    pub kind: SmolStr,
    /// The workload's name.
    #[schemars(with = "String")]
    pub name: SmolStr,
    /// Changes with the workload's template. An object that has no controller has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    revision: Option<SmolStr>,
}

impl WorkloadRef {
    /// A controller, which will repeat a create that fails. A mended template must have another
    /// `revision`.
    pub fn controller(owner: &Owner, revision: &str) -> Self {
        Self {
            kind: owner.kind.as_str().into(),
            name: owner.name.as_str().into(),
            revision: Some(revision.into()),
        }
    }

    /// An object that has no controller.
    pub fn object(kind: &str, name: &str) -> Self {
        Self {
            kind: kind.into(),
            name: name.into(),
            revision: None,
        }
    }

    /// Whether it is a controller, and not a lone object.
    pub fn is_controller(&self) -> bool {
        self.revision.is_some()
    }

    /// The template that the request's object is made from.
    pub fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or_default()
    }

    /// Whether the two differ at most in their templates.
    pub fn is_revision_of(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name
    }
}

impl fmt::Display for WorkloadRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}
