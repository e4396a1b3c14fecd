//! Which requests are replacement pods, and so may use kept room and the surge.
//!
//! That depends on the pods that their workloads have in flight. So each replica records under
//! `workloads` which workloads its hold is for. No ceiling rests on this record: without it a workload
//! could grow into the surge, but not past it.

use kquota_api::{PodsInFlight, Sender, WorkloadRef};
use kquota_evaluators::{
    GroupResource, NewPod, ObjectKey, Owner, Pods, Quota, Replacement, ResourceList, Rule, Version,
};

use super::cache::{Cache, CachedQuota};
use super::context::QuotaContext;
use super::message::{Charge, Request};
use super::reservations::Reservation;
use super::state::LedgerState;

/// The most workloads that one replica records, which bounds the size of a ledger. Kubernetes'
/// controllers work on 12 at a time by default.
const MOST_RECORDED: usize = 64;

/// The workload that a write makes a pod for, if that pod could be a replacement in this `quota`.
pub fn workload_of_new_pod(
    quota: &Quota,
    object: &ObjectKey,
    replaces: Option<Version>,
    workload: &WorkloadRef,
    sender: &Sender,
) -> Option<Owner> {
    let is_new_pod = object.resource == GroupResource::PODS && replaces.is_none();
    // Anyone can give a pod an owner reference, so only a controller's can lead above `hard`. Where
    // nothing does, it wins no more than the workload's own room, and a controller that runs as an
    // unknown user must not be locked out of that.
    let is_believed = sender.is_controller()
        || quota.surge_and_draining().is_empty()
        || !Rule::OnlyControllersReplace.applies();
    (is_new_pod && is_believed && workload.is_controller())
        .then(|| Owner::new(&workload.kind, &workload.name))
}

impl Request {
    fn workload_of_new_pod(&self, quota: &Quota) -> Option<Owner> {
        workload_of_new_pod(
            quota,
            &self.object,
            self.replaces,
            &self.workload,
            &self.sender,
        )
    }
}

/// The pods that workloads have in flight, on some replicas together.
#[derive(Clone, Default)]
pub(crate) struct WorkloadsInFlight(PodsInFlight);

impl WorkloadsInFlight {
    /// The pods of some of this replica's reservations.
    pub(super) fn of<'r>(
        context: &QuotaContext<impl Cache>,
        reservations: impl Iterator<Item = (&'r ObjectKey, &'r Reservation)>,
    ) -> Self {
        let mut in_flight = Self::default();
        let Some(cached) = &context.quota else {
            return in_flight;
        };
        for (object, it) in reservations {
            let owner =
                workload_of_new_pod(cached.quota, object, it.replaces, &it.workload, &it.sender);
            in_flight.add_pod(context, object, owner, &Pods::alike(&it.amount, 1));
        }
        in_flight
    }

    /// The pods in flight on all replicas.
    pub(crate) fn everywhere(context: &QuotaContext<impl Cache>, state: &LedgerState) -> Self {
        let others = state.cached.others(context.replica);
        Self::of(context, state.reservations.iter()).and_on(state, others.map(|(name, ..)| name))
    }

    /// These pods, and those that some other replicas have recorded.
    pub(super) fn and_on<'r>(
        mut self,
        state: &LedgerState,
        replicas: impl Iterator<Item = &'r String>,
    ) -> Self {
        let recorded = replicas.filter_map(|name| state.cached.ledger()?.workloads.get(name));
        for (workload, pods) in recorded.flatten() {
            self.0.entry(workload.clone()).or_default().add(pods);
        }
        self
    }

    /// Counts a request that has been given room.
    pub(crate) fn add(
        &mut self,
        context: &QuotaContext<impl Cache>,
        request: &Request,
        pods: &Pods,
    ) {
        let owner = context
            .quota
            .and_then(|it| request.workload_of_new_pod(it.quota));
        self.add_pod(context, &request.object, owner, pods);
    }

    fn add_pod(
        &mut self,
        context: &QuotaContext<impl Cache>,
        object: &ObjectKey,
        owner: Option<Owner>,
        pods: &Pods,
    ) {
        let Some(owner) = owner else { return };
        // A workload without a baseline, such as a Job, has no replacements.
        if context
            .cache
            .baseline(context.uid, &object.namespace, &owner)
            .is_some()
        {
            self.0.entry(key(object, &owner)).or_default().add(pods);
        }
    }

    /// What a request may use as a replacement, beside these pods. `shared` is the room that is
    /// reserved already for a create of the same name, of which only one can be stored.
    pub(crate) fn replacement(
        &self,
        cache: &impl Cache,
        quota: &CachedQuota,
        (request, charge): (&Request, &Charge),
        shared: &ResourceList,
    ) -> Replacement {
        let Some(owner) = request.workload_of_new_pod(quota.quota) else {
            return Replacement::default();
        };
        let Some(baseline) = cache.baseline(&charge.quota, &request.object.namespace, &owner)
        else {
            return Replacement::default();
        };
        let recorded = self.0.get(&key(&request.object, &owner));
        let mut in_flight = recorded.cloned().unwrap_or_default();
        if !shared.is_empty() {
            in_flight.subtract(&Pods::alike(shared, 1));
        }
        let pod = NewPod {
            revision: request.workload.revision(),
            charge: &charge.amount,
            in_flight: &in_flight,
        };
        let member = cache.member_of(&charge.quota, &request.object.namespace);
        quota
            .occupancy
            .replacement(quota.quota, member, baseline, pod)
    }

    /// What to store in the ledger.
    pub(super) fn to_record(&self) -> Option<PodsInFlight> {
        let first = self.0.iter().take(MOST_RECORDED);
        let record: PodsInFlight = first
            .map(|(key, pods)| (key.clone(), pods.clone()))
            .collect();
        (!record.is_empty()).then_some(record)
    }
}

/// What a request may use as a replacement, by stored objects alone.
pub(super) fn by_cache(
    cache: &impl Cache,
    quota: &CachedQuota,
    request: &Request,
    charge: &Charge,
) -> Replacement {
    WorkloadsInFlight::default().replacement(cache, quota, (request, charge), ResourceList::none())
}

fn key(object: &ObjectKey, owner: &Owner) -> String {
    format!("{}/{owner}", object.namespace)
}
