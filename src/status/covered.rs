//! Tells which quotas cover the namespace of `-n`.

use kquota_client::{ApiServer, Collection, ReadError};
use kquota_evaluators::stored::Meta;
use kquota_evaluators::{GroupResource, Labels};
use serde_json::value::RawValue;

use super::valid::ValidQuota;

pub(super) struct CoveredNamespace {
    name: String,
    /// `None` if the account may not read them.
    labels: Option<Labels>,
}

impl CoveredNamespace {
    /// Fails only for a namespace that is known not to exist.
    pub(super) async fn read(api: &ApiServer, name: &str) -> Result<Self, ReadError> {
        let namespaces = Collection::new(&GroupResource::NAMESPACES, "v1", None);
        let labels = match api.get::<Box<RawValue>>(&namespaces, name).await {
            Ok(Some(namespace)) => Meta::of(&namespace).ok().map(|meta| meta.labels),
            Ok(None) => return Err(ReadError::NoNamespace(name.into())),
            Err(_) => None,
        };
        Ok(Self {
            name: name.into(),
            labels,
        })
    }

    /// Without its labels, a quota's status tells, unless it lists only some of its namespaces.
    pub(super) fn may_be_covered_by(&self, ValidQuota { quota, status, .. }: &ValidQuota) -> bool {
        if let Some(labels) = &self.labels {
            return quota.covers_namespace(&self.name, labels);
        }
        let lists_all = status
            .namespace_count
            .is_some_and(|count| count as usize == status.namespaces.len());
        !lists_all || status.namespaces.iter().any(|it| it.name == self.name)
    }
}
