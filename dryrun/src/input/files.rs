//! Finds the files behind the sources, and reads them as text.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use super::source::{Budget, Source};
use crate::finding::{Finding, Place, Reason, Severity};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub(super) struct File {
    pub name: Arc<str>,
    pub text: String,
    pub origin: Origin,
    /// Its own, or that of the kustomization which it was built from.
    pub path: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Stdin,
    Kustomize,
    Named,
    /// Nobody named this file, so it may be skipped if it is no manifest.
    Directory,
}

/// The files of an input, and what kept others from being read.
#[derive(Default)]
pub(super) struct Files {
    pub read: Vec<File>,
    pub kustomizations: Vec<File>,
    pub findings: Vec<Finding>,
    budget: Budget,
}

pub(super) fn skipped(file: &str, why: &str) -> Finding {
    let place = Place::new(file.into(), 1);
    let message = format!("skipped: {why}");
    Finding::new(Severity::Note, Reason::Skipped, Some(place), message)
}

impl Files {
    pub(super) fn read(sources: &[Source]) -> Self {
        let mut files = Self::default();
        for source in sources {
            match source {
                Source::Path(path) if path == Path::new("-") => {
                    files.add(source, Origin::Stdin, None);
                }
                Source::Path(path) if path.is_dir() => files.add_directory(path),
                Source::Path(path) => files.add(source, Origin::Named, Some(path.clone())),
                Source::Kustomization(directory) => {
                    let mut paths = KUSTOMIZATIONS.iter().map(|name| directory.join(name));
                    files.add(source, Origin::Kustomize, paths.find(|path| path.is_file()));
                }
                Source::Bytes(..) => files.add(source, Origin::Named, None),
            }
        }
        files
    }

    fn add(&mut self, source: &Source, origin: Origin, path: Option<PathBuf>) {
        let text = match self.budget.text(source) {
            Ok(text) => text,
            Err(error) => return self.cannot_read(&source.name(), &error),
        };
        let list = if origin != Origin::Kustomize && path.as_deref().is_some_and(is_kustomization) {
            &mut self.kustomizations
        } else {
            &mut self.read
        };
        list.push(File {
            name: source.name().into(),
            text,
            origin,
            path,
        });
    }

    fn add_directory(&mut self, directory: &Path) {
        let is_visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let entries = WalkDir::new(directory)
            .follow_links(true)
            .sort_by_file_name();
        for entry in entries.into_iter().filter_entry(is_visible) {
            match entry {
                Err(error) => self.cannot_read(&directory.to_string_lossy(), &error.into()),
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) if is_readable(&entry) => {
                    let path = entry.into_path();
                    self.add(&Source::Path(path.clone()), Origin::Directory, Some(path));
                }
                Ok(entry) => {
                    let why = "it is not a .yaml, .yml or .json file";
                    self.findings
                        .push(skipped(&entry.path().to_string_lossy(), why));
                }
            }
        }
    }

    fn cannot_read(&mut self, name: &str, error: &io::Error) {
        let message = format!("{name}: {error}");
        self.findings
            .push(Finding::new(Severity::Error, Reason::Input, None, message));
    }
}

fn is_kustomization(path: &Path) -> bool {
    KUSTOMIZATIONS.iter().any(|name| path.ends_with(name))
}

fn is_readable(entry: &walkdir::DirEntry) -> bool {
    let extension = entry.path().extension().unwrap_or_default();
    let has_known_extension = EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known));
    entry.file_type().is_file() && (has_known_extension || is_kustomization(entry.path()))
}
