//! Calls to the API server: typed for the objects that kquota keeps itself, and as JSON text for
//! the kinds that it counts, of which each caller decodes only what it needs.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use k8s_openapi::NamespaceResourceScope;
use kquota_evaluators::Version;
use kquota_evaluators::stored::Meta;
use kube::Resource;
use kube::api::{DeleteParams, GetParams, ListParams};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::continuity::Continuity;
use crate::error::absent_if_not_found;
use crate::transport::Transport;
use crate::{Collection, Error, dry_run_params, page, post_params};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// How a patch is applied.
#[derive(Clone, Copy)]
pub enum Patch {
    /// JSON Patch: a list of operations.
    Json,
    /// Kubernetes' strategic merge, which only built-in kinds have.
    Strategic,
}

/// A client whose calls each have a time limit.
#[derive(Clone)]
pub struct ApiServer {
    pub(crate) transport: Arc<Transport>,
    pub(crate) continuity: Arc<Continuity>,
    /// Made on first use, since that needs a runtime.
    typed: Arc<OnceLock<kube::Client>>,
}

impl ApiServer {
    /// Sends every call through `client`, which must not retry: see `default_retry` in its config.
    pub fn new(client: kube::Client) -> Self {
        Self::over(Transport::new(client, None))
    }

    /// Unlike [`ApiServer::new`], this leaves all its connections for new ones when one goes
    /// silent.
    pub fn connect(mut config: kube::Config) -> Result<Self, kube::Error> {
        // Write: a ledger write is never sent twice. Every other caller has a retry of its own.
        config.default_retry = false;
        let client = config.clone().try_into()?;
        Ok(Self::over(Transport::new(client, Some(config))))
    }

    /// The same, but it repeats a call that the API server puts off, as kubectl does. It is not for
    /// writes, which must never be sent twice.
    #[must_use]
    pub fn patient(&self) -> Self {
        Self::over(self.transport.patient())
    }

    /// The same connections, for a caller that has dropped all that it knew of the cluster.
    #[must_use]
    pub fn starting_over(&self) -> Self {
        Self {
            continuity: Arc::default(),
            ..self.clone()
        }
    }

    fn over(transport: Transport) -> Self {
        Self {
            transport: Arc::new(transport),
            continuity: Arc::default(),
            typed: Arc::default(),
        }
    }

    /// The objects of a kind in one namespace.
    pub fn namespaced<K>(&self, namespace: &str) -> kube::Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        kube::Api::namespaced(self.typed_client(), namespace)
    }

    /// The objects of a kind in the whole cluster.
    pub fn all<K: Resource<DynamicType = ()>>(&self) -> kube::Api<K> {
        kube::Api::all(self.typed_client())
    }

    pub(crate) fn typed_client(&self) -> kube::Client {
        self.typed
            .get_or_init(|| self.transport.clone().into_client(CALL_TIMEOUT))
            .clone()
    }

    /// Reads an object consistently. `None` if there is none of that name.
    pub async fn get<T: DeserializeOwned>(
        &self,
        from: &Collection,
        name: &str,
    ) -> Result<Option<T>, Error> {
        absent_if_not_found(
            self.json(from.request.get(name, &GetParams::default())?)
                .await,
        )
    }

    /// As [`ApiServer::get`], but it fails at an object of more than `most_bytes`.
    pub async fn get_within<T: DeserializeOwned>(
        &self,
        most_bytes: usize,
        from: &Collection,
        name: &str,
    ) -> Result<Option<T>, Error> {
        let request = from.request.get(name, &GetParams::default())?;
        let read = async |body| match Limited::new(body, most_bytes).collect().await {
            Ok(reply) => Ok(serde_json::from_slice(&reply.to_bytes())?),
            Err(error) if error.is::<LengthLimitError>() => Err(Error::TooLarge),
            Err(error) => Err(kube::Error::Service(error).into()),
        };
        absent_if_not_found(self.transport.call_with(request, CALL_TIMEOUT, read).await)
    }

    /// Creates an object, and returns the version that it was stored at.
    pub async fn create(&self, to: &Collection, object: &impl Serialize) -> Result<Version, Error> {
        self.written(
            to.request
                .create(&post_params(), serde_json::to_vec(object)?)?,
        )
        .await
    }

    /// Has an object go through admission without storing it, and returns it as it would be stored.
    pub async fn dry_run_create(&self, to: &Collection, object: &Value) -> Result<Value, Error> {
        let request = to
            .request
            .create(&dry_run_params(), serde_json::to_vec(object)?)?;
        self.json(request).await
    }

    /// Replaces an object if it is still at the `resourceVersion` that `object` gives, and returns
    /// the new one.
    pub async fn replace(
        &self,
        to: &Collection,
        name: &str,
        object: &impl Serialize,
    ) -> Result<Version, Error> {
        self.written(
            to.request
                .replace(name, &post_params(), serde_json::to_vec(object)?)?,
        )
        .await
    }

    /// `target` is a name, or a name and a subresource such as `team/status`.
    pub async fn patch(
        &self,
        to: &Collection,
        target: &str,
        how: Patch,
        patch: &impl Serialize,
    ) -> Result<Version, Error> {
        let media = match how {
            Patch::Json => "application/json-patch+json",
            Patch::Strategic => "application/strategic-merge-patch+json",
        };
        let request = http::Request::patch(format!(
            "{}/{target}?fieldManager=kquota",
            to.request.url_path
        ));
        let request = request
            .header(http::header::CONTENT_TYPE, media)
            .body(serde_json::to_vec(patch)?);
        self.written(request.map_err(kube::core::request::Error::BuildRequest)?)
            .await
    }

    /// Deletes an object, whatever its version.
    pub async fn delete(&self, from: &Collection, name: &str) -> Result<(), Error> {
        self.transport
            .call(
                from.request.delete(name, &DeleteParams::default())?,
                CALL_TIMEOUT,
            )
            .await
            .map(drop)
    }

    /// Reads a consistent list, one object at a time, and returns its version.
    pub async fn list(
        &self,
        from: &Collection,
        mut take: impl FnMut(&RawValue),
    ) -> Result<Version, Error> {
        let mut params = ListParams {
            field_selector: from.fields(),
            label_selector: from.labels.clone(),
            ..ListParams::default().limit(from.page.objects)
        };
        loop {
            let request = if from.metadata_only {
                from.request.list_metadata(&params)
            } else {
                from.request.list(&params)
            };
            let take = &mut take;
            let read = move |body| page::read(body, from.page.bytes, take);
            let page = self.transport.call_with(request?, PAGE_TIMEOUT, read);
            let page = page.await?;
            params.continue_token = page.r#continue.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(page.resource_version);
            }
        }
    }

    /// The version that a consistent list would have now.
    pub async fn current_version(&self, of: &Collection) -> Result<Version, Error> {
        let request = of.request.list_metadata(&ListParams::default().limit(1))?;
        let read = |body| page::read(body, usize::MAX, |_| ());
        let page = self.transport.call_with(request, CALL_TIMEOUT, read);
        Ok(page.await?.resource_version)
    }

    /// Every object of a list that decodes as `T`.
    pub async fn list_all<T: DeserializeOwned>(&self, from: &Collection) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        let take = |raw: &RawValue| all.extend(serde_json::from_str::<T>(raw.get()).ok());
        self.list(from, take).await?;
        Ok(all)
    }

    async fn written(&self, request: http::Request<Vec<u8>>) -> Result<Version, Error> {
        Ok(Meta::version_of(
            &self.json::<Box<RawValue>>(request).await?,
        )?)
    }

    pub(crate) async fn json<T: DeserializeOwned>(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<T, Error> {
        Ok(serde_json::from_slice(
            &self.transport.call(request, CALL_TIMEOUT).await?,
        )?)
    }
}
