//! From a document to manifests, with a file, a line and a field for whatever is wrong.

use kquota_evaluators::{FieldError, GroupKind, ResourceList};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::documents::{Document, Language, Lines};
use super::files::{self, File};
use super::header::{self, Header};
use super::manifest::Manifest;
use super::object::Decoder;
use super::tree::{Marks, Scalar};
use crate::finding::{Finding, Place, Reason, Severity};
use crate::yaml::Syntax;

pub(super) enum Decoded {
    Manifest(Box<Manifest>),
    Finding(Finding),
    /// A document that is not meant as a Kubernetes object.
    Stranger(Place),
}

struct Source<'a> {
    file: &'a File,
    document: &'a Document<'a>,
    lines: Lines<'a>,
    namespace: &'a str,
}

pub(super) fn document(file: &File, document: &Document, namespace: &str) -> Vec<Decoded> {
    let source = |language| Source {
        file,
        document,
        lines: Lines::new(document, language),
        namespace,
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
        if value.is_null() {
            return Vec::new();
        }
        match header::read(&value) {
            Ok(Header::Object(kind)) => self.object(&kind, value, marks),
            Ok(Header::List) => self.list(value, marks),
            Ok(Header::Kustomization) => vec![Decoded::Finding(files::skipped(
                &self.file.name,
                files::KUSTOMIZE_HINT,
            ))],
            Ok(Header::Stranger) => vec![self.stranger(&value, marks)],
            Err(error) => vec![self.at_field(Severity::Error, &error, marks)],
        }
    }

    fn object(&self, kind: &GroupKind, mut object: Value, marks: &Marks) -> Vec<Decoded> {
        if let Some(hooks) = unrelated_helm_hooks(&object) {
            let message = format!(
                "a Helm hook for {hooks} is not part of an install or an upgrade, and is not \
                 counted"
            );
            return vec![self.finding(Severity::Note, marks.at, message)];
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
        let mut decoder = Decoder::new(object);
        let manifest = decoder.manifest(kind, self.namespace, Some(self.place(marks.at)));
        for (severity, error) in &decoder.problems {
            decoded.push(self.at_field(*severity, error, marks));
        }
        decoded.push(match manifest {
            Ok(manifest) => Decoded::Manifest(manifest.into()),
            Err(error) => self.at_field(Severity::Error, &error, marks),
        });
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

/// The events that an object is a Helm hook for, if none of them is an install or an upgrade.
fn unrelated_helm_hooks(object: &Value) -> Option<&str> {
    let hooks = object["metadata"]["annotations"]["helm.sh/hook"].as_str()?;
    let is_deploy =
        |hook: &str| hook.trim().ends_with("install") || hook.trim().ends_with("upgrade");
    (!hooks.split(',').any(is_deploy)).then_some(hooks)
}

/// Applying an object ignores its status. A quota's usage is kept only so that the report can say
/// so.
fn drop_status(kind: &GroupKind, object: &mut Value) {
    let status = object
        .as_object_mut()
        .and_then(|fields| fields.remove("status"))
        .unwrap_or_default();
    if kind.kind().ends_with("Quota") && ResourceList::deserialize(&status["used"]).is_ok() {
        object["status"] = json!({"used": status["used"]});
    }
}
