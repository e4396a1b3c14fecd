//! What kquota's writes through a [`kube::Api`] have in common.

use std::fmt::Debug;

use kquota_evaluators::Version;
use kube::Resource;
use kube::api::{Patch, PatchParams, PostParams};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Error;

const FIELD_MANAGER: &str = "kquota";

/// The parameters of a create or a replace.
pub fn post_params() -> PostParams {
    PostParams {
        field_manager: Some(FIELD_MANAGER.into()),
        ..PostParams::default()
    }
}

/// The parameters of a create that stores nothing.
pub fn dry_run_params() -> PostParams {
    PostParams {
        dry_run: true,
        ..post_params()
    }
}

pub(crate) fn patch_params() -> PatchParams {
    PatchParams {
        field_manager: Some(FIELD_MANAGER.into()),
        ..PatchParams::default()
    }
}

pub(crate) fn json_patch(operations: Value) -> Result<Patch<()>, Error> {
    Ok(Patch::Json(serde_json::from_value::<json_patch::Patch>(
        operations,
    )?))
}

/// The resource version of a stored object.
pub fn version_of(object: &impl Resource) -> Result<Version, Error> {
    Ok(serde_json::from_value(json!(
        object.meta().resource_version
    ))?)
}

/// Sets one top-level field of an object, if that is still at version `base`. Otherwise it fails
/// with a conflict.
pub async fn compare_and_swap<K: Resource + Clone + DeserializeOwned + Debug>(
    objects: &kube::Api<K>,
    name: &str,
    base: Version,
    field: &str,
    value: &impl Serialize,
) -> Result<Version, Error> {
    let patch = json_patch(json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": base},
        {"op": "add", "path": format!("/{field}"), "value": value},
    ]))?;
    version_of(&objects.patch(name, &patch_params(), &patch).await?)
}

/// Has the API server check a patch of an object that changes nothing, without storing it.
pub async fn try_patch<K: Resource + Clone + DeserializeOwned + Debug>(
    objects: &kube::Api<K>,
    name: &str,
) -> Result<(), Error> {
    let params = patch_params().dry_run();
    objects
        .patch(name, &params, &json_patch(json!([]))?)
        .await?;
    Ok(())
}
