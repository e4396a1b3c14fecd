//! One ValidatingWebhookConfiguration: its latest state, and writes to it.

use std::time::{Duration, Instant};

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingWebhook, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::ObjectReference;
use kquota_client::{ApiServer, Collection, Error};
use kquota_evaluators::Version;
use kube::Resource;
use kube::api::ObjectMeta;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::singleton::{Known, lost_race_is_fine};

/// If the same webhooks must be written again within this time, something is undoing the write.
const QUARREL: Duration = Duration::from_secs(5);
/// How long a replica waits for the watch to show its own write. A write that a restore of etcd has
/// undone never shows.
const OWN_WRITE_TIMEOUT: Duration = Duration::from_secs(15);
/// The pause before a repair is made again all the same.
const BETWEEN_REPAIRS: Duration = Duration::from_millis(50);

/// Why a configuration is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Update,
    /// Requests are passing unchecked.
    Repair,
}

pub(super) struct Configuration {
    pub name: &'static str,
    pub latest: watch::Receiver<Known<ValidatingWebhookConfiguration>>,
    /// Why the configuration cannot be kept up to date. The quotas whose rules are missing report
    /// that. It makes no replica unready, which would close the namespaces of every `Deny` quota.
    pub failure: Option<String>,
    last_write: Option<LastWrite>,
}

struct LastWrite {
    webhooks: Vec<ValidatingWebhook>,
    version: Version,
    at: Instant,
}

/// A configuration's webhooks at one version.
#[derive(Default)]
pub(super) struct Webhooks {
    pub list: Vec<ValidatingWebhook>,
    pub reference: ObjectReference,
    version: Version,
}

/// What came of a write.
#[derive(PartialEq)]
pub(super) enum Written {
    /// The configuration has those webhooks.
    Done,
    /// Another write came first, or this one was held back.
    Later,
    Failed,
}

impl Configuration {
    pub(super) fn new(
        name: &'static str,
        latest: watch::Receiver<Known<ValidatingWebhookConfiguration>>,
    ) -> Self {
        Self {
            name,
            latest,
            failure: None,
            last_write: None,
        }
    }

    /// Outside the cluster nothing has installed it, so it is created with the `standalone`
    /// webhooks.
    pub(super) async fn read(
        &mut self,
        api: &ApiServer,
        standalone: Option<Vec<ValidatingWebhook>>,
    ) -> Result<Webhooks, String> {
        let known = self.latest.borrow_and_update().clone();
        let reason = match (known, standalone) {
            (Known::Present(stored), _) => {
                let version = Version::of(&stored.metadata);
                return Ok(Webhooks {
                    reference: stored.object_ref(&()),
                    list: stored.webhooks.unwrap_or_default(),
                    version,
                });
            }
            (Known::Unread(reason), _) => reason,
            (Known::Absent, None) => {
                "it does not exist; install manifests/, or pass --advertise-url".into()
            }
            (Known::Absent, Some(webhooks)) => {
                let metadata = ObjectMeta {
                    name: Some(self.name.into()),
                    ..ObjectMeta::default()
                };
                let object = ValidatingWebhookConfiguration {
                    metadata,
                    webhooks: Some(webhooks),
                };
                let created = lost_race_is_fine(api.create(&all(), &object).await);
                created.err().unwrap_or("it is being created".into())
            }
        };
        Err(self.problem(reason))
    }

    pub(super) fn problem(&self, reason: impl std::fmt::Display) -> String {
        format!("ValidatingWebhookConfiguration {}: {reason}", self.name)
    }

    /// Whether the watch has yet to show this replica's own last write.
    pub(super) fn is_behind(&self, stored: &Webhooks) -> bool {
        self.last_write.as_ref().is_some_and(|last| {
            stored.version < last.version && last.at.elapsed() < OWN_WRITE_TIMEOUT
        })
    }

    /// Replaces the webhooks, if they differ and nothing else has changed them.
    pub(super) async fn write(
        &mut self,
        api: &ApiServer,
        stored: &Webhooks,
        webhooks: Vec<ValidatingWebhook>,
        purpose: Purpose,
    ) -> Written {
        let result = self.try_write(api, stored, webhooks, purpose).await;
        let failure = result.as_ref().err().map(|error| self.problem(error));
        if let Some(reason) = &failure
            && self.failure != failure
        {
            tracing::warn!(reason, "cannot update the webhooks");
        }
        self.failure = failure;
        result.unwrap_or(Written::Failed)
    }

    async fn try_write(
        &mut self,
        api: &ApiServer,
        stored: &Webhooks,
        webhooks: Vec<ValidatingWebhook>,
        purpose: Purpose,
    ) -> Result<Written, Error> {
        if webhooks == stored.list {
            return Ok(Written::Done);
        }
        if let Some(last) = &self.last_write {
            match purpose {
                Purpose::Repair => sleep(BETWEEN_REPAIRS.saturating_sub(last.at.elapsed())).await,
                Purpose::Update if last.webhooks == webhooks && last.at.elapsed() < QUARREL => {
                    return Ok(Written::Later);
                }
                Purpose::Update => {}
            }
        }
        match api
            .compare_and_swap(&all(), self.name, stored.version, "webhooks", &webhooks)
            .await
        {
            Ok(version) => {
                self.last_write = Some(LastWrite {
                    webhooks,
                    version,
                    at: Instant::now(),
                });
                Ok(Written::Done)
            }
            Err(error) if error.is_conflict() => Ok(Written::Later),
            Err(error) => Err(error),
        }
    }
}

fn all() -> Collection {
    Collection::of::<ValidatingWebhookConfiguration>(None)
}
