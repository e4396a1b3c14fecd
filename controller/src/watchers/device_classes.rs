//! The watch on DeviceClasses, which runs only while some quota charges claims by them.

use std::convert::Infallible;

use k8s_openapi::api::resource::v1::DeviceClass;
use kquota_client::{Change, Collection};
use kquota_evaluators::cost::DeviceClasses;
use serde_json::value::RawValue;

use super::on_demand::{until_needed, while_needed};
use crate::{Cache, Handle, Observation};

pub(crate) async fn follow_device_classes(handle: Handle) -> Infallible {
    let classes = Collection::of::<DeviceClass>(None);
    loop {
        until_needed(&handle, Cache::needs_device_classes).await;
        handle.write(|cache| cache.start_lookup(DeviceClasses::KIND));
        let on_change = |change: Change<_>| handle.write(|cache| apply(cache, change));
        let follow = handle.api().follow_as(&classes, read, on_change);
        while_needed(&handle, Cache::needs_device_classes, follow).await;
        handle.write(|cache| cache.stop_lookup(&DeviceClasses::KIND));
    }
}

pub(super) fn read(class: &RawValue) -> Option<DeviceClass> {
    serde_json::from_str(class.get()).ok()
}

pub(super) fn apply(cache: &mut Cache, change: Change<DeviceClass>) {
    let kind = &DeviceClasses::KIND;
    match change {
        Change::Replaced(listed, version) => {
            cache.change_device_classes(|classes| *classes = listed.iter().collect());
            cache.advance_lookup(kind, version);
            cache.observe_lookup(kind, Observation::Synced);
        }
        Change::Put(class, version) => {
            cache.change_device_classes(|classes| classes.insert(&class));
            cache.advance_lookup(kind, version);
        }
        Change::Deleted(class, version) => {
            cache.change_device_classes(|classes| classes.remove(&class));
            cache.advance_lookup(kind, version);
        }
        Change::Advanced(version) => cache.advance_lookup(kind, version),
        Change::Failed(error) => cache.observe_lookup(kind, Observation::after(error)),
        _ => {}
    }
}
