//! Ends a run that outgrows its memory with a message, before the system kills it without one.

use std::thread;
use std::time::Duration;

use memory_stats::memory_stats;

use crate::output::{FAILED, complain};

/// A thread fills some megabytes of new memory in this time.
const INTERVAL: Duration = Duration::from_millis(5);

/// No limit on the input's size can stand in for this: what an input takes depends on its shape,
/// and on how many of its quotas and objects meet.
pub(crate) fn limit_to(mebibytes: u32) -> std::io::Result<()> {
    let limit = u64::from(mebibytes) << 20;
    let watch = move || {
        while let Some(used) = memory_stats() {
            if used.physical_mem as u64 > limit {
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
