//! Picks the one replica that writes status. Admission does not depend on it, so two leaders for a moment do no harm.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kquota_client::{Collection, LEASE_NAME};
use kquota_evaluators::GroupResource;
use tokio::time::{Instant, sleep, timeout};

use crate::{Cache, Handle};

const LEASES: GroupResource = GroupResource::from_static("leases.coordination.k8s.io");
const TERM_SECONDS: u8 = 15;
const TERM: Duration = Duration::from_secs(TERM_SECONDS as u64);
const RENEW: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_secs(1);

pub struct Election {
    handle: Handle,
    leases: Collection,
    /// The Lease's version, and since when this replica has seen it so. Other machines' clocks are not consulted.
    seen: Option<(Option<String>, Instant)>,
    renewed: Option<Instant>,
}

impl Election {
    pub fn new(handle: Handle) -> Self {
        let leases = Collection::new(&LEASES, "v1", Some(&handle.settings().namespace));
        Self { handle, leases, seen: None, renewed: None }
    }

    pub async fn run(&mut self) -> Infallible {
        loop {
            let began = Instant::now();
            let mut retry_after = Duration::ZERO;
            match self.claim().await {
                Ok(won) => self.renewed = won.then_some(began),
                Err(error) if error.code() == Some(409) => self.renewed = None,
                Err(error) => {
                    tracing::warn!(%error, "cannot renew or read the Lease");
                    retry_after = error.retry_after().unwrap_or_default().min(RENEW);
                }
            }
            let leading = self.renewed.is_some_and(|renewed| renewed.elapsed() < TERM - RENEW);
            if self.handle.0.leading.send_if_modified(|known| std::mem::replace(known, leading) != leading) {
                tracing::info!(leading, "leadership changed");
                self.handle.write(Cache::touch_all);
            }
            sleep(if self.renewed == Some(began) { RENEW } else { POLL.max(retry_after) }).await;
        }
    }

    /// Frees the Lease, so that the next leader need not wait for it to run out.
    pub async fn resign(&self) {
        let release = async {
            let mut lease: Lease = self.handle.api().get(&self.leases, LEASE_NAME).await.ok()??;
            lease.spec.as_mut()?.holder_identity.take_if(|holder| *holder == self.handle.settings().replica)?;
            self.handle.api().replace(&self.leases, LEASE_NAME, &lease).await.ok()
        };
        self.handle.0.leading.send_replace(false);
        let _ = timeout(POLL, release).await;
    }

    async fn claim(&mut self) -> Result<bool, kquota_client::Error> {
        let (api, me) = (self.handle.api(), &self.handle.settings().replica);
        let mut lease: Lease = api.get(&self.leases, LEASE_NAME).await?.unwrap_or_default();
        self.seen.take_if(|(version, _)| *version != lease.metadata.resource_version);
        let (_, since) = self.seen.get_or_insert_with(|| (lease.metadata.resource_version.clone(), Instant::now()));
        let (spec, now) = (lease.spec.get_or_insert_default(), Some(MicroTime(Timestamp::now())));
        match spec.holder_identity.as_deref() {
            Some(holder) if holder == me => {}
            Some(holder) if !holder.is_empty() && since.elapsed() < TERM => return Ok(false),
            _ => (spec.holder_identity, spec.acquire_time) = (Some(me.clone()), now.clone()),
        }
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(TERM_SECONDS.into()));
        lease.metadata.name = Some(LEASE_NAME.into());
        match lease.metadata.resource_version {
            Some(_) => api.replace(&self.leases, LEASE_NAME, &lease).await?,
            None => api.create(&self.leases, &lease).await?,
        };
        Ok(true)
    }
}
