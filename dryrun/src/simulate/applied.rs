//! What became of one manifest.

use kquota_evaluators::GroupResource;
use kquota_workloads::Rejection;
use serde::{Serialize, Serializer};

use super::{Expansion, Record, RecordId};

pub(crate) struct Applied<'e> {
    pub expansion: &'e Expansion<'e>,
    /// Why the API server refused the object itself.
    pub rejection: Option<Rejection>,
    pub pods: Option<PodCount>,
    /// What controllers then failed to create: the first failure for each kind.
    pub failures: Vec<Failure>,
    /// Two manifests of one object have the same.
    pub record: Option<RecordId>,
    /// How many of a Job's pods can be made over its whole run.
    pub completions: Option<PodCount>,
    /// All that a Job or a hook held at any time, if that is more than it holds at rest.
    pub at_peak: Option<Box<Record>>,
    /// Whether it is a hook that this install or upgrade does not run.
    pub is_dormant: bool,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct PodCount {
    pub wanted: u64,
    pub admitted: u64,
}

#[derive(Clone, Serialize)]
pub(crate) struct Failure {
    pub resource: GroupResource,
    #[serde(rename = "message", serialize_with = "as_text")]
    pub rejection: Rejection,
}

fn as_text<S: Serializer>(rejection: &Rejection, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(rejection)
}

impl<'e> Applied<'e> {
    pub(super) fn new(expansion: &'e Expansion<'e>) -> Self {
        Self {
            expansion,
            rejection: None,
            pods: None,
            failures: Vec::new(),
            record: None,
            completions: None,
            at_peak: None,
            is_dormant: false,
        }
    }

    /// Until it is applied.
    pub(super) fn dormant(expansion: &'e Expansion<'e>) -> Self {
        Self {
            is_dormant: true,
            ..Self::new(expansion)
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.rejection.is_some() || !self.failures.is_empty()
    }

    /// Its own rejection, or else what controllers failed to create for it.
    pub(crate) fn all_failures(&self) -> impl Iterator<Item = Failure> {
        let own = self.expansion.own.as_ref().zip(self.rejection.as_ref());
        let own = own.map(|((resource, _), rejection)| Failure {
            resource: resource.clone(),
            rejection: rejection.clone(),
        });
        own.into_iter().chain(self.failures.iter().cloned())
    }

    /// The API server's answer, if it refused the object itself.
    pub(crate) fn refusal(&self) -> Option<String> {
        let id = &self.expansion.manifest.id;
        let (resource, _) = self.expansion.own.as_ref()?;
        Some(
            self.rejection
                .as_ref()?
                .message(&id.group_kind(), resource, &id.name),
        )
    }
}
