//! Where manifests come from, and their bytes.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use encoding_rs_io::DecodeReaderBytesBuilder;

const MAX_INPUT_MIB: u64 = 256;
const JOINED_MARK: &str = "\n\u{feff}";

/// Where manifests or rules come from.
#[derive(Clone)]
pub enum Source {
    /// A file, a directory, or `-` for standard input.
    Path(PathBuf),
    /// What `kustomize build` makes of a directory.
    Kustomization(PathBuf),
    /// A file's name and its bytes.
    Bytes(String, Vec<u8>),
}

impl Source {
    /// As messages name it.
    pub(super) fn name(&self) -> String {
        match self {
            Self::Path(path) if path == Path::new("-") => "<stdin>".into(),
            Self::Path(path) => path.display().to_string(),
            Self::Kustomization(directory) => format!("<kustomize {}>", directory.display()),
            Self::Bytes(name, _) => name.clone(),
        }
    }
}

/// How many more bytes may be read.
pub(super) struct Budget(u64);

impl Default for Budget {
    fn default() -> Self {
        Self(MAX_INPUT_MIB << 20)
    }
}

impl Budget {
    /// All the text of a source that is no directory.
    pub(super) fn text(&mut self, source: &Source) -> io::Result<String> {
        match source {
            Source::Path(path) if path == Path::new("-") => self.read(io::stdin()),
            Source::Path(path) if path.metadata()?.len() > self.0 => Err(too_large()),
            Source::Path(path) => self.read(std::fs::File::open(path)?),
            Source::Kustomization(directory) => self.built(directory),
            Source::Bytes(_, bytes) => self.read(&bytes[..]),
        }
    }

    fn read(&mut self, from: impl Read) -> io::Result<String> {
        // As kubectl: UTF-8, or what a byte order mark says.
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .build(from);
        let mut bytes = Vec::new();
        decoded.take(self.0 + 1).read_to_end(&mut bytes)?;
        let left = self.0.checked_sub(bytes.len() as u64);
        self.0 = left.ok_or_else(too_large)?;
        let text = String::from_utf8(bytes).map_err(io::Error::other)?;
        // Files joined by `cat` keep their marks.
        if text.contains(JOINED_MARK) {
            return Ok(text.replace(JOINED_MARK, "\n"));
        }
        Ok(text)
    }

    fn built(&mut self, directory: &Path) -> io::Result<String> {
        let mut kustomize = start_kustomize(directory)?;
        // The pipe is closed after this, which ends a program that has more to write.
        let text = kustomize.stdout.take().map(|output| self.read(output));
        let status = kustomize.wait()?;
        let text = text.transpose()?;
        if !status.success() {
            return Err(io::Error::other(format!("kustomize failed ({status})")));
        }
        Ok(text.unwrap_or_default())
    }
}

/// Its own messages go to standard error.
fn start_kustomize(directory: &Path) -> io::Result<Child> {
    for (program, verb) in [("kustomize", "build"), ("kubectl", "kustomize")] {
        let mut command = Command::new(program);
        command.args([verb, "--"]).arg(directory);
        match command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            started => return started,
        }
    }
    Err(io::Error::other(
        "-k needs kustomize or kubectl on the PATH",
    ))
}

fn too_large() -> io::Error {
    io::Error::other(format!(
        "the input is larger than {MAX_INPUT_MIB} MiB; check it in parts"
    ))
}
