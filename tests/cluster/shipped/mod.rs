//! What is shipped beside the program. These need the tools of `scripts/ci-tools` and a network of
//! their own, so `scripts/test-shipped` runs them.

mod image;
mod monitoring;

use std::process::Command;

use kquota_testkit::{all_printed, repository};

/// Runs a program that must succeed, and returns what it printed.
fn output_of(command: &mut Command) -> String {
    let output = command.current_dir(repository()).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {printed}{errors}");
    printed
}

/// The body of a page, or the reason why there is none.
fn fetch(url: &str, form: &[String]) -> Result<String, String> {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--show-error", "--fail-with-body"]);
    curl.args(["--max-time", "10", "--noproxy", "*", "--get", url]);
    for field in form {
        curl.args(["--data-urlencode", field]);
    }
    all_printed(curl.output().unwrap())
}
