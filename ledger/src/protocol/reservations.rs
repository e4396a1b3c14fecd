//! The room that requests have taken, for objects that have not been seen stored.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_api::{Sender, WorkloadRef};
use kquota_evaluators::{ObjectKey, ResourceList, Rule, Uid, Version};
use smol_str::SmolStr;

use super::cache::Cache;
use super::context::Queued;
use super::message::{InTreeCharge, Request, RequestId};
use super::timing::{REVIEW, STORABLE};

#[derive(Default)]
pub(crate) struct Reservations {
    objects: BTreeMap<ObjectKey, Object>,
    /// The sum of all reservations.
    total: ResourceList,
    /// How many requests the reservations cover, in all and in each namespace.
    len: usize,
    len_by_namespace: BTreeMap<SmolStr, usize>,
}

#[derive(Default)]
struct Object {
    /// By the version that the requests replace; `None` for creates.
    reservations: BTreeMap<Option<Version>, Reservation>,
    read: Read,
}

/// The consistent read that decides whether an object was stored, once its time has run out.
#[derive(Clone, Copy, Default)]
enum Read {
    #[default]
    None,
    Sent(Instant),
    Failed(Instant),
}

/// The room for the creates of one name, or for the updates of one version. At most one of those
/// requests can be stored at a time, so they are charged once, at the largest, until the last ends.
pub(crate) struct Reservation {
    pub amount: ResourceList,
    /// The version that the requests replace; `None` for creates.
    pub replaces: Option<Version>,
    pub requests: Vec<ReservedRequest>,
    // The throttle reads the fields from here on. The protocol does not.
    pub workload: WorkloadRef,
    pub sender: Sender,
    /// Whether the cache showed an object of this name when a create took its room.
    pub is_name_taken: bool,
}

pub(crate) struct ReservedRequest {
    id: RequestId,
    pub uid: Uid,
    /// `None` while the request waits for its other quotas.
    pub admitted: Option<Instant>,
    /// Whether the reservation was taken under the floors and the members that the quota has now.
    is_tested: bool,
    pub in_tree: Vec<InTreeCharge>,
}

impl Reservation {
    /// When the oldest of the requests was admitted.
    pub(crate) fn since(&self) -> Option<Instant> {
        self.requests.iter().filter_map(|it| it.admitted).min()
    }

    pub(crate) fn is_as_old_as(&self, age: Duration, now: Instant) -> bool {
        self.since().is_some_and(|since| now >= since + age)
    }
}

impl Reservations {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn len_in(&self, namespace: &str) -> usize {
        self.len_by_namespace.get(namespace).copied().unwrap_or(0)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub(crate) fn total(&self) -> &ResourceList {
        &self.total
    }

    pub(super) fn objects(&self) -> Vec<ObjectKey> {
        self.objects.keys().cloned().collect()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&ObjectKey, &Reservation)> + Clone {
        let objects = self.objects.iter();
        objects.flat_map(|(key, object)| object.reservations.values().map(move |it| (key, it)))
    }

    /// The reservation that a request would join, if there is one.
    pub(crate) fn get(&self, request: &Request) -> Option<&Reservation> {
        let object = self.objects.get(&request.object)?;
        object.reservations.get(&request.replaces)
    }

    pub(super) fn are_tested(&self) -> bool {
        let mut requests = self.iter().flat_map(|(_, it)| &it.requests);
        requests.all(|request| request.is_tested)
    }

    pub(super) fn mark_untested(&mut self) {
        let objects = self.objects.values_mut();
        let reservations = objects.flat_map(|object| object.reservations.values_mut());
        for request in reservations.flat_map(|it| &mut it.requests) {
            request.is_tested = false;
        }
    }

    /// Reserves a request's room. The caller has that room in its hold.
    pub(super) fn add(
        &mut self,
        Queued {
            id,
            request,
            charge,
            ..
        }: Queued,
        cache: &impl Cache,
    ) {
        let object = self.objects.entry(request.object.clone()).or_default();
        let entry = object.reservations.entry(request.replaces);
        let reservation = entry.or_insert_with(|| Reservation {
            amount: ResourceList::default(),
            replaces: request.replaces,
            requests: Vec::new(),
            workload: request.workload.clone(),
            sender: request.sender.clone(),
            is_name_taken: false,
        });
        self.total.add(&charge.amount.beyond(&reservation.amount));
        reservation.amount.raise_to(&charge.amount);
        reservation.is_name_taken |=
            request.replaces.is_none() && cache.stored(&request.object).is_some();
        reservation.requests.push(ReservedRequest {
            id,
            uid: request.uid.clone(),
            admitted: None,
            is_tested: true,
            in_tree: request.in_tree.clone(),
        });
        self.len += 1;
        let namespace = request.object.namespace.clone();
        *self.len_by_namespace.entry(namespace).or_default() += 1;
    }

    /// Notes when a request was `admitted`, or drops it if it was not.
    pub(super) fn conclude(&mut self, id: RequestId, request: &Request, admitted: Option<Instant>) {
        self.end(&request.object, |_, reserved| {
            if reserved.id == id {
                reserved.admitted = admitted;
            }
            reserved.id == id && admitted.is_none()
        });
    }

    /// Ends the requests that this sight of an object decides. Returns whether there were any.
    pub(super) fn settle(&mut self, object: &ObjectKey, uid: &Uid, version: Version) -> bool {
        self.end(object, |replaces, request| match replaces {
            // Never over: the watch may be showing an earlier object of the same name.
            None => request.uid == *uid || !Rule::SettleCreatesByUid.applies(),
            // Never over: only once the object has a later version is an update of `base` stored,
            // or sure to fail.
            Some(base) => version > base || !Rule::SettleUpdatesByVersion.applies(),
        })
    }

    /// The objects to read now, because the time in which a request could store them has run out.
    pub(super) fn start_reads(&mut self, now: Instant) -> Vec<ObjectKey> {
        let mut due = Vec::new();
        for (key, object) in &mut self.objects {
            let may_read = match object.read {
                Read::None => true,
                Read::Sent(_) => false,
                Read::Failed(at) => now >= at + REVIEW,
            };
            let mut reservations = object.reservations.values();
            if may_read && reservations.any(|it| it.is_as_old_as(STORABLE, now)) {
                object.read = Read::Sent(now);
                due.push(key.clone());
            }
        }
        due
    }

    /// Drops the requests that had run out when the read was sent, and that it did not settle.
    pub(super) fn finish_read(&mut self, key: &ObjectKey, succeeded: bool, now: Instant) {
        let Some(object) = self.objects.get_mut(key) else {
            return;
        };
        let next = if succeeded {
            Read::None
        } else {
            Read::Failed(now)
        };
        let read = std::mem::replace(&mut object.read, next);
        self.end(key, |_, request| match (read, request.admitted) {
            // Never over: a read that was sent sooner can have missed an object that was stored.
            (Read::Sent(sent), Some(admitted)) => succeeded && sent >= admitted + STORABLE,
            _ => false,
        });
    }

    /// Removes the requests for which `ends` is true, and returns whether there were any.
    fn end(
        &mut self,
        key: &ObjectKey,
        mut ends: impl FnMut(Option<Version>, &mut ReservedRequest) -> bool,
    ) -> bool {
        let Some(object) = self.objects.get_mut(key) else {
            return false;
        };
        let mut ended = 0;
        object.reservations.retain(|replaces, reservation| {
            let requests = &mut reservation.requests;
            ended += requests.extract_if(.., |it| ends(*replaces, it)).count();
            if requests.is_empty() {
                self.total.subtract(&reservation.amount);
            }
            !requests.is_empty()
        });
        // The entry stays while a read is out, so that the reply is not taken for a later read's.
        if object.reservations.is_empty() && !matches!(object.read, Read::Sent(_)) {
            self.objects.remove(key);
        }
        self.len -= ended;
        if let Some(len) = self.len_by_namespace.get_mut(&key.namespace) {
            *len -= ended;
            if *len == 0 {
                self.len_by_namespace.remove(&key.namespace);
            }
        }
        ended > 0
    }
}
