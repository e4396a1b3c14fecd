//! The watch on Meters, which runs only while some quota names one.

use kquota_api::RecordedMeter;
use kquota_evaluators::GroupResource;
use serde_json::value::RawValue;

use super::lookup::Lookup;
use super::metadata::readable;
use crate::Cache;
use kquota_evaluators::stored::ConvertError;

/// A Meter as the watch has shown it.
pub(crate) struct StoredMeter {
    name: String,
    checked: Result<RecordedMeter, String>,
}

impl Lookup for StoredMeter {
    const RESOURCE: GroupResource = GroupResource::METERS;
    const VERSION: &str = "v1alpha1";

    fn is_needed(cache: &Cache) -> bool {
        cache.needs_meters()
    }

    fn read(object: &RawValue) -> Option<Self> {
        Some(Self {
            name: readable(object)?.name.into(),
            checked: check(object).map_err(|error| error.to_string()),
        })
    }

    fn replace_all(cache: &mut Cache, listed: Vec<Self>) {
        let by_name = listed.into_iter().map(|it| (it.name, it.checked));
        cache.change_meters(|meters| *meters = by_name.collect());
    }

    fn put(self, cache: &mut Cache) {
        cache.change_meters(|meters| _ = meters.insert(self.name, self.checked));
    }

    fn remove(self, cache: &mut Cache) {
        cache.change_meters(|meters| _ = meters.remove(&self.name));
    }
}

fn check(object: &RawValue) -> Result<RecordedMeter, ConvertError> {
    let meter = RecordedMeter::of(serde_json::from_str(object.get())?);
    meter.to_meter()?;
    Ok(meter)
}
