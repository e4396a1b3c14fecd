//! Reads all the files of an input.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use kquota_evaluators::{FieldTerms, KubernetesVersion};
use rayon::prelude::*;

use super::decode::{self, Decoded, MAX_MADE};
use super::documents::Document;
use super::files::{self, File, Files, Origin};
use super::meters::KnownMeters;
use super::ruled::Context;
use super::{
    Body, Caveat, Deployer, Manifest, Reach, Rules, Source, Unseen, documents, kustomization,
};
use crate::finding::{Finding, Reason, Severity};

const MAX_DOCUMENTS: usize = 250_000;

/// Manifests in the order given, and what was wrong with them.
#[derive(Default)]
pub struct Input {
    pub(crate) manifests: Vec<Manifest>,
    pub(crate) findings: Vec<Finding>,
    /// That of objects which named none.
    pub(crate) namespace: String,
    pub(crate) rules: Rules,
    pub(crate) deployer: Option<Deployer>,
    pub(crate) version: KubernetesVersion,
    /// The terms of Meters with which its objects have been read.
    pub(crate) terms: FieldTerms,
    keeps_pods: bool,
    /// No body is kept, so the files are decoded again once it is known which fields Meters read.
    files: Vec<File>,
}

/// How manifests are read.
#[derive(Clone, Default)]
pub struct ReadOptions {
    /// For custom resources and sidecars.
    pub rules: Rules,
    /// Keep each pod template, so that it can be [tried](Input::trial_pods) on a cluster.
    pub keep_pods: bool,
    /// Without one, it is told from the annotations.
    pub deployer: Option<Deployer>,
    /// The version of Kubernetes whose rules apply.
    pub version: KubernetesVersion,
}

impl Input {
    /// The version by whose rules it is checked.
    pub fn kubernetes_version(&self) -> KubernetesVersion {
        self.version
    }

    /// Reads files, directories and `-`. Objects without a namespace go to `namespace`. `progress`
    /// gets the bytes parsed so far and the total, from any thread.
    pub fn read(
        sources: &[Source],
        namespace: &str,
        options: &ReadOptions,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Self {
        let mut files = Files::read(sources);
        kustomization::set_aside(&mut files);
        let mut input = Self::of_files(files, namespace, options, progress);

        let has_failed = input
            .findings
            .iter()
            .any(|finding| finding.severity == Severity::Error);
        if input.manifests.is_empty() && !has_failed {
            let names: Vec<_> = sources.iter().map(Source::name).collect();
            input.fail(format!(
                "no Kubernetes objects in {}; give manifests, or the output of helm template or \
                 kustomize build",
                names.join(", ")
            ));
        }
        input.use_meters(&KnownMeters::of(&input.manifests));
        input
    }

    /// Reads manifests that kquota has written itself.
    pub(crate) fn of_text(text: String, options: &ReadOptions) -> Self {
        let mut files = Files::default();
        files.read.push(File {
            name: "kquota".into(),
            text,
            origin: Origin::Named,
            path: None,
        });
        Self::of_files(files, "default", options, &|_, _| {})
    }

    fn of_files(
        files: Files,
        namespace: &str,
        options: &ReadOptions,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Self {
        let mut input = Self {
            findings: files.findings,
            namespace: namespace.into(),
            rules: options.rules.clone(),
            deployer: options.deployer,
            version: options.version,
            keeps_pods: options.keep_pods,
            ..Self::default()
        };
        input.add_files(&files.read, progress);
        input.files = files.read;
        input
    }

    /// Has an upgrade and the release before it go by the Meters of both.
    pub fn share_meters_with(&mut self, previous: &mut Self) {
        let known = KnownMeters::of(&previous.manifests).then(&self.manifests);
        self.use_meters(&known);
        previous.use_meters(&known);
    }

    pub(crate) fn use_meters(&mut self, known: &KnownMeters) {
        let terms = known.terms();
        if terms != self.terms {
            self.read_again(terms);
        }
        known.give_to(&mut self.manifests, self.version);
    }

    /// Decodes the files again, with other terms. Their findings have been made already.
    fn read_again(&mut self, terms: FieldTerms) {
        self.terms = terms;
        self.manifests.clear();
        let files = std::mem::take(&mut self.files);
        let findings = std::mem::take(&mut self.findings);
        self.add_files(&files, &|_, _| {});
        self.files = files;
        self.findings = findings;
    }

    fn add_files(&mut self, files: &[File], progress: &(dyn Fn(u64, u64) + Sync)) {
        let context = Context {
            rules: &self.rules,
            namespace: &self.namespace,
            keeps_pods: self.keeps_pods,
            deployer: self.deployer,
            is_stored: false,
            version: self.version,
            terms: &self.terms,
        };
        let total = files.iter().map(|file| file.text.len() as u64).sum();
        let done = AtomicU64::new(0);
        let made = AtomicUsize::new(0);
        let decode = |file: &File, document: &Document| {
            let decoded = decode::document(file, document, context, &made);
            let bytes = document.text.len() as u64;
            progress(done.fetch_add(bytes, Ordering::Relaxed) + bytes, total);
            decoded
        };
        let Some(mut parsed) = decode_all(files, decode) else {
            return self.fail(format!(
                "the input has more than {MAX_DOCUMENTS} documents; check it in parts"
            ));
        };
        if made.into_inner() > MAX_MADE {
            return self.fail(format!(
                "rules make more than {MAX_MADE} objects of the input; check it in parts"
            ));
        }
        drop_patches(files, &mut parsed);
        self.manifests.reserve(parsed.iter().map(Vec::len).sum());
        for (file, decoded) in files.iter().zip(parsed) {
            self.add_file(file, decoded);
        }
        self.lend_templates();
    }

    /// Where Helm stores the release, if it is known to deploy and has been given a namespace.
    pub(crate) fn helm_namespace(&self) -> Option<&str> {
        let is_given = self.deployer == Some(Deployer::Helm) && self.namespace != "default";
        is_given.then_some(&self.namespace)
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

    fn fail(&mut self, message: String) {
        self.findings
            .push(Finding::new(Severity::Error, Reason::Input, None, message));
    }

    fn add_file(&mut self, file: &File, decoded: Vec<Decoded>) {
        let only_strangers = decoded
            .iter()
            .all(|decoded| matches!(decoded, Decoded::Stranger(_)));
        let empty = |severity| {
            let message = format!(
                "no Kubernetes objects in {}, which is empty; did the command that writes it fail?",
                file.name
            );
            Finding::new(severity, Reason::Input, None, message)
        };
        match file.origin {
            Origin::Directory if only_strangers && !decoded.is_empty() => {
                let why = "it holds no Kubernetes object";
                return self.findings.push(files::skipped(&file.name, why));
            }
            // An empty pipe must not pass the gate because a quota was named beside it.
            Origin::Stdin | Origin::Kustomize if decoded.is_empty() => {
                self.findings.push(empty(Severity::Error));
            }
            Origin::Named if file.text.trim().is_empty() => {
                self.findings.push(empty(Severity::Warning));
            }
            _ => {}
        }
        for decoded in decoded {
            match decoded {
                Decoded::Manifest(manifest) | Decoded::Partial(manifest) => {
                    self.manifests.push(*manifest);
                }
                Decoded::Finding(finding) => self.findings.push(finding),
                Decoded::Stranger(place) => {
                    let message = "this document is not a Kubernetes object; it needs apiVersion, \
                        kind and metadata";
                    let error = Finding::new(Severity::Error, Reason::Input, Some(place), message);
                    self.findings.push(error);
                }
            }
        }
    }

    /// Gives each workload that uses another's pod template a copy of it.
    fn lend_templates(&mut self) {
        let borrowers = self.manifests.iter().filter_map(Manifest::template_from);
        let mut lent: HashMap<_, _> = borrowers.map(|id| (id.clone(), None)).collect();
        for manifest in &self.manifests {
            if let Some(workload) = manifest.body.workload()
                && let Some(slot) = lent.get_mut(&manifest.id)
            {
                let template = workload.template().clone();
                *slot = Some((
                    template,
                    workload.fingerprint(),
                    manifest.written_pod.clone(),
                ));
            }
        }
        for manifest in &mut self.manifests {
            let Some(lender) = manifest.template_from().cloned() else {
                continue;
            };
            match (lent.get(&lender).cloned().flatten(), &mut manifest.body) {
                (Some((template, fingerprint, written)), Body::Workload(workload)) => {
                    workload.use_template(template, fingerprint);
                    manifest.written_pod = written;
                }
                _ => {
                    let cure = format!("add {lender} to the input");
                    let caveat = Caveat::new("its pods are not counted", cure);
                    manifest.body = Body::Unseen(vec![Unseen::new(caveat, Reach::Anything)]);
                    manifest.written_pod = None;
                }
            }
        }
    }
}

/// What each file's documents decode to. `None` if there are too many.
fn decode_all(
    files: &[File],
    decode: impl Fn(&File, &Document) -> Vec<Decoded> + Sync,
) -> Option<Vec<Vec<Decoded>>> {
    let mut documents = Vec::new();
    for (index, file) in files.iter().enumerate() {
        for document in documents::split(&file.text) {
            if documents.len() == MAX_DOCUMENTS {
                return None;
            }
            documents.push((index, document));
        }
    }
    let mut parsed: Vec<_> = files.iter().map(|_| Vec::new()).collect();
    for together in documents.chunk_by(|(_, one), (_, next)| !one.is_large() && !next.is_large()) {
        let decoded = together
            .par_iter()
            .map(|(index, document)| (*index, decode(&files[*index], document)));
        for (index, decoded) in decoded.collect::<Vec<_>>() {
            parsed[index].extend(decoded);
        }
    }
    Some(parsed)
}

/// A partial workload beside the whole one of its name would only hide that.
fn drop_patches(files: &[File], parsed: &mut [Vec<Decoded>]) {
    let mut partial = HashSet::new();
    for decoded in parsed.iter().flatten() {
        if let Decoded::Partial(manifest) = decoded {
            partial.insert(manifest.id.clone());
        }
    }
    let mut patched = HashSet::new();
    for decoded in parsed.iter().flatten() {
        if let Decoded::Manifest(whole) = decoded {
            patched.extend(partial.take(&whole.id));
        }
    }
    for (file, all) in files.iter().zip(parsed) {
        for decoded in all {
            if matches!(decoded, Decoded::Partial(patch) if patched.contains(&patch.id)) {
                *decoded = Decoded::Finding(kustomization::stray_patch(&file.name));
            }
        }
    }
}
