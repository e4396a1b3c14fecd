//! Finds the files behind the paths, and reads them as text.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use crate::finding::{Finding, Place, Severity};

const MAX_INPUT_MIB: u64 = 256;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
pub const STDIN: &str = "<stdin>";
pub const KUSTOMIZE_HINT: &str =
    "a kustomization is not applied here; to apply it, check the output of kustomize build";

pub struct File {
    pub name: Arc<str>,
    pub text: String,
    /// Nobody named this file, so it may be skipped if it is no manifest.
    pub found_in_directory: bool,
}

pub fn display_name(path: &Path) -> String {
    if path == Path::new("-") { STDIN.into() } else { path.display().to_string() }
}

pub fn skipped(file: &str, why: &str) -> Finding {
    Finding::new(Severity::Note, "Skipped", Some(Place { file: file.into(), line: 1 }), format!("skipped: {why}"))
}

pub fn read(paths: &[PathBuf]) -> (Vec<File>, Vec<Finding>) {
    let (mut files, mut findings, mut budget) = (Vec::new(), Vec::new(), MAX_INPUT_MIB << 20);
    let unreadable =
        |name: &str, error: io::Error| Finding::new(Severity::Error, "Input", None, format!("{name}: {error}"));
    let mut take = |path: &Path, found_in_directory| {
        let name = display_name(path);
        match text(path, &mut budget) {
            Ok(text) => files.push(File { name: name.into(), text, found_in_directory }),
            Err(error) => return Some(unreadable(&name, error)),
        }
        None
    };
    for path in paths {
        if path == Path::new("-") || !path.is_dir() {
            findings.extend(take(path, false));
            continue;
        }
        let visible =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible) {
            findings.extend(match entry {
                Err(error) => Some(unreadable(&display_name(path), error.into())),
                Ok(entry) if entry.file_type().is_dir() => None,
                Ok(entry) => match reason_to_skip(&entry) {
                    Some(why) => Some(skipped(&display_name(entry.path()), why)),
                    None => take(entry.path(), true),
                },
            });
        }
    }
    (files, findings)
}

fn reason_to_skip(entry: &walkdir::DirEntry) -> Option<&'static str> {
    let extension = entry.path().extension().unwrap_or_default();
    if KUSTOMIZATIONS.iter().any(|name| entry.file_name() == *name) {
        Some(KUSTOMIZE_HINT)
    } else if !entry.file_type().is_file() || !EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
        Some("it is not a .yaml, .yml or .json file")
    } else {
        None
    }
}

fn text(path: &Path, budget: &mut u64) -> io::Result<String> {
    let too_large = || io::Error::other(format!("the input is larger than {MAX_INPUT_MIB} MiB; check it in parts"));
    let source: Box<dyn Read> = match path {
        path if path == Path::new("-") => Box::new(io::stdin()),
        path if path.metadata()?.len() > *budget => return Err(too_large()),
        path => Box::new(std::fs::File::open(path)?),
    };
    let mut bytes = Vec::new();
    source.take(*budget + 1).read_to_end(&mut bytes)?;
    *budget = budget.checked_sub(bytes.len() as u64).ok_or_else(too_large)?;
    // As kubectl: UTF-8, or what a byte order mark says. Files joined by `cat` keep their marks.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\n\u{feff}", "\n"))
}
