//! Tries the kinds that an edited Meter charges, before the edit is recorded.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::resources::lacks_rights;
use crate::cache::{Probe, Probed};
use crate::{Cache, Handle, SyncProblem};

/// How often the cache is asked for edits.
const POLL: Duration = Duration::from_millis(250);
/// How long an edit waits before its kinds are tried again.
const AGAIN: Duration = Duration::from_secs(5);

pub(crate) async fn probe_edits(handle: Handle) -> Infallible {
    let mut last = (BTreeSet::new(), Instant::now());
    loop {
        handle.until(Cache::needs_meters).await;
        let wanted = handle.read().kinds_to_probe();
        if wanted != last.0 || (!wanted.is_empty() && last.1.elapsed() >= AGAIN) {
            let mut probed = Probed::new();
            for probe in &wanted {
                probed.insert(probe.clone(), obstacle(&handle, probe).await);
            }
            handle.write(|cache| cache.set_probed(probed));
            last = (wanted, Instant::now());
        }
        sleep(POLL).await;
    }
}

async fn obstacle(handle: &Handle, (resource, term): &Probe) -> Option<SyncProblem> {
    let wanted = term.iter().collect();
    Some(match handle.api().discover_for(resource, &wanted).await {
        Err(error) => SyncProblem::Unavailable(error.to_string()),
        Ok(None) => SyncProblem::NotServed,
        Ok(Some((served, _))) if !served.countable => SyncProblem::NotCountable,
        Ok(Some((_, terms))) if terms != wanted => SyncProblem::VersionNotServed,
        Ok(Some(_)) if lacks_rights(handle, resource).await => {
            SyncProblem::Forbidden("kquota may not list and watch them".into())
        }
        Ok(Some(_)) => return None,
    })
}
