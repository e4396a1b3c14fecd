//! Writes to the API server. Each write is sent once, and returns the version that it stored.

use http::header::CONTENT_TYPE;
use kquota_evaluators::Version;
use kquota_evaluators::stored::Meta;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::absent_if_not_found;
use crate::{ApiServer, Collection, Error};

const FIELD_MANAGER: &str = "kquota";

/// One step of a JSON Patch.
#[derive(Serialize)]
struct Operation<'a, T> {
    op: &'a str,
    path: &'a str,
    value: T,
}

impl ApiServer {
    /// Creates an object.
    pub async fn create(&self, to: &Collection, object: &impl Serialize) -> Result<Version, Error> {
        let body = serde_json::to_vec(object)?;
        self.write(to.request.create(&post_params(), body)?).await
    }

    /// Sends an object through admission without storing it. Returns what would be stored.
    pub async fn dry_run_create(
        &self,
        to: &Collection,
        object: &impl Serialize,
    ) -> Result<Value, Error> {
        let params = PostParams {
            dry_run: true,
            ..post_params()
        };
        self.post(to, object, &params).await
    }

    /// Replaces an object, if it is still at the `resourceVersion` that `object` gives.
    pub async fn replace(
        &self,
        to: &Collection,
        name: &str,
        object: &impl Serialize,
    ) -> Result<Version, Error> {
        let body = serde_json::to_vec(object)?;
        self.write(to.request.replace(name, &post_params(), body)?)
            .await
    }

    /// Applies a JSON Patch. `target` is a name, or a name and a subresource such as `team/status`.
    pub async fn patch(
        &self,
        to: &Collection,
        target: &str,
        operations: &impl Serialize,
    ) -> Result<Version, Error> {
        self.write(json_patch(to, target, "", operations)?).await
    }

    /// Applies a strategic merge patch to the status of an object of a built-in kind.
    pub async fn merge_status(
        &self,
        to: &Collection,
        name: &str,
        patch: &Value,
    ) -> Result<Version, Error> {
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        self.write(to.request.patch_subresource(
            "status",
            name,
            &params,
            &Patch::Strategic(patch),
        )?)
        .await
    }

    /// Has the API server check a patch that changes nothing, without storing it.
    pub async fn dry_run_patch(&self, to: &Collection, name: &str) -> Result<Version, Error> {
        self.write(json_patch(to, name, "&dryRun=All", &json!([]))?)
            .await
    }

    /// Sets one top-level field of an object, if the object is still at version `base`. Otherwise
    /// the call fails with a conflict.
    pub async fn compare_and_swap(
        &self,
        to: &Collection,
        name: &str,
        base: Version,
        field: &str,
        value: &impl Serialize,
    ) -> Result<Version, Error> {
        let at_base = Operation {
            op: "replace",
            path: "/metadata/resourceVersion",
            value: base,
        };
        let set = Operation {
            op: "add",
            path: &format!("/{field}"),
            value,
        };
        let operations = (at_base, set);
        self.patch(to, name, &operations).await
    }

    /// Deletes an object, whatever its version. An object that has gone already is no error.
    pub async fn delete(&self, from: &Collection, name: &str) -> Result<(), Error> {
        let request = from.request.delete(name, &DeleteParams::default())?;
        absent_if_not_found(self.json::<IgnoredAny>(request).await).map(drop)
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        to: &Collection,
        object: &impl Serialize,
        params: &PostParams,
    ) -> Result<T, Error> {
        let body = serde_json::to_vec(object)?;
        self.json(to.request.create(params, body)?).await
    }

    async fn write(&self, request: http::Request<Vec<u8>>) -> Result<Version, Error> {
        let stored: Box<RawValue> = self.json(request).await?;
        Ok(Meta::version_of(&stored)?)
    }
}

fn post_params() -> PostParams {
    PostParams {
        field_manager: Some(FIELD_MANAGER.into()),
        dry_run: false,
    }
}

fn json_patch(
    to: &Collection,
    target: &str,
    options: &str,
    operations: &impl Serialize,
) -> Result<http::Request<Vec<u8>>, Error> {
    let path = &to.request.url_path;
    let request = http::Request::patch(format!(
        "{path}/{target}?fieldManager={FIELD_MANAGER}{options}"
    ))
    .header(CONTENT_TYPE, "application/json-patch+json")
    .body(serde_json::to_vec(operations)?);
    Ok(request.map_err(kube::core::request::Error::BuildRequest)?)
}
