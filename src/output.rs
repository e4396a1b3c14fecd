//! Standard output, standard error and the exit status.

use std::io::{ErrorKind, Write};

/// Bad input or usage, as clap has it too. `1` is kept for "it does not fit".
pub(crate) const FAILED: u8 = 2;

/// Whether anyone still reads standard output.
#[derive(PartialEq)]
pub(crate) enum Reader {
    Listening,
    Gone,
}

/// Colour follows the terminal and `NO_COLOR`. A closed pipe is no error, so `check` keeps its
/// verdict.
pub(crate) fn print(text: &str) -> anyhow::Result<Reader> {
    let mut stdout = anstream::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Ok(()) => Ok(Reader::Listening),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Reader::Gone),
        Err(error) => Err(anyhow::Error::new(error).context("cannot write the output")),
    }
}

pub(crate) fn complain(line: impl std::fmt::Display) {
    let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Such as `1 namespace` or `2 namespaces`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    match count {
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    }
}
