//! Keeps a quota's record of its Meters.
//!
//! Replicas agree on a quota by its resource version. So the leader copies each Meter into the status
//! of the quotas that limit it, where a change binds as an edit does.

use kquota_api::{RecordedMeter, Status, StoredQuota};
use kquota_evaluators::{Quota, ResourceName};

use crate::cache::Meters;
use crate::problem::Problem;
use crate::{Cache, SyncProblem};

/// The most bytes of JSON in a record. The rest of a status takes up to 700 KiB of etcd's limit.
const RECORD_SIZE: usize = 128 << 10;

/// Why a Meter is not recorded: the reason of a condition, and its message.
type Obstacle = (&'static str, String);

/// The record as it should be, beside the stored one.
#[derive(Default)]
pub(super) struct Record {
    entries: Vec<RecordedMeter>,
    /// The Meters whose terms differ from the stored ones. Their usage is about to be counted anew.
    changing: Vec<ResourceName>,
    pub problems: Vec<Problem>,
}

impl Record {
    pub(super) fn of(cache: &Cache, object: &StoredQuota, quota: &Quota) -> Self {
        let mut record = Self::default();
        let mut room = RECORD_SIZE;
        for name in quota.meter_names() {
            let stored = object.status.meters.iter().find(|it| it.name == name);
            let latest = match cache.meters() {
                // A replica that starts has no reason to doubt the stored terms.
                Err(SyncProblem::Listing) if stored.is_some() => Ok(None),
                Err(problem) => Err((problem.name(), format!("Meters cannot be read: {problem}"))),
                Ok(meters) => latest(meters, name, stored, room)
                    .and_then(|latest| unless_uncountable(cache, quota, stored, latest)),
            };
            let entry = match latest {
                Ok(Some(latest)) => Some(record.change_to(latest, stored)),
                Ok(None) => stored.cloned(),
                Err((reason, why)) => {
                    record.problems.push(problem(name, reason, &why, stored));
                    stored.cloned()
                }
            };
            room = room.saturating_sub(entry.as_ref().map_or(0, size));
            record.entries.extend(entry);
        }
        record
    }

    fn change_to(
        &mut self,
        latest: &RecordedMeter,
        stored: Option<&RecordedMeter>,
    ) -> RecordedMeter {
        let name = ResourceName::of_meter(&latest.name);
        let message = format!("{name}: the Meter's terms are being taken in");
        self.problems
            .push(Problem::uncounted(SyncProblem::Listing.name(), message));
        self.changing.push(name);
        RecordedMeter {
            was_counted: stored.is_some_and(|stored| stored.was_counted),
            ..latest.clone()
        }
    }

    pub(super) fn is_changing(&self, name: &ResourceName) -> bool {
        self.changing.contains(name)
    }

    /// Puts it in a status that has its usage already, and that is to replace that of `object`.
    pub(super) fn write_to(self, status: &mut Status, object: &StoredQuota) {
        status.meters = self.entries;
        for entry in &mut status.meters {
            let used = status.used.get(&ResourceName::of_meter(&entry.name));
            entry.was_counted |= used.is_some();
        }
        let has_lost_one = status.meters.len() != object.status.meters.len();
        if has_lost_one || !self.changing.is_empty() {
            status.meters_revision = Some(object.version);
            // Baselines are amounts under the earlier terms.
            status.baselines.clear();
        }
    }
}

/// The Meter of this name, if it is to replace the `stored` entry.
fn latest<'m>(
    meters: &'m Meters,
    name: &str,
    stored: Option<&RecordedMeter>,
    room: usize,
) -> Result<Option<&'m RecordedMeter>, Obstacle> {
    let latest = match meters.get(name) {
        Some(Ok(latest)) => latest,
        Some(Err(error)) => return Err(("InvalidMeter", format!("the Meter is invalid: {error}"))),
        None => return Err(("UnknownMeter", "there is no such Meter".into())),
    };
    // A new leader's watch may be behind the record, and must not undo an edit.
    if stored.is_some_and(|stored| stored.is_at_least(latest)) {
        return Ok(None);
    }
    if size(latest) > room {
        let why = format!(
            "the quota's Meters take more than {} KiB",
            RECORD_SIZE >> 10
        );
        return Err(("InvalidMeter", why));
    }
    Ok(Some(latest))
}

/// The `latest` terms, unless they would take a Meter that is being counted to one that cannot be.
fn unless_uncountable<'m>(
    cache: &Cache,
    quota: &Quota,
    stored: Option<&RecordedMeter>,
    latest: Option<&'m RecordedMeter>,
) -> Result<Option<&'m RecordedMeter>, Obstacle> {
    if let Some(latest) = latest
        && stored.is_some_and(|stored| stored.was_counted)
        && let Some((resource, problem)) = cache.obstacle_to(quota, latest)
    {
        return Err((
            problem.name(),
            format!("its edit waits for {resource}: {problem}"),
        ));
    }
    Ok(latest)
}

/// Never over: the recorded terms stay in force, or else deleting a Meter would lift its limits.
fn problem(name: &str, reason: &'static str, why: &str, stored: Option<&RecordedMeter>) -> Problem {
    let name = ResourceName::of_meter(name);
    match stored {
        Some(_) => Problem::unenforced(
            reason,
            format!("{name} goes by the terms that it last had: {why}"),
        ),
        None => Problem::uncounted(reason, format!("{name} is not enforced: {why}")),
    }
}

fn size(entry: &RecordedMeter) -> usize {
    serde_json::to_vec(entry).map_or(0, |json| json.len())
}
