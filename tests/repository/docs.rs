//! The guarantee leads to the code that keeps it.

use std::path::Path;

use crate::read;

/// Each link such as ``[`Account::grow`](../ledger/src/account/grow.rs)``, as the function and its
/// file.
fn linked_functions(line: &str) -> Vec<(&str, &str)> {
    let links = line.split("[`").filter_map(|rest| {
        let (name, rest) = rest.split_once("`](")?;
        Some((name.rsplit("::").next()?, rest.split_once(')')?.0))
    });
    links.filter(|(_, path)| path.ends_with(".rs")).collect()
}

#[test]
fn each_rule_of_the_guarantee_names_a_function_that_exists() {
    let guarantee = read("docs/guarantee.md");
    let tables = guarantee
        .split("\n\n")
        .filter(|block| block.starts_with("| Rule |"));
    let rules: Vec<_> = tables.flat_map(|table| table.lines().skip(2)).collect();
    assert!(!rules.is_empty());
    for rule in rules {
        assert!(
            !linked_functions(rule).is_empty(),
            "no function keeps {rule}"
        );
    }
    for (function, path) in guarantee.lines().flat_map(linked_functions) {
        let source = read(Path::new("docs").join(path));
        let is_defined = ['(', '<']
            .iter()
            .any(|next| source.contains(&format!("fn {function}{next}")));
        assert!(is_defined, "{path} has no function {function}");
    }
}
