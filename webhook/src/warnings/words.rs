//! The words of a warning. Those of a workload reach the tenant, so they name nothing of another
//! namespace.

use kquota_evaluators::{GroupResource, Owner, QuotaName, ResourceList};

use super::forecast::{Cure, Problem, Shortage};
use super::usage::QuotaUsage;

/// The API server may cut a longer warning.
const LONGEST: usize = 256;
/// A name can have 253 letters, which would leave no room for the cure.
const LONGEST_NAME: usize = 63;
const CUT: &str = "...";

/// Which quota a problem comes from.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub usage: &'a QuotaUsage,
    /// Whether the namespace has no other.
    pub is_alone: bool,
}

/// `source` is `None` for a problem that comes before any quota.
pub(super) fn of_workload(workload: &Owner, problem: &Problem, source: Option<Source>) -> String {
    let mut subject = format!("{} {}", workload.kind, name(&workload.name));
    if source.is_some_and(|source| !source.usage.quota.is_enforced()) {
        subject += ", if the quota were enforced";
    }
    let quota = source.map(|source| quota_name(source.usage.quota.name()));
    let quota = quota.unwrap_or_default();
    let (what, cure) = match problem {
        Problem::Refused(resource, rejection) if *resource == GroupResource::PODS => {
            (format!("its pods will be refused: {rejection}"), None)
        }
        Problem::Refused(_, rejection) => {
            (format!("its claims will be refused: {rejection}"), None)
        }
        Problem::Short(shortage, cure) => (short(shortage, &quota), Some(cure)),
        Problem::Stuck(cure) if source.is_some_and(|source| source.is_alone) => {
            ("this rollout will be stuck".into(), Some(cure))
        }
        Problem::Stuck(cure) => (format!("this rollout will be stuck in {quota}"), Some(cure)),
    };
    let statement = format!("{subject}: {what}");
    let Some((cure, source)) = cure.zip(source) else {
        return fitted(&statement);
    };
    let is_stuck = matches!(problem, Problem::Stuck(_));
    with_cure(&statement, &raises(cure, source.usage, is_stuck), cure)
}

fn short(shortage: &Shortage, quota: &str) -> String {
    match shortage {
        Shortage::Pods { admitted, wanted } => format!("{admitted} of {wanted} pods fit {quota}"),
        Shortage::Claims {
            admitted: Some((admitted, wanted)),
        } => format!("with their claims, {admitted} of {wanted} pods fit {quota}"),
        Shortage::Claims { admitted: None } => {
            format!("not all of its pods' claims fit {quota}")
        }
        Shortage::Revision => format!("its new revision does not fit {quota}"),
        Shortage::Completions { admitted, wanted } => {
            format!("it keeps its finished pods, so {admitted} of {wanted} completions fit {quota}")
        }
        Shortage::Run => format!("one run does not fit {quota} beside what always runs"),
    }
}

/// One phrase for each limit that is too small, such as `requests.cpu from 1 to 1500m`.
fn raises(cure: &Cure, usage: &QuotaUsage, is_brief: bool) -> Vec<String> {
    let mut raises = Vec::new();
    // The figures are those of the spec, to which grants go on being added.
    let mut add =
        |whose: &str, in_force: &ResourceList, present: &ResourceList, needed: &ResourceList| {
            let granted = in_force.beyond(present);
            for (resource, amount) in needed.beyond(&granted).iter() {
                let mut raise = format!("{whose}{resource}");
                if !is_brief {
                    raise += &format!(" from {}", present.amount(resource));
                }
                raises.push(format!("{raise} to {amount}"));
            }
        };
    let of_member = format!("the cap of member {} on ", usage.member);
    let own = usage.quota.without_grants();

    add(
        &of_member,
        usage.cap(),
        own.cap_of(&usage.member),
        &cure.cap,
    );
    add("", usage.quota.hard(), own.hard(), &cure.hard);
    raises
}

/// The statement with its cure, which names as many of the `raises` as there is room for. A surge
/// comes first, since it lets nobody grow.
fn with_cure(statement: &str, raises: &[String], cure: &Cure) -> String {
    let alternative = cure.alternative.map(|cure| format!(", or {cure}"));
    let alternative = alternative.unwrap_or_default();
    let mut surge = String::new();
    if !cure.surge.is_empty() {
        surge = format!("set the quota's spec.surge to {}", cure.surge);
    }
    let then = if surge.is_empty() { "" } else { ", or " };
    let mut warning = statement.to_owned();
    for named in (1..=raises.len()).rev() {
        let (first, rest) = raises.split_at(named);
        let more = match rest.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let first = first.join(", ");
        warning = format!("{statement}; {surge}{then}raise {first}{more}{alternative}");
        if warning.len() <= LONGEST {
            break;
        }
    }
    if warning.len() > LONGEST && !surge.is_empty() {
        warning = format!("{statement}; {surge}{alternative}");
    }
    fitted(&warning)
}

/// A ResourceQuota's namespace goes without saying.
pub(super) fn quota_name(quota: &QuotaName) -> String {
    format!("{} {}", quota.kind, name(&quota.name))
}

/// Names a workload with its namespace. Only whoever applies a ClusterQuota may be told that.
pub(super) fn workload_in(namespace: &str, workload: &Owner) -> String {
    format!("{} {namespace}/{}", workload.kind, name(&workload.name))
}

fn name(name: &str) -> String {
    cut_to(name, LONGEST_NAME)
}

/// The API server drops a warning that has a control character.
pub(super) fn fitted(warning: &str) -> String {
    cut_to(&warning.replace(char::is_control, " "), LONGEST)
}

fn cut_to(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    let (start, _) = text.split_at(text.floor_char_boundary(bytes - CUT.len()));
    format!("{start}{CUT}")
}
