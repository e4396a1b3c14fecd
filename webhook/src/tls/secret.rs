//! The certificate that replicas share in a Secret.
//!
//! Any replica renews it, by compare-and-swap. The CA bundle then holds the new certificate and the
//! previous one, and each replica goes on serving the previous one until every API server has had
//! time to learn of the new.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kquota_client::Collection;
use kquota_controller::Handle;
use tokio::sync::watch;

use super::issue::Issued;
use super::{Failure, Serving};
use crate::readiness::Readiness;
use crate::singleton::{Known, follow_one, lost_race_is_fine};

const NAME: &str = "kquota-tls";
const NEWEST: &str = "tls";
const PREVIOUS: &str = "previous";
const OVERLAP: Duration = Duration::from_secs(60);

/// What the API server must trust, as PEM.
#[derive(Clone, PartialEq)]
pub(crate) struct Trust {
    pub newest: String,
    /// The newest certificate and the one before it.
    pub bundle: String,
}

pub(crate) struct SharedCertificate {
    pub handle: Handle,
    /// The names by which the API server reaches this replica.
    pub names: BTreeSet<String>,
    pub lifetime: Duration,
    pub serving: Arc<Serving>,
    pub wanted: watch::Sender<Option<Trust>>,
    pub trusted: watch::Receiver<String>,
    pub readiness: Readiness,
}

impl SharedCertificate {
    pub(crate) async fn run(mut self) -> Infallible {
        let handle = self.handle.clone();
        let (sender, mut stored) = watch::channel(Known::Unread("not read yet".into()));
        let maintain = async {
            // The newest certificate, and since when it has been in the CA bundle.
            let mut trusted_since = None;
            loop {
                let known = stored.borrow_and_update().clone();
                let result = match known {
                    Known::Unread(reason) => Err(reason.into()),
                    Known::Absent => self.maintain(Secret::default(), &mut trusted_since).await,
                    Known::Present(secret) => self.maintain(secret, &mut trusted_since).await,
                };
                self.readiness.set(
                    result
                        .err()
                        .map(|reason| format!("Secret {NAME}: {reason}")),
                );
                tokio::select! {
                    Ok(()) = stored.changed() => {}
                    Ok(()) = self.trusted.changed() => {}
                    () = tokio::time::sleep(Duration::from_secs(1)) => {}
                }
            }
        };
        let namespace = &handle.settings().namespace;
        tokio::select! {
            never = follow_one(handle.api(), Some(namespace), NAME, sender) => never,
            never = maintain => never,
        }
    }

    async fn maintain(
        &self,
        secret: Secret,
        trusted_since: &mut Option<(String, Instant)>,
    ) -> Result<(), Failure> {
        let now = Timestamp::now();
        let read = |slot| Issued::read(secret.data.as_ref()?, slot);
        let newest = read(NEWEST);
        let previous = read(PREVIOUS);
        let usable = newest
            .as_ref()
            .filter(|newest| newest.is_good_for(&self.names, now));
        if usable.is_none_or(|newest| now.as_second() >= newest.terms.renew_after) {
            match self.renew(secret, newest.as_ref(), now).await {
                // A failed renewal does not make a replica unready while the certificate is still
                // good.
                Err(error) if usable.is_some() => {
                    tracing::warn!(%error, "cannot renew the certificate");
                }
                result => result?,
            }
        }
        // A renewal takes effect when the watch shows it, as it does on the other replicas.
        let newest = usable.ok_or("a certificate is being issued")?;
        self.ask_for_trust(newest, previous.as_ref());

        let is_known_everywhere = self.has_overlapped(newest, trusted_since);
        let chosen = match &previous {
            // Some API server may not have seen the new bundle yet, and all trust the previous one.
            Some(previous)
                if !is_known_everywhere
                    && self.is_trusted(previous)
                    && previous.is_good_for(&self.names, now) =>
            {
                previous
            }
            _ => newest,
        };
        self.serving
            .set(chosen.certificate.as_bytes(), chosen.key.as_bytes())?;
        if !self.is_trusted(chosen) {
            return Err("its certificate is not in the webhook's CA bundle yet".into());
        }
        Ok(())
    }

    /// Tells the registrar what the CA bundle must hold.
    fn ask_for_trust(&self, newest: &Issued, previous: Option<&Issued>) {
        let both = previous.into_iter().chain([newest]);
        let trust = Some(Trust {
            newest: newest.certificate.clone(),
            bundle: both.map(|issued| issued.certificate.as_str()).collect(),
        });
        if *self.wanted.borrow() != trust {
            self.wanted.send_replace(trust);
        }
    }

    fn is_trusted(&self, issued: &Issued) -> bool {
        self.trusted.borrow().contains(&issued.certificate)
    }

    /// Whether `newest` has been in the CA bundle, without a break, for the whole overlap.
    fn has_overlapped(
        &self,
        newest: &Issued,
        trusted_since: &mut Option<(String, Instant)>,
    ) -> bool {
        if !self.is_trusted(newest) {
            *trusted_since = None;
            return false;
        }
        trusted_since.take_if(|(certificate, _)| *certificate != newest.certificate);
        let (_, since) =
            trusted_since.get_or_insert_with(|| (newest.certificate.clone(), Instant::now()));
        since.elapsed() >= OVERLAP.min(self.lifetime / 10)
    }

    async fn renew(
        &self,
        mut secret: Secret,
        outgoing: Option<&Issued>,
        now: Timestamp,
    ) -> Result<(), Failure> {
        // Replicas may be reached by different names, and one certificate serves them all.
        let names = outgoing
            .iter()
            .flat_map(|issued| &issued.terms.names)
            .chain(&self.names)
            .cloned()
            .collect();
        let data = secret.data.get_or_insert_default();
        Issued::new(names, self.lifetime, now)?.write(data, NEWEST)?;
        if let Some(outgoing) = outgoing {
            outgoing.write(data, PREVIOUS)?;
        }
        let api = self.handle.api();
        let secrets = Collection::of::<Secret>(Some(&self.handle.settings().namespace));
        let written = if secret.metadata.resource_version.is_some() {
            api.replace(&secrets, NAME, &secret).await
        } else {
            secret.metadata.name = Some(NAME.into());
            secret.type_ = Some("kubernetes.io/tls".into());
            api.create(&secrets, &secret).await
        };
        Ok(lost_race_is_fine(written)?)
    }
}
