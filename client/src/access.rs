//! Asks the API server whose a token is, and what a user may do.

use std::collections::BTreeSet;

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SelfSubjectAccessReview, SelfSubjectRulesReview,
    SubjectAccessReview, SubjectAccessReviewSpec,
};
use kquota_evaluators::GroupResource;
use kube::Resource;
use kube::api::PostParams;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{ApiServer, Collection, Error};

/// The ServiceAccount that the manifests and the chart run kquota under.
const SERVICE_ACCOUNT: &str = "kquota";

/// Whose rights are asked about.
#[derive(Clone, Copy)]
pub enum Account<'a> {
    /// The client's own.
    Own,
    /// kquota's ServiceAccount in this namespace.
    ServerIn(&'a str),
}

/// What the bearer of a token may do with a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PathAccess {
    /// The token is nobody's.
    Unauthenticated,
    /// The token's user lacks the right.
    Forbidden,
    /// The token's user may `get` the path.
    Allowed,
}

impl ApiServer {
    /// Authenticates and authorizes a `GET` of a path such as `/metrics`, as the API server would.
    pub async fn path_access(&self, token: &str, path: &str) -> Result<PathAccess, Error> {
        let review = TokenReview {
            spec: TokenReviewSpec {
                token: token.to_owned(),
                audiences: None,
            },
            ..TokenReview::default()
        };
        let review = self.review(&review).await?;
        let status = review.status.unwrap_or_default();
        let (Some(true), Some(user)) = (status.authenticated, status.user) else {
            return Ok(PathAccess::Unauthenticated);
        };
        let is_allowed = self.is_allowed(SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            non_resource_attributes: Some(NonResourceAttributes {
                path: Some(path.into()),
                verb: Some("get".into()),
            }),
            resource_attributes: None,
        });
        Ok(if is_allowed.await? {
            PathAccess::Allowed
        } else {
            PathAccess::Forbidden
        })
    }

    /// Whether an account may list and watch a kind in the whole cluster.
    pub async fn may_follow(
        &self,
        account: Account<'_>,
        resource: &GroupResource,
    ) -> Result<bool, Error> {
        for verb in ["list", "watch"] {
            let action = ResourceAttributes {
                verb: Some(verb.into()),
                group: Some(resource.group().into()),
                resource: Some(resource.resource().into()),
                ..ResourceAttributes::default()
            };
            let is_allowed = match account {
                Account::Own => self.is_allowed_itself(action).await?,
                Account::ServerIn(namespace) => {
                    self.is_allowed(by_server(namespace, action)).await?
                }
            };
            if !is_allowed {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The objects of a cluster-scoped kind that the client has been given the right to watch by name.
    pub async fn watchable_names(
        &self,
        resource: &GroupResource,
    ) -> Result<BTreeSet<String>, Error> {
        let mut review = SelfSubjectRulesReview::default();
        // The rules in any namespace include those for the whole cluster.
        review.spec.namespace = Some("default".into());
        let status = self.review(&review).await?.status.unwrap_or_default();
        let has = |list: &[String], item: &str| list.iter().any(|it| it == item || it == "*");
        let mut names = BTreeSet::new();
        for rule in status.resource_rules {
            if has(&rule.api_groups.unwrap_or_default(), resource.group())
                && has(&rule.resources.unwrap_or_default(), resource.resource())
                && has(&rule.verbs, "watch")
            {
                names.extend(rule.resource_names.unwrap_or_default());
            }
        }
        Ok(names)
    }

    /// Sends a review, and returns it with its status filled in.
    async fn review<K>(&self, review: &K) -> Result<K, Error>
    where
        K: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        self.post(&Collection::of::<K>(None), review, &PostParams::default())
            .await
    }

    async fn is_allowed(&self, spec: SubjectAccessReviewSpec) -> Result<bool, Error> {
        let review = SubjectAccessReview {
            spec,
            ..SubjectAccessReview::default()
        };
        let review = self.review(&review).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    async fn is_allowed_itself(&self, action: ResourceAttributes) -> Result<bool, Error> {
        let mut review = SelfSubjectAccessReview::default();
        review.spec.resource_attributes = Some(action);
        let review = self.review(&review).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}

fn by_server(namespace: &str, action: ResourceAttributes) -> SubjectAccessReviewSpec {
    SubjectAccessReviewSpec {
        user: Some(format!(
            "system:serviceaccount:{namespace}:{SERVICE_ACCOUNT}"
        )),
        groups: Some(vec![
            "system:authenticated".into(),
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{namespace}"),
        ]),
        resource_attributes: Some(action),
        ..SubjectAccessReviewSpec::default()
    }
}
