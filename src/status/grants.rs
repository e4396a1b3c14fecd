//! The lines about a quota's grants.

use std::collections::BTreeMap;

use kquota_api::QuotaGrant;
use kquota_client::{ApiServer, Collection};
use kquota_evaluators::{GrantPhase, RecordedGrant, Uid};

/// What each QuotaGrant is for, which its quota does not record.
pub(super) type Reasons = BTreeMap<Uid, String>;

/// Whoever may not list QuotaGrants sees them without their reasons.
pub(super) async fn reasons(api: &ApiServer) -> Reasons {
    let listed = api.list_all(&Collection::of::<QuotaGrant>(None)).await;
    let reason =
        |grant: QuotaGrant| Some((grant.metadata.uid?.as_str().into(), grant.spec.reason?));
    listed.into_iter().flatten().filter_map(reason).collect()
}

/// `None` for a grant that is over.
pub(super) fn remark(entry: &RecordedGrant) -> Option<String> {
    let grant = &entry.grant;
    let additions = grant.additions();
    let ends = grant.ends();
    let text = match entry.phase {
        GrantPhase::Pending => format!("will add {additions} from {} until {ends}", grant.begins()),
        GrantPhase::Active => format!("adds {additions} until {ends}"),
        GrantPhase::Draining => format!(
            "is draining: without {additions}, usage has been above the limits since {}",
            entry.since.0
        ),
        GrantPhase::Ended | GrantPhase::Invalid => return None,
    };
    Some(format!("grant {} {text}", grant.name))
}
