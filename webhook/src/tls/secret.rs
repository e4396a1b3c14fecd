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
use kquota_client::post_params;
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
        let newest = usable.ok_or("a certificate is being issued")?;
        let bundle = previous
            .iter()
            .chain([newest])
            .map(|issued| issued.certificate.as_str())
            .collect();
        let trust = Some(Trust {
            newest: newest.certificate.clone(),
            bundle,
        });
        if *self.wanted.borrow() != trust {
            self.wanted.send_replace(trust);
        }

        let is_trusted = |issued: &Issued| self.trusted.borrow().contains(&issued.certificate);
        trusted_since
            .take_if(|(certificate, _)| *certificate != newest.certificate || !is_trusted(newest));
        if is_trusted(newest) {
            trusted_since.get_or_insert_with(|| (newest.certificate.clone(), Instant::now()));
        }
        let settled = trusted_since
            .as_ref()
            .is_some_and(|(_, since)| since.elapsed() >= OVERLAP.min(self.lifetime / 10));
        let previous = previous
            .as_ref()
            .filter(|old| !settled && is_trusted(old) && old.is_good_for(&self.names, now));
        let chosen = previous.unwrap_or(newest);
        self.serving
            .set(chosen.certificate.as_bytes(), chosen.key.as_bytes())?;
        if is_trusted(chosen) {
            Ok(())
        } else {
            Err("its certificate is not in the webhook's CA bundle yet".into())
        }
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
        let secrets = self
            .handle
            .api()
            .namespaced(&self.handle.settings().namespace);
        let written = if secret.metadata.resource_version.is_some() {
            secrets.replace(NAME, &post_params(), &secret).await
        } else {
            secret.metadata.name = Some(NAME.into());
            secret.type_ = Some("kubernetes.io/tls".into());
            secrets.create(&post_params(), &secret).await
        };
        Ok(lost_race_is_fine(written)?)
    }
}
