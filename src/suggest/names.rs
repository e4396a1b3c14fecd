//! Names each suggested quota after its value of the label.

use std::collections::BTreeSet;

use kquota_evaluators::{Enforcement, Quota};

use super::budget::Budget;

/// A name for each budget, in their order. No two are alike. Applying them replaces no `stored`
/// quota, except an earlier suggestion: one in `Audit` mode that selects the same namespaces.
pub(super) fn of(budgets: &[Budget], stored: &[Quota]) -> Vec<String> {
    let mut given = BTreeSet::new();
    let mut names = Vec::new();
    for budget in budgets {
        let stem = object_name(budget.value).or_else(|| object_name(budget.label));
        let stem = stem.unwrap_or_default();
        let is_free = |name: &String| {
            let mut namesakes = stored.iter().filter(|it| it.name().name == *name);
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

fn is_earlier_suggestion(stored: &Quota, budget: &Budget) -> bool {
    let selector = stored.namespace_selector().into_iter();
    let terms: Vec<_> = selector.flat_map(|it| it.requirements()).collect();
    let [term] = terms.as_slice() else {
        return false;
    };
    stored.enforcement() == Enforcement::Audit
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
