//! What only a kind's CustomResourceDefinition says of it.

use kquota_evaluators::GroupResource;
use serde::Deserialize;

use crate::{ApiServer, Collection, Error};

/// Where every built-in kind that has `scale` keeps its replicas.
const REPLICAS: &str = ".spec.replicas";

/// The parts of a CRD that are read. Its schemas, which can take a megabyte, are skipped.
#[derive(Deserialize)]
struct Definition {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    versions: Vec<DefinedVersion>,
}

#[derive(Deserialize)]
struct DefinedVersion {
    name: String,
    subresources: Option<Subresources>,
}

#[derive(Deserialize)]
struct Subresources {
    scale: Option<Scale>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scale {
    spec_replicas_path: String,
}

impl Collection {
    /// The CRD of a kind.
    pub fn definition_of(resource: &GroupResource) -> Self {
        let definitions =
            GroupResource::from_static("customresourcedefinitions.apiextensions.k8s.io");
        Self::new(&definitions, "v1", None).named(&resource.to_string())
    }
}

impl ApiServer {
    /// The names that lead to the field which a write to `scale` sets, in one version of a kind.
    /// `None` if the kind's CRD gives that version no `scale`.
    pub async fn replicas_field(
        &self,
        resource: &GroupResource,
        version: &str,
    ) -> Result<Option<Vec<String>>, Error> {
        let found = self.list_all(&Collection::definition_of(resource)).await?;
        let path = match found.into_iter().next() {
            None => Some(REPLICAS.into()),
            Some(Definition { spec }) => {
                let defined = spec.versions.into_iter().find(|it| it.name == version);
                let scale = defined.and_then(|it| it.subresources?.scale);
                scale.map(|scale| scale.spec_replicas_path)
            }
        };
        Ok(path.map(|path| path.split('.').skip(1).map(Into::into).collect()))
    }
}
