//! Reads all the files of an input.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use super::Manifest;
use super::decode::{self, Decoded};
use super::documents;
use super::files::{self, File, Files, Origin};
use crate::finding::{Finding, Reason, Severity};

/// Manifests in the order given, and what was wrong with them.
#[derive(Default)]
pub struct Input {
    pub(crate) manifests: Vec<Manifest>,
    pub(crate) findings: Vec<Finding>,
}

impl Input {
    /// Reads files, directories and `-`. Objects without a namespace go to `namespace`. `progress`
    /// gets the bytes parsed so far and the total, from any thread.
    pub fn read(paths: &[PathBuf], namespace: &str, progress: &(dyn Fn(u64, u64) + Sync)) -> Self {
        let Files {
            read: files,
            mut findings,
            ..
        } = Files::read(paths);
        let total = files.iter().map(|file| file.text.len() as u64).sum();
        let done = AtomicU64::new(0);
        let advance = |bytes: usize| {
            progress(
                done.fetch_add(bytes as u64, Ordering::Relaxed) + bytes as u64,
                total,
            );
        };
        let parsed: Vec<_> = files
            .par_iter()
            .map(|file| read_file(file, namespace, &advance))
            .collect();
        let mut manifests =
            Vec::with_capacity(parsed.iter().map(|file| file.manifests.len()).sum());
        for file in parsed {
            manifests.extend(file.manifests);
            findings.extend(file.findings);
        }
        if manifests.is_empty()
            && findings
                .iter()
                .all(|finding| finding.severity != Severity::Error)
        {
            let paths: Vec<_> = paths.iter().map(|path| files::display_name(path)).collect();
            let message = format!(
                "no Kubernetes objects in {}; give manifests, or the output of helm template or \
                 kustomize build",
                paths.join(", ")
            );
            findings.push(Finding::new(Severity::Error, Reason::Input, None, message));
        }
        Self {
            manifests,
            findings,
        }
    }

    /// Errors, warnings and notes about the files, in their order.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Makes every warning an error.
    pub fn be_strict(&mut self) {
        let warnings = self
            .findings
            .iter_mut()
            .filter(|finding| finding.severity == Severity::Warning);
        for finding in warnings {
            finding.severity = Severity::Error;
        }
    }
}

fn read_file(file: &File, namespace: &str, advance: &(dyn Fn(usize) + Sync)) -> Input {
    let decode = |document: &documents::Document| {
        let decoded = decode::document(file, document, namespace);
        advance(document.text.len());
        decoded
    };
    let decoded: Vec<Decoded> = documents::split(&file.text)
        .par_iter()
        .flat_map_iter(decode)
        .collect();
    let only_strangers = decoded
        .iter()
        .all(|decoded| matches!(decoded, Decoded::Stranger(_)));
    let mut input = Input::default();
    if file.origin == Origin::Directory && only_strangers && !decoded.is_empty() {
        input
            .findings
            .push(files::skipped(&file.name, "it holds no Kubernetes object"));
        return input;
    }
    // An empty pipe must not pass the gate because a quota was named beside it.
    let is_pipe = file.origin == Origin::Stdin;
    if (is_pipe && decoded.is_empty())
        || (file.origin == Origin::Named && file.text.trim().is_empty())
    {
        let severity = if is_pipe {
            Severity::Error
        } else {
            Severity::Warning
        };
        let message = format!(
            "no Kubernetes objects in {}, which is empty; did the command that writes it fail?",
            file.name
        );
        input
            .findings
            .push(Finding::new(severity, Reason::Input, None, message));
    }
    for decoded in decoded {
        match decoded {
            Decoded::Manifest(manifest) => input.manifests.push(*manifest),
            Decoded::Finding(finding) => input.findings.push(finding),
            Decoded::Stranger(place) => {
                let message = "this document is not a Kubernetes object; it needs apiVersion, \
                    kind and metadata";
                input.findings.push(Finding::new(
                    Severity::Error,
                    Reason::Input,
                    Some(place),
                    message,
                ));
            }
        }
    }
    input
}
