//! Child processes, the programs they run, and ports for them.

use std::collections::BTreeSet;
use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
}

static TOOLS: OnceLock<PathBuf> = OnceLock::new();

/// One of the programs that `scripts/test-tools` finds or installs.
pub fn tool(name: &str) -> Command {
    let folder = TOOLS.get_or_init(|| folder_from("scripts/test-tools", &[]));
    tool_in(folder, name)
}

/// Helm of one major version, `3` or `4`.
pub fn helm(major: &str) -> Command {
    tool_in(&folder_from("scripts/test-helm", &[major]), "helm")
}

/// The folder with the programs of another release of Kubernetes, such as `1.30.3`.
pub(crate) fn tools_of(version: &str) -> PathBuf {
    folder_from("scripts/test-tools", &[version])
}

pub(crate) fn tool_in(folder: &Path, name: &str) -> Command {
    let mut command = Command::new(folder.join(name));
    command
        .current_dir(repository())
        .env("KUBECONFIG", "/dev/null");
    command
}

/// What a program printed to standard output, or if it failed, to standard error.
pub fn output_or_errors(output: Output) -> Result<String, String> {
    if output.status.success() {
        Ok(String::from_utf8(output.stdout).unwrap())
    } else {
        Err(String::from_utf8(output.stderr).unwrap())
    }
}

/// All that a program printed: as an error if it failed.
pub fn all_printed(output: Output) -> Result<String, String> {
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}

fn folder_from(script: &str, arguments: &[&str]) -> PathBuf {
    let output = Command::new(repository().join(script))
        .args(arguments)
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "these tests need what {script} provides, and it failed"
    );
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// A port below the range that the kernel gives to outgoing connections, so that it stays free
/// until it is used.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut ports = std::iter::repeat_with(|| fastrand::u16(12_000..32_000));
    ports
        .find(|port| GIVEN.lock().insert(*port) && TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// The most that a process has had resident, in KiB. Linux only.
pub fn peak_memory(id: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

/// A child that is killed when this is dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts the command, with its output going to `log`.
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap();
        Self { child, log }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Asks it to end.
    pub fn terminate(&self) {
        kill_process(self.pid(), Signal::TERM).unwrap();
    }

    /// Pauses it, and returns once all its threads have stopped: on a busy machine they run on for
    /// a while after the signal.
    pub fn pause(&self) {
        kill_process(self.pid(), Signal::STOP).unwrap();
        // If it has ended instead, `child` must be the one to reap it.
        let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(self.pid()), options).unwrap();
        assert!(status.unwrap().stopped(), "it has ended");
    }

    /// Lets it go on after [`Self::pause`].
    pub fn resume(&self) {
        kill_process(self.pid(), Signal::CONT).unwrap();
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Waits for it to end.
    pub async fn exit_status(&mut self) -> ExitStatus {
        crate::eventually(true, async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into()
    }

    /// The most memory that it has had resident.
    pub fn peak_memory(&self) -> u64 {
        peak_memory(self.child.id())
    }

    /// The time that its present threads have run. Linux only.
    pub fn cpu_time(&self) -> Duration {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        let nanos = threads.filter_map(|thread| {
            std::fs::read_to_string(thread.ok()?.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<u64>()
                .ok()
        });
        Duration::from_nanos(nanos.sum())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let tail: Vec<_> = log.lines().rev().take(8).collect();
            eprintln!("--- {}", self.log.file_name().unwrap_or_default().display());
            for line in tail.iter().rev() {
                eprintln!("{line:.300}");
            }
        }
    }
}
