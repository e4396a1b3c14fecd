//! What there is to say of grants: those that do not count, and those that the release rests on.

use std::collections::BTreeSet;

use kquota_evaluators::{Grant, InvalidGrant};

use super::Run;
use super::lack::Request;
use super::needs::Needs;
use crate::Level;
use crate::finding::{Finding, Reason, Severity};
use crate::input::Manifest;
use crate::simulate::{QuotaGrants, QuotaUsage};

pub(super) fn list(run: &Run, needs: &Needs) -> Vec<Finding> {
    let invalid = run.grants.invalid.iter();
    let mut findings: Vec<_> = invalid.filter_map(|it| of_invalid(run, it)).collect();
    for whole in needs.quotas.wholes().filter(|it| run.applies(it.id)) {
        if let Some(grants) = whole.written.and_then(|written| run.grants.of(&written))
            && !grants.scheduled.is_empty()
        {
            findings.extend(fits_only_until(run, needs, whole, grants));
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

/// A warning if the release fits now, and would not after the end of some grant.
fn fits_only_until(
    run: &Run,
    needs: &Needs,
    whole: &QuotaUsage,
    grants: &QuotaGrants,
) -> Option<Finding> {
    let request = Request::new(needs, whole, Level::Steady);
    if !request.lack_under(&grants.in_force).is_empty() {
        return None;
    }
    let ends = BTreeSet::from_iter(grants.scheduled.iter().map(|grant| grant.ends()));
    let mut later = ends
        .into_iter()
        .filter(|end| *end > run.options.judged_time());
    let (end, lack) = later.find_map(|end| {
        let lack = request.lack_under(&grants.limits_at(end));
        (!lack.is_empty()).then_some((end, lack))
    })?;

    let ending = grants.scheduled.iter().filter(|grant| grant.ends() == end);
    let names = Vec::from_iter(ending.map(|grant| grant.name.as_str())).join(" and ");
    let manifest = whole.written?.manifest;
    let message = format!(
        "{}: the release fits only by QuotaGrant {names}, until {end}; it is then short of {}",
        manifest.id,
        lack.most()
    );
    let place = manifest.place.clone();
    let finding = Finding::new(Severity::Warning, Reason::FitsByGrant, place, message);
    Some(finding.in_brief(format!("it fits only by a grant, until {end}")))
}
