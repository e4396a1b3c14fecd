//! The members of a quota with shares, as a table.

use std::collections::BTreeSet;

use kquota_api::MemberStatus;
use kquota_dryrun::table;
use kquota_evaluators::ResourceList;

/// A row for each resource of each member. `count` is how many members there are in all.
pub(super) fn to_table(members: &[MemberStatus], count: Option<u32>) -> String {
    let mut rows = Vec::new();
    for member in members {
        let lists = [&member.floor, &member.hard, &member.used];
        for name in BTreeSet::from_iter(lists.into_iter().flat_map(ResourceList::names)) {
            let cell = |amounts: &ResourceList, absent: &str| {
                amounts.get(name).map_or(absent.into(), |it| it.to_string())
            };
            rows.push(vec![
                member.name.clone(),
                name.to_string(),
                cell(&member.floor, "-"),
                cell(&member.hard, "-"),
                cell(&member.used, "?"),
                cell(&member.available, "?"),
            ]);
        }
    }
    if rows.is_empty() {
        return String::new();
    }
    let header = ["MEMBER", "RESOURCE", "FLOOR", "CAP", "USED", "AVAILABLE"];
    let mut text = format!("\n{}", table(&header, &rows));
    let unlisted = (count.unwrap_or(0) as usize).saturating_sub(members.len());
    if unlisted > 0 {
        text +=
            &format!("  and {unlisted} more; see the AppliedClusterQuotas of their namespaces\n");
    }
    text
}
