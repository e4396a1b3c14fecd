//! One request on its way through its quotas, and when it gets its answer.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kquota_evaluators::Uid;

use crate::account::{Account, superseded};
use crate::pass::{Pass, PassId};
use crate::view::standing;
use crate::{Charge, Delay, Holdup, Outcome, Request, View, Workload};

/// How long a request waits for a cache that an earlier one has waited for in vain.
const GLANCE: Duration = Duration::from_millis(100);

pub(crate) struct Waiter {
    pub request: Request,
    pub workload: Workload,
    arrived: Instant,
    /// Indices of the charges in UID order. Every replica takes quotas in that order, so none waits
    /// in a circle.
    order: Vec<usize>,
    /// For each charge taken so far, until when it may be admitted.
    pub taken: Vec<Instant>,
    /// The quota in whose queue it stands.
    pub queue: Option<Uid>,
    /// The last pass whose view showed its charges to be current, and to fit.
    fits_in: Option<PassId>,
    pub delay: Delay,
    pub holdup: Option<Holdup>,
}

pub(crate) enum Judgement {
    Answer(Outcome),
    /// It may take room in its next quota.
    Take,
    /// It does not fit, by a cache that is known to be behind.
    Wait,
}

impl Waiter {
    pub(crate) fn new(request: Request, workload: Workload, now: Instant) -> Self {
        let mut order: Vec<_> = (0..request.claims.len()).collect();
        order.sort_by_key(|index| &request.claims[*index].quota);
        Self {
            request,
            workload,
            arrived: now,
            order,
            taken: Vec::new(),
            queue: None,
            fits_in: None,
            delay: Delay::Behind,
            holdup: None,
        }
    }

    pub(crate) fn next_charge(&self) -> Option<&Charge> {
        self.request.claims.get(*self.order.get(self.taken.len())?)
    }

    /// Ends its wait. Unless stored objects now refuse it, it is delayed for this reason.
    pub(crate) fn turn_away(&mut self, delay: Delay, holdup: Option<Holdup>, now: Instant) {
        self.delay = delay;
        self.holdup = holdup;
        self.request.deadline = now;
    }

    pub(crate) fn stop_waiting_if_still_behind(
        &mut self,
        accounts: &HashMap<Uid, Account>,
        now: Instant,
    ) {
        // A request that has had its whole wait is asked to try again, perhaps on a replica that is
        // not behind.
        if self.delay != Delay::Behind
            || now < self.arrived + GLANCE
            || now >= self.request.deadline
        {
            return;
        }
        let account = self
            .next_charge()
            .and_then(|charge| accounts.get(&charge.quota));
        if account.is_some_and(|account| account.is_still_behind(&self.request.object.kind, now)) {
            self.turn_away(Delay::Behind, Some(Holdup::StillBehind), now);
        }
    }

    /// Whether some of its next charge fits in what the cache leaves of its member's floor.
    pub(crate) fn draws_on_a_floor(&self, view: &impl View) -> bool {
        let Some(Charge { quota, amount, .. }) = self.next_charge() else {
            return false;
        };
        let (Some(cached), Some(_)) = (view.policy(quota), view.shares(quota)) else {
            return false;
        };
        let standing = standing(view, quota, &cached, &self.request.object.namespace);
        let mut amounts = amount.iter();
        amounts.any(|(name, amount)| amount <= standing.left_of_floor(name))
    }

    pub(crate) fn judge(
        &mut self,
        accounts: &HashMap<Uid, Account>,
        pass: &Pass<impl View>,
    ) -> Judgement {
        let Pass { now, view, .. } = *pass;
        let request = &self.request;
        // It is judged at each of its quotas, and the view stays the same within a pass.
        let unchecked = if self.fits_in == Some(pass.id) {
            &[]
        } else {
            &request.claims[..]
        };
        let mut exceeded = None;
        for charge in unchecked {
            // Give back: an amount that was worked out in another epoch may be too small.
            let Some(cached) = view
                .policy(&charge.quota)
                .filter(|cached| cached.epoch == charge.epoch)
            else {
                return Judgement::Answer(Outcome::Outdated);
            };
            let standing = standing(view, &charge.quota, &cached, &request.object.namespace);
            if exceeded.is_none()
                && let Some(denial) = standing.denial(&charge.amount)
            {
                exceeded = Some((charge, cached, denial.refusal().clone()));
            }
        }
        self.fits_in = exceeded.is_none().then_some(pass.id);
        // Admit: such an update needs no room. Its write must fail, and the API server will ask
        // again with the current object.
        if request
            .replaces
            .is_some_and(|base| superseded(view, &request.object, base))
        {
            return Judgement::Answer(Outcome::Admitted);
        }
        // Grow: all or none. It is admitted only once it has room in every quota.
        let Some(next) = self.next_charge() else {
            return Judgement::Answer(Outcome::Admitted);
        };

        let mut waiting = Judgement::Take;
        if let Some((Charge { quota, amount, .. }, cached, refusal)) = exceeded {
            // An honest refusal: a cache that is known to be behind may still count what has gone.
            let is_current = |account: &Account| {
                let mut kinds = cached.competing_kinds(&request.object.kind, amount);
                kinds.all(|kind| account.caught_up(view, &cached, kind))
            };
            if accounts.get(quota).is_none_or(is_current) {
                return Judgement::Answer(Outcome::Refused(quota.clone(), refusal));
            }
            waiting = Judgement::Wait;
        }
        if now >= request.deadline {
            return Judgement::Answer(Outcome::Delayed(next.quota.clone(), self.delay));
        }
        waiting
    }

    /// Admit: whether room that it took earlier has run out, while it waited for its other quotas.
    pub(crate) fn has_expired_room(&self, now: Instant) -> bool {
        self.taken.iter().any(|until| now >= *until)
    }
}
