//! The ResourceQuotas that Kubernetes enforces itself, as a watch shows them.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{ResourceQuota, ResourceQuotaSpec};
use kquota_client::{ApiServer, Change, Collection};
use kquota_evaluators::{KubernetesVersion, Quota, QuotaName, ResourceList};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use crate::shared_cache::SharedCache;

/// A ResourceQuota as the in-tree plugin sees it, which goes by status for both the limits and the
/// usage.
#[derive(Clone)]
pub struct InTreeQuota {
    /// The quota, with the limits in its status.
    pub quota: Arc<Quota>,
    /// The usage in its status.
    pub used: ResourceList,
    /// Whether the status has caught up with the spec.
    pub is_current: bool,
}

impl InTreeQuota {
    /// `None` while it has no status, and so refuses every create.
    pub fn of(stored: ResourceQuota, version: KubernetesVersion) -> Option<Self> {
        let status = stored.status?;
        let written = stored.spec?;
        let is_current = written.hard == status.hard;
        let spec = ResourceQuotaSpec {
            hard: status.hard,
            ..written
        };
        let namespace = stored.metadata.namespace?;
        let quota =
            Quota::from_resource_quota(&namespace, &stored.metadata.name?, &spec, version).ok()?;
        Some(Self {
            quota: quota.into(),
            used: ResourceList::parse(status.used.as_ref(), "status.used").ok()?,
            is_current,
        })
    }
}

struct Watched {
    stored: InTreeQuota,
    /// When its usage last went down.
    fell: Option<Instant>,
}

type ByNamespace = HashMap<SmolStr, BTreeMap<SmolStr, Watched>>;

/// All of them, or `None` while they cannot be watched.
#[derive(Default)]
pub struct ResourceQuotas(Mutex<Option<ByNamespace>>);

impl ResourceQuotas {
    /// Takes in one that was created or changed.
    pub fn put(&self, quota: ResourceQuota, version: KubernetesVersion) {
        store(self.0.lock().get_or_insert_default(), quota, version);
    }

    pub(crate) fn are_known(&self) -> bool {
        self.0.lock().is_some()
    }

    /// The usage in the status of one, if it is known.
    pub fn used(&self, quota: &QuotaName) -> Option<ResourceList> {
        let all = self.0.lock();
        let quotas = all.as_ref()?.get(quota.namespace.as_ref()?)?;
        Some(quotas.get(&quota.name)?.stored.used.clone())
    }

    /// The ResourceQuotas of a namespace, as the watch last showed them. `None` while there is no
    /// watch.
    pub fn of(&self, namespace: &str) -> Option<Vec<InTreeQuota>> {
        let all = self.0.lock();
        let quotas = all.as_ref()?.get(namespace).into_iter();
        let watched = quotas.flat_map(BTreeMap::values);
        Some(watched.map(|quota| quota.stored.clone()).collect())
    }

    /// Whether the usage of any ResourceQuota in a namespace has gone down `within` this time.
    pub fn has_fallen(&self, namespace: &str, within: Duration) -> bool {
        let all = self.0.lock();
        let quotas = all.as_ref().and_then(|all| all.get(namespace));
        let watched = quotas.into_iter().flat_map(BTreeMap::values);
        let mut falls = watched.filter_map(|quota| quota.fell);
        falls.any(|fell| fell.elapsed() < within)
    }

    /// Watches all ResourceQuotas. Without the right to list them, kquota cannot foresee their
    /// refusals.
    pub(crate) async fn follow(&self, api: &ApiServer, cache: &SharedCache) -> Infallible {
        let version = || cache.read().context().version;
        let mut is_failing = false;
        let read = |raw: &RawValue| serde_json::from_str(raw.get()).ok();
        let on_change = |change: Change<ResourceQuota>| match change {
            Change::Replaced(listed, _) => {
                let mut all = ByNamespace::new();
                for quota in listed {
                    store(&mut all, quota, version());
                }
                *self.0.lock() = Some(all);
                is_failing = false;
            }
            Change::Put(quota, _) => self.put(quota, version()),
            Change::Deleted(quota, _) => _ = remove(self.0.lock().get_or_insert_default(), &quota),
            Change::Failed(error) => {
                *self.0.lock() = None;
                if !is_failing {
                    tracing::warn!(%error, "cannot watch ResourceQuotas, so creates that they \
                        refuse will hold room, and are not woken");
                }
                is_failing = true;
            }
            _ => {}
        };
        api.follow_as(&Collection::of::<ResourceQuota>(None), read, on_change)
            .await
    }
}

fn store(all: &mut ByNamespace, stored: ResourceQuota, version: KubernetesVersion) {
    let earlier = remove(all, &stored);
    let Some(stored) = InTreeQuota::of(stored, version) else {
        return;
    };
    let fell = match &earlier {
        Some(earlier) if stored.used.covers(&earlier.stored.used) => earlier.fell,
        Some(_) => Some(Instant::now()),
        None => None,
    };
    let QuotaName {
        namespace, name, ..
    } = stored.quota.name().clone();
    all.entry(namespace.unwrap_or_default())
        .or_default()
        .insert(name, Watched { stored, fell });
}

fn remove(all: &mut ByNamespace, stored: &ResourceQuota) -> Option<Watched> {
    let namespace = stored.metadata.namespace.as_deref()?;
    let quotas = all.get_mut(namespace)?;
    let removed = quotas.remove(stored.metadata.name.as_deref()?);
    if quotas.is_empty() {
        all.remove(namespace);
    }
    removed
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_fall_in_usage_is_remembered_through_later_rises() {
        let quotas = ResourceQuotas::default();
        for (used, has_fallen) in [("2", false), ("3", false), ("1", true), ("2", true)] {
            let quota = json!({
                "metadata": {"namespace": "a", "name": "team"},
                "spec": {},
                "status": {"used": {"pods": used}},
            });
            quotas.put(serde_json::from_value(quota).unwrap(), Default::default());
            assert_eq!(quotas.has_fallen("a", Duration::MAX), has_fallen, "{used}");
        }
        assert!(!quotas.has_fallen("a", Duration::ZERO));
        assert!(!quotas.has_fallen("b", Duration::MAX));
    }
}
