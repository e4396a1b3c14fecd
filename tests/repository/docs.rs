//! The docs' links lead somewhere, and the guarantee's to the code that keeps it.

use std::path::Path;

use crate::{read, root};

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

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase();
    let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
    String::from_iter(words.chars().filter(is_kept)).replace(' ', "-")
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let root = root();
    let mut pages = vec![root.join("README.md"), root.join("CONTRIBUTING.md")];
    for entry in root.join("docs").read_dir().unwrap() {
        pages.push(entry.unwrap().path());
    }
    pages.retain(|path| path.extension().is_some_and(|it| it == "md"));
    for page in pages {
        for rest in read(&page).split("](").skip(1) {
            let (link, _) = rest.split_once(')').unwrap();
            if link.starts_with("https:") {
                continue;
            }
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(file),
            };
            let is_heading = |line: &str| line.starts_with('#') && anchor(line) == heading;
            let is_found = match heading {
                "" => target.exists(),
                _ => read(&target).lines().any(is_heading),
            };
            assert!(is_found, "{}: {link}", page.display());
        }
    }
}
