//! Works out what a write needs of its namespace's ResourceQuotas, which Kubernetes enforces after
//! every webhook.
//!
//! Nothing is admitted on the strength of these. They can only hold back what would be refused a
//! moment later, and would then hold its room for 40 s.

use k8s_openapi::api::core::v1::ResourceQuota;
use kquota_client::Collection;
use kquota_controller::{Handle, InTreeQuota, ResourceQuotas};
use kquota_evaluators::{ChargeContext, Demand, Member, MemberHeadroom, Quota, Refusal};
use kquota_ledger::InTreeCharge;

use super::review::Write;

/// No more writes than this are in flight at once. A ResourceQuota with room for so many is passed
/// over, which saves each of them a ledger write.
const MOST_IN_FLIGHT: u64 = 1024;

/// The write's charges to the ResourceQuotas that writes in flight could fill.
pub(super) fn charges(watched: &ResourceQuotas, write: &Write) -> Vec<InTreeCharge> {
    let charge = |InTreeQuota { quota, used, .. }| {
        let amount = demand(&quota, write)?.amount;
        let is_near = quota.headroom(&used).times(&amount) < MOST_IN_FLIGHT;
        let key = format!("{}/{}", write.object.namespace, quota.name().name);
        is_near.then_some(InTreeCharge { key, quota, amount })
    };
    let quotas = watched.of(&write.object.namespace).unwrap_or_default();
    quotas.into_iter().filter_map(charge).collect()
}

/// Whether some ResourceQuota refuses the write, by the watch, which may be behind.
pub(super) fn seems_refused(watched: &ResourceQuotas, write: &Write) -> bool {
    let quotas = watched.of(&write.object.namespace).unwrap_or_default();
    quotas.iter().any(|quota| refusal(quota, write).is_some())
}

/// The refusal of the namespace's ResourceQuotas, by a fresh read. `None` also if that fails.
pub(super) async fn confirmed_refusal(handle: &Handle, write: &Write) -> Option<Refusal> {
    let version = handle.read().context().version;
    let quotas = Collection::of::<ResourceQuota>(Some(&write.object.namespace));
    let stored: Vec<ResourceQuota> = handle.api().list_all(&quotas).await.ok()?;
    let mut quotas = stored
        .into_iter()
        .filter_map(|it| InTreeQuota::of(it, version));
    quotas.find_map(|quota| refusal(&quota, write))
}

fn refusal(InTreeQuota { quota, used, .. }: &InTreeQuota, write: &Write) -> Option<Refusal> {
    demand(quota, write)?.refusal(&MemberHeadroom::of(quota, used))
}

fn demand<'q>(quota: &'q Quota, write: &Write) -> Option<Demand<'q, ()>> {
    let old = write.old.as_ref().map(|(old, _)| old);
    // Without the DeviceClasses a claim is charged too little, so a refusal can only be missed.
    let context = ChargeContext::default();
    Demand::new((), quota, Member::unlabelled(), &write.new, old, &context)
}
