//! A request's way through the API server and a replica's decision, and into storage.

use kquota_evaluators::stored::Meta;
use kquota_evaluators::{FailurePolicy, ObjectKey, Uid, Version};
use kquota_ledger::{Event, Outcome, RequestId, RetryReason};
use kquota_webhook::simulation::{Answer, Pending, Review, Step, Write, evaluate};
use serde_json::value::to_raw_value;

use super::attempt::{Attempt, Commit};
use super::model::{Change, Time, Versions};
use super::object::{Object, kubernetes_version};
use super::replica::{Asking, Replica};
use super::world::World;

/// How long a user's request may wait for room, and a controller's.
pub(crate) const DEADLINE: Time = 9_000;
pub(crate) const CONTROLLERS_DEADLINE: Time = 3_000;
/// How long either waits for a cache that is not ready.
const CACHE_WAIT: Time = 1_000;
const POLL: Time = 100;

impl World {
    pub(crate) fn create(
        &mut self,
        replica: usize,
        key: ObjectKey,
        (cpu, batch): (usize, bool),
        commit_delay: Option<Time>,
    ) -> usize {
        let uid = self.attempts.len().to_string().as_str().into();
        self.send(
            replica,
            Object {
                key,
                uid,
                version: Version(0),
                cpu,
                batch,
                workload: None,
                is_terminating: false,
            },
            None,
            commit_delay,
        )
    }

    pub(crate) fn send(
        &mut self,
        replica: usize,
        object: Object,
        old: Option<Object>,
        commit_delay: Option<Time>,
    ) -> usize {
        let id = self.attempts.len();
        self.attempts.push(Attempt {
            replica,
            object,
            old,
            owner: None,
            commit_delay,
            sent: self.now,
            era: self.era,
            watched: Versions::default(),
            was_misled: false,
            charges: Vec::new(),
            outcome: None,
            committed: None,
        });
        self.on(replica, 0, move |world| {
            let body = world.attempts[id].review().to_string();
            let review = Review::parse(body.as_bytes()).unwrap();
            let terms = world.replicas[replica]
                .cache
                .read()
                .field_terms(&review.resource());
            let write = review.write(kubernetes_version(), &terms, Default::default());
            world.decide(id, write.unwrap().unwrap());
        });
        id
    }

    /// Makes a request that has just been sent that of a Deployment.
    pub(crate) fn own(&mut self, id: usize, deployment: &str, revision: &str) {
        self.attempts[id].owner = Some((deployment.into(), revision.into()));
    }

    pub(crate) fn delete(&mut self, key: &ObjectKey) {
        if let Some(object) = self.state.objects.get(key).cloned() {
            self.store(Change::Delete(object));
        }
    }

    pub(crate) fn was_admitted(&self, id: usize) -> bool {
        matches!(self.attempts[id].outcome, Some((Outcome::Admitted, _)))
    }

    fn decide(&mut self, id: usize, write: Write) {
        let Attempt {
            replica, sent, era, ..
        } = self.attempts[id];
        self.attempts[id].charges.clear();
        let step = evaluate(&self.replicas[replica].cache.read(), &write);
        match step {
            Step::Decided(decision) => {
                assert!(
                    matches!(decision.answer, Answer::Allowed(_)),
                    "only a ledger refuses here: {decision:?}"
                );
                self.answer(id, Outcome::Admitted);
            }
            Step::Reserve(pending) => self.reserve(id, write, pending),
            _ if self.now >= sent + CACHE_WAIT || era != self.era => {
                self.answer(id, Outcome::Delayed(Uid::default(), RetryReason::Behind));
            }
            Step::Behind(_) => self.on(replica, POLL, move |world| world.decide(id, write)),
            Step::ReadScaled(..) => panic!("nothing is scaled here"),
            Step::FetchNamespace => self.fetch_namespace(id, write),
        }
    }

    fn fetch_namespace(&mut self, id: usize, write: Write) {
        let replica = self.attempts[id].replica;
        let found = self.state.namespace_json(&write.object.namespace);
        let meta = Meta::of(&to_raw_value(&found).unwrap()).unwrap();
        let version = meta.version().unwrap();
        let latency = self.latency();
        self.on(replica, latency, move |world| {
            let notices = world.replicas[replica].cache.put_fetched_namespace(
                &meta.name,
                meta.labels,
                version,
            );
            world.notify(replica, notices);
            world.decide(id, write);
        });
    }

    fn reserve(&mut self, id: usize, write: Write, pending: Pending) {
        let Attempt { replica, sent, .. } = self.attempts[id];
        let wait = if write.sender.is_controller() {
            CONTROLLERS_DEADLINE
        } else {
            DEADLINE
        };
        let in_tree = &self.replicas[replica].resource_quotas;
        let request = pending.request(&write, Some(in_tree), self.instant_at(sent + wait));
        let request_id = RequestId(self.next_number());
        self.attempts[id].charges = request.charges.clone();
        let asking = Asking {
            attempt: id,
            write,
            pending,
        };
        self.replicas[replica].asking.insert(request_id, asking);
        self.tell(replica, Event::Request(request_id, request));
    }

    /// Takes a manager's outcome back to the decision.
    pub(crate) fn conclude(&mut self, replica: usize, id: RequestId, outcome: Outcome) {
        let Replica { cache, asking, .. } = &mut self.replicas[replica];
        let Asking {
            attempt: id,
            write,
            pending,
        } = asking.remove(&id).unwrap();
        let decision =
            pending.conclude(&cache.read(), &write, outcome.clone(), FailurePolicy::Fail);
        match (decision.map(|decision| decision.answer), outcome) {
            (_, Outcome::Superseded) => self.confirm_superseded(id),
            (_, outcome @ Outcome::FullInTree) => {
                assert!(
                    self.is_full_in_tree(&write.object),
                    "nothing is deleted under one"
                );
                self.answer(id, outcome);
            }
            (None, _) => self.on(replica, 0, move |world| world.decide(id, write)),
            // The checks go by what the API server is told.
            (Some(Answer::Allowed(_)), _) => self.answer(id, Outcome::Admitted),
            (Some(_), outcome) => self.answer(id, outcome),
        }
    }

    fn confirm_superseded(&mut self, id: usize) {
        let attempt = &mut self.attempts[id];
        attempt.charges.clear();
        let stored = self.state.objects.get(&attempt.object.key);
        if stored.map(|it| it.version) != attempt.old.as_ref().map(|it| it.version) {
            return self.answer(id, Outcome::Admitted);
        }
        let replica = attempt.replica;
        self.answer(id, Outcome::Delayed(Uid::default(), RetryReason::Behind));
        self.start_over(replica);
    }

    fn answer(&mut self, id: usize, outcome: Outcome) {
        let is_admitted = outcome == Outcome::Admitted;
        let attempt = &mut self.attempts[id];
        attempt.outcome = Some((outcome, self.now));
        if !is_admitted || attempt.era != self.era {
            return;
        }
        attempt.watched = self.replicas[attempt.replica].watched();
        attempt.was_misled = self.replicas[attempt.replica].is_misled;
        if !attempt.charges.is_empty() {
            self.reserved.insert(id);
        }
        if let Some(delay) = attempt.commit_delay {
            self.after(delay, move |world| world.commit(id));
        }
        self.check_invariant();
        self.check_namespace_is_seen(id);
    }

    fn commit(&mut self, id: usize) {
        let Attempt {
            object, old, era, ..
        } = &self.attempts[id];
        let stored = self.state.objects.get(&object.key);
        let is_conflict = stored.map(|it| it.version) != old.as_ref().map(|it| it.version);
        if is_conflict || *era != self.era || self.is_full_in_tree(&object.key) {
            self.attempts[id].committed = Some(Commit::Failed);
            return;
        }
        self.store(Change::Put(object.clone()));
        self.attempts[id].committed = Some(Commit::Stored(self.version()));
        self.check_limits(id);
        self.check_rival(id);
        self.note_if_spared(id);
    }
}
