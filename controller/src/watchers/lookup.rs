//! What the watches on DeviceClasses and on Meters have in common: each is a small cluster-scoped
//! kind, of which the cache keeps a table while some quota needs it.

use std::convert::Infallible;

use kquota_client::{Change, Collection};
use kquota_evaluators::GroupResource;
use serde_json::value::RawValue;

use crate::{Cache, Handle, SyncState};

/// What the cache keeps of one object of such a kind.
pub(crate) trait Lookup: Sized + Send + 'static {
    const RESOURCE: GroupResource;
    const VERSION: &str;

    fn is_needed(cache: &Cache) -> bool;
    fn read(object: &RawValue) -> Option<Self>;
    fn replace_all(cache: &mut Cache, listed: Vec<Self>);
    fn put(self, cache: &mut Cache);
    fn remove(self, cache: &mut Cache);
}

pub(crate) async fn follow_lookup<T: Lookup>(handle: Handle) -> Infallible {
    let objects = Collection::new(&T::RESOURCE, T::VERSION, None);
    loop {
        handle.until(T::is_needed).await;
        handle.write(|cache| cache.start_lookup(T::RESOURCE));
        let on_change = |change: Change<T>| handle.write(|cache| apply(cache, change));
        let follow = handle.api().follow_as(&objects, T::read, on_change);
        handle.run_while(T::is_needed, follow).await;
        handle.write(|cache| cache.stop_lookup(&T::RESOURCE));
    }
}

pub(super) fn apply<T: Lookup>(cache: &mut Cache, change: Change<T>) {
    let resource = &T::RESOURCE;
    match change {
        Change::Replaced(listed, version) => {
            T::replace_all(cache, listed);
            cache.advance_lookup(resource, version);
            cache.set_lookup_state(resource, SyncState::Synced);
        }
        Change::Put(object, version) => {
            object.put(cache);
            cache.advance_lookup(resource, version);
        }
        Change::Deleted(object, version) => {
            object.remove(cache);
            cache.advance_lookup(resource, version);
        }
        Change::Advanced(version) => cache.advance_lookup(resource, version),
        Change::Failed(error) => cache.set_lookup_state(resource, SyncState::after(error)),
    }
}
