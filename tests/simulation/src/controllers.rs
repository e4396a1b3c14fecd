//! Workloads in namespace `a` with their controllers, and a rival in `c` that takes any free room.

use kquota_evaluators::Version;
use kquota_ledger::Outcome;

use super::model::{Change, Time};
use super::object::Object;
use super::script::key;

use super::world::World;

/// How often controllers and the rival look at the cluster.
const STEP: Time = 100;
/// How long a pod takes to become ready, and to stop.
const STARTING: Time = 500;
pub(crate) const STOPPING: Time = 1_500;
/// A client that was refused tries again once room may have appeared, and otherwise after this.
const RETRY: Time = 15_000;
/// How long after its start a replica gets requests, as after a readiness probe.
const PROBE: Time = 3_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Strategy {
    Rolling {
        surge: usize,
        unavailable: usize,
    },
    Recreate,
    /// As a StatefulSet: one pod at a time, and only once the old one has gone.
    Ordered,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Template {
    pub cpu: usize,
    pub becomes_ready: bool,
}

pub(crate) struct Workload {
    pub name: &'static str,
    pub strategy: Strategy,
    pub replicas: usize,
    /// One for each revision.
    pub templates: Vec<Template>,
    /// The pods, and the CPU of each, that nobody may take from it. The checks go by this, and it
    /// is worked out apart from kquota's baseline.
    pub owed: (usize, usize),
    client: Client,
    /// When it last lacked a pod, or had one too many.
    unsettled: Time,
    scaled_down: Option<Time>,
    /// The version at which it was last scaled up.
    pub scaled_up: Version,
}

/// Something that sends creates, and waits for their answers.
#[derive(Default)]
struct Client {
    sent: Vec<usize>,
    sent_at: Time,
}

#[derive(Default)]
pub(crate) struct Controllers {
    pub workloads: Vec<Workload>,
    rival: Option<Client>,
    /// When a pod last went, or a workload last changed.
    pub changed: Time,
    /// When each replica that was started later gets requests.
    pub ready_at: Vec<(usize, Time)>,
    pub has_slow_commits: bool,
    /// The first time that the rival got room which a workload was owed.
    pub loss: Option<String>,
    /// The CPU of pods that may be in the surge, and that stay because their workload was scaled up.
    pub spared: usize,
}

impl Workload {
    pub(crate) fn template(&self) -> Template {
        *self.templates.last().unwrap()
    }

    fn revision(&self) -> usize {
        self.templates.len() - 1
    }
}

impl World {
    /// Stores a workload with all its pods, as if they had been admitted long ago.
    pub(crate) fn add_workload(
        &mut self,
        name: &'static str,
        strategy: Strategy,
        replicas: usize,
        cpu: usize,
    ) {
        self.store(Change::Scale(name, replicas));
        for index in 0..replicas {
            let pod = new_pod(&format!("a/{name}-{index}"), cpu, Some((name, 0)));
            self.store(Change::Put(pod));
        }
        self.controllers.workloads.push(Workload {
            name,
            strategy,
            replicas,
            templates: vec![Template {
                cpu,
                becomes_ready: true,
            }],
            owed: (replicas, cpu),
            client: Client::default(),
            unsettled: 0,
            scaled_down: None,
            scaled_up: Version(0),
        });
    }

    /// From now on the controllers act, and so does a rival.
    pub(crate) fn start_controllers(&mut self) {
        self.controllers.rival = Some(Client::default());
        self.after(STEP, Self::step_controllers);
    }

    pub(crate) fn scale(&mut self, index: usize, replicas: usize) {
        let workload = &mut self.controllers.workloads[index];
        let earlier = std::mem::replace(&mut workload.replicas, replicas);
        workload.owed.0 = workload.owed.0.min(replicas);
        let name = workload.name;
        self.store(Change::Scale(name, replicas));
        self.controllers.changed = self.now;
        if replicas < earlier {
            self.controllers.workloads[index].scaled_down = Some(self.now);
        } else if replicas > earlier {
            self.controllers.workloads[index].scaled_up = self.version();
            self.note_spared_pods(name, earlier, replicas);
        }
    }

    pub(crate) fn roll_out(&mut self, index: usize, template: Template) {
        let workload = &mut self.controllers.workloads[index];
        workload.templates.push(template);
        workload.owed.1 = workload.owed.1.min(template.cpu);
        self.controllers.changed = self.now;
    }

    /// Deletes a pod, which then takes so long to stop.
    pub(crate) fn evict(&mut self, pod: &Object, stopping: Time) {
        let key = pod.key.clone();
        self.store(Change::Put(Object {
            is_terminating: true,
            ..pod.clone()
        }));
        self.controllers.changed = self.now;
        self.after(stopping, move |world| {
            world.delete(&key);
            world.controllers.changed = world.now;
        });
    }

    /// A workload's stored pods, whether or not they are stopping.
    pub(crate) fn pods_of(&self, name: &str) -> impl Iterator<Item = &Object> {
        let all = self.state.objects.values();
        all.filter(move |pod| pod.workload.is_some_and(|(own, _)| own == name))
    }

    pub(crate) fn live_pods_of(&self, name: &str) -> Vec<Object> {
        self.pods_of(name)
            .filter(|pod| !pod.is_terminating)
            .cloned()
            .collect()
    }

    /// Whether a workload has just the pods that it asks for, of its latest revision.
    pub(crate) fn is_whole(&self, workload: &Workload) -> bool {
        let is_current = |pod: &Object| {
            !pod.is_terminating && pod.workload == Some((workload.name, workload.revision()))
        };
        self.pods_of(workload.name).all(is_current)
            && self.pods_of(workload.name).count() == workload.replicas
    }

    /// Sends the create of a pod, as its Deployment's controller would.
    pub(crate) fn send_pod(
        &mut self,
        replica: usize,
        (name, revision): (&'static str, usize),
        cpu: usize,
        commit_delay: Option<Time>,
    ) -> usize {
        let id = self.send_forged_pod(replica, (name, revision), cpu, commit_delay);
        self.own(id, name, &revision.to_string());
        id
    }

    /// Sends the same pod, as a tenant.
    pub(crate) fn send_forged_pod(
        &mut self,
        replica: usize,
        workload: (&'static str, usize),
        cpu: usize,
        commit_delay: Option<Time>,
    ) -> usize {
        let pod = new_pod(
            &format!("a/sent-{}", self.attempts.len()),
            cpu,
            Some(workload),
        );
        self.send(replica, pod, None, commit_delay)
    }

    /// A replica that the Service sends requests to.
    pub(crate) fn ready_replica(&mut self) -> usize {
        let is_starting = |index: &usize| {
            self.controllers
                .ready_at
                .iter()
                .any(|(it, at)| it == index && self.now < *at)
        };
        let alive = (0..self.replicas.len()).filter(|index| self.replicas[*index].alive);
        let ready: Vec<_> = alive.filter(|index| !is_starting(index)).collect();
        self.rng.choice(ready).unwrap()
    }

    /// Kills a replica and starts another, unless one is still starting. A disruption budget keeps
    /// the others running for so long.
    pub(crate) fn replace_replica(&mut self) {
        if self
            .controllers
            .ready_at
            .iter()
            .any(|(_, at)| self.now < *at)
        {
            return;
        }
        let replica = self.ready_replica();
        self.replicas[replica].alive = false;
        self.controllers
            .ready_at
            .push((self.replicas.len(), self.now + PROBE));
        self.start_replica();
    }

    fn step_controllers(&mut self) {
        for index in 0..self.controllers.workloads.len() {
            self.step_workload(index);
        }
        self.step_rival();
        // Little happens long after the last change, so time is not spent on looking.
        let pause = if self.now > self.controllers.changed + 5_000 {
            10 * STEP
        } else {
            STEP
        };
        self.after(pause, Self::step_controllers);
    }

    fn step_workload(&mut self, index: usize) {
        let workload = &self.controllers.workloads[index];
        if self.is_waiting(&workload.client) {
            return;
        }
        if self.is_whole(workload) {
            // Every replica has seen that by now, however its watches lag.
            let is_seen = self.now >= workload.unsettled + 5_000;
            // A scale-down gives room back even if it is undone at once, until the pods have stayed
            // for five seconds.
            let has_room_back = workload
                .scaled_down
                .is_none_or(|at| self.now >= at + 10_000);
            if is_seen && has_room_back {
                let workload = &mut self.controllers.workloads[index];
                workload.owed = (workload.replicas, workload.template().cpu);
            }
            return;
        }
        let (to_delete, to_create) = self.plan(workload);
        let may_send = self.may_send(&workload.client);
        let (revision, cpu) = (
            (workload.name, workload.revision()),
            workload.template().cpu,
        );
        self.controllers.workloads[index].unsettled = self.now;
        for pod in to_delete {
            self.evict(&pod, STOPPING);
        }
        if to_create == 0 || !may_send {
            return;
        }
        let mut sent = Vec::new();
        for _ in 0..to_create.min(3) {
            let (replica, delay) = (self.ready_replica(), self.controllers_commit_delay());
            sent.push(self.send_pod(replica, revision, cpu, delay));
        }
        self.controllers.workloads[index].client = Client {
            sent,
            sent_at: self.now,
        };
    }

    /// The pods that a workload's controller deletes now, and how many it creates.
    fn plan(&self, workload: &Workload) -> (Vec<Object>, usize) {
        let live = self.live_pods_of(workload.name);
        let stopping = self.pods_of(workload.name).count() - live.len();
        let is_ready = |pod: &Object| {
            let sent = pod
                .uid
                .to_string()
                .strip_prefix("a/sent-")
                .map(|id| self.attempts[id.parse::<usize>().unwrap()].sent);
            let (_, revision) = pod.workload.unwrap();
            workload.templates[revision].becomes_ready
                && sent.is_none_or(|sent| self.now >= sent + STARTING)
        };
        let ready = live.iter().filter(|pod| is_ready(pod)).count();
        let count = live.len();
        let (mut new, mut old): (Vec<_>, Vec<_>) = live
            .into_iter()
            .partition(|pod| pod.workload == Some((workload.name, workload.revision())));
        let wanted = workload.replicas;
        let mut to_delete = new.split_off(wanted.min(new.len()));
        let lacking = wanted - new.len();
        let (most_ready_to_go, to_create) = match workload.strategy {
            Strategy::Rolling { surge, unavailable } => (
                (ready + unavailable).saturating_sub(wanted),
                lacking.min((wanted + surge).saturating_sub(count)),
            ),
            Strategy::Recreate if old.is_empty() && stopping == 0 => (0, lacking),
            Strategy::Recreate => (old.len(), 0),
            Strategy::Ordered => (
                usize::from(stopping == 0 && ready >= wanted),
                wanted.saturating_sub(count + stopping).min(1),
            ),
        };
        to_delete.extend(old.extract_if(.., |pod| !is_ready(pod)));
        to_delete.extend(old.into_iter().take(most_ready_to_go));
        (to_delete, to_create)
    }

    pub(crate) fn has_rival(&self) -> bool {
        self.controllers.rival.is_some()
    }

    fn step_rival(&mut self) {
        let Some(rival) = &self.controllers.rival else {
            return;
        };
        if self.is_waiting(rival) || !self.may_send(rival) {
            return;
        }
        let (replica, delay) = (self.ready_replica(), self.controllers_commit_delay());
        let id = self.create(
            replica,
            key(&format!("c/rival-{}", self.attempts.len())),
            (1, false),
            delay,
        );
        self.controllers.rival = Some(Client {
            sent: vec![id],
            sent_at: self.now,
        });
    }

    fn controllers_commit_delay(&mut self) -> Option<Time> {
        if !self.controllers.has_slow_commits {
            return Some(self.rng.u64(1..10));
        }
        self.commit_delay()
    }

    /// Whether some of a client's requests may yet be stored.
    fn is_waiting(&self, client: &Client) -> bool {
        client
            .sent
            .iter()
            .map(|id| &self.attempts[*id])
            .any(|attempt| match attempt.outcome {
                None => self.replicas[attempt.replica].alive,
                Some((Outcome::Admitted, _)) => {
                    attempt.commit_delay.is_some() && attempt.committed.is_none()
                }
                Some(_) => false,
            })
    }

    /// A client goes on after a success. After a refusal, it is woken by each change, and tries until
    /// replicas have had a moment to see that.
    fn may_send(&self, client: &Client) -> bool {
        client
            .sent
            .iter()
            .all(|id| self.attempts[*id].committed.is_some())
            || client.sent_at < self.controllers.changed + STEP
            || self.now >= client.sent_at + RETRY
    }
}

fn new_pod(path: &str, cpu: usize, workload: Option<(&'static str, usize)>) -> Object {
    Object {
        key: key(path),
        uid: path.into(),
        version: Version(0),
        cpu,
        batch: false,
        workload,
        is_terminating: false,
    }
}
