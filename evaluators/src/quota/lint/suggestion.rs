//! Guesses the name that was meant.

use std::collections::BTreeSet;

use crate::quantity::name::{BARE_COUNTS, STORAGE_CLASS};
use crate::quota::scope::CPU_AND_MEMORY;
use crate::{GroupResource, ResourceName};

/// The standard names that are neither CPU, memory nor a plain count.
const OTHER_NAMES: [&str; 6] = [
    "limits.ephemeral-storage",
    "pods",
    "requests.ephemeral-storage",
    "requests.storage",
    "services.loadbalancers",
    "services.nodeports",
];

/// The candidate that is a slip or two of the keyboard away from `written`, if any is.
pub(super) fn nearest<'c, T: AsRef<str>>(
    written: &str,
    candidates: impl IntoIterator<Item = &'c T>,
) -> Option<&'c T> {
    let most_slips = if written.len() < 6 { 1 } else { 2 };
    let written = written.to_lowercase();
    let measured = candidates.into_iter().filter_map(|candidate| {
        let text = candidate.as_ref();
        // The distance takes quadratic time, and is at least this.
        if text.len().abs_diff(written.len()) > most_slips {
            return None;
        }
        let slips = strsim::osa_distance(&written, &text.to_lowercase());
        (slips <= most_slips).then_some((slips, candidate))
    });
    let (_, candidate) = measured.min_by_key(|(slips, _)| *slips)?;
    Some(candidate)
}

/// A name that something counts, in place of one that nothing does.
pub(super) fn for_resource(
    written: &ResourceName,
    countable: &BTreeSet<GroupResource>,
) -> Option<ResourceName> {
    if !written.is_well_formed() {
        return None;
    }
    let written = written.as_str();
    if let Some(resource) = written.strip_prefix("count/") {
        return as_count(resource, countable);
    }
    if let Some((class, limited)) = written.split_once(STORAGE_CLASS) {
        let of_class = if limited.contains("claim") {
            "persistentvolumeclaims"
        } else {
            "requests.storage"
        };
        return Some(format!("{class}{STORAGE_CLASS}{of_class}").as_str().into());
    }
    as_request(written)
        .or_else(|| as_standard_name(written))
        .or_else(|| as_count(written, countable))
}

/// `count/deployments.apps` for `deployments`, `Deployment` or `deployments.app`.
fn as_count(written: &str, countable: &BTreeSet<GroupResource>) -> Option<ResourceName> {
    let in_full: Vec<_> = countable.iter().map(ToString::to_string).collect();
    let plurals: Vec<_> = countable.iter().map(GroupResource::resource).collect();
    let (plural, _) = written.split_once('.').unwrap_or((written, ""));
    let resource = match nearest(written, &in_full) {
        Some(meant) => countable
            .iter()
            .find(|resource| resource.to_string() == *meant),
        None => {
            let meant = nearest(plural, &plurals)?;
            countable
                .iter()
                .find(|resource| resource.resource() == *meant)
        }
    };
    let name = ResourceName::count_of(resource?);
    name.counted_from().map(|_| name)
}

/// `requests.nvidia.com/gpu` for `nvidia.com/gpu` or `limits.nvidia.com/gpu`.
fn as_request(written: &str) -> Option<ResourceName> {
    let resource = match written.split_once('.') {
        Some((prefix, rest)) if nearest(prefix, &["limits", "requests"]).is_some() => rest,
        _ => written,
    };
    let resource = ResourceName::from(resource);
    let has_only_requests =
        resource.is_extended() || resource.is_huge_pages() || resource.as_str() == "storage";
    has_only_requests.then(|| resource.prefixed("requests."))
}

fn as_standard_name(written: &str) -> Option<ResourceName> {
    // It is one letter from `cpu`, and no slip.
    if written.contains("gpu") {
        return None;
    }
    let standard = CPU_AND_MEMORY
        .iter()
        .chain(&BARE_COUNTS)
        .chain(&OTHER_NAMES);
    nearest(written, standard).map(|name| (*name).into())
}
