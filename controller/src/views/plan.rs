//! Which views to write next. Nothing here makes a call.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kquota_client::Error;
use kquota_evaluators::{QuotaKind, Uid, Version};
use serde_json::Value;
use tokio::time::Instant;

use super::content::{Digest, Source};
use super::stored::{Key, State, StoredViews, Summary};
use crate::cache::CoveredNamespace;
use crate::{Cache, QuotaStatus};

/// The most writes in a batch, and the most of those that are routine.
const BATCH: usize = 10;
const ROUTINE: usize = 5;
/// The writes in a batch that more urgent ones cannot take, so that a few busy namespaces do not
/// stop all other views.
const KEPT_FOR_MEMBERSHIP: usize = 1;
const KEPT_FOR_ROUTINE: usize = 2;
/// The most views of one urgency that are worked out for a batch, since the cache is locked
/// meanwhile.
const COMPARED: usize = 100;
/// How long a view is left alone after a write, and after one that failed.
const REST: Duration = Duration::from_secs(1);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(10);
/// An unchanged view is written again half way through its life. A life lasts one second for each
/// view in the cluster, so refreshing takes at most two writes a second. This is its least length.
const SHORTEST_LIFE: SignedDuration = SignedDuration::from_mins(10);

pub(super) struct Write {
    pub key: Key,
    pub step: Step,
}

pub(super) enum Step {
    Create(View),
    Update(View),
    RemoveFinalizers,
    Delete,
}

pub(super) struct View {
    pub object: Value,
    summary: Summary,
}

#[derive(Clone, Copy)]
enum Urgency {
    /// The namespace's own usage or member has changed, or someone has edited the view.
    Own,
    /// The view is missing, or its namespace has left. A new quota makes thousands of these at once.
    Membership,
    /// Others have changed the totals, or the view is growing old.
    Routine,
}

/// A view that may have to be written.
struct Due<'a> {
    urgency: Urgency,
    rests_until: Option<Instant>,
    key: Key,
    /// `None` for one that is to go.
    wanted: Option<(&'a Source<'a>, &'a CoveredNamespace)>,
}

/// Of each urgency, the views that have waited longest, so that none starves.
#[derive(Default)]
struct Candidates<'a> {
    own: Vec<Due<'a>>,
    membership: Vec<Due<'a>>,
    routine: Vec<Due<'a>>,
}

impl<'a> Candidates<'a> {
    /// A change of a total can make every view due, so no more are kept than will be compared.
    fn add(&mut self, due: Due<'a>) {
        if due.rests_until.is_some_and(|until| until > Instant::now()) {
            return;
        }
        let kept = match due.urgency {
            Urgency::Own => &mut self.own,
            Urgency::Membership => &mut self.membership,
            Urgency::Routine => &mut self.routine,
        };
        let place = kept.partition_point(|other| other.rests_until <= due.rests_until);
        kept.insert(place, due);
        kept.truncate(COMPARED);
    }
}

pub(super) fn next_batch(
    cache: &Cache,
    statuses: &BTreeMap<Uid, Arc<QuotaStatus>>,
    stored: &mut StoredViews,
    now: Timestamp,
) -> Vec<Write> {
    // Until all is known, a view could be taken for missing, or for one that is to go.
    if !stored.is_synced || cache.unready().is_some() {
        return Vec::new();
    }
    let mut quotas = HashMap::new();
    for (uid, tracked) in cache.all_tracked() {
        if tracked.quota().name().kind == QuotaKind::ClusterQuota {
            let reported = cache.quota_object(uid).zip(statuses.get(uid));
            let source = reported.and_then(|(object, it)| Source::new(object, tracked, it));
            quotas.insert(&tracked.quota().name().name, (tracked, source));
        }
    }

    let mut wanted = 0;
    let mut candidates = Candidates::default();
    for (&name, (tracked, source)) in &quotas {
        for (namespace, covered) in tracked.namespaces() {
            if cache.is_terminating(namespace) {
                continue;
            }
            let key = Key {
                namespace: namespace.clone(),
                name: name.clone(),
            };
            wanted += 1;
            if let Some(source) = source
                && let Some(due) = if_due(stored, key, source, covered, now)
            {
                candidates.add(due);
            }
        }
    }
    let is_wanted = |Key { namespace, name }: &Key| {
        let covered = quotas.get(name).and_then(|(it, _)| it.covered(namespace));
        covered.is_some() && !cache.is_terminating(namespace)
    };
    add_unwanted(stored, is_wanted, &mut candidates);

    let life = SHORTEST_LIFE.max(SignedDuration::from_secs(wanted));
    choose(candidates, |due| write_for(cache, stored, due, now, life))
}

/// Divides a batch among the urgencies.
fn choose(candidates: Candidates, mut write_for: impl FnMut(Due) -> Option<Write>) -> Vec<Write> {
    let Candidates {
        own,
        membership,
        routine,
    } = candidates;
    let kept_for_membership = membership.len().min(KEPT_FOR_MEMBERSHIP);
    let kept_for_routine = routine.len().min(KEPT_FOR_ROUTINE);

    let mut writes = |due: Vec<Due>, most: usize| {
        Vec::from_iter(due.into_iter().filter_map(&mut write_for).take(most))
    };
    let mut batch = writes(own, BATCH - kept_for_membership - kept_for_routine);
    batch.extend(writes(membership, BATCH - batch.len() - kept_for_routine));
    batch.extend(writes(routine, ROUTINE.min(BATCH - batch.len())));
    batch
}

fn if_due<'a>(
    stored: &mut StoredViews,
    key: Key,
    source: &'a Source,
    covered: &'a CoveredNamespace,
    now: Timestamp,
) -> Option<Due<'a>> {
    let entry = stored.entry(key.clone());
    let urgency = match entry.state {
        State::Absent if entry.rests_until.is_none() => Urgency::Membership,
        // A view that this replica has written before was deleted, which is an edit.
        State::Absent | State::Edited | State::HasFinalizers => Urgency::Own,
        State::Written(summary) => {
            if summary.inputs == Some(source.inputs(&key.namespace, covered))
                && now < summary.refresh_at
            {
                return None;
            }
            if summary.own == source.own(&key.namespace, covered) {
                Urgency::Routine
            } else {
                Urgency::Own
            }
        }
    };
    Some(Due {
        urgency,
        rests_until: entry.rests_until,
        key,
        wanted: Some((source, covered)),
    })
}

/// Adds the stored views that are not wanted. Those that have gone are forgotten.
fn add_unwanted(stored: &mut StoredViews, is_wanted: impl Fn(&Key) -> bool, to: &mut Candidates) {
    stored.entries.retain(|key, entry| {
        if is_wanted(key) {
            return true;
        }
        if matches!(entry.state, State::Absent) {
            return false;
        }
        to.add(Due {
            urgency: Urgency::Membership,
            rests_until: entry.rests_until,
            key: key.clone(),
            wanted: None,
        });
        true
    });
}

/// `None` if the stored view turns out to be right.
fn write_for(
    cache: &Cache,
    stored: &mut StoredViews,
    Due { key, wanted, .. }: Due,
    now: Timestamp,
    life: SignedDuration,
) -> Option<Write> {
    let state = &mut stored.entry(key.clone()).state;
    let Some((source, covered)) = wanted else {
        let step = match state {
            State::HasFinalizers => Step::RemoveFinalizers,
            _ => Step::Delete,
        };
        return Some(Write { key, step });
    };
    let object = source.view(cache, &key.namespace, covered, now, life);
    let summary = Summary {
        content: Digest::of_content(&object),
        own: source.own(&key.namespace, covered),
        inputs: Some(source.inputs(&key.namespace, covered)),
        refresh_at: now.checked_add(life / 2).ok()?,
    };
    let step = match state {
        State::Written(old) if old.content == summary.content && now < old.refresh_at => {
            old.own = summary.own;
            old.inputs = summary.inputs;
            return None;
        }
        State::Absent => Step::Create(View { object, summary }),
        _ => Step::Update(View { object, summary }),
    };
    Some(Write { key, step })
}

/// Takes in the result of a write: the version that it stored, if any.
pub(super) fn conclude(
    stored: &mut StoredViews,
    Write { key, step }: Write,
    result: Result<Option<Version>, Error>,
) {
    let entry = stored.entry(key.clone());
    entry.rests_until = Some(Instant::now() + REST);
    match (result, step) {
        (Ok(Some(version)), Step::Create(view) | Step::Update(view)) => {
            entry.replied(version, State::Written(view.summary));
        }
        // The watch will show what became of it, or what got in the way.
        (Ok(_), _) => {}
        (Err(error), _) if matches!(error.code(), Some(404 | 409)) => {}
        (Err(error), _) => {
            let Key { namespace, name } = key;
            tracing::warn!(%namespace, %name, %error, "cannot write an AppliedClusterQuota");
            entry.rests_until = Some(Instant::now() + REST_AFTER_FAILURE);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use kquota_client::Change;
    use kquota_evaluators::GroupResource;
    use serde_json::json;

    use super::*;
    use crate::Replay;
    use crate::status::status_of;

    fn object(namespace: &str, name: &str) -> Value {
        json!({"metadata": {"namespace": namespace, "name": name, "uid": name, "resourceVersion": "1"}})
    }

    /// The namespaces of the next batch, which is then taken as written.
    async fn write_batch(replay: &Replay, stored: &mut StoredViews, now: Timestamp) -> Vec<String> {
        tokio::time::advance(REST).await;
        let cache = replay.read();
        let status = status_of(
            &cache,
            cache.quota_object(&"q".into()).unwrap(),
            crate::Role::Leader,
            Timestamp::UNIX_EPOCH,
        );
        let statuses = BTreeMap::from([("q".into(), Arc::new(status))]);
        let mut namespaces = Vec::new();
        for write in next_batch(&cache, &statuses, stored, now) {
            namespaces.push(write.key.namespace.to_string());
            conclude(stored, write, Ok(Some(Version(1))));
        }
        namespaces
    }

    fn namespaces(count: usize) -> Vec<Value> {
        Vec::from_iter((0..count).map(|index| object("", &index.to_string())))
    }

    /// One quota on all of so many namespaces, and no pods.
    fn cluster(count: usize) -> Replay {
        let mut quota = object("", "q");
        quota["spec"] = json!({"namespaceSelector": {}, "hard": {"pods": "9"}});
        let mut replay = Replay::default();
        replay.list(&GroupResource::NAMESPACES, &namespaces(count), Version(1));
        replay.list(&GroupResource::CLUSTER_QUOTAS, &[quota], Version(1));
        replay.list(&GroupResource::PODS, &[], Version(1));
        replay
    }

    #[tokio::test(start_paused = true)]
    async fn busy_namespaces_stop_neither_a_quiet_ones_view_nor_a_new_ones() {
        let mut replay = cluster(40);
        let mut stored = StoredViews::default();
        stored.apply(Change::Replaced(Vec::new(), Version(0)));
        let now = Timestamp::UNIX_EPOCH;
        while !write_batch(&replay, &mut stored, now).await.is_empty() {}

        replay.list(&GroupResource::NAMESPACES, &namespaces(45), Version(2));
        let mut pods = Vec::new();
        let mut written = HashSet::new();
        for round in 0..5 {
            for busy in 0..30 {
                pods.push(object(&busy.to_string(), &format!("{busy}-{round}")));
            }
            replay.list(&GroupResource::PODS, &pods, Version(3 + round));
            let batch = write_batch(&replay, &mut stored, now).await;
            assert_eq!(batch.len(), BATCH);
            written.extend(batch);
        }
        assert_eq!(written.len(), 45);
    }

    #[tokio::test(start_paused = true)]
    async fn a_namespaces_own_change_goes_before_all_others_and_a_quiet_view_is_only_kept_fresh() {
        let mut replay = cluster(300);
        let mut stored = StoredViews::default();
        let now = Timestamp::UNIX_EPOCH;
        assert_eq!(
            write_batch(&replay, &mut stored, now).await.len(),
            0,
            "nothing is known yet"
        );

        stored.apply(Change::Replaced(Vec::new(), Version(0)));
        for _ in 0..30 {
            assert_eq!(write_batch(&replay, &mut stored, now).await.len(), BATCH);
        }
        assert_eq!(write_batch(&replay, &mut stored, now).await.len(), 0);

        replay.list(&GroupResource::PODS, &[object("217", "p")], Version(2));
        assert_eq!(write_batch(&replay, &mut stored, now).await[0], "217");
        for _ in 1..59 {
            assert_eq!(write_batch(&replay, &mut stored, now).await.len(), ROUTINE);
        }
        assert_eq!(write_batch(&replay, &mut stored, now).await.len(), 4);
        assert_eq!(write_batch(&replay, &mut stored, now).await.len(), 0);
        let later = now + SHORTEST_LIFE / 2;
        assert_eq!(
            write_batch(&replay, &mut stored, later).await.len(),
            ROUTINE
        );
    }
}
