//! A QuotaGrant as the API server has it.

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::{GrantPhase, InvalidGrant, StoredGrant, Uid};
use kube::ResourceExt;
use serde_json::value::RawValue;

use crate::{GrantStatus, QuotaGrant};

/// What kquota keeps of a QuotaGrant.
#[derive(Clone, Debug)]
pub struct GrantObject {
    /// Its name.
    pub name: String,
    /// Its `metadata.uid`.
    pub uid: Uid,
    /// Its `metadata.generation`.
    pub generation: i64,
    /// The name of its ClusterQuota.
    pub quota: String,
    /// Its spec, once that is checked.
    pub checked: Result<StoredGrant, InvalidGrant>,
    /// Its status, if it has one.
    pub status: Option<GrantStatus>,
}

impl GrantObject {
    /// `None` for an object that the CRD's schema would have refused.
    pub fn read(raw: &RawValue) -> Option<Self> {
        let object: QuotaGrant = serde_json::from_str(raw.get()).ok()?;
        let name = object.name_any();
        let uid = Uid::from(object.uid().unwrap_or_default().as_str());
        let generation = object.metadata.generation.unwrap_or_default();

        let is_reported_over = object.status.as_ref().is_some_and(|status| {
            let is_over = matches!(status.phase, GrantPhase::Draining | GrantPhase::Ended);
            is_over && status.observed_generation == generation
        });
        // A finalizer must not keep a grant in force.
        let is_being_deleted = object.metadata.deletion_timestamp.is_some();
        let checked = match object.spec.to_grant(&name) {
            Ok(grant) => Ok(StoredGrant {
                grant,
                uid: uid.clone(),
                generation,
                created: object
                    .creation_timestamp()
                    .map_or(Timestamp::MIN, |it| it.0),
                has_ended: is_reported_over || is_being_deleted,
            }),
            Err(error) => Err(InvalidGrant::Spec(error.to_string())),
        };
        Some(Self {
            name,
            uid,
            generation,
            quota: object.spec.quota,
            checked,
            status: object.status,
        })
    }
}
