//! The lines about a quota's grants.

use kquota_evaluators::{GrantPhase, RecordedGrant};

pub(super) fn remarks(record: &[RecordedGrant]) -> Vec<String> {
    record.iter().filter_map(remark).collect()
}

fn remark(entry: &RecordedGrant) -> Option<String> {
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
