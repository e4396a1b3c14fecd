//! The smallest grants with which the release fits, for `-o grant`.

use std::collections::BTreeSet;
use std::ops::Range;

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::{Member, QuotaKind, ResourceList};
use serde_json::{Value, json};

use super::Run;
use super::lack::{Lack, Request};
use super::needs::Needs;
use crate::finding::{Finding, Reason, Severity};
use crate::simulate::{QuotaGrants, QuotaUsage};
use crate::{Level, Options};

/// With a member's name and a date, this leaves a grant's name within its limit.
const LONGEST_QUOTA_NAME: usize = 160;

/// A QuotaGrant for each limit that is short. Where none can help, it adds a finding.
pub(super) fn manifests(
    run: &Run,
    needs: &Needs,
    level: Level,
    findings: &mut Vec<Finding>,
) -> Vec<Value> {
    let mut manifests = Vec::new();
    let mut is_beyond_grants = false;
    for whole in needs.quotas.wholes().filter(|it| run.applies(it.id)) {
        let grants = whole.written.and_then(|written| run.grants.of(&written));
        let lack = lack_in_term(needs, whole, grants, level, run.options);
        match grants {
            Some(grants) => manifests.extend(grants_for(whole, grants, lack, run.options)),
            None if lack.is_empty() => {}
            None => {
                is_beyond_grants = true;
                let name = whole.name();
                let message = format!("{name} is short too, and only a ClusterQuota has grants");
                findings.push(Finding::new(
                    Severity::Warning,
                    Reason::NoGrant,
                    None,
                    message,
                ));
            }
        }
    }
    if manifests.is_empty() && !is_beyond_grants {
        let message = "no grant is printed, since the input fits; to extend a grant, pass --until";
        findings.push(Finding::new(Severity::Note, Reason::NoGrant, None, message));
    }
    manifests
}

/// The most that a quota lacks at any time in the new grant's term, in which others may begin and end.
fn lack_in_term<'a>(
    needs: &'a Needs<'a>,
    whole: &'a QuotaUsage<'a>,
    grants: Option<&QuotaGrants>,
    level: Level,
    options: &Options,
) -> Lack<'a> {
    let term = options.term();
    let mut versions = vec![whole.quota.clone()];
    if let Some(grants) = grants {
        let times = grants
            .scheduled
            .iter()
            .flat_map(|it| [it.begins(), it.ends()]);
        let times = BTreeSet::from_iter(times.filter(|time| term.contains(time)));
        versions.extend(times.into_iter().map(|time| grants.limits_at(time)));
    }
    // Rollouts need no grant for what the quota's surge gives them.
    let surge = match level {
        Level::Rollout => needs.of(whole.id).surge.within(whole.quota.surge()),
        _ => ResourceList::default(),
    };
    let steady = Request::new(needs, whole, Level::Steady);
    let at_level = Request::new(needs, whole, level);
    let mut lack = Lack::default();
    for limits in &versions {
        lack.raise_to(steady.lack_under(limits), ResourceList::none());
        lack.raise_to(at_level.lack_under(limits), &surge);
        // Otherwise each run would ask to extend the grant of the run before, by the time in between.
        if lack.is_empty() && options.until.is_none() {
            break;
        }
    }
    lack
}

/// One grant for each member whose cap is short. The first also has what `hard` lacks.
fn grants_for(
    whole: &QuotaUsage,
    existing: &QuotaGrants,
    Lack { mut hard, caps }: Lack,
    options: &Options,
) -> Vec<Value> {
    let mut members: Vec<_> = caps.into_iter().map(Some).collect();
    if members.is_empty() && !hard.is_empty() {
        members.push(None);
    }
    let quota = whole.quota.name().name.as_str();
    let Range {
        start: begins,
        end: ends,
    } = options.term();
    let mut taken: BTreeSet<_> = existing.names().map(String::from).collect();

    let mut manifests = Vec::new();
    for member in members {
        let name = unused_name(quota, member.as_ref().map(|it| it.0), begins, &taken);
        let mut spec = json!({"quota": quota});
        if !hard.is_empty() {
            spec["hard"] = json!(std::mem::take(&mut hard));
        }
        if let Some((member, cap)) = member {
            spec["member"] = json!({"name": member, "hard": cap});
        }
        if let Some(begins) = options.at {
            spec["notBefore"] = json!(format!("{begins:.0}"));
        }
        spec["notAfter"] = json!(format!("{ends:.0}"));
        manifests.push(json!({
            "apiVersion": QuotaKind::ClusterQuota.api_version(),
            "kind": "QuotaGrant",
            "metadata": {"name": name},
            "spec": spec,
        }));
        taken.insert(name);
    }
    manifests
}

/// Such as `retail-checkout-2027-11-26`. Applying a name that is `taken` would replace that grant.
fn unused_name(
    quota: &str,
    member: Option<&Member>,
    begins: Timestamp,
    taken: &BTreeSet<String>,
) -> String {
    let quota: String = quota.chars().take(LONGEST_QUOTA_NAME).collect();
    let member = member.map_or("", Member::as_str);
    let text = format!("{quota} {member} {}", begins.strftime("%F")).to_lowercase();
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    let stem = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");

    let mut name = stem.clone();
    let mut number = 1;
    while taken.contains(&name) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}
