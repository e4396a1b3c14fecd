//! What became of one manifest.

use kquota_evaluators::GroupResource;
use kquota_model::Rejection;
use serde::{Serialize, Serializer};

use super::{Expansion, RecordId};

pub(crate) struct Applied<'e> {
    pub expansion: &'e Expansion<'e>,
    /// Why the API server refused the object itself.
    pub rejection: Option<Rejection>,
    pub pods: Option<PodCount>,
    /// What controllers then failed to create: the first failure for each kind.
    pub failures: Vec<Failure>,
    /// Two manifests of one object have the same.
    pub record: Option<RecordId>,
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
        }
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

    pub(super) fn note_failure(&mut self, resource: &GroupResource, rejection: Rejection) {
        if !self
            .failures
            .iter()
            .any(|failure| failure.resource == *resource)
        {
            self.failures.push(Failure {
                resource: resource.clone(),
                rejection,
            });
        }
    }
}
