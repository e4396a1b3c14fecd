//! The conditions of a ClusterQuota.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kquota_api::{Status, StoredQuota};
use kquota_evaluators::{Headroom, Member, ResourceList, Shares};

use super::members;
use crate::problem::Problem;
use crate::{Cache, QuotaStatus, TrackedQuota};

const READY: &str = "Ready";
const ABOVE_CAP: &str = "UsedAboveCap";
/// How many members a condition's message names.
const NAMED_MEMBERS: usize = 5;

/// A condition's status, its reason and its message.
struct State(&'static str, &'static str, String);

pub(super) fn of(
    cache: &Cache,
    status: &Status,
    problems: &[Problem],
    object: &StoredQuota,
    now: Timestamp,
) -> Vec<Condition> {
    let tracked = cache.quota(&object.uid);
    let with_shares = tracked.and_then(|tracked| Some((tracked, tracked.quota().shares()?)));
    let above_cap = with_shares.map(|(tracked, shares)| above_cap(tracked, shares));
    let above_cap = above_cap.unwrap_or_default();

    let in_surge = tracked.map(|it| it.occupancy().in_surge(it.quota()));
    let steady = status.used.beyond(&in_surge.unwrap_or_default());

    let mut states = vec![
        (READY, ready(cache, problems)),
        ("Exceeded", exceeded(status, &steady, &above_cap, problems)),
    ];
    if let Some((tracked, shares)) = with_shares {
        let allowance = tracked.occupancy().floor_allowance(tracked.quota());
        let under_hard = status.used.beyond(&allowance);
        states.push(("FloorsKept", floors_kept(status, &under_hard, shares)));
    }
    let stored = &object.status.conditions;
    let condition = |(kind, State(value, reason, message)): (&str, State)| {
        let same = stored
            .iter()
            .find(|old| old.type_ == kind && old.status == value);
        Condition {
            type_: kind.into(),
            status: value.into(),
            reason: reason.into(),
            message,
            observed_generation: object.generation,
            last_transition_time: same.map_or(Time(now), |old| old.last_transition_time.clone()),
        }
    };
    states.into_iter().map(condition).collect()
}

/// The conditions as one member may see them. They name no namespace and no other member, and
/// another member's cap does not make them `Exceeded`.
pub(crate) fn for_member(
    report: &QuotaStatus,
    tracked: &TrackedQuota,
    member: &Member,
) -> Vec<Condition> {
    let mut conditions = report.status.conditions.clone();
    for condition in &mut conditions {
        // The generation would be taken for the view's own.
        condition.observed_generation = None;
        if condition.reason == ABOVE_CAP {
            let State(value, reason, message) = if is_above_cap(tracked, member) {
                State("True", ABOVE_CAP, "this member is above its cap".into())
            } else {
                within_limits()
            };
            condition.status = value.into();
            condition.reason = reason.into();
            condition.message = message;
        }
        if condition.type_ == READY && !report.problems.is_empty() {
            condition.message = joined(&report.problems, |problem| problem.summary.clone());
        }
    }
    conditions
}

/// Whether the quota's stored status says that its present spec is ready.
pub(super) fn is_ready(object: &StoredQuota) -> bool {
    let status = &object.status;
    let says_ready = |it: &Condition| it.type_ == READY && it.status == "True";
    status.observed_generation == object.generation && status.conditions.iter().any(says_ready)
}

fn ready(cache: &Cache, problems: &[Problem]) -> State {
    let Some(first) = problems.first() else {
        let message = match cache.interception() {
            Some(_) => "every resource is counted",
            None => "every resource is counted; with --no-webhook none is enforced",
        };
        return State("True", "Counted", message.into());
    };
    State("False", first.reason, joined(problems, Problem::message))
}

fn joined(problems: &[Problem], words: fn(&Problem) -> String) -> String {
    Vec::from_iter(problems.iter().map(words)).join("; ")
}

/// `steady` is the usage without what the surge covers.
fn exceeded(
    status: &Status,
    steady: &ResourceList,
    above_cap: &[&Member],
    problems: &[Problem],
) -> State {
    let over = Headroom::new(&status.hard, steady).overdrawn();
    let over = over.map(|name, _| status.used.amount(name));
    if !over.is_empty() {
        let limited = over.map(|name, _| status.hard.amount(name));
        State(
            "True",
            "UsedAboveHard",
            format!("used: {over}, limited: {limited}"),
        )
    } else if !above_cap.is_empty() {
        let named = above_cap.iter().take(NAMED_MEMBERS).map(|it| it.as_str());
        let message = format!(
            "the cap is passed by {} of the quota's members: {}",
            above_cap.len(),
            Vec::from_iter(named).join(", ")
        );
        State("True", ABOVE_CAP, message)
    } else if problems.iter().any(|problem| problem.hides_usage) {
        not_counted()
    } else if !status.surging.is_empty() {
        let message = "usage is within every limit, but for rollouts that are using the surge";
        State("False", "WithinSurge", message.into())
    } else {
        within_limits()
    }
}

fn floors_kept(status: &Status, steady: &ResourceList, shares: &Shares) -> State {
    let free = Headroom::new(&status.hard, steady).all_left();
    let short = Headroom::new(&free, &status.idle_floors).overdrawn();
    if !short.is_empty() {
        let free = short.map(|name, _| free.amount(name).max(Default::default()));
        let message = format!("unused floors: {short}, free: {free}");
        State("False", "TooLittleRoom", message)
    } else if shares
        .floors()
        .names()
        .any(|name| status.used.get(name).is_none())
    {
        not_counted()
    } else {
        State(
            "True",
            "RoomKept",
            "every member can reach its floor".into(),
        )
    }
}

fn within_limits() -> State {
    State("False", "WithinHard", "usage is within every limit".into())
}

fn not_counted() -> State {
    State(
        "Unknown",
        "NotCounted",
        "some resources are not counted; see Ready".into(),
    )
}

fn above_cap<'a>(tracked: &'a TrackedQuota, shares: &'a Shares) -> Vec<&'a Member> {
    let all = members::all(tracked, shares).into_iter();
    all.filter(|member| is_above_cap(tracked, member)).collect()
}

fn is_above_cap(tracked: &TrackedQuota, member: &Member) -> bool {
    let Some(shares) = tracked.quota().shares() else {
        return false;
    };
    let is_above = |used| {
        !Headroom::new(shares.cap(member), used)
            .overdrawn()
            .is_empty()
    };
    let used = tracked.members().of(member);
    if !is_above(used) {
        return false;
    }
    let mut surging = ResourceList::default();
    for replacing in tracked.replacing() {
        if tracked.member_of(replacing.namespace) == member {
            surging.add(&replacing.baseline.surging());
        }
    }
    is_above(&used.beyond(&surging.within(tracked.quota().surge())))
}
