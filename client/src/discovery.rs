//! Finds a resource in the API. Only its own group is asked, so a broken group affects no other.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::Method;
use kquota_evaluators::{FieldTerms, GroupResource};
use kube::core::GroupVersion;
use kube::discovery::{ApiResource, Scope, pinned_group, verbs};

use crate::error::absent_if_not_found;
use crate::server::CALL_TIMEOUT;
use crate::{ApiServer, Collection, Error};

/// How the cluster serves a kind.
#[derive(Clone, Debug)]
pub struct Served {
    /// The resource, as URLs and quotas name it.
    pub resource: GroupResource,
    /// The API version to ask for.
    pub version: String,
    /// The kind as manifests spell it, such as `Deployment`.
    pub object_kind: String,
    /// Whether the objects live in namespaces, and can be listed and watched.
    pub countable: bool,
}

impl Served {
    /// As much of each object as its evaluator reads.
    pub fn collection(&self, namespace: Option<&str>) -> Collection {
        self.collection_for(&FieldTerms::default(), namespace)
    }

    /// As much of each object as its evaluator and these terms read.
    pub fn collection_for(&self, terms: &FieldTerms, namespace: Option<&str>) -> Collection {
        Collection::new(&self.resource, &self.version, namespace)
            .metadata_only(terms.is_empty() && !self.resource.has_evaluator())
    }
}

impl ApiServer {
    /// `None` if the cluster has no such kind.
    pub async fn discover(&self, resource: &GroupResource) -> Result<Option<Served>, Error> {
        self.discover_where(resource, |_| true).await
    }

    /// The kind at the API version that `terms` read it in, and those of them that read it there. If
    /// the cluster has the kind only at other versions, that is none of them.
    pub async fn discover_for(
        &self,
        resource: &GroupResource,
        terms: &FieldTerms,
    ) -> Result<Option<(Served, FieldTerms)>, Error> {
        let terms = terms.only(|term| term.resource() == resource);
        let is_read = |version: &str| terms.iter().any(|term| term.version() == version);
        if !terms.is_empty()
            && let Some(served) = self.discover_where(resource, is_read).await?
        {
            let terms = terms.of_kind(resource, &served.version);
            return Ok(Some((served, terms)));
        }
        let served = self.discover(resource).await?;
        Ok(served.map(|served| (served, FieldTerms::default())))
    }

    async fn discover_where(
        &self,
        resource: &GroupResource,
        is_version: impl Fn(&str) -> bool,
    ) -> Result<Option<Served>, Error> {
        let is_wanted =
            |it: &ApiResource| it.plural == resource.resource() && is_version(&it.version);
        let served = self.find(resource.group(), is_wanted).await?;
        let is_readable = |served: &Served| {
            resource
                .evaluator()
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
        self.find(group, |it| it.kind == kind).await
    }

    /// Every kind that lives in namespaces, but for those of a group that is broken.
    pub(crate) async fn namespaced_resources(&self) -> Result<BTreeSet<GroupResource>, Error> {
        let list = async |client: Arc<kube::Client>| {
            let core = client.list_core_api_versions_aggregated().await?;
            Ok((core, client.list_api_groups_aggregated().await?))
        };
        let (core, others) = self
            .transport
            .attempt(&Method::GET, CALL_TIMEOUT, list)
            .await?;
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

    /// The first resource of a group that is `wanted`, at the most preferred version that has it.
    async fn find(
        &self,
        group: &str,
        wanted: impl Fn(&ApiResource) -> bool,
    ) -> Result<Option<Served>, Error> {
        let _turn = self.turn_to_read().await;
        // Versions are asked one by one, so that a broken later version does no harm.
        for version in self.versions_of(group).await? {
            let group_version = &GroupVersion::gv(group, &version);
            let discover = |client: Arc<kube::Client>| async move {
                Ok(pinned_group(&client, group_version).await?)
            };
            let found = self
                .transport
                .attempt(&Method::GET, CALL_TIMEOUT, discover)
                .await;
            let resources = absent_if_not_found(found)?.map(|it| it.versioned_resources(&version));
            let mut resources = resources.into_iter().flatten();
            if let Some((resource, capabilities)) = resources.find(|(it, _)| wanted(it)) {
                return Ok(Some(Served {
                    resource: GroupResource::new(group, &resource.plural),
                    version,
                    object_kind: resource.kind,
                    countable: capabilities.scope == Scope::Namespaced
                        && capabilities.supports_operation(verbs::WATCH),
                }));
            }
        }
        Ok(None)
    }

    async fn versions_of(&self, group: &str) -> Result<Vec<String>, Error> {
        if group.is_empty() {
            return Ok(vec!["v1".into()]);
        }
        let list = async |client: Arc<kube::Client>| Ok(client.list_api_groups().await?.groups);
        let groups = self
            .transport
            .attempt(&Method::GET, CALL_TIMEOUT, list)
            .await?;
        let versions = groups
            .into_iter()
            .filter(|it| it.name == group)
            .flat_map(|it| it.versions);
        Ok(versions.map(|it| it.version).collect())
    }
}
