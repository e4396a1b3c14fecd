//! From a parsed document to manifests, with a file, a line and a field for whatever is wrong.

use std::fmt::Write;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kquota_evaluators::{FieldError, Labels, Owner, ResourceList};
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::documents::{Document, UNRENDERED};
use super::files::{self, File};
use super::header::{self, Header};
use super::quantities;
use super::tree::Marks;
use crate::finding::{Finding, Place, Severity};
use crate::input::kinds;
use crate::input::manifest::{Body, Decode, Id, Manifest};
use crate::yaml::Syntax;

pub enum Decoded {
    Manifest(Box<Manifest>),
    Finding(Finding),
    /// A document at this line that is not meant as a Kubernetes object.
    Stranger(usize),
}

struct Source<'a> {
    file: &'a File,
    document: &'a Document<'a>,
    line_ends: Vec<usize>,
    namespace: &'a str,
}

pub fn document(file: &File, document: &Document, namespace: &str) -> Vec<Decoded> {
    let source = Source { file, document, line_ends: document.line_ends(), namespace };
    match document.parse() {
        Ok(nodes) => nodes.into_iter().flat_map(|node| source.node(node.value, &node.marks)).collect(),
        Err(syntax) => vec![source.finding(Severity::Error, Some(syntax.offset), syntax.message)],
    }
}

/// An object read from a cluster. What would be a warning in a file is the cluster's business.
pub fn decode_live(object: Value) -> Option<Manifest> {
    let Header::Object { group, kind } = header::read(&object).ok()? else { return None };
    Decoder { object, found: Vec::new() }.manifest(group, kind, "", None).ok()
}

impl Source<'_> {
    fn place(&self, offset: Option<usize>) -> Place {
        Place { file: self.file.name.clone(), line: self.document.line(&self.line_ends, offset.unwrap_or(0)) }
    }

    fn finding(&self, severity: Severity, offset: Option<usize>, message: String) -> Decoded {
        Decoded::Finding(Finding::new(severity, "Input", Some(self.place(offset)), message))
    }

    fn node(&self, mut object: Value, marks: &Marks) -> Vec<Decoded> {
        let at_field = |(severity, error): (Severity, FieldError)| {
            self.finding(severity, marks.find(&error.field), error.to_string())
        };
        let (group, kind) = match header::read(&object) {
            _ if object.is_null() => return Vec::new(),
            Err(error) => return vec![at_field((Severity::Error, error))],
            Ok(Header::Stranger) => return vec![self.stranger(&object, marks)],
            Ok(Header::Kustomization) => {
                return vec![Decoded::Finding(files::skipped(&self.file.name, files::KUSTOMIZE_HINT))];
            }
            Ok(Header::List) => return self.list(&mut object, marks),
            Ok(Header::Object { group, kind }) => (group, kind),
        };
        if let Some(hooks) = object["metadata"]["annotations"]["helm.sh/hook"].as_str()
            && !hooks.split(',').any(|hook| hook.trim().ends_with("install") || hook.trim().ends_with("upgrade"))
        {
            let message =
                format!("a Helm hook for {hooks} is not part of an install or an upgrade, and is not counted");
            return vec![self.finding(Severity::Note, marks.offset, message)];
        }
        let mut repeats = Vec::new();
        marks.repeats(0, &mut repeats);
        if let Some((.., offset)) = repeats.iter().find(|(key, depth, _)| key == "kind" && *depth == 0) {
            return vec![self.finding(
                Severity::Error,
                *offset,
                "kind: given twice; put a line of --- between two objects".into(),
            )];
        }
        let repeated = |(key, _, offset)| {
            self.finding(Severity::Warning, offset, format!("{key}: given twice; the last one counts"))
        };
        let mut decoded: Vec<_> = repeats.into_iter().map(repeated).collect();
        // Applying an object ignores its status. A quota's usage is kept only so that the report can say so.
        let status = object.as_object_mut().and_then(|fields| fields.remove("status")).unwrap_or_default();
        if kind.ends_with("Quota") && ResourceList::deserialize(&status["used"]).is_ok() {
            object["status"] = json!({"used": status["used"]});
        }
        let mut decoder = Decoder { object, found: Vec::new() };
        let manifest = decoder.manifest(group, kind, self.namespace, Some(self.place(marks.offset)));
        decoded.extend(decoder.found.into_iter().map(at_field));
        decoded.push(
            manifest
                .map_or_else(|error| at_field((Severity::Error, error)), |manifest| Decoded::Manifest(manifest.into())),
        );
        decoded
    }

    /// A fenced or templated file can parse as one long string.
    fn stranger(&self, value: &Value, marks: &Marks) -> Decoded {
        let offset = marks.offset.unwrap_or(0);
        match value.is_string().then(|| self.document.explain(Syntax { offset, message: String::new() })) {
            Some(Syntax { offset, message }) if !message.is_empty() => {
                self.finding(Severity::Error, Some(offset), message)
            }
            _ => Decoded::Stranger(self.place(marks.offset).line),
        }
    }

    fn list(&self, list: &mut Value, marks: &Marks) -> Vec<Decoded> {
        // The items of a typed list, such as a PodList, leave their kind out.
        let kind = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
        let implied = kind.map(|kind| [("apiVersion", list["apiVersion"].clone()), ("kind", kind.into())]);
        let items = match list["items"].take() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            _ => {
                return vec![self.finding(
                    Severity::Error,
                    marks.find("items"),
                    "items: must be a list of objects".into(),
                )];
            }
        };
        let positions = marks.child("items").map_or(&[][..], |items| &items.children);
        let decode = |(mut item, marks): (Value, &Marks)| {
            for (key, value) in implied.iter().flatten() {
                item.as_object_mut().map(|fields| fields.entry(*key).or_insert(value.clone()));
            }
            self.node(item, marks)
        };
        items.into_par_iter().zip(positions).flat_map_iter(decode).collect()
    }
}

struct Decoder {
    object: Value,
    found: Vec<(Severity, FieldError)>,
}

impl Decoder {
    fn manifest(
        &mut self,
        group: String,
        kind: String,
        namespace: &str,
        place: Option<Place>,
    ) -> Result<Manifest, FieldError> {
        let builtin = kinds::builtin(&group, &kind);
        let mut head = json!({"metadata": self.object["metadata"].take()});
        quantities::check(&mut head, &mut String::new(), &mut Vec::new());
        let metadata: ObjectMeta = typed(head.get("metadata").unwrap_or(&json!({})), "metadata", &mut self.found)?;
        self.object
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|key, _| key != "metadata" && key != "apiVersion" && key != "kind"));
        if builtin.is_some_and(|builtin| builtin.is_read_whole()) {
            quantities::check(&mut self.object, &mut String::new(), &mut self.found);
        }
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let missing =
            || FieldError { field: "metadata.name".into(), reason: format!("missing; every {kind} needs a name") };
        let name = given(&metadata.name).or(given(&metadata.generate_name)).ok_or_else(missing)?;
        let namespace = builtin
            .is_none_or(|builtin| builtin.namespaced)
            .then(|| given(&metadata.namespace).unwrap_or(namespace.into()));
        for (field, text) in [("metadata.name", Some(&name)), ("metadata.namespace", namespace.as_ref())] {
            if text.is_some_and(|text| text.contains("{{")) {
                return Err(FieldError { field: field.into(), reason: UNRENDERED.into() });
            }
        }
        let id = Id { group, kind, namespace, name };
        let labels: Labels = metadata.labels.iter().flatten().collect();
        Ok(Manifest {
            body: Body::decode(&id, &metadata, self)?,
            generated_name: given(&metadata.name).is_none(),
            owner: Owner::of(metadata.owner_references.as_deref().unwrap_or_default(), &labels),
            id,
            place,
            labels,
        })
    }
}

impl Decode for Decoder {
    fn json(&self) -> &Value {
        &self.object
    }

    fn typed<T: DeserializeOwned>(&mut self) -> Result<T, FieldError> {
        typed(&self.object, "", &mut self.found)
    }
}

fn typed<T: DeserializeOwned>(
    value: &Value,
    root: &str,
    found: &mut Vec<(Severity, FieldError)>,
) -> Result<T, FieldError> {
    let mut unknown = |path: serde_ignored::Path| {
        let mut field = root.to_owned();
        write_path(&path, &mut field);
        let reason = "unknown field, which has no effect; check its spelling and indentation".into();
        found.push((Severity::Warning, FieldError { field: field.trim_start_matches('.').into(), reason }));
    };
    serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut unknown)).map_err(|error| {
        let reason = match error.inner().to_string() {
            text if text.contains("{{") => UNRENDERED.into(),
            text if text.ends_with("expected a string") && !text.contains("map") && !text.contains("sequence") => {
                format!("{text}; put it in quotes")
            }
            text => text.replace("i32", "a whole number up to 2147483647").replace("i64", "a whole number"),
        };
        FieldError { field: format!("{root}.{}", error.path()).trim_matches('.').into(), reason }
    })
}

fn write_path(path: &serde_ignored::Path, field: &mut String) {
    use serde_ignored::Path;
    match path {
        Path::Root => {}
        Path::Seq { parent, index } => {
            write_path(parent, field);
            let _ = write!(field, "[{index}]");
        }
        Path::Map { parent, key } => {
            write_path(parent, field);
            field.extend([".", key]);
        }
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
            write_path(parent, field)
        }
    }
}
