//! What a person should know before the suggested quotas are applied.

use kquota_dryrun::{StoredClusterQuota, Survey, SurveyedQuota};
use kquota_evaluators::{Member, ResourceList};

use super::budget::Budget;
use crate::serve;

/// No team deploys to these.
const SYSTEM: [&str; 4] = [
    "kube-node-lease",
    "kube-public",
    "kube-system",
    serve::NAMESPACE,
];

pub(super) fn unlabelled(survey: &Survey) -> Vec<&str> {
    let names = survey.unlabelled.keys().map(String::as_str);
    names.filter(|name| !SYSTEM.contains(name)).collect()
}

pub(super) fn on_cluster(survey: &Survey, by: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for name in unlabelled(survey) {
        lines.push(format!(
            "Namespace {name} lacks the label {by}, so none of these quotas covers it."
        ));
    }
    for object in &survey.left_out {
        lines.push(format!(
            "This could not be read, and is not counted: {object}"
        ));
    }
    if let Err(reason) = &survey.cluster_quotas {
        lines.push(format!(
            "The cluster's ClusterQuotas could not be read, so these may replace some of the same name: {reason}"
        ));
    }
    lines
}

/// `name` is the quota's, and `stored` are the cluster's ClusterQuotas.
pub(super) fn on_budget(budget: &Budget, name: &str, stored: &[StoredClusterQuota]) -> Vec<String> {
    let mut lines = Vec::new();
    for namespace in budget.namespaces.iter().filter(|it| it.is_exempt) {
        lines.push(format!(
            "Namespace {} is exempt: it counts here, and nothing in it is refused.",
            namespace.name
        ));
    }
    for namespace in budget
        .members
        .get(Member::unlabelled())
        .iter()
        .flat_map(|it| &it.namespaces)
    {
        lines.push(format!(
            "Namespace {} lacks the label {}, so it belongs to the member {}.",
            namespace.name,
            budget.shares_by,
            Member::unlabelled()
        ));
    }
    lines.extend(resource_quotas(budget));
    for StoredClusterQuota { quota, .. } in stored {
        let own = &quota.name().name;
        let mut namespaces = budget.namespaces.iter();
        if own == name {
            lines.push(format!(
                "This replaces the cluster's ClusterQuota {own}, an earlier suggestion."
            ));
        } else if namespaces.any(|it| quota.covers_namespace(&it.name, &it.labels)) {
            lines.push(format!(
                "ClusterQuota {own} covers some of these namespaces, and applies too."
            ));
        }
    }
    lines
}

pub(super) fn without_requests(budget: &Budget) -> Vec<String> {
    let mut lines = Vec::new();
    for namespace in budget.namespaces.iter().filter(|it| !it.is_exempt) {
        for (workload, names) in &namespace.without_requests {
            let names = Vec::from_iter(names.iter().map(|name| name.as_str())).join(" and ");
            lines.push(format!(
                "{workload} in namespace {} has a container without {names}.",
                namespace.name
            ));
        }
    }
    lines
}

/// A line for each ResourceQuota that would refuse something that the budget admits.
pub(super) fn resource_quotas(budget: &Budget) -> Vec<String> {
    let mut lines = Vec::new();
    for namespace in budget
        .namespaces
        .iter()
        .filter(|it| !it.resource_quotas.is_empty())
    {
        // A ResourceQuota knows nothing of the surge.
        let reach = budget
            .most_for(namespace)
            .plus(&namespace.outlook.surge.only_in(&budget.surge));
        let quotas = namespace.resource_quotas.iter();
        lines.extend(quotas.filter_map(|quota| binding(quota, &budget.hard, &reach)));
    }
    lines
}

fn binding(
    SurveyedQuota { quota, needed }: &SurveyedQuota,
    hard: &ResourceList,
    reach: &ResourceList,
) -> Option<String> {
    let mut lower = quota.hard().clone();
    lower.retain(|name, limit| limit < reach.amount(&name.canonical()));
    let mut alone = quota.hard().clone();
    alone.retain(|name, _| hard.get(&name.canonical()).is_none());

    let mut clauses = Vec::new();
    if !lower.is_empty() {
        let reach = lower.map(|name, _| reach.amount(&name.canonical()));
        clauses.push(format!(
            "it allows {lower}, where this quota would allow {reach}"
        ));
    }
    if !alone.is_empty() {
        clauses.push(format!("this quota has nothing in place of its {alone}"));
    }
    if clauses.is_empty() {
        return None;
    }
    let short = quota.headroom(needed).overdrawn();
    if !short.is_empty() {
        clauses.push(format!(
            "it is too small for its workloads, which need {short} to scale and roll out"
        ));
    }
    Some(format!(
        "{} would still bind first: {}.",
        quota.name(),
        clauses.join("; ")
    ))
}
