//! The tutorial's commands, as they are written there, give the output that it shows.

use std::path::Path;
use std::process::Command;

use kquota_testkit::{ControlPlane, Fleet, InTree, eventually, repository, tool};

use crate::KQUOTA;
use crate::install::deployed;
use crate::release_gate::{CONTROLLERS, ready_one_pod};

/// A line after `$ `, and the lines below it.
struct Step<'a> {
    command: &'a str,
    shown: &'a str,
}

impl Step<'_> {
    /// A reader would run such a command again, if a controller had not caught up yet.
    fn changes_nothing(&self) -> bool {
        let reads = ["kquota ", "kubectl get "];
        reads.iter().any(|read| self.command.starts_with(read))
            || self.command.contains("--dry-run")
    }

    /// Gives what it printed, unless that is what the page shows.
    fn run(&self, plane: &ControlPlane) -> Result<(), String> {
        let kubectl = tool("kubectl");
        let folders = [Path::new(KQUOTA), kubectl.get_program().as_ref()];
        let path = std::env::join_paths(folders.map(|program| program.parent().unwrap()));
        let output = Command::new("/bin/sh")
            .args(["-c", &format!("exec 2>&1; {}", self.command)])
            .current_dir(repository())
            .env_clear()
            .env("PATH", path.unwrap())
            .env("HOME", plane.folder())
            .env("KUBECONFIG", &plane.kubeconfig)
            .env("IMAGE", "registry.example/kquota")
            .output()
            .unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        let shows_failure = self.shown.contains("Error from server");
        if output.status.success() != shows_failure && matches(self.shown, &printed) {
            Ok(())
        } else {
            Err(format!("$ {}\n{printed}{}", self.command, output.status))
        }
    }
}

fn steps(page: &str) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for rest in page.split("```console").skip(1) {
        let (block, _) = rest.split_once("\n```").unwrap();
        for step in block.split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            steps.push(Step { command, shown });
        }
    }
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

/// Plays the kubelet for kquota's own pods.
async fn start_pods(plane: &ControlPlane) -> Fleet {
    let fleet = deployed(plane, KQUOTA.as_ref(), 2, &[]).await;
    for _ in &fleet.replicas {
        let started = async || ready_one_pod(&plane.client, "kquota-system").await;
        eventually(true, started).await;
    }
    fleet
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tutorial_goes_as_it_says() {
    let plane = ControlPlane::start(InTree::On).await;
    let plane = plane.with_controllers(CONTROLLERS);
    let page = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let steps = steps(&page);
    assert_eq!(steps.len(), page.matches("\n$ ").count());

    let mut fleet = None;
    for step in steps {
        let run = async || tokio::task::block_in_place(|| step.run(&plane));
        if step.changes_nothing() {
            eventually(Ok(()), run).await;
        } else {
            run().await.unwrap_or_else(|printed| panic!("{printed}"));
        }
        if step.command.starts_with("helm install") {
            fleet = Some(start_pods(&plane).await);
        } else if step.command.starts_with("helm uninstall") {
            drop(fleet.take().unwrap());
        }
    }
}
