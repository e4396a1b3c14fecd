//! Lists the objects of one collection, each with what it is charged now.

use k8s_openapi::jiff::Timestamp;
use kquota_client::{ApiServer, Collection, Served};
use kquota_evaluators::stored::{ConvertError, evaluate};
use kquota_evaluators::{FieldTerms, GroupResource, KubernetesVersion};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::{InvalidObject, LiveObject};

/// All that is needed to name an object, whatever is wrong with the rest of its metadata.
#[derive(Default, Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Default, Deserialize)]
struct Name {
    namespace: Option<String>,
    name: Option<String>,
}

/// One object that cannot be decoded does not hide the others.
pub(crate) async fn list(
    api: &ApiServer,
    version: KubernetesVersion,
    served: &Served,
    collection: &Collection,
    terms: &FieldTerms,
) -> Result<Vec<Result<LiveObject, InvalidObject>>, kquota_client::Error> {
    let items: Vec<Box<RawValue>> = match collection.name() {
        // A tenant may get its own namespace, although it may not list any.
        Some(name) => Vec::from_iter(api.get(collection, name).await?),
        None => api.list_all(collection).await?,
    };
    let terms = terms.of_kind(&served.resource, &served.version);
    let decode = |raw: &RawValue| {
        live_object(version, served, raw, &terms)
            .map_err(|error| invalid_object(served, raw, &error))
    };
    Ok(items.iter().map(|raw| decode(raw)).collect())
}

fn live_object(
    version: KubernetesVersion,
    served: &Served,
    raw: &RawValue,
    terms: &FieldTerms,
) -> Result<LiveObject, ConvertError> {
    let (_, footprint) = evaluate(version, &served.resource, raw, Timestamp::now())?;
    let mut fields: Map<String, Value> = serde_json::from_str(raw.get())?;
    if served.resource == GroupResource::NODES {
        // It is most of a node, and nothing reads it.
        fields.remove("status");
    }
    let api_version = [served.resource.group(), &served.version].join("/");
    fields.insert(
        "apiVersion".into(),
        api_version.trim_start_matches('/').into(),
    );
    fields.insert("kind".into(), json!(served.object_kind));
    Ok(LiveObject {
        json: fields.into(),
        footprint: footprint.with_readings(terms.read(raw)),
    })
}

fn invalid_object(served: &Served, raw: &RawValue, error: &ConvertError) -> InvalidObject {
    let Named { metadata } = serde_json::from_str(raw.get()).unwrap_or_default();
    InvalidObject {
        kind: served.object_kind.to_string(),
        namespace: metadata.namespace,
        name: metadata.name.unwrap_or_default(),
        reason: error.to_string(),
    }
}
