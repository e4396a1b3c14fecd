//! The suggested quotas as YAML, with a comment on where each figure comes from.

use kquota_dryrun::{Survey, SurveyedNamespace, ZERO_REQUESTS, printable, to_yaml};
use kquota_evaluators::{NAMESPACE_NAME_LABEL, ResourceList, ResourceName, Unit};

use super::budget::{Budget, Needs};
use super::names::{self, SUGGESTED};
use super::remarks;

const PREFACE: &str = "\
# Sized by kquota suggest. Every figure is rounded up.
# In Audit mode these quotas refuse nothing. To enforce them, change each enforcement to Deny.
";

/// An amount that a figure is the sum of, and the words that follow it.
type Term<'a> = (&'a ResourceList, &'static str);

pub(super) fn render(survey: &Survey, by: &str, budgets: &[Budget]) -> String {
    let stored = survey.cluster_quotas.as_deref().unwrap_or_default();
    let mut text = PREFACE.to_owned() + &comments(remarks::on_cluster(survey, by));
    let mut documents = Vec::new();
    for (budget, name) in budgets.iter().zip(names::of(budgets, stored)) {
        let without_requests = comments(remarks::without_requests(budget));
        if budget.hard.is_empty() {
            text += &comments([format!(
                "{}={} gets no quota, since nothing is requested in its namespaces: {}.",
                budget.label,
                budget.value,
                listed(&budget.namespaces)
            )]);
            text += &without_requests;
            continue;
        }

        let remarks = comments(remarks::on_budget(budget, &name, stored));

        // The LimitRanges come first, so that the quota is never in force without them.
        documents.extend(
            budget
                .namespaces
                .iter()
                .filter_map(|it| zero_requests(it, &budget.hard)),
        );
        documents.push(remarks + &without_requests + &cluster_quota(budget, &name));
    }
    for document in documents {
        text += "---\n";
        text += &document;
    }
    text
}

fn cluster_quota(budget: &Budget, name: &str) -> String {
    let Needs {
        outlook, allowed, ..
    } = &budget.needs;
    let mut terms = terms_at_rest(&budget.needs);
    terms.extend([
        (&outlook.ended_pods, "for the volumes of Jobs' ended pods"),
        (&outlook.autoscalers, "for autoscalers"),
        (&outlook.beyond_surge, "for rollouts that get no surge"),
        (allowed, "more that ResourceQuotas allow"),
        (&budget.for_floors, "to round the floors"),
    ]);
    let spare = format!(", and {}% spare", budget.spare);

    let mut text = format!(
        "apiVersion: kquota.dev/v1alpha1
kind: ClusterQuota
metadata:
  name: {}
  labels: {{{SUGGESTED}: \"true\"}}
spec:
  enforcement: Audit
  namespaceSelector:
    matchLabels:
      {}: {}
  hard:
{}",
        scalar(name),
        scalar(budget.label),
        scalar(budget.value),
        figures(4, &budget.hard, &terms, &spare)
    );
    if !budget.surge.is_empty() {
        text += "  surge:\n";
        text += &figures(
            4,
            &budget.surge,
            &[
                (&outlook.surge, "for all rollouts at once"),
                (&outlook.stopping, "while old pods shut down"),
            ],
            "",
        );
    }
    text + &shares(budget)
}

fn shares(budget: &Budget) -> String {
    let mut members = String::new();
    for (member, share) in budget.members.iter().filter(|(_, it)| !it.floor.is_empty()) {
        members += &format!("      {}:", scalar(member.as_str()));
        if budget.shares_by != NAMESPACE_NAME_LABEL {
            members += &format!("  # {}", listed(&share.namespaces));
        }
        members += "\n        floor:\n";
        members += &figures(10, &share.floor, &terms_at_rest(&share.needs), "");
    }
    let by = format!("  shares:\n    by: {}\n", scalar(budget.shares_by));
    if members.is_empty() {
        return by;
    }
    format!("{by}    members:\n{members}")
}

fn terms_at_rest(needs: &Needs) -> Vec<Term<'_>> {
    vec![
        (&needs.used, "in use"),
        (&needs.outlook.missing, "for missing or larger pods"),
        (&needs.outlook.cron_jobs, "for CronJobs"),
    ]
}

/// A line for each resource, with the sum that it was rounded from, and then `ending`.
fn figures(indent: usize, figures: &ResourceList, terms: &[Term], ending: &str) -> String {
    let mut text = String::new();
    for (name, figure) in figures.iter() {
        let unit = Unit::of(name, [figure]);
        let amounts = terms
            .iter()
            .map(|(amounts, words)| (amounts.amount(name), words));
        let sum: Vec<_> = amounts
            .filter(|(amount, _)| amount.is_positive())
            .map(|(amount, words)| format!("{} {words}", unit.show(amount)))
            .collect();
        text += &format!(
            "{:indent$}{}: \"{figure}\"  # {}{ending}\n",
            "",
            scalar(name.as_str()),
            sum.join(" + ")
        );
    }
    text
}

/// A quota on CPU or memory refuses a pod in which any container lacks that request. A default of
/// zero gets such pods past it, and changes neither their charge nor their QoS class.
fn zero_requests(namespace: &SurveyedNamespace, hard: &ResourceList) -> Option<String> {
    if namespace.is_exempt {
        return None;
    }
    // An earlier default stays: it has filled in the sidecars that showed the need for it.
    let needs_default = |name: &ResourceName| {
        let mut earlier = namespace.zero_requests.names();
        earlier.any(|it| it.canonical() == *name)
            || namespace
                .without_requests
                .values()
                .any(|it| it.contains(name))
    };
    let missing = hard.names().filter(|name| needs_default(name));
    let zeros: Vec<_> = missing
        .filter_map(|name| name.as_str().strip_prefix("requests."))
        .map(|name| format!("{name}: \"0\""))
        .collect();
    if zeros.is_empty() {
        return None;
    }
    Some(format!(
        "# Without this, Deny would refuse the pods that lack a request. They are charged nothing for it.
# A ResourceQuota then admits them too. Delete this once every container here has requests.
apiVersion: v1
kind: LimitRange
metadata:
  name: {ZERO_REQUESTS}
  namespace: {}
spec:
  limits:
    - type: Container
      defaultRequest: {{{}}}
",
        scalar(&namespace.name),
        zeros.join(", ")
    ))
}

fn listed(namespaces: &[&SurveyedNamespace]) -> String {
    Vec::from_iter(namespaces.iter().map(|it| it.name.as_str())).join(", ")
}

/// Quoted if YAML would take it for anything but text, as it would a team named `007` or `no`.
fn scalar(text: &str) -> String {
    to_yaml(&text).trim_end().to_owned()
}

/// A line break in a name must not end its comment.
fn comments(lines: impl IntoIterator<Item = String>) -> String {
    let comment = |line: String| format!("# {}\n", printable(&line));
    lines.into_iter().map(comment).collect()
}
