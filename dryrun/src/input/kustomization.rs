//! What a kustomization that is not built says about the files around it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::documents;
use super::files::{File, Files, Origin, skipped};
use crate::finding::{Finding, Gap, Place, Reason, Severity};

/// The fields that name its resources.
const RESOURCES: [&str; 3] = ["resources", "bases", "components"];
/// The fields that leave the charge for those resources as it is.
const HARMLESS: [&str; 8] = [
    "apiVersion",
    "bases",
    "buildMetadata",
    "images",
    "kind",
    "metadata",
    "resources",
    "sortOptions",
];

/// Says of each kustomization what is lost by not building it, and drops the files that are only
/// its patches or its data.
pub(super) fn set_aside(files: &mut Files) {
    if files.kustomizations.is_empty() {
        return;
    }
    let folders = files.kustomizations.iter().map(folder_of);
    let paths = files.read.iter().filter_map(|file| file.path.as_deref());
    let in_input: HashSet<_> = paths.chain(folders).filter_map(real).collect();

    let mut patches = HashSet::new();
    for file in &files.kustomizations {
        let kustomization = parse(file);
        files.findings.push(judge(file, &kustomization, &in_input));
        for (field, value) in kustomization.as_object().into_iter().flatten() {
            if !RESOURCES.contains(&field.as_str()) {
                add_paths(value, folder_of(file), &mut patches);
            }
        }
    }

    let is_patch = |file: &mut File| {
        let path = file.path.as_deref().and_then(real);
        file.origin == Origin::Directory && path.is_some_and(|path| patches.contains(&path))
    };
    for patch in files.read.extract_if(.., is_patch) {
        let why = "a kustomization uses it as a patch or as data";
        files.findings.push(skipped(&patch.name, why));
    }
}

/// For a kustomization of which nothing more is known.
pub(super) fn not_built(file: &str, folder: &str) -> Finding {
    let why = "what this kustomization changes is not counted";
    not_applied(file, why, format!("use -k {folder}"))
}

/// For a patch that no kustomization in the input names.
pub(super) fn stray_patch(file: &str) -> Finding {
    let why = "a workload without a selector can only be a patch";
    not_applied(file, why, "use -k".into())
}

fn not_applied(file: &str, why: &str, cure: String) -> Finding {
    let finding = skipped(file, &format!("{why}; {cure}"));
    let gap = Gap::new("Kustomization", file).at(finding.place.clone());
    finding.leaving_out(gap.cured_by(cure))
}

fn judge(file: &File, kustomization: &Value, in_input: &HashSet<PathBuf>) -> Finding {
    let folder = folder_of(file);
    let mut resources = RESOURCES
        .iter()
        .filter_map(|field| kustomization[field].as_array())
        .flatten()
        .filter_map(Value::as_str);
    let is_missing =
        |name: &&str| real(&folder.join(name)).is_none_or(|path| !in_input.contains(&path));
    let chart = kustomization["helmCharts"][0]["name"].as_str();
    let folder = folder.to_string_lossy();

    if let Some(missing) = resources.find(is_missing).or(chart) {
        let message = format!(
            "this kustomization builds on {missing}, which is not in the input; use -k {folder}"
        );
        let place = Place::new(file.name.clone(), 1);
        return Finding::new(Severity::Error, Reason::Input, Some(place), message);
    }
    let only_lists = kustomization.as_object().is_some_and(|fields| {
        fields
            .keys()
            .all(|field| HARMLESS.contains(&field.as_str()))
    });
    if only_lists {
        return skipped(
            &file.name,
            "all that this kustomization lists is read as it is",
        );
    }
    not_built(&file.name, &folder)
}

/// `null` if it does not parse.
fn parse(file: &File) -> Value {
    let nodes = documents::split(&file.text)
        .filter_map(|document| document.parse().ok())
        .flat_map(|(nodes, _)| nodes);
    let mut values = nodes.map(|node| node.value);
    values.find(Value::is_object).unwrap_or_default()
}

/// Every text in `value` that names a file, alone or as a generator's `key=file`.
fn add_paths(value: &Value, folder: &Path, paths: &mut HashSet<PathBuf>) {
    match value {
        Value::String(text) => {
            let name = text.split_once('=').map_or(text.as_str(), |(_, name)| name);
            paths.extend(real(&folder.join(name)));
        }
        Value::Array(items) => {
            for item in items {
                add_paths(item, folder, paths);
            }
        }
        Value::Object(fields) => {
            for field in fields.values() {
                add_paths(field, folder, paths);
            }
        }
        _ => {}
    }
}

fn folder_of(file: &File) -> &Path {
    match file.path.as_deref().and_then(Path::parent) {
        Some(folder) if folder != Path::new("") => folder,
        _ => Path::new("."),
    }
}

fn real(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}
