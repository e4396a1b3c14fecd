//! Follows the commands of a page of the manual, as they are written there.

use std::path::Path;
use std::process::Command;

use kquota_testkit::{ControlPlane, eventually, repository, tool};

use crate::KQUOTA;

const SHELL: &str = "/bin/sh";

/// A line after `$ `, and the lines below it.
pub(crate) struct Step<'a> {
    pub command: &'a str,
    shown: &'a str,
}

impl Step<'_> {
    /// Runs the command, which must print what the page shows.
    pub(crate) async fn follow(&self, plane: &ControlPlane) {
        self.follow_with(plane, &[]).await;
    }

    /// The same with further environment variables, such as another `KUBECONFIG`.
    pub(crate) async fn follow_with(&self, plane: &ControlPlane, variables: &[(&str, &str)]) {
        let run = async || tokio::task::block_in_place(|| self.run(plane, variables));
        if self.changes_nothing() {
            eventually(Ok(()), run).await;
        } else {
            run().await.unwrap_or_else(|printed| panic!("{printed}"));
        }
    }

    /// A reader would run such a command again, if a controller had not caught up yet.
    fn changes_nothing(&self) -> bool {
        let reads = ["kquota ", "kubectl get "];
        reads.iter().any(|read| self.command.starts_with(read))
            || self.command.contains("--dry-run")
    }

    /// Gives what it printed, unless that is what the page shows.
    fn run(&self, plane: &ControlPlane, variables: &[(&str, &str)]) -> Result<(), String> {
        let kubectl = tool("kubectl");
        let folders = [
            Path::new(KQUOTA),
            kubectl.get_program().as_ref(),
            SHELL.as_ref(),
        ];
        let path = std::env::join_paths(folders.map(|program| program.parent().unwrap()));
        let output = Command::new(SHELL)
            .args(["-c", &format!("exec 2>&1; {}", self.command)])
            .current_dir(repository())
            .env_clear()
            .env("PATH", path.unwrap())
            .env("HOME", plane.folder())
            .env("KUBECONFIG", &plane.kubeconfig)
            .env("IMAGE", "registry.example/kquota")
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        let shows_failure = ["Error from server", "error: "]
            .iter()
            .any(|it| self.shown.contains(it));
        if output.status.success() != shows_failure && matches(self.shown, &printed) {
            Ok(())
        } else {
            Err(format!("$ {}\n{printed}{}", self.command, output.status))
        }
    }
}

pub(crate) fn steps(page: &str) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for rest in page.split("```console").skip(1) {
        let (block, _) = rest.split_once("\n```").unwrap();
        for step in block.split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            steps.push(Step { command, shown });
        }
    }
    assert_eq!(steps.len(), page.matches("\n$ ").count());
    steps
}

/// `...` as a word stands for any text, and a step that shows nothing may print anything. The width
/// of a column may depend on an age.
fn matches(shown: &str, printed: &str) -> bool {
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    if shown.is_empty() {
        return true;
    }
    let shown = format!(" {} ", words(shown));
    let printed = words(printed);
    let parts: Vec<_> = shown.split(" ... ").map(str::trim).collect();
    let mut rest = printed.as_str();
    for part in &parts {
        let Some((_, after)) = rest.split_once(part) else {
            return false;
        };
        rest = after;
    }
    printed.starts_with(parts[0]) && printed.ends_with(parts[parts.len() - 1])
}
