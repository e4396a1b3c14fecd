//! The watch on DeviceClasses, which runs only while some quota charges claims by them.

use k8s_openapi::api::resource::v1::DeviceClass;
use kquota_evaluators::GroupResource;
use serde_json::value::RawValue;

use super::lookup::Lookup;
use crate::Cache;

impl Lookup for DeviceClass {
    const RESOURCE: GroupResource = GroupResource::DEVICE_CLASSES;
    const VERSION: &str = <Self as k8s_openapi::Resource>::VERSION;

    fn is_needed(cache: &Cache) -> bool {
        cache.needs_device_classes()
    }

    fn read(class: &RawValue) -> Option<Self> {
        serde_json::from_str(class.get()).ok()
    }

    fn replace_all(cache: &mut Cache, listed: Vec<Self>) {
        cache.change_device_classes(|classes| *classes = listed.iter().collect());
    }

    fn put(self, cache: &mut Cache) {
        cache.change_device_classes(|classes| classes.insert(&self));
    }

    fn remove(self, cache: &mut Cache) {
        cache.change_device_classes(|classes| classes.remove(&self));
    }
}
