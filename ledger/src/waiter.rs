//! One request on its way through its quotas, and when it gets its answer.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kquota_evaluators::Uid;

use crate::pass::{Pass, PassId};
use crate::protocol::{Account, superseded};
use crate::view::standing;
use crate::{Charge, Delay, Outcome, Request, View};

/// How long a request waits for a cache that an earlier one has waited for in vain.
const GLANCE: Duration = Duration::from_millis(100);

pub(crate) struct Waiter {
    pub request: Request,
    pub arrived: Instant,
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
    /// Its answer, unless stored objects refuse it by then.
    pub turned_away: Option<Outcome>,
}

pub(crate) enum Judgement {
    Answer(Outcome),
    /// It may take room in its next quota. That quota's account ends its wait, if there is none.
    Take,
    /// It does not fit, by a cache that is known to be behind.
    Wait,
}

impl Waiter {
    pub(crate) fn new(request: Request, now: Instant) -> Self {
        let mut order: Vec<_> = (0..request.claims.len()).collect();
        order.sort_by_key(|index| &request.claims[*index].quota);
        Self {
            request,
            arrived: now,
            order,
            taken: Vec::new(),
            queue: None,
            fits_in: None,
            delay: Delay::Behind,
            turned_away: None,
        }
    }

    pub(crate) fn next_charge(&self) -> Option<&Charge> {
        self.request.claims.get(*self.order.get(self.taken.len())?)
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
        let Some(Charge { quota, .. }) = self.next_charge() else {
            return;
        };
        let account = accounts.get(quota);
        if account.is_some_and(|account| account.is_still_behind(&self.request, now)) {
            let outcome = Outcome::Delayed(quota.clone(), Delay::StillBehind);
            self.turned_away.get_or_insert(outcome);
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
        // Settle: no later version would come to end the reservation of such an update.
        if request
            .replaces
            .is_some_and(|base| superseded(view, &request.object, base))
        {
            return Judgement::Answer(Outcome::Superseded);
        }
        // Grow: all or none. It is admitted only once it has room in every quota.
        let Some(next) = self.next_charge() else {
            return Judgement::Answer(Outcome::Admitted);
        };

        let mut judgement = Judgement::Take;
        if let Some((Charge { quota, amount, .. }, cached, refusal)) = exceeded {
            // An honest refusal: a cache that is known to be behind may still count what has gone.
            let is_current = |account: &Account| {
                let mut kinds = cached.competing_kinds(&request.object.kind, amount);
                kinds.all(|kind| account.caught_up(view, &cached, kind))
            };
            if accounts.get(quota).is_none_or(is_current) {
                return Judgement::Answer(Outcome::Refused(quota.clone(), refusal));
            }
            judgement = if now < request.deadline {
                Judgement::Wait
            } else {
                Judgement::Answer(Outcome::Delayed(next.quota.clone(), Delay::Behind))
            };
        }
        self.turned_away.take().map_or(judgement, Judgement::Answer)
    }

    /// Admit: whether room that it took earlier has run out, while it waited for its other quotas.
    pub(crate) fn has_expired_room(&self, now: Instant) -> bool {
        self.taken.iter().any(|until| now >= *until)
    }
}
