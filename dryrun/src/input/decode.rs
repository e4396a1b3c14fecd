//! From a document to manifests, with a file, a line and a field for whatever is wrong.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use kquota_evaluators::{FieldError, GroupKind, ResourceList};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::documents::{Document, Language, Lines};
use super::files::{File, Origin};
use super::header::{self, Header};
use super::manifest::Manifest;
use super::ruled::{Context, Family};
use super::tree::{Marks, Scalar};
use super::{kinds, kustomization, variables};
use crate::finding::{Finding, Place, Reason, Severity};
use crate::yaml::Syntax;

/// What rules may make of one input.
pub(super) const MAX_MADE: usize = 100_000;
/// Of one object, errors first. Finding the line of each takes a time that grows with the object.
const MOST_PROBLEMS: usize = 100;

pub(super) enum Decoded {
    Manifest(Box<Manifest>),
    /// One from a folder that is a patch, if the input has the whole object too.
    Partial(Box<Manifest>),
    Finding(Finding),
    /// A document that is not meant as a Kubernetes object.
    Stranger(Place),
}

struct Source<'a> {
    file: &'a File,
    document: &'a Document<'a>,
    lines: Lines<'a>,
    has_variables: bool,
    context: Context<'a>,
    made: &'a AtomicUsize,
}

/// `made` counts what rules have made of the input.
pub(super) fn document(
    file: &File,
    document: &Document,
    context: Context,
    made: &AtomicUsize,
) -> Vec<Decoded> {
    let source = |language| Source {
        file,
        document,
        lines: Lines::new(document, language),
        has_variables: document.text.contains("${"),
        context,
        made,
    };
    match document.parse() {
        Ok((nodes, language)) => {
            let source = source(language);
            nodes
                .into_iter()
                .flat_map(|node| source.node(node.value, &node.marks))
                .collect()
        }
        Err(syntax) => vec![source(Language::Yaml).syntax_error(syntax)],
    }
}

impl Source<'_> {
    fn node(&self, value: Value, marks: &Marks) -> Vec<Decoded> {
        // Past the limit the input is refused, so there is no use in going on.
        if value.is_null() || self.made.load(Ordering::Relaxed) > MAX_MADE {
            return Vec::new();
        }
        match header::read(&value) {
            Ok(Header::Object(kind)) => self.object(&kind, value, marks),
            Ok(Header::List) => self.list(value, marks),
            Ok(Header::Kustomization) => {
                vec![Decoded::Finding(kustomization::not_built(
                    &self.file.name,
                    "DIR",
                ))]
            }
            Ok(Header::PullLog) => Vec::new(),
            Ok(Header::Stranger) => vec![self.stranger(&value, marks)],
            Err(error) => vec![self.at_field(Severity::Error, &error, marks)],
        }
    }

    fn object(&self, kind: &GroupKind, mut object: Value, marks: &Marks) -> Vec<Decoded> {
        let is_partial = self.file.origin == Origin::Directory && is_partial(kind, &object);
        if is_partial && !describes_a_container(&object) {
            return vec![Decoded::Finding(kustomization::stray_patch(
                &self.file.name,
            ))];
        }
        let mut decoded = Vec::new();
        for repeat in marks.repeats() {
            if repeat.is_top_level && repeat.key == "kind" {
                let message = "kind: given twice; put a line of --- between two objects";
                return vec![self.finding(Severity::Error, repeat.at, message.into())];
            }
            let message = format!("{}: given twice; the last one counts", repeat.key);
            decoded.push(self.finding(Severity::Warning, repeat.at, message));
        }

        drop_status(kind, &mut object);
        let mut family = Family::new(self.context);
        if self.has_variables && self.context.reads_whole(kind) {
            let taken = variables::take_defaults(&mut object).into_iter();
            family
                .problems
                .extend(taken.map(|field| (Severity::Warning, field)));
        } else if self.has_variables {
            variables::take_defaults(&mut object["metadata"]);
        }
        let result = family.decode(kind, object, Some(self.place(marks.at)));
        if let Some(note) = family.manifests.first().and_then(why_it_never_runs) {
            return vec![Decoded::Finding(note)];
        }
        // Several parts may be made from one field.
        let mut said = HashSet::new();
        let mut problems = Vec::from_iter(&family.problems);
        problems.retain(|(_, error)| said.insert(error.to_string()));
        if problems.len() > MOST_PROBLEMS {
            let left_out = problems.len() - MOST_PROBLEMS;
            let message = format!("{left_out} more problems of this object are not shown");
            decoded.push(self.finding(Severity::Warning, marks.at, message));
            problems.sort_by_key(|(severity, _)| *severity);
            problems.truncate(MOST_PROBLEMS);
        }
        for (severity, error) in problems {
            decoded.push(self.at_field(*severity, error, marks));
        }
        match result {
            Ok(()) if is_partial => {
                let own = family.manifests.into_iter().next();
                decoded.extend(own.map(|own| Decoded::Partial(own.into())));
            }
            Ok(()) => decoded.extend(self.manifests(family)),
            Err(error) => decoded.push(self.at_field(Severity::Error, &error, marks)),
        }
        decoded
    }

    fn manifests(&self, family: Family) -> Vec<Decoded> {
        let mut decoded = Vec::new();
        let made = family.manifests.len().saturating_sub(1);
        self.made.fetch_add(made, Ordering::Relaxed);
        for mut manifest in family.manifests {
            manifest.delivery.is_from_chart |= self.document.helm_source().is_some();
            decoded.push(Decoded::Manifest(manifest.into()));
        }
        decoded
    }

    fn list(&self, mut list: Value, marks: &Marks) -> Vec<Decoded> {
        let items = match list["items"].take() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            _ => {
                let message = "items: must be a list of objects";
                return vec![self.finding(Severity::Error, marks.find("items"), message.into())];
            }
        };
        // The items of a typed list, such as a PodList, leave their kind out.
        let item_kind = list["kind"]
            .as_str()
            .and_then(|kind| kind.strip_suffix("List"))
            .unwrap_or_default();
        let decode = |(mut item, marks): (Value, &Marks)| {
            if !item_kind.is_empty()
                && let Some(fields) = item.as_object_mut()
            {
                fields
                    .entry("apiVersion")
                    .or_insert_with(|| list["apiVersion"].clone());
                fields.entry("kind").or_insert_with(|| item_kind.into());
            }
            self.node(item, marks)
        };
        let item_marks = marks
            .child("items")
            .map_or(&[][..], |items| &items.children);
        items
            .into_par_iter()
            .zip(item_marks)
            .flat_map_iter(decode)
            .collect()
    }

    fn stranger(&self, value: &Value, marks: &Marks) -> Decoded {
        // A fenced or templated file can parse as one long string.
        if value.is_string()
            && let Some(syntax) = self
                .document
                .probable_cause(self.lines.offset_of(marks.at), Language::Yaml)
        {
            return self.syntax_error(syntax);
        }
        Decoded::Stranger(self.place(marks.at))
    }

    fn place(&self, scalar: Option<Scalar>) -> Place {
        self.place_at(self.lines.offset_of(scalar))
    }

    fn place_at(&self, offset: usize) -> Place {
        Place {
            file: self.file.name.clone(),
            line: self.lines.line_at(offset),
            source: match self.file.origin {
                Origin::Stdin => self.document.helm_source().map(Into::into),
                Origin::Kustomize => self
                    .file
                    .path
                    .as_ref()
                    .map(|path| path.display().to_string()),
                Origin::Named | Origin::Directory => None,
            },
        }
    }

    fn finding(&self, severity: Severity, scalar: Option<Scalar>, message: String) -> Decoded {
        Decoded::Finding(Finding::new(
            severity,
            Reason::Input,
            Some(self.place(scalar)),
            message,
        ))
    }

    fn at_field(&self, severity: Severity, error: &FieldError, marks: &Marks) -> Decoded {
        self.finding(severity, marks.find(&error.field), error.to_string())
    }

    fn syntax_error(&self, Syntax { offset, message }: Syntax) -> Decoded {
        Decoded::Finding(Finding::new(
            Severity::Error,
            Reason::Input,
            Some(self.place_at(offset)),
            message,
        ))
    }
}

fn why_it_never_runs(manifest: &Manifest) -> Option<Finding> {
    let hook = manifest
        .delivery
        .hook
        .as_ref()
        .filter(|hook| hook.runs.is_empty())?;
    let place = manifest.place.clone();
    if hook.is_disputed {
        let gap = manifest
            .gap()
            .cured_by("say which applies it with --deployer");
        return Some(gap.because("Argo CD does not run this hook, and Helm does"));
    }
    let message = format!(
        "a hook for {:?} is not part of an install or an upgrade, and is not counted",
        hook.name
    );
    Some(Finding::new(Severity::Note, Reason::Input, place, message))
}

/// The API server takes no such workload, and kustomize merges it into one of the same name.
fn is_partial(kind: &GroupKind, object: &Value) -> bool {
    let spec = &object["spec"];
    kind.group() == "apps"
        && kind.kind() != "ControllerRevision"
        && spec["selector"].is_null()
        && spec["template"]["metadata"]["labels"].is_null()
}

fn describes_a_container(workload: &Value) -> bool {
    let containers = workload["spec"]["template"]["spec"]["containers"].as_array();
    let mut containers = containers.into_iter().flatten();
    containers.any(|container| !container["image"].is_null() || !container["resources"].is_null())
}

/// Applying an object ignores its status. What is kept tells that a dump's Job or Pod has ended, or
/// lets the report say that a quota's usage is ignored. A custom resource's is for its rule to judge.
fn drop_status(kind: &GroupKind, object: &mut Value) {
    if kinds::builtin(kind.group(), kind.kind()).is_none() {
        return;
    }
    let status = object
        .as_object_mut()
        .and_then(|fields| fields.remove("status"))
        .unwrap_or_default();
    // A pod that was never stored runs, whatever its manifest claims.
    let metadata = &object["metadata"];
    let was_stored = metadata["uid"].is_string() || metadata["resourceVersion"].is_string();
    let kept: &[&str] = match (kind.group(), kind.kind()) {
        ("batch", "Job") => &["completionTime", "conditions", "failed", "succeeded"],
        ("", "Pod") if was_stored => &["phase"],
        (_, kind)
            if kind.ends_with("Quota") && ResourceList::deserialize(&status["used"]).is_ok() =>
        {
            &["used"]
        }
        _ => return,
    };
    for field in kept.iter().filter(|field| !status[field].is_null()) {
        object["status"][field] = json!(status[field]);
    }
}
