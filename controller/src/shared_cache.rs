//! The cache behind its lock, and who is told when it changes.

use std::ops::Deref;
use std::sync::{Arc, OnceLock, Weak};

use kquota_evaluators::{ObjectKey, Uid, Version};
use parking_lot::RwLock;
use tokio::sync::{Notify, watch};

use crate::queue::Queue;
use crate::{Cache, Settings};

/// A change that the cache already reflects.
#[derive(Debug)]
pub enum Notice {
    /// A watch showed this object, or its deletion.
    Object {
        /// Where it is stored.
        key: ObjectKey,
        /// Which object of that name it is.
        uid: Uid,
        /// The version of the change.
        version: Version,
    },
    /// A list has been taken in.
    Resynced,
    /// A quota's spec or namespaces changed, or it is gone.
    QuotaChanged(Uid),
}

/// Hears of each change in order, on the watch's own task, with the cache unlocked. It must not
/// wait.
pub trait Listener: Send + Sync {
    /// Called once for each change.
    fn notice(&self, notice: Notice);
}

/// All that a watcher needs. It makes no calls, so the simulation can drive it.
pub(crate) struct SharedCache {
    cache: RwLock<Cache>,
    requirements: watch::Sender<()>,
    listener: OnceLock<Weak<dyn Listener>>,
    /// The quotas whose status may be out of date.
    pub queue: Queue<Uid>,
    /// Wakes when a quota, a rule or a watch may have added to [`Cache::long_lists`].
    pub lists_due: Notify,
    /// Wakes when a quota may have come to bind its namespaces anew.
    pub bindings_due: Notify,
}

impl SharedCache {
    pub(crate) fn new(settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            cache: RwLock::new(Cache::new(settings)),
            requirements: watch::Sender::default(),
            listener: OnceLock::new(),
            queue: Queue::default(),
            lists_due: Notify::new(),
            bindings_due: Notify::new(),
        })
    }

    /// Sets the one listener. The cache holds it weakly, since the listener may hold the cache.
    pub(crate) fn set_listener(&self, listener: &Arc<dyn Listener>) {
        self.listener.get_or_init(|| Arc::downgrade(listener));
    }

    pub(crate) fn requirement_changes(&self) -> watch::Receiver<()> {
        self.requirements.subscribe()
    }

    pub(crate) fn read(&self) -> impl Deref<Target = Cache> + '_ {
        self.cache.read()
    }

    /// Changes the cache, and then tells whom that concerns.
    pub(crate) fn write(&self, change: impl FnOnce(&mut Cache)) {
        // The lock is let go first, because a listener reads the cache.
        let changes = {
            let mut cache = self.cache.write();
            change(&mut cache);
            cache.take_changes()
        };
        for quota in changes.status {
            self.queue.add(quota);
        }
        if changes.everything || !changes.epochs.is_empty() {
            self.lists_due.notify_one();
            self.bindings_due.notify_one();
        }
        for quota in changes.epochs {
            self.notify(Notice::QuotaChanged(quota));
        }
        if changes.requirements {
            self.requirements.send_replace(());
        }
    }

    pub(crate) fn notify(&self, notice: Notice) {
        if let Some(listener) = self.listener.get().and_then(Weak::upgrade) {
            listener.notice(notice);
        }
    }
}
