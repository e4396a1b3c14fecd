//! Names each suggested quota after its value of the label.

use std::collections::BTreeSet;

use kquota_dryrun::StoredClusterQuota;
use kquota_evaluators::Enforcement;

use super::budget::Budget;

/// Each suggested quota has this label, which tells it from one that was written by hand.
pub(super) const SUGGESTED: &str = "kquota.dev/suggested";

/// A name for each budget, in their order. No two are alike. Applying them replaces no `stored`
/// quota, except an earlier suggestion for the same namespaces that is still in `Audit` mode.
pub(super) fn of(budgets: &[Budget], stored: &[StoredClusterQuota]) -> Vec<String> {
    let mut given = BTreeSet::new();
    let mut names = Vec::new();
    for budget in budgets {
        let stem = object_name(budget.value).or_else(|| object_name(budget.label));
        let stem = stem.unwrap_or_default();
        let is_free = |name: &String| {
            let mut namesakes = stored.iter().filter(|it| it.quota.name().name == *name);
            !given.contains(name) && namesakes.all(|it| is_earlier_suggestion(it, budget))
        };
        let numbered = (2_u64..).map(|number| format!("{stem}-{number}"));
        let name = [stem.clone()]
            .into_iter()
            .chain(numbered)
            .find(is_free)
            .unwrap_or_default();
        given.insert(name.clone());
        names.push(name);
    }
    names
}

fn is_earlier_suggestion(
    StoredClusterQuota { quota, labels }: &StoredClusterQuota,
    budget: &Budget,
) -> bool {
    let selector = quota.namespace_selector().into_iter();
    let terms: Vec<_> = selector.flat_map(|it| it.requirements()).collect();
    let [term] = terms.as_slice() else {
        return false;
    };
    labels.get(SUGGESTED).is_some()
        && quota.enforcement() == Enforcement::Audit
        && term.key == budget.label
        && term.operator == "In"
        && term.values.as_deref() == Some(&[budget.value.to_owned()])
}

/// A label's value may have capitals, underscores and any dots, or be empty. A name may not.
fn object_name(text: &str) -> Option<String> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    (!words.is_empty()).then(|| words.join("-").to_ascii_lowercase())
}
