//! Ends a run that outgrows its memory with a message, before the system kills it without one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use memory_stats::memory_stats;
use signal_hook::consts::SIGABRT;
use signal_hook::flag::register_conditional_shutdown;

use crate::output::{FAILED, complain};

/// A thread fills some megabytes of new memory in this time.
const INTERVAL: Duration = Duration::from_millis(5);
/// A run that aborts while it is smaller than this has not simply run out of memory.
const LARGE: u64 = 128 << 20;

/// No limit on the input's size can stand in for this: what an input takes depends on its shape,
/// and on how many of its quotas and objects meet.
pub(crate) fn limit_to(mebibytes: u32) -> std::io::Result<()> {
    let limit = u64::from(mebibytes) << 20;
    // Under `ulimit -v` an allocation can fail before the limit. Rust then says so, and aborts.
    let is_large = Arc::new(AtomicBool::new(false));
    register_conditional_shutdown(SIGABRT, FAILED.into(), is_large.clone())?;
    let watch = move || {
        while let Some(stats) = memory_stats() {
            let used = stats.physical_mem as u64;
            is_large.store(used > LARGE, Ordering::SeqCst);
            if used > limit {
                complain(format_args!(
                    "error: this input takes more than {mebibytes} MiB of memory; check it in \
                     parts, or raise --max-memory"
                ));
                std::process::exit(FAILED.into());
            }
            thread::sleep(INTERVAL);
        }
    };
    thread::Builder::new().spawn(watch).map(drop)
}
