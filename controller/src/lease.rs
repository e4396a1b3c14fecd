//! Picks the one replica that writes status and narrows the webhooks. No decision waits for it.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kquota_client::{Collection, Error, LEASE_NAME, LEASE_SECONDS};
use kquota_evaluators::Version;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::{Cache, Handle};

const TERM: Duration = Duration::from_secs(LEASE_SECONDS as u64);
const RENEW: Duration = Duration::from_secs(5);
/// How long after it began to renew the Lease a replica acts as the leader. The rest of the term is
/// for calls that are still on their way.
const LEAD: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_secs(1);

pub(crate) struct Election {
    handle: Handle,
    leases: Collection,
    /// The Lease's version, and since when this replica has seen it so. Other machines' clocks are
    /// not consulted.
    seen: Option<(Version, Instant)>,
}

impl Election {
    pub(crate) fn new(handle: Handle) -> Self {
        let leases = Collection::of::<Lease>(Some(&handle.settings().namespace));
        Self {
            handle,
            leases,
            seen: None,
        }
    }

    pub(crate) async fn run(&mut self) -> Infallible {
        let handle = self.handle.clone();
        loop {
            let until = handle.0.leadership.until();
            let mut round = std::pin::pin!(self.round());
            // A call can take longer than the lead lasts.
            if let Some(until) = until {
                tokio::select! {
                    () = &mut round => continue,
                    () = sleep_until(until) => lead(&handle, handle.0.leadership.until()),
                }
            }
            round.await;
        }
    }

    /// One try at the Lease, and the pause after it.
    async fn round(&mut self) {
        let began = Instant::now();
        let pause = match self.acquire().await {
            Ok(true) => {
                lead(&self.handle, Some(began + LEAD));
                RENEW.saturating_sub(began.elapsed())
            }
            Err(error) if !error.is_conflict() => {
                tracing::warn!(%error, "cannot renew or read the Lease");
                error.retry_after().unwrap_or_default().clamp(POLL, RENEW)
            }
            Ok(false) | Err(_) => {
                lead(&self.handle, None);
                POLL
            }
        };
        sleep(pause).await;
    }

    /// Frees the Lease, so that the next leader need not wait for it to run out.
    pub(crate) async fn resign(&self) {
        self.handle.0.leadership.set(None);
        // If this fails, the Lease only runs out later.
        let _ = timeout(POLL, self.release()).await;
    }

    async fn release(&self) -> Result<(), Error> {
        let api = self.handle.api();
        let mut lease: Lease = api.get(&self.leases, LEASE_NAME).await?.unwrap_or_default();
        let holder = &mut lease.spec.get_or_insert_default().holder_identity;
        if holder.as_ref() == Some(&self.handle.settings().replica) {
            *holder = None;
            api.replace(&self.leases, LEASE_NAME, &lease).await?;
        }
        Ok(())
    }

    /// Takes or renews the Lease. Returns whether this replica now holds it.
    async fn acquire(&mut self) -> Result<bool, Error> {
        let api = self.handle.api().clone();
        let stored: Option<Lease> = api.get(&self.leases, LEASE_NAME).await?;
        let unchanged_for = match &stored {
            Some(lease) => self.observe(Version::of(&lease.metadata))?,
            None => Duration::ZERO,
        };
        let mut lease = stored.unwrap_or_default();
        let me = &self.handle.settings().replica;
        let now = MicroTime(Timestamp::now());
        let spec = lease.spec.get_or_insert_default();
        match spec.holder_identity.as_deref() {
            Some(holder) if holder == me => {}
            Some(holder) if !holder.is_empty() && unchanged_for < TERM => return Ok(false),
            _ => {
                spec.holder_identity = Some(me.clone());
                spec.acquire_time = Some(now.clone());
            }
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(LEASE_SECONDS.into());
        lease.metadata.name = Some(LEASE_NAME.into());
        let written = match lease.metadata.resource_version {
            Some(_) => api.replace(&self.leases, LEASE_NAME, &lease).await?,
            None => api.create(&self.leases, &lease).await?,
        };
        self.observe(written)?;
        Ok(true)
    }

    /// Returns for how long this replica has seen the Lease at this version.
    fn observe(&mut self, version: Version) -> Result<Duration, Error> {
        // The Lease is written every few seconds, so almost any restore takes it back. That still
        // shows after the cluster's revision has passed all that this replica had seen.
        if self.seen.is_some_and(|(seen, _)| version < seen) {
            self.handle.api().note_versions_went_back("the Lease");
            return Err(Error::VersionsWentBack);
        }
        self.seen.take_if(|(seen, _)| *seen != version);
        let (_, since) = self.seen.get_or_insert_with(|| (version, Instant::now()));
        Ok(since.elapsed())
    }
}

fn lead(handle: &Handle, until: Option<Instant>) {
    if handle.0.leadership.set(until) {
        tracing::info!(leading = handle.is_leading(), "leadership changed");
        handle.write(Cache::touch_all);
    }
}
