//! `kquota suggest`: ClusterQuotas that are sized from a running cluster.

mod budget;
mod manifest;
mod names;
mod remarks;
mod round;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use kquota_dryrun::{Survey, SurveyedNamespace};
use kquota_evaluators::{Labels, NAMESPACE_NAME_LABEL};

use crate::output::{complain, counted, print};
use crate::{cluster, serve};
use budget::Budget;

/// How many of the cluster's labels an error names.
const MOST_LABELS: usize = 20;

/// Print ClusterQuotas, in Audit mode, that are sized for what runs in the cluster now
#[derive(clap::Args)]
#[command(after_help = "It only reads the cluster, which need not have kquota.

Examples:
  kquota suggest --by department --shares-by team > quotas.yaml
  kquota suggest --by team --spare 50")]
pub(crate) struct Flags {
    /// A namespace label. Each of its values gets a quota
    #[arg(long, value_name = "LABEL")]
    by: String,
    /// A namespace label. Each of its values gets a floor [default: each namespace gets one]
    #[arg(long, value_name = "LABEL")]
    shares_by: Option<String>,
    /// How much to add to each limit, for growth
    #[arg(long, value_name = "PERCENT", default_value = "20", value_parser = percentage)]
    spare: u16,
    /// The namespace that kquota runs in, which it exempts
    #[arg(long, value_name = "NAMESPACE", default_value = serve::NAMESPACE)]
    server_namespace: String,
    #[command(flatten)]
    cluster: cluster::Flags,
}

fn percentage(text: &str) -> Result<u16, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse();
    match number {
        Ok(percent @ 0..=1000) => Ok(percent),
        _ => Err("use a whole number from 0 to 1000"),
    }
}

pub(crate) fn run(flags: Flags) -> anyhow::Result<()> {
    let survey = cluster::runtime()?.block_on(async {
        let (api, _) = flags.cluster.connect().await?;
        anyhow::Ok(Survey::read(&api, &flags.by, &flags.server_namespace).await?)
    })?;
    let shares_by = flags.shares_by.as_deref().unwrap_or(NAMESPACE_NAME_LABEL);
    check_labels(&survey, &flags.by, shares_by)?;

    let mut groups = BTreeMap::<&str, Vec<&SurveyedNamespace>>::new();
    for namespace in &survey.namespaces {
        let value = namespace.labels.get(&flags.by).unwrap_or_default();
        groups.entry(value).or_default().push(namespace);
    }
    let budgets: Vec<_> = groups
        .into_iter()
        .map(|(value, namespaces)| {
            Budget::new(&flags.by, value, shares_by, namespaces, flags.spare)
        })
        .collect();

    print(&manifest::render(&survey, &flags.by, &budgets))?;
    // Whoever sends the manifests to a file sees only this.
    complain(summary(&survey, &flags.by, &budgets));
    Ok(())
}

/// A label that no namespace has is a mistake, and not a cluster that needs no quota.
fn check_labels(survey: &Survey, by: &str, shares_by: &str) -> anyhow::Result<()> {
    if survey.namespaces.is_empty() {
        let known = keys(survey.unlabelled.values());
        bail!("no namespace has the label {by:?}; label them first, or give --by one of: {known}");
    }
    let labels = survey.namespaces.iter().map(|it| &it.labels);
    if labels.clone().all(|labels| labels.get(shares_by).is_none()) {
        let known = keys(labels);
        bail!(
            "no namespace with the label {by:?} has the label {shares_by:?}; label them first, or \
             give --shares-by one of: {known}"
        );
    }
    Ok(())
}

fn keys<'a>(namespaces: impl Iterator<Item = &'a Labels>) -> String {
    let keys = BTreeSet::from_iter(namespaces.flat_map(Labels::iter).map(|(key, _)| key));
    Vec::from_iter(keys.into_iter().take(MOST_LABELS)).join(", ")
}

fn summary(survey: &Survey, by: &str, budgets: &[Budget]) -> String {
    let sized: Vec<_> = budgets.iter().filter(|it| !it.hard.is_empty()).collect();
    let covered = sized.iter().map(|it| it.namespaces.len()).sum();
    let mut text = format!(
        "Suggested {} for {}.",
        counted(sized.len(), "ClusterQuota"),
        counted(covered, "namespace")
    );

    let without_requests = budgets.iter().map(|it| remarks::without_requests(it).len());
    let binding = sized.iter().map(|it| remarks::resource_quotas(it).len());
    let named = [
        (
            remarks::unlabelled(survey).len(),
            "namespace",
            format!("without the label {by}"),
        ),
        (
            survey.namespaces.len() - covered,
            "namespace",
            "with nothing to size a quota from".into(),
        ),
        (
            without_requests.sum(),
            "workload",
            "without requests".into(),
        ),
        (
            binding.sum(),
            "ResourceQuota",
            "that would still bind".into(),
        ),
        (
            survey.left_out.len(),
            "object",
            "that could not be read".into(),
        ),
    ];
    let named: Vec<_> = named
        .iter()
        .filter(|(count, ..)| *count > 0)
        .map(|(count, noun, which)| format!("{} {which}", counted(*count, noun)))
        .collect();
    if !named.is_empty() {
        text += &format!(" Read the comments: they name {}.", named.join(", "));
    }
    text
}
