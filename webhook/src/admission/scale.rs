//! A write to `scale`, whose review holds nothing of its object but the replicas.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kquota_client::{ApiServer, Collection, Error, ReadLimits};
use kquota_evaluators::stored::{ConvertError, Meta, evaluate};
use kquota_evaluators::{FieldTerms, KubernetesVersion};
use serde_json::value::{RawValue, to_raw_value};

use super::review::Write;

/// Any tenant can cause these reads. Each is of one object, or of one CRD.
pub(super) const LIMITS: ReadLimits = ReadLimits {
    at_once: 8,
    page_objects: 2,
    page_bytes: 10 << 20,
    object_bytes: 10 << 20,
};

/// What a read of the scaled object has shown.
pub(super) enum Scaled {
    /// The write now has the object's footprints, as an update of the object itself would.
    Read,
    /// The version that the write replaces is gone, so it cannot be stored.
    Superseded,
    /// The Meter's version of the kind does not say which of its fields `scale` sets.
    UnknownField,
}

/// Why it is not known what a write to `scale` changes.
#[derive(Debug, thiserror::Error)]
pub(super) enum ScaleError {
    #[error(transparent)]
    Call(#[from] Error),
    #[error(transparent)]
    Object(#[from] ConvertError),
    #[error("its Meters are changing")]
    NoTerms,
}

/// Reads the object that a write scales to `replicas`, and gives the write its footprints.
pub(super) async fn read(
    api: &ApiServer,
    write: &mut Write,
    replicas: u64,
    terms: &FieldTerms,
    kubernetes: KubernetesVersion,
) -> Result<Scaled, ScaleError> {
    let key = &write.object;
    let version = terms.iter().next().ok_or(ScaleError::NoTerms)?.version();
    // A list of one name needs no right beyond those of the watch.
    let named = Collection::new(&key.resource, version, Some(&key.namespace)).named(&key.name);
    let (found, field) = tokio::try_join!(
        api.list_all::<Box<RawValue>>(&named),
        api.replicas_field(&key.resource, version)
    )?;
    let Some(field) = field else {
        return Ok(Scaled::UnknownField);
    };
    // Never over: the read is consistent, and the write succeeds only over the version that it names.
    // If that has been replaced, the API server asks again with the current one.
    let base = write.old.as_ref().map(|(_, version)| *version);
    let is_base = |object: &&RawValue| Meta::version_of(object).ok() == base;
    let (Some(old), Some(base)) = (found.first().map(AsRef::as_ref).filter(is_base), base) else {
        return Ok(Scaled::Superseded);
    };

    let new = with_field(Some(old), &field, replicas).map_err(ConvertError::from)?;
    let footprint = |object: &RawValue| {
        let (_, footprint) = evaluate(kubernetes, &key.resource, object, Timestamp::now())?;
        Ok::<_, ConvertError>(footprint.with_readings(terms.read(object)))
    };
    write.new = footprint(&new)?;
    write.old = Some((footprint(old)?, base));
    write.scales_to = None;
    Ok(Scaled::Read)
}

/// An object with a number at this path. Only the maps on the way are decoded.
fn with_field(
    object: Option<&RawValue>,
    path: &[String],
    number: u64,
) -> serde_json::Result<Box<RawValue>> {
    let Some((name, rest)) = path.split_first() else {
        return to_raw_value(&number);
    };
    let text = object.map_or("null", RawValue::get);
    let fields: Option<BTreeMap<String, &RawValue>> = serde_json::from_str(text)?;
    let mut fields = fields.unwrap_or_default();
    let changed = with_field(fields.get(name).copied(), rest, number)?;
    fields.insert(name.clone(), &changed);
    to_raw_value(&fields)
}
