//! Reads all the files of an input.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use super::decode::{self, Decoded};
use super::documents;
use super::files::{self, File};
use crate::finding::{Finding, Place, Severity};
use crate::input::manifest::Manifest;

/// Manifests in the order given, and what was wrong with them.
#[derive(Default)]
pub struct Input {
    pub(crate) manifests: Vec<Manifest>,
    pub(crate) findings: Vec<Finding>,
}

impl Input {
    /// Reads files, directories and `-`. Objects without a namespace go to `namespace`. `progress` gets the bytes
    /// parsed so far and the total, from any thread.
    pub fn read(paths: &[PathBuf], namespace: &str, progress: &(dyn Fn(u64, u64) + Sync)) -> Self {
        let (files, mut findings) = files::read(paths);
        let (total, done) = (files.iter().map(|file| file.text.len() as u64).sum(), AtomicU64::new(0));
        let advance = |bytes: usize| progress(done.fetch_add(bytes as u64, Ordering::Relaxed) + bytes as u64, total);
        let parsed: Vec<_> = files.par_iter().map(|file| read_file(file, namespace, &advance)).collect();
        let mut manifests = Vec::with_capacity(parsed.iter().map(|file| file.manifests.len()).sum());
        for file in parsed {
            manifests.extend(file.manifests);
            findings.extend(file.findings);
        }
        if manifests.is_empty() && findings.iter().all(|finding| finding.severity != Severity::Error) {
            let paths: Vec<_> = paths.iter().map(|path| files::display_name(path)).collect();
            let message = format!(
                "no Kubernetes objects in {}; give manifests, or the output of helm template or kustomize build",
                paths.join(", ")
            );
            findings.push(Finding::new(Severity::Error, "Input", None, message));
        }
        Self { manifests, findings }
    }

    /// Errors, warnings and notes about the files, in their order.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Makes every warning an error.
    pub fn be_strict(&mut self) {
        let warnings = self.findings.iter_mut().filter(|finding| finding.severity == Severity::Warning);
        warnings.for_each(|finding| finding.severity = Severity::Error);
    }
}

fn read_file(file: &File, namespace: &str, advance: &(dyn Fn(usize) + Sync)) -> Input {
    let decode = |document: &documents::Document| {
        let decoded = decode::document(file, document, namespace);
        advance(document.text.len());
        decoded
    };
    let decoded: Vec<Decoded> = documents::split(&file.text).par_iter().flat_map_iter(decode).collect();
    let only_strangers = decoded.iter().all(|decoded| matches!(decoded, Decoded::Stranger(_)));
    let mut input = Input::default();
    if file.found_in_directory && only_strangers && !decoded.is_empty() {
        input.findings.push(files::skipped(&file.name, "it holds no Kubernetes object"));
        return input;
    }
    // An empty pipe must not pass the gate because a quota was named beside it.
    let is_pipe = *file.name == *files::STDIN;
    if (is_pipe && decoded.is_empty()) || (!file.found_in_directory && file.text.trim().is_empty()) {
        let severity = if is_pipe { Severity::Error } else { Severity::Warning };
        let message =
            format!("no Kubernetes objects in {}, which is empty; did the command that writes it fail?", file.name);
        input.findings.push(Finding::new(severity, "Input", None, message));
    }
    for decoded in decoded {
        match decoded {
            Decoded::Manifest(manifest) => input.manifests.push(*manifest),
            Decoded::Finding(finding) => input.findings.push(finding),
            Decoded::Stranger(line) => {
                let message = "this document is not a Kubernetes object; it needs apiVersion, kind and metadata";
                input.findings.push(Finding::new(
                    Severity::Error,
                    "Input",
                    Some(Place { file: file.name.clone(), line }),
                    message,
                ));
            }
        }
    }
    input
}
