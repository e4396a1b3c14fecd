//! Picks the one replica that writes status. Admission does not depend on it, so two leaders for a
//! moment do no harm.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kquota_client::{Error, LEASE_NAME, post_params};
use tokio::time::{Instant, sleep, timeout};

use crate::{Cache, Handle};

const TERM_SECONDS: u8 = 15;
const TERM: Duration = Duration::from_secs(TERM_SECONDS as u64);
const RENEW: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_secs(1);

pub(crate) struct Election {
    handle: Handle,
    leases: kube::Api<Lease>,
    /// The Lease's version, and since when this replica has seen it so. Other machines' clocks are
    /// not consulted.
    seen: Option<(Option<String>, Instant)>,
    renewed: Option<Instant>,
}

impl Election {
    pub(crate) fn new(handle: Handle) -> Self {
        let leases = handle.api().namespaced(&handle.settings().namespace);
        Self {
            handle,
            leases,
            seen: None,
            renewed: None,
        }
    }

    pub(crate) async fn run(&mut self) -> Infallible {
        loop {
            let began = Instant::now();
            let mut retry_after = Duration::ZERO;
            match self.acquire().await {
                Ok(won) => self.renewed = won.then_some(began),
                Err(error) if error.is_conflict() => self.renewed = None,
                Err(error) => {
                    tracing::warn!(%error, "cannot renew or read the Lease");
                    retry_after = error.retry_after().unwrap_or_default().min(RENEW);
                }
            }
            let leading = self
                .renewed
                .is_some_and(|renewed| renewed.elapsed() < TERM - RENEW);
            if self
                .handle
                .0
                .leading
                .send_if_modified(|known| std::mem::replace(known, leading) != leading)
            {
                tracing::info!(leading, "leadership changed");
                self.handle.write(Cache::touch_all);
            }
            sleep(if self.renewed == Some(began) {
                RENEW
            } else {
                POLL.max(retry_after)
            })
            .await;
        }
    }

    /// Frees the Lease, so that the next leader need not wait for it to run out.
    pub(crate) async fn resign(&self) {
        self.handle.0.leading.send_replace(false);
        // If this fails, the Lease only runs out later.
        let _ = timeout(POLL, self.release()).await;
    }

    async fn release(&self) -> Result<(), Error> {
        let mut lease = self.leases.get(LEASE_NAME).await?;
        let holder = &mut lease.spec.get_or_insert_default().holder_identity;
        if holder.as_ref() == Some(&self.handle.settings().replica) {
            *holder = None;
            self.leases
                .replace(LEASE_NAME, &post_params(), &lease)
                .await?;
        }
        Ok(())
    }

    /// Takes or renews the Lease. Returns whether this replica now holds it.
    async fn acquire(&mut self) -> Result<bool, Error> {
        let mut lease = self.leases.get_opt(LEASE_NAME).await?.unwrap_or_default();
        let unchanged_for = self.unchanged_for(&lease);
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
        spec.lease_duration_seconds = Some(TERM_SECONDS.into());
        lease.metadata.name = Some(LEASE_NAME.into());
        match lease.metadata.resource_version {
            Some(_) => {
                self.leases
                    .replace(LEASE_NAME, &post_params(), &lease)
                    .await?
            }
            None => self.leases.create(&post_params(), &lease).await?,
        };
        Ok(true)
    }

    /// For how long this replica has seen the Lease at this version.
    fn unchanged_for(&mut self, lease: &Lease) -> Duration {
        let version = &lease.metadata.resource_version;
        self.seen.take_if(|(seen, _)| seen != version);
        let (_, since) = self
            .seen
            .get_or_insert_with(|| (version.clone(), Instant::now()));
        since.elapsed()
    }
}
