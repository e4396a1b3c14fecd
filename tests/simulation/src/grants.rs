//! The QuotaGrants of the first quota, the clocks that replicas judge them by, and the limits that its
//! record puts in force.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kquota_api::GrantObject;
use kquota_evaluators::{
    GrantPhase, Quantity, RecordedGrant, ResourceList, ResourceName, Version, keeps_floors,
};
use serde_json::value::to_raw_value;
use serde_json::{Map, Value, json};

use super::model::{Change, ModelQuota, Record, Spec, Time};
use super::shares::Team;
use super::terms::METER;
use super::world::World;

/// The CPU that a grant adds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Raise {
    pub hard: u64,
    pub team: Option<Team>,
    pub floor: u64,
    pub cap: u64,
}

impl Raise {
    /// So much more of `hard`, and of one member's cap.
    pub(crate) fn of(cpu: u64, team: Team) -> Self {
        Self {
            hard: cpu,
            team: Some(team),
            floor: 0,
            cap: cpu,
        }
    }
}

pub(crate) struct ModelGrant {
    pub object: GrantObject,
    pub created: Time,
    pub begins: Time,
    pub ends: Time,
    pub deleted: Option<Time>,
}

#[derive(Default)]
pub(crate) struct Grants {
    pub all: Vec<ModelGrant>,
    /// How far each replica's clock is ahead, in milliseconds. Later replicas repeat these.
    pub skews: Vec<i64>,
    /// How far the leader's watch on QuotaGrants is behind.
    pub lag: Time,
}

fn cpu(amount: u64) -> Value {
    match amount {
        0 => json!({}),
        amount => json!({"cpu": amount.to_string()}),
    }
}

fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_millisecond(time as i64).unwrap()
}

impl World {
    /// Stores a QuotaGrant that begins and ends so many seconds from now, and returns its place.
    pub(crate) fn grant(&mut self, raise: Raise, begins_in: u64, ends_in: u64) -> usize {
        let index = self.grants.all.len();
        let [begins, ends] = [begins_in, ends_in].map(|it| (self.now / 1_000 + it) * 1_000);

        let member = |team: Team| json!({"name": team.member(), "floor": cpu(raise.floor), "hard": cpu(raise.cap)});
        let name = format!("grant-{index}");
        let object = json!({
            "metadata": {"name": name, "uid": name, "generation": 1, "creationTimestamp": timestamp(self.now).to_string()},
            "spec": {
                "quota": self.state.quotas[0].uid,
                "hard": cpu(raise.hard),
                "member": raise.team.map(member),
                "notBefore": timestamp(begins).to_string(),
                "notAfter": timestamp(ends).to_string(),
            },
        });
        self.grants.all.push(ModelGrant {
            object: GrantObject::read(&to_raw_value(&object).unwrap()).unwrap(),
            created: self.now,
            begins,
            ends,
            deleted: None,
        });
        index
    }

    pub(crate) fn delete_grant(&mut self, index: usize) {
        self.grants.all[index].deleted.get_or_insert(self.now);
    }

    /// The phase that the stored record gives a grant.
    pub(crate) fn phase_of(&self, index: usize) -> Option<GrantPhase> {
        let entries = self.state.quotas[0].grants();
        let uid = &self.grants.all[index].object.uid;
        let entry = entries.iter().find(|entry| entry.uid == *uid);
        entry.map(|entry| entry.phase)
    }

    pub(crate) fn record_grants_on(&mut self, replica: usize, is_leading: bool) {
        let Grants { all, skews, lag } = &self.grants;
        if all.is_empty() {
            return;
        }
        let is_seen = |time: Time| time + lag <= self.now;
        let seen = all
            .iter()
            .filter(|it| is_seen(it.created) && !it.deleted.is_some_and(is_seen));
        let seen: Vec<_> = seen.map(|it| it.object.clone()).collect();
        let skew = skews.iter().cycle().nth(replica).copied().unwrap_or(0);
        let now = self.wall_clock() + SignedDuration::from_millis(skew);

        let cache = &self.replicas[replica].cache;
        let Some(record) = cache.record_to_write(is_leading.then_some(&seen), now) else {
            return;
        };
        let latency = self.latency();
        self.after(latency, move |world| {
            if world.state.quotas[0].passes(&record.preconditions) {
                world.store(Change::Grants(
                    0,
                    Record {
                        entries: record.entries,
                        revision: record.revision,
                        floors_revision: record.floors_revision,
                    },
                ));
                // The leader wakes the workloads that have waited.
                world.controllers.changed = world.now;
            }
        });
    }

    /// Gives a quota any record at all, as a leader might whose view of the grants is far off.
    pub(crate) fn record_at_random(&mut self, quota: usize) {
        let phases = ["Pending", "Active", "Active", "Draining", "Ended"];
        let name = self.state.quotas[quota].granted_resource();
        let raise =
            |amount: u64| Map::from_iter((amount > 0).then(|| (name.to_string(), json!(amount))));
        let mut entries = Vec::new();
        for index in 0..self.rng.usize(0..3) {
            let hard = self.rng.u64(0..6);
            let team = self.rng.choice(Team::ALL).unwrap();
            // The floors must still fit, and only a named member can have one in the model.
            let has_floor = team != Team::None && self.rng.bool();
            let floor = if has_floor { self.rng.u64(0..=hard) } else { 0 };
            let time = timestamp(0).to_string();
            entries.push(json!({
                "name": index.to_string(), "uid": index.to_string(), "generation": 1,
                "hard": raise(hard),
                "member": {"name": team.member(), "floor": raise(floor), "hard": raise(self.rng.u64(floor..6))},
                "phase": self.rng.choice(phases), "notAfter": time, "since": time,
            }));
        }
        let entries: Vec<_> = serde_json::from_value(json!(entries)).unwrap();
        let stored = &self.state.quotas[quota];
        let revision = Version(self.version().0 + 1);
        let floors_revision = if keeps_floors(stored.grants(), &entries) {
            stored.record.as_ref().and_then(|it| it.floors_revision)
        } else {
            Some(revision)
        };
        self.store(Change::Grants(
            quota,
            Record {
                entries,
                revision,
                floors_revision,
            },
        ));
    }
}

/// The limits, worked out apart from the code that kquota adds them up with.
impl ModelQuota {
    pub(crate) fn grants(&self) -> &[RecordedGrant] {
        self.record.as_ref().map_or(&[], |record| &record.entries)
    }

    /// The resource that its floors and its grants are on.
    fn granted_resource(&self) -> ResourceName {
        self.spec.metered.map_or("cpu", |_| METER).into()
    }

    fn grants_in(&self, phase: GrantPhase) -> impl Iterator<Item = &RecordedGrant> {
        self.grants()
            .iter()
            .filter(move |entry| entry.phase == phase)
    }

    /// The `hard` of the grants in one phase.
    pub(crate) fn granted(&self, name: &ResourceName, phase: GrantPhase) -> Quantity {
        let all: ResourceList = self.grants_in(phase).map(|it| &it.grant.hard).sum();
        all.amount(name)
    }

    /// Its spec, with what the active grants add to CPU and to the shares.
    pub(crate) fn in_force(&self) -> Spec {
        let whole = |amounts: &ResourceList, name| amounts.amount(name).holds(1_u64.into());
        let (cpu, granted) = ("cpu".into(), self.granted_resource());
        let mut spec = self.spec;
        for RecordedGrant { grant, .. } in self.grants_in(GrantPhase::Active) {
            spec.cpu += whole(&grant.hard, &cpu);
            let is_for = |team: &Team| grant.member_name() == Some(&team.member());
            if let (Some(shares), Some(team)) =
                (&mut spec.shares, Team::ALL.into_iter().find(is_for))
            {
                if let Some(floor) = shares.floors.get_mut(team as usize) {
                    *floor += whole(grant.floor(), &granted);
                }
                if let Some(cap) = &mut shares.caps[team as usize] {
                    *cap += whole(grant.cap(), &granted);
                }
            }
        }
        spec
    }
}
