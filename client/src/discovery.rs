//! Finds one kind in the API, asking only about its own group, so that a broken group affects no
//! other.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource, APIResourceList};
use kquota_evaluators::GroupResource;
use kube::core::Request;

use crate::error::absent_if_not_found;
use crate::{ApiServer, Collection, Error};

/// How the cluster serves a kind.
#[derive(Clone, Debug)]
pub struct Served {
    /// As URLs and quotas name it.
    pub kind: GroupResource,
    /// The API version to ask for.
    pub version: String,
    /// The kind as manifests spell it, such as `Deployment`.
    pub object_kind: String,
    /// Whether it lives in namespaces, and can be listed and watched.
    pub countable: bool,
}

impl Served {
    /// As much of each object as its evaluator reads.
    pub fn collection(&self, namespace: Option<&str>) -> Collection {
        Collection::new(&self.kind, &self.version, namespace)
            .metadata_only(!self.kind.has_evaluator())
    }
}

impl ApiServer {
    /// `None` if the cluster has no such kind.
    pub async fn discover(&self, kind: &GroupResource) -> Result<Option<Served>, Error> {
        let served = self
            .find(kind.group(), |resource| resource.name == kind.resource())
            .await?;
        let is_readable = |served: &Served| {
            kind.evaluator()
                .is_none_or(|evaluator| evaluator.reads(&served.version))
        };
        Ok(served.filter(is_readable))
    }

    /// As [`ApiServer::discover`], by the kind that a manifest gives.
    pub async fn discover_object_kind(
        &self,
        group: &str,
        kind: &str,
    ) -> Result<Option<Served>, Error> {
        self.find(group, |resource| {
            resource.kind == kind && !resource.name.contains('/')
        })
        .await
    }

    /// Every kind that lives in namespaces, but for those of a group that is broken.
    pub(crate) async fn namespaced_kinds(&self) -> Result<BTreeSet<GroupResource>, Error> {
        let client = self.typed_client();
        let core = client.list_core_api_versions_aggregated().await?;
        let others = client.list_api_groups_aggregated().await?;
        let mut kinds = BTreeSet::new();
        for group in core.items.into_iter().chain(others.items) {
            let name = group.metadata.and_then(|metadata| metadata.name);
            let name = name.unwrap_or_default();
            for served in group.versions.into_iter().flat_map(|it| it.resources) {
                if let Some(plural) = served.resource
                    && served.scope.as_deref() == Some("Namespaced")
                {
                    kinds.insert(GroupResource::new(&name, &plural));
                }
            }
        }
        Ok(kinds)
    }

    async fn find(
        &self,
        group: &str,
        wanted: impl Fn(&APIResource) -> bool,
    ) -> Result<Option<Served>, Error> {
        let (root, versions) = if group.is_empty() {
            ("/api".to_owned(), vec!["v1".to_owned()])
        } else {
            let found: Option<APIGroup> = self.document("/apis", group).await?;
            let versions = found
                .into_iter()
                .flat_map(|group| group.versions)
                .map(|version| version.version);
            (format!("/apis/{group}"), versions.collect())
        };
        for version in versions {
            let list: Option<APIResourceList> = self.document(&root, &version).await?;
            if let Some(resource) = list
                .into_iter()
                .flat_map(|list| list.resources)
                .find(&wanted)
            {
                let countable =
                    resource.namespaced && resource.verbs.iter().any(|verb| verb == "watch");
                let kind = GroupResource::new(group, &resource.name);
                return Ok(Some(Served {
                    kind,
                    version,
                    object_kind: resource.kind,
                    countable,
                }));
            }
        }
        Ok(None)
    }

    async fn document<T: serde::de::DeserializeOwned>(
        &self,
        root: &str,
        name: &str,
    ) -> Result<Option<T>, Error> {
        absent_if_not_found(
            self.json(Request::new(root).get(name, &Default::default())?)
                .await,
        )
    }
}
