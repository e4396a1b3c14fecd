//! The quotas, LimitRanges and classes of one namespace.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ResourceQuota;
use kquota_client::{ApiServer, Collection};
use kquota_controller::{Cache, InTreeQuota};
use kquota_evaluators::{Enforcement, KubernetesVersion};
use serde_json::value::RawValue;
use tokio::time::sleep;

use super::reads::{self, Unknown};
use super::settings::{Named, Settings};
use super::usage::QuotaUsage;
use crate::admission::Admission;

/// How long a ResourceQuota that was applied with the workload is given to get its status.
const STATUS_WAIT: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct NamespacePolicies {
    /// The quotas whose usage is known.
    pub quotas: Vec<QuotaUsage>,
    pub settings: Vec<Arc<Named>>,
}

impl NamespacePolicies {
    /// As the watches last showed it. `None` if they cannot tell.
    pub(super) fn watched(
        admission: &Admission,
        settings: &Settings,
        namespace: &str,
    ) -> Option<Self> {
        let mut quotas = accounted(&admission.handle.read(), namespace);
        if !admission.handle.settings().resource_quotas {
            let in_tree = admission.handle.resource_quotas().of(namespace)?;
            if !in_tree.iter().all(|quota| quota.is_current) {
                return None;
            }
            quotas.extend(in_tree.into_iter().map(QuotaUsage::of_in_tree));
        }
        Some(Self {
            quotas,
            settings: settings.watched(namespace)?,
        })
    }

    /// Reads the policies afresh, apart from the quotas that kquota counts itself.
    pub(super) async fn read(
        admission: &Admission,
        api: &ApiServer,
        namespace: &str,
    ) -> Result<Self, Unknown> {
        let in_tree = async {
            if admission.handle.settings().resource_quotas {
                return Ok(Vec::new());
            }
            let version = admission.handle.read().context().version;
            current_quotas(api, namespace, version).await
        };
        let (in_tree, settings) = tokio::try_join!(in_tree, Settings::read(api, namespace))?;
        let mut quotas = accounted(&admission.handle.read(), namespace);
        quotas.extend(in_tree.into_iter().map(QuotaUsage::of_in_tree));
        Ok(Self { quotas, settings })
    }
}

/// The quotas that kquota accounts, and that have something to say to a client.
fn accounted(cache: &Cache, namespace: &str) -> Vec<QuotaUsage> {
    let mut quotas = Vec::new();
    let covering = cache.quotas_of(namespace).iter();
    for tracked in covering.filter_map(|uid| cache.quota(uid)) {
        let quota = tracked.quota();
        let mut usage = QuotaUsage::of_tracked(tracked, namespace);
        // What is left in the cache of a kind that is not synced may be gone. Without it the
        // usage is too low, so that a warning can be missed but not be false.
        for limit in quota.limits() {
            if cache.unsynced(quota, limit).is_some() {
                usage.used.retain(|name, _| *name != limit.name);
                usage.used_by_member.retain(|name, _| *name != limit.name);
            }
        }
        if quota.enforcement() != Enforcement::Audit {
            quotas.push(usage);
        }
    }
    quotas
}

/// A quota whose status stays behind its spec is left out, since its limits are about to change.
async fn current_quotas(
    api: &ApiServer,
    namespace: &str,
    version: KubernetesVersion,
) -> Result<Vec<InTreeQuota>, Unknown> {
    let give_up = Instant::now() + STATUS_WAIT;
    loop {
        let mut quotas = Vec::new();
        let take = |raw: &RawValue| {
            quotas.extend(InTreeQuota::of(serde_json::from_str(raw.get())?, version));
            Ok(())
        };
        let from = Collection::of::<ResourceQuota>(Some(namespace));
        reads::each(api, from, take).await?;
        if quotas.iter().all(|quota| quota.is_current) || Instant::now() >= give_up {
            quotas.retain(|quota| quota.is_current);
            return Ok(quotas);
        }
        sleep(POLL).await;
    }
}
