//! The quotas, LimitRanges and classes of one namespace.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ResourceQuota;
use kquota_client::Collection;
use kquota_controller::Cache;
use kquota_evaluators::Enforcement;
use serde_json::value::RawValue;
use tokio::time::sleep;

use super::budget::Budget;
use super::reader::{Reader, Unknown};
use super::settings::{Named, Settings};
use crate::admission::Admission;
use crate::admission::resource_quotas::InTreeQuota;

/// How long a ResourceQuota that was applied with the workload is given to get its status.
const STATUS_WAIT: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct InForce {
    /// Only those whose usage is known.
    pub budgets: Vec<Budget>,
    pub settings: Vec<Arc<Named>>,
}

impl InForce {
    /// As the watches last showed it. `None` if they cannot tell.
    pub(super) fn watched(
        admission: &Admission,
        settings: &Settings,
        namespace: &str,
    ) -> Option<Self> {
        let mut budgets = accounted(&admission.handle.read(), namespace);
        if !admission.handle.settings().resource_quotas {
            let in_tree = admission.resource_quotas.of(namespace)?;
            if !in_tree.iter().all(|quota| quota.is_current) {
                return None;
            }
            budgets.extend(in_tree.into_iter().map(Budget::of_in_tree));
        }
        Some(Self {
            budgets,
            settings: settings.watched(namespace)?,
        })
    }

    /// With a fresh read of all that kquota does not account itself.
    pub(super) async fn read(
        admission: &Admission,
        reader: &Reader,
        namespace: &str,
    ) -> Result<Self, Unknown> {
        let in_tree = async {
            if admission.handle.settings().resource_quotas {
                return Ok(Vec::new());
            }
            current_quotas(reader, namespace).await
        };
        let (in_tree, settings) = tokio::try_join!(in_tree, Settings::read(reader, namespace))?;
        let mut budgets = accounted(&admission.handle.read(), namespace);
        budgets.extend(in_tree.into_iter().map(Budget::of_in_tree));
        Ok(Self { budgets, settings })
    }
}

/// The quotas that kquota accounts, and that have something to say to a client.
fn accounted(cache: &Cache, namespace: &str) -> Vec<Budget> {
    let mut budgets = Vec::new();
    let covering = cache.quotas_of(namespace).iter();
    for tracked in covering.filter_map(|uid| cache.quota(uid)) {
        let quota = tracked.quota();
        let mut budget = Budget::of_tracked(tracked, namespace);
        // What is left in the cache of a kind that is not observed may be gone. Without it the
        // usage is too low, so that a warning can be missed but not be false.
        for limit in quota.limits() {
            if cache.unobserved(quota, limit).is_some() {
                budget.used.retain(|name, _| *name != limit.name);
                budget.used_by_member.retain(|name, _| *name != limit.name);
            }
        }
        if quota.enforcement() != Enforcement::Audit {
            budgets.push(budget);
        }
    }
    budgets
}

/// A quota whose status stays behind its spec is left out, since its limits are about to change.
async fn current_quotas(reader: &Reader, namespace: &str) -> Result<Vec<InTreeQuota>, Unknown> {
    let give_up = Instant::now() + STATUS_WAIT;
    loop {
        let mut quotas = Vec::new();
        let take = |raw: &RawValue| {
            quotas.extend(InTreeQuota::of(serde_json::from_str(raw.get())?));
            Ok(())
        };
        let from = Collection::of::<ResourceQuota>(Some(namespace));
        reader.each(from, take).await?;
        if quotas.iter().all(|quota| quota.is_current) || Instant::now() >= give_up {
            quotas.retain(|quota| quota.is_current);
            return Ok(quotas);
        }
        sleep(POLL).await;
    }
}
