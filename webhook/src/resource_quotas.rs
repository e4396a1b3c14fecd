//! Foresees refusals by a namespace's own ResourceQuotas, which Kubernetes enforces after every webhook.
//!
//! Most admitted creates that are never stored end there, and each would hold its room for 40 s. Nothing is admitted
//! on the strength of this: it can only refuse what would be refused a moment later.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;

use k8s_openapi::api::core::v1::{ResourceQuota, ResourceQuotaSpec};
use kquota_controller::api::{Api, Collection, Update};
use kquota_evaluators::{Quota, QuotaKind, ResourceList, demands};
use parking_lot::RwLock;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use crate::review::Write;

/// A ResourceQuota as the in-tree plugin sees it, which goes by status for both the limits and the usage.
struct InTreeQuota {
    quota: Quota,
    used: ResourceList,
}

type ByNamespace = HashMap<SmolStr, BTreeMap<SmolStr, InTreeQuota>>;

#[derive(Default)]
pub struct ResourceQuotas(RwLock<ByNamespace>);

impl ResourceQuotas {
    /// Whether the watched quotas refuse the write. They may be behind.
    pub fn may_refuse(&self, write: &Write) -> bool {
        let all = self.0.read();
        let mut quotas = all.get(&write.object.namespace).into_iter().flat_map(BTreeMap::values);
        quotas.any(|quota| quota.refusal(write).is_some())
    }

    /// Without the right to list them, kquota only foresees less.
    pub async fn follow(&self, api: &Api) -> Infallible {
        let mut listed = ByNamespace::new();
        let mut is_failing = false;
        let sink = |update: Update| match update {
            Update::Listing => listed.clear(),
            Update::Item(raw) => store(&mut listed, raw, true),
            Update::Listed(_) => {
                *self.0.write() = std::mem::take(&mut listed);
                is_failing = false;
            }
            Update::Put(raw, _) => store(&mut self.0.write(), raw, true),
            Update::Deleted(raw, _) => store(&mut self.0.write(), raw, false),
            Update::Bookmark(_) => {}
            Update::Failed(error) => {
                self.0.write().clear();
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!(%error, "cannot watch ResourceQuotas, so creates that they refuse will hold room");
                }
            }
        };
        api.follow(&Collection::of_quotas(QuotaKind::ResourceQuota, None), sink).await
    }
}

/// The words with which the namespace's quotas refuse the write, by a fresh read. `None` also if that fails.
pub async fn confirmed_refusal(api: &Api, write: &Write) -> Option<String> {
    let quotas = Collection::of_quotas(QuotaKind::ResourceQuota, Some(&write.object.namespace));
    let stored: Vec<ResourceQuota> = api.list_all(&quotas).await.ok()?;
    stored.into_iter().filter_map(InTreeQuota::of).find_map(|quota| quota.refusal(write))
}

fn store(all: &mut ByNamespace, raw: &RawValue, exists: bool) {
    let Ok(stored) = serde_json::from_str::<ResourceQuota>(raw.get()) else { return };
    let namespace = SmolStr::from(stored.metadata.namespace.as_deref().unwrap_or_default());
    let name = SmolStr::from(stored.metadata.name.as_deref().unwrap_or_default());
    let quotas = all.entry(namespace.clone()).or_default();
    match InTreeQuota::of(stored) {
        Some(quota) if exists => quotas.insert(name, quota),
        _ => quotas.remove(&name),
    };
    if quotas.is_empty() {
        all.remove(&namespace);
    }
}

impl InTreeQuota {
    fn of(stored: ResourceQuota) -> Option<Self> {
        let status = stored.status?;
        let spec = ResourceQuotaSpec { hard: status.hard, ..stored.spec? };
        let quota = Quota::from_resource_quota(&stored.metadata.namespace?, &stored.metadata.name?, &spec).ok()?;
        Some(Self { quota, used: ResourceList::parse(status.used.as_ref(), "status.used").ok()? })
    }

    fn refusal(&self, write: &Write) -> Option<String> {
        let old = write.old.as_ref().map(|(old, _)| old);
        let demand = demands([((), &self.quota)], &write.new, old).pop()?;
        demand.refusal(&self.used).map(|refusal| refusal.to_string())
    }
}
