//! Room handed to requests whose objects have not been seen stored.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kquota_evaluators::{ObjectKey, ResourceList, Uid, Version};
use smol_str::SmolStr;

use super::{Context, Queued};
use crate::member_amounts::MemberAmounts;
use crate::rules::{EXPECTED, OVERDUE, REVIEW, Rule, STORABLE};
use crate::{Hold, Holder, InTreeCharge, Request, Sender, Ticket, View, Workload};

/// The most unsettled reservations in one account, and in one slot, so that one repeated create
/// cannot take them all.
const MAX_RESERVATIONS: usize = 4096;
const MAX_REPEATS: usize = 128;

#[derive(Default)]
pub(super) struct Reservations {
    objects: BTreeMap<ObjectKey, Object>,
    /// The sum of all slots.
    total: ResourceList,
    len: usize,
    len_by_namespace: BTreeMap<SmolStr, usize>,
}

#[derive(Default)]
struct Object {
    /// By the version that the requests replace; `None` for creates.
    slots: BTreeMap<Option<Version>, Slot>,
    probe: Probe,
}

#[derive(Clone, Copy, Default)]
enum Probe {
    #[default]
    None,
    Sent(Instant),
    Failed(Instant),
}

/// Requests of which at most one can be stored at a time: creates of one name, or updates of one
/// version. They are charged once, at the largest, until the last of them ends.
pub(super) struct Slot {
    pub amount: ResourceList,
    /// Whether the ledger lists it by name, so that other replicas can share it.
    pub published: bool,
    workload: Workload,
    pub sender: Sender,
    entries: Vec<Entry>,
}

struct Entry {
    ticket: Ticket,
    uid: Uid,
    /// `None` while the request waits for its other quotas.
    admitted: Option<Instant>,
    /// Whether its room was gained under the floors and the members that the quota has now.
    is_tested: bool,
    in_tree: Vec<InTreeCharge>,
}

impl Slot {
    /// When its oldest request was admitted.
    pub(super) fn since(&self) -> Option<Instant> {
        self.entries.iter().filter_map(|entry| entry.admitted).min()
    }

    pub(super) fn is_as_old_as(&self, age: Duration, now: Instant) -> bool {
        self.since().is_some_and(|since| now >= since + age)
    }
}

/// Whether the cache shows that `object` has moved on from version `base`.
pub(crate) fn superseded(view: &impl View, object: &ObjectKey, base: Version) -> bool {
    match view.stored(object) {
        Some((_, version)) => version > base,
        // A cache that has got as far as `base` would have the object, so it was deleted since.
        None => view
            .progress(&object.kind)
            .is_some_and(|reached| reached >= base),
    }
}

impl Reservations {
    /// In a `shared` quota a namespace may have only as many reservations as are left for the
    /// others.
    pub(super) fn is_full(&self, request: &Request, shared: bool) -> bool {
        let left = MAX_RESERVATIONS.saturating_sub(self.len);
        let has_its_share = shared && self.len_in(&request.object.namespace) >= left;
        let repeats = self.slot(request).map_or(0, |slot| slot.entries.len());
        left == 0 || has_its_share || repeats >= MAX_REPEATS
    }

    pub(super) fn len_in(&self, namespace: &str) -> usize {
        self.len_by_namespace.get(namespace).copied().unwrap_or(0)
    }

    pub(super) fn total(&self) -> &ResourceList {
        &self.total
    }

    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub(super) fn objects(&self) -> Vec<ObjectKey> {
        self.objects.keys().cloned().collect()
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = (&ObjectKey, &Slot)> {
        self.objects
            .iter()
            .flat_map(|(key, object)| object.slots.values().map(move |slot| (key, slot)))
    }

    pub(super) fn slot(&self, request: &Request) -> Option<&Slot> {
        self.objects
            .get(&request.object)?
            .slots
            .get(&request.replaces)
    }

    pub(super) fn all(&self) -> Slots<'_> {
        Slots(self.slots().collect())
    }

    /// Those which were admitted at least `age` ago.
    pub(super) fn since(&self, age: Duration, now: Instant) -> Slots<'_> {
        let old = self.slots().filter(|(_, slot)| slot.is_as_old_as(age, now));
        Slots(old.collect())
    }

    /// The same, without those whose objects the cache shows and is about to tell of.
    pub(super) fn unseen(&self, age: Duration, context: &Context<impl View>) -> Slots<'_> {
        let mut unseen = Vec::new();
        for (key, object) in &self.objects {
            for (replaces, slot) in &object.slots {
                let is_shown = |(uid, version): (&Uid, Version)| match replaces {
                    None => slot.entries.iter().all(|entry| entry.uid == *uid),
                    Some(base) => version > *base,
                };
                if slot.is_as_old_as(age, context.now)
                    && !context.view.stored(key).is_some_and(is_shown)
                {
                    unseen.push((key, slot));
                }
            }
        }
        Slots(unseen)
    }

    /// Foresee: what the requests that are still expected to be stored take of ResourceQuotas.
    pub(super) fn in_tree(&self, now: Instant) -> impl Iterator<Item = &InTreeCharge> {
        let entries = self.slots().flat_map(|(_, slot)| &slot.entries);
        let expected = entries.filter(move |it| it.admitted.is_none_or(|at| now < at + EXPECTED));
        expected.flat_map(|entry| &entry.in_tree)
    }

    pub(super) fn are_tested(&self) -> bool {
        let mut entries = self.slots().flat_map(|(_, slot)| &slot.entries);
        entries.all(|entry| entry.is_tested)
    }

    pub(super) fn mark_untested(&mut self) {
        let slots = self
            .objects
            .values_mut()
            .flat_map(|object| object.slots.values_mut());
        for entry in slots.flat_map(|slot| &mut slot.entries) {
            entry.is_tested = false;
        }
    }

    /// A holder for each overdue slot.
    pub(super) fn holders(&self, now: Instant) -> impl Iterator<Item = Holder> {
        self.slots().filter_map(move |(object, slot)| {
            let age = now.saturating_duration_since(slot.since()?);
            (age >= OVERDUE).then(|| Holder {
                namespace: object.namespace.clone(),
                workload: slot.workload.clone(),
                sender: slot.sender.clone(),
                amount: slot.amount.clone(),
                seconds: age.as_secs(),
            })
        })
    }

    /// Reserve: ties room to a request, in the slot of all that cannot be stored together with it.
    pub(super) fn bind(
        &mut self,
        Queued {
            ticket,
            request,
            charge,
            ..
        }: Queued,
        published: bool,
    ) {
        let object = self.objects.entry(request.object.clone()).or_default();
        let slot = object
            .slots
            .entry(request.replaces)
            .or_insert_with(|| Slot {
                amount: ResourceList::default(),
                published,
                workload: request.workload.clone(),
                sender: request.sender.clone(),
                entries: Vec::new(),
            });
        self.total.add(&charge.amount.beyond(&slot.amount));
        slot.amount.raise_to(&charge.amount);
        slot.published |= published;
        slot.entries.push(Entry {
            ticket,
            uid: request.uid.clone(),
            admitted: None,
            is_tested: true,
            in_tree: request.in_tree.clone(),
        });
        self.len += 1;
        *self
            .len_by_namespace
            .entry(request.object.namespace.clone())
            .or_default() += 1;
    }

    pub(super) fn conclude(
        &mut self,
        ticket: Ticket,
        request: &Request,
        admitted: Option<Instant>,
    ) {
        self.end(&request.object, |_, entry| {
            if entry.ticket == ticket {
                entry.admitted = admitted;
            }
            entry.ticket == ticket && admitted.is_none()
        });
    }

    /// Settle: a create by its UID, and an update by any later version. Returns whether any was.
    pub(super) fn settle(&mut self, object: &ObjectKey, uid: &Uid, version: Version) -> bool {
        self.end(object, |replaces, entry| match replaces {
            // A name would not do: the watch may be showing an earlier object of that name.
            None => entry.uid == *uid || !Rule::SettleCreatesByUid.applies(),
            // Once the object has any later version, an update of `base` can no longer be stored.
            Some(base) => version > base || !Rule::SettleUpdatesByVersion.applies(),
        })
    }

    /// Expire: the objects to read, because a request for them can no longer be stored.
    pub(super) fn start_probes(&mut self, now: Instant) -> Vec<ObjectKey> {
        let mut due = Vec::new();
        for (key, object) in &mut self.objects {
            let free = match object.probe {
                Probe::None => true,
                Probe::Sent(_) => false,
                Probe::Failed(at) => now >= at + REVIEW,
            };
            if free
                && object
                    .slots
                    .values()
                    .any(|slot| slot.is_as_old_as(STORABLE, now))
            {
                object.probe = Probe::Sent(now);
                due.push(key.clone());
            }
        }
        due
    }

    /// Expire: drops the reservations that had run out when the read was sent, and that it did not
    /// settle.
    pub(super) fn probed(&mut self, key: &ObjectKey, succeeded: bool, now: Instant) {
        let Some(object) = self.objects.get_mut(key) else {
            return;
        };
        let probe = std::mem::replace(
            &mut object.probe,
            if succeeded {
                Probe::None
            } else {
                Probe::Failed(now)
            },
        );
        self.end(key, |_, entry| match (probe, entry.admitted) {
            // A read that was sent sooner can have missed an object that was stored in time.
            (Probe::Sent(sent), Some(admitted)) => succeeded && sent >= admitted + STORABLE,
            _ => false,
        });
    }

    /// An object outlives its reservations while a probe is out, so that the reply cannot be taken
    /// for a later one's.
    fn end(
        &mut self,
        key: &ObjectKey,
        mut ends: impl FnMut(Option<Version>, &mut Entry) -> bool,
    ) -> bool {
        let Some(object) = self.objects.get_mut(key) else {
            return false;
        };
        let before = self.len;
        object.slots.retain(|replaces, slot| {
            self.len -= slot
                .entries
                .extract_if(.., |entry| ends(*replaces, entry))
                .count();
            if slot.entries.is_empty() {
                self.total.subtract(&slot.amount);
            }
            !slot.entries.is_empty()
        });
        if object.slots.is_empty() && !matches!(object.probe, Probe::Sent(_)) {
            self.objects.remove(key);
        }
        let ended = before - self.len;
        if let Some(len) = self.len_by_namespace.get_mut(&key.namespace) {
            *len -= ended;
            if *len == 0 {
                self.len_by_namespace.remove(&key.namespace);
            }
        }
        ended > 0
    }
}

/// Some of an account's slots.
pub(super) struct Slots<'a>(Vec<(&'a ObjectKey, &'a Slot)>);

impl Slots<'_> {
    /// The hold that covers exactly these.
    pub(super) fn hold(&self) -> Hold {
        let mut hold = Hold::default();
        for (_, slot) in &self.0 {
            hold.amount.add(&slot.amount);
        }
        hold
    }

    /// That hold's `amount`, by the members that the namespaces belong to now.
    pub(super) fn by_member(&self, context: &Context<impl View>) -> MemberAmounts {
        let mut members = MemberAmounts::default();
        if context.shares.is_some() {
            for (object, slot) in &self.0 {
                members.add(context.member_of(&object.namespace), &slot.amount);
            }
        }
        members
    }
}
