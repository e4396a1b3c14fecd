//! The watch on DeviceClasses, which runs only while some quota charges claims by them.

use std::convert::Infallible;

use k8s_openapi::api::resource::v1::DeviceClass;
use kquota_client::{Change, Collection};
use kquota_evaluators::GroupResource;
use serde_json::value::RawValue;

use crate::{Cache, Handle, SyncState};

pub(crate) async fn follow_device_classes(handle: Handle) -> Infallible {
    let classes = Collection::of::<DeviceClass>(None);
    loop {
        handle.until(Cache::needs_device_classes).await;
        handle.write(|cache| cache.start_lookup(GroupResource::DEVICE_CLASSES));
        let on_change = |change: Change<_>| handle.write(|cache| apply(cache, change));
        let follow = handle.api().follow_as(&classes, read, on_change);
        handle.run_while(Cache::needs_device_classes, follow).await;
        handle.write(|cache| cache.stop_lookup(&GroupResource::DEVICE_CLASSES));
    }
}

pub(super) fn read(class: &RawValue) -> Option<DeviceClass> {
    serde_json::from_str(class.get()).ok()
}

pub(super) fn apply(cache: &mut Cache, change: Change<DeviceClass>) {
    let resource = &GroupResource::DEVICE_CLASSES;
    match change {
        Change::Replaced(listed, version) => {
            cache.change_device_classes(|classes| *classes = listed.iter().collect());
            cache.advance_lookup(resource, version);
            cache.set_lookup_state(resource, SyncState::Synced);
        }
        Change::Put(class, version) => {
            cache.change_device_classes(|classes| classes.insert(&class));
            cache.advance_lookup(resource, version);
        }
        Change::Deleted(class, version) => {
            cache.change_device_classes(|classes| classes.remove(&class));
            cache.advance_lookup(resource, version);
        }
        Change::Advanced(version) => cache.advance_lookup(resource, version),
        Change::Failed(error) => cache.set_lookup_state(resource, SyncState::after(error)),
    }
}
