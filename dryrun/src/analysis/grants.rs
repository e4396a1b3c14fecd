//! What there is to say of grants: those that do not count, and those that the release rests on.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kquota_evaluators::{Grant, GroupResource, InvalidGrant, lint};

use super::Run;
use super::lack::Request;
use super::needs::Needs;
use crate::Level;
use crate::finding::{Finding, Reason, Severity};
use crate::input::{Manifest, QuotaManifest};
use crate::simulate::{QuotaGrants, WrittenQuota};

pub(super) fn list(run: &Run, needs: &Needs) -> Vec<Finding> {
    let invalid = run.grants.invalid.iter();
    let mut findings: Vec<_> = invalid.filter_map(|it| of_invalid(run, it)).collect();
    for whole in needs.quotas.wholes() {
        let Some((written, grants)) = whole.written.and_then(|it| Some((it, run.grants.of(&it)?)))
        else {
            continue;
        };
        findings.extend(mistakes(run, written, grants));
        if run.applies(whole.id) && !grants.scheduled.is_empty() {
            let request = Request::new(needs, whole, Level::Steady);
            findings.extend(turning_point(run, &request, written, grants));
        }
    }
    findings
}

/// `None` unless the input is at fault.
fn of_invalid(
    run: &Run,
    (manifest, grant, why): &(&Manifest, &Grant, InvalidGrant),
) -> Option<Finding> {
    let mut own = run.input.manifests.iter();
    own.find(|own| std::ptr::eq(*own, *manifest))?;
    // The quota may well exist, and another finding says that it could not be read.
    let is_unread = run
        .baseline
        .snapshot()
        .is_some_and(|it| it.is_unreadable(&GroupResource::CLUSTER_QUOTAS));
    if is_unread && matches!(why, InvalidGrant::UnknownQuota(_)) {
        return None;
    }
    let severity = match why {
        // An old grant may stay in a repository, and its quota may be in another.
        InvalidGrant::AlreadyEnded(_) | InvalidGrant::UnknownQuota(_) => Severity::Warning,
        _ => Severity::Error,
    };
    let name = &grant.name;
    let message = format!("QuotaGrant {name} would be Invalid, and is not counted: {why}");
    let finding = Finding::new(
        severity,
        Reason::InvalidGrant,
        manifest.place.clone(),
        message,
    );
    Some(finding.in_brief(format!("QuotaGrant {name} would be Invalid")))
}

/// What `kubectl apply` would warn of in the input's valid grants, by the status of their quota.
fn mistakes(run: &Run, written: WrittenQuota, grants: &QuotaGrants) -> Vec<Finding> {
    let snapshot = run.baseline.snapshot();
    let stored = written
        .status()
        .filter(|it| snapshot.is_some_and(|snapshot| !snapshot.is_from_views(it)));
    let mut findings = Vec::new();
    for (manifest, grant) in &grants.given {
        let limits = grants.limits_at(grant.begins().max(run.options.judged_time()));
        let usage = stored.map(QuotaManifest::usage_by_member);
        let lists_all = stored
            .and_then(|it| it.members.as_ref())
            .is_some_and(|it| it.are_all_listed);
        let present = match &usage {
            Some(usage) if lists_all => Some(usage.keys().cloned().collect()),
            _ => None,
        };
        let mut mistakes = lint::grant(&limits, grant, present.as_ref());
        if let Some((stored, usage)) = stored.zip(usage) {
            let in_force = stored.quota.with_record(&stored.grants);
            mistakes.extend(lint::new_amounts(&in_force, &limits, &usage));
        }
        findings.extend(mistakes.iter().map(|it| super::lint::finding(manifest, it)));
    }
    findings
}

/// Tells of the beginning or the end of a grant at which the release starts or ceases to fit.
fn turning_point(
    run: &Run,
    request: &Request,
    written: WrittenQuota,
    grants: &QuotaGrants,
) -> Option<Finding> {
    let judged = run.options.judged_time();
    let lack_at = |time| request.lack_under(&grants.limits_at(time));
    let say = |severity, reason, text: String| {
        let message = format!("{}: {text}", written.manifest.id);
        Finding::new(severity, reason, written.manifest.place.clone(), message)
    };
    let lack = lack_at(judged);
    if lack.is_empty() {
        let (end, names) =
            times(grants, Grant::ends, judged).find(|(end, _)| !lack_at(*end).is_empty())?;
        let text = format!(
            "the release fits only by QuotaGrant {names}, until {end}; it is then short of {}",
            lack_at(end).most()
        );
        let finding = say(Severity::Warning, Reason::FitsByGrant, text);
        return Some(finding.in_brief(format!("it fits only by a grant, until {end}")));
    }
    // Nothing of a release that runs already is refused, but it could not replace its pods then.
    if lack_at(run.options.now).is_empty() && grants.in_force.is_enforced() {
        let text = format!("at {judged} the release is short of {}", lack.most());
        return Some(say(Severity::Error, Reason::Short, text.clone()).in_brief(text));
    }
    let (start, names) =
        times(grants, Grant::begins, judged).find(|(start, _)| lack_at(*start).is_empty())?;
    let text = format!("the release fits from {start}, by QuotaGrant {names}");
    Some(say(Severity::Note, Reason::FitsByGrant, text))
}

/// The times after `after` at which grants begin or end, in order, each with the names of those grants.
fn times(
    grants: &QuotaGrants,
    time_of: fn(&Grant) -> Timestamp,
    after: Timestamp,
) -> impl Iterator<Item = (Timestamp, String)> {
    let mut times = BTreeMap::<_, Vec<_>>::new();
    for grant in grants.scheduled.iter().filter(|it| time_of(it) > after) {
        times
            .entry(time_of(grant))
            .or_default()
            .push(grant.name.as_str());
    }
    times
        .into_iter()
        .map(|(time, names)| (time, names.join(" and ")))
}
