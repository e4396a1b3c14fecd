//! Finds the files behind the paths, and reads them as text.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use crate::finding::{Finding, Place, Reason, Severity};

const MAX_INPUT_MIB: u64 = 256;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const STDIN: &str = "<stdin>";
pub(super) const KUSTOMIZE_HINT: &str =
    "a kustomization is not applied here; to apply it, check the output of kustomize build";

pub(super) struct File {
    pub name: Arc<str>,
    pub text: String,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Stdin,
    Named,
    /// Nobody named this file, so it may be skipped if it is no manifest.
    Directory,
}

/// The files of an input, and what kept others from being read.
pub(super) struct Files {
    pub read: Vec<File>,
    pub findings: Vec<Finding>,
    /// How many more bytes may be read.
    budget: u64,
}

pub(super) fn display_name(path: &Path) -> String {
    if path == Path::new("-") {
        STDIN.into()
    } else {
        path.display().to_string()
    }
}

pub(super) fn skipped(file: &str, why: &str) -> Finding {
    Finding::new(
        Severity::Note,
        Reason::Skipped,
        Some(Place {
            file: file.into(),
            line: 1,
        }),
        format!("skipped: {why}"),
    )
}

impl Files {
    pub(super) fn read(paths: &[PathBuf]) -> Self {
        let mut files = Self {
            read: Vec::new(),
            findings: Vec::new(),
            budget: MAX_INPUT_MIB << 20,
        };
        for path in paths {
            if path == Path::new("-") {
                files.add(path, Origin::Stdin);
            } else if path.is_dir() {
                files.add_directory(path);
            } else {
                files.add(path, Origin::Named);
            }
        }
        files
    }

    fn add(&mut self, path: &Path, origin: Origin) {
        match text(path, &mut self.budget) {
            Ok(text) => self.read.push(File {
                name: display_name(path).into(),
                text,
                origin,
            }),
            Err(error) => self.cannot_read(path, &error),
        }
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
                Err(error) => self.cannot_read(directory, &error.into()),
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) => match reason_to_skip(&entry) {
                    Some(why) => self
                        .findings
                        .push(skipped(&display_name(entry.path()), why)),
                    None => self.add(entry.path(), Origin::Directory),
                },
            }
        }
    }

    fn cannot_read(&mut self, path: &Path, error: &io::Error) {
        let message = format!("{}: {error}", display_name(path));
        self.findings
            .push(Finding::new(Severity::Error, Reason::Input, None, message));
    }
}

fn reason_to_skip(entry: &walkdir::DirEntry) -> Option<&'static str> {
    let extension = entry.path().extension().unwrap_or_default();
    if KUSTOMIZATIONS.iter().any(|name| entry.file_name() == *name) {
        Some(KUSTOMIZE_HINT)
    } else if !entry.file_type().is_file()
        || !EXTENSIONS
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    {
        Some("it is not a .yaml, .yml or .json file")
    } else {
        None
    }
}

fn text(path: &Path, budget: &mut u64) -> io::Result<String> {
    let too_large = || {
        io::Error::other(format!(
            "the input is larger than {MAX_INPUT_MIB} MiB; check it in parts"
        ))
    };
    let source: Box<dyn Read> = match path {
        path if path == Path::new("-") => Box::new(io::stdin()),
        path if path.metadata()?.len() > *budget => return Err(too_large()),
        path => Box::new(std::fs::File::open(path)?),
    };
    let mut bytes = Vec::new();
    source.take(*budget + 1).read_to_end(&mut bytes)?;
    *budget = budget
        .checked_sub(bytes.len() as u64)
        .ok_or_else(too_large)?;
    // As kubectl: UTF-8, or what a byte order mark says. Files joined by `cat` keep their marks.
    Ok(encoding_rs::UTF_8
        .decode(&bytes)
        .0
        .replace("\n\u{feff}", "\n"))
}
