//! Takes one review to its warnings, with as few reads as will settle it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::change::Change;
use super::holdings::Holdings;
use super::in_force::InForce;
use super::inquiry::Inquiry;
use super::new_quota;
use super::reader::{Reader, Unknown};
use super::settings::Settings;
use super::subject::Subject;
use super::surroundings::Surroundings;
use crate::Admission;

/// The API server passes on 4,096 characters for one request, and other webhooks need some.
const MOST_WARNINGS: usize = 8;
/// A ResourceQuota whose usage has fallen within this time is taken to be still catching up.
const SETTLING: Duration = Duration::from_millis(250);

pub(crate) struct Warner {
    admission: Arc<Admission>,
    settings: Settings,
    reader: Reader,
    judging: Arc<Semaphore>,
}

impl Warner {
    pub(crate) fn new(admission: Arc<Admission>) -> Arc<Self> {
        Arc::new(Self {
            reader: Reader::new(admission.handle.api().clone()),
            settings: Settings::default(),
            judging: Arc::new(Semaphore::new(1)),
            admission,
        })
    }

    pub(crate) async fn follow(self: Arc<Self>) -> Infallible {
        self.settings.follow(&self.reader.api).await
    }

    pub(super) async fn warnings(&self, subject: Subject) -> Result<Vec<String>, Unknown> {
        let handle = &self.admission.handle;
        if handle.read().unready().is_some() {
            return Err(Unknown::Behind);
        }
        let mut warnings = match subject {
            Subject::Workload(change) => self.of_workload(change.into()).await?,
            Subject::ScaleUp(scale) => match scale.change(&self.reader).await? {
                Some(change) => self.of_workload(change.into()).await?,
                None => Vec::new(),
            },
            Subject::Quota { new, old } => {
                new_quota::warnings(handle, &self.reader, &self.settings, &new, old.as_deref())
                    .await
            }
        };
        warnings.truncate(MOST_WARNINGS);
        Ok(warnings)
    }

    async fn of_workload(&self, change: Arc<Change>) -> Result<Vec<String>, Unknown> {
        let handle = &self.admission.handle;
        let namespace = change.namespace.as_str();
        let is_known = handle.read().knows_namespace(namespace);
        if !is_known && !handle.fetch_namespace(namespace).await? {
            return Err(Unknown::Behind);
        }
        let watched = InForce::watched(&self.admission, &self.settings, namespace);
        let is_watched = watched.is_some();
        let mut inquiry = Inquiry {
            handle: handle.clone(),
            version: handle.read().kubernetes_version(),
            change: change.clone(),
            in_force: watched.unwrap_or_default().into(),
            holdings: Arc::default(),
            surroundings: Surroundings::default(),
        };

        if is_watched {
            // Most applies end here, with no call to the API server.
            let needs_no_holdings =
                change.is_at_most_a_create() || inquiry.in_force.budgets.is_empty();
            if needs_no_holdings && self.judge(&mut inquiry).await?.is_empty() {
                return Ok(Vec::new());
            }
            // Its own pods are in the usage, and must not be counted twice.
            inquiry.holdings = Holdings::read(&self.reader, &change, inquiry.version)
                .await?
                .into();
            if self.judge(&mut inquiry).await?.is_empty() {
                return Ok(Vec::new());
            }
        }
        self.confirm(inquiry).await
    }

    /// A warning can fail a pipeline, so none rests on a watch that may have yet to show what was
    /// applied a moment ago, or on a status that may still count pods which have gone.
    async fn confirm(&self, mut inquiry: Inquiry) -> Result<Vec<String>, Unknown> {
        let Self {
            admission, reader, ..
        } = self;
        let change = inquiry.change.clone();
        let namespace = change.namespace.as_str();
        inquiry.surroundings.read_nodes(reader, &change).await?;
        loop {
            inquiry.in_force = InForce::read(admission, reader, namespace).await?.into();
            // A pod that is made between the two reads is then never taken for another's.
            inquiry.holdings = Holdings::read(reader, &change, inquiry.version)
                .await?
                .into();
            let warnings = self.judge(&mut inquiry).await?;
            if warnings.is_empty() || !admission.resource_quotas.has_fallen(namespace, SETTLING) {
                return Ok(warnings);
            }
            sleep(SETTLING).await;
        }
    }

    /// Reads what the inquiry still lacks, and runs the model on it.
    async fn judge(&self, inquiry: &mut Inquiry) -> Result<Vec<String>, Unknown> {
        let Inquiry {
            surroundings,
            change,
            in_force,
            version,
            ..
        } = inquiry;
        surroundings
            .complete(&self.reader, change, in_force, *version)
            .await?;

        // No harm to bystanders: a tenant can write a workload that takes long to judge, and that
        // must take neither a thread of admission nor more than one core.
        let permit = self.judging.clone().acquire_owned().await;
        let permit = permit.or(Err(Unknown::Busy))?;
        let inquiry = inquiry.clone();
        let judged = spawn_blocking(move || {
            let _permit = permit;
            inquiry.warnings()
        });
        judged.await.or(Err(Unknown::Late))
    }
}
