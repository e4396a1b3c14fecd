//! Why a quota refuses a request, and the words for that.

use std::fmt;

use smol_str::SmolStr;

use crate::{Headroom, Member, Quantity, Quota, ResourceList, ResourceName};

/// Each value that a request leaves out, with the containers that lack it or the Meter that needs it.
pub(super) type Missing = Vec<(SmolStr, Vec<SmolStr>)>;

/// A quota's refusal of a request. It prints in the words of Kubernetes' own quota, on which clients
/// rely, and then adds what only kquota knows. It names no other member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    quota: SmolStr,
    reason: RefusalReason,
    /// How the request came by its charge, and how it could be changed to be admitted.
    pub(super) remarks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum RefusalReason {
    MustSpecify(Missing),
    /// Boxed, so that a `Result` with a refusal in it is small.
    Exceeded(Box<Excess>),
}

/// The lists hold only the resources that would go over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Excess {
    requested: ResourceList,
    /// What is counted already, with what is reserved or kept for others.
    used: ResourceList,
    limited: ResourceList,
    bound: Bound,
}

/// Which of a quota's limits a request would pass, and what counts there beside stored objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Bound {
    /// The member whose cap it is. `None` for `hard`.
    pub cap_of: Option<Member>,
    /// The part of `used` that is kept for other members' floors.
    pub kept_for_floors: ResourceList,
    /// The part of `used` that is kept for other workloads' replacement pods.
    pub kept_for_pods: ResourceList,
    /// How far the request was allowed to pass the limit.
    pub surge: ResourceList,
}

impl Refusal {
    pub(super) fn new(quota: &Quota, reason: RefusalReason) -> Self {
        Self {
            quota: quota.name().name.clone(),
            reason,
            remarks: Vec::new(),
        }
    }

    /// The refusal of `amount`, if it would take `used` past `limits`.
    pub(super) fn past(
        quota: &Quota,
        limits: &ResourceList,
        used: &ResourceList,
        amount: &ResourceList,
        bound: impl FnOnce(&ResourceList) -> Bound,
    ) -> Option<Self> {
        let requested = Headroom::new(limits, used).too_large(amount);
        if requested.is_empty() {
            return None;
        }
        let excess = Excess {
            used: requested.map(|name, _| used.amount(name)),
            limited: requested.map(|name, _| limits.amount(name)),
            bound: bound(&requested),
            requested,
        };
        Some(Self::new(quota, RefusalReason::Exceeded(excess.into())))
    }

    /// The refusal of `amount`, if only `left` of `limits` may be taken. The rest counts as used.
    pub(super) fn leaving(
        quota: &Quota,
        limits: &ResourceList,
        left: &ResourceList,
        amount: &ResourceList,
        bound: impl FnOnce(&ResourceList) -> Bound,
    ) -> Option<Self> {
        let used = left.map(|name, left| limits.amount(name) - left.max(Quantity::ZERO));
        Self::past(quota, limits, &used, amount, bound)
    }

    /// Whether the request would pass a limit of this name.
    pub(super) fn exceeds(&self, name: &ResourceName) -> bool {
        matches!(&self.reason, RefusalReason::Exceeded(excess) if excess.requested.get(name).is_some())
    }

    /// Whether more room would cure the refusal. The webhook has the ledger confirm only such a
    /// refusal, and gives any other at once.
    pub fn is_for_lack_of_room(&self) -> bool {
        matches!(self.reason, RefusalReason::Exceeded(_))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quota = &self.quota;
        match &self.reason {
            RefusalReason::MustSpecify(missing) => {
                let parts = missing.iter();
                let parts = parts.map(|(name, who)| format!("{name} for: {}", who.join(",")));
                let parts = Vec::from_iter(parts).join("; ");
                write!(f, "failed quota: {quota}: must specify {parts}")?;
            }
            RefusalReason::Exceeded(excess) => write!(f, "exceeded quota: {quota}, {excess}")?,
        }
        for remark in &self.remarks {
            write!(f, "; {remark}")?;
        }
        Ok(())
    }
}

impl Refusal {
    /// Reads the quota's name, and the first `most` requested amounts, from what follows
    /// `exceeded quota: ` in a message. Kubernetes' own quota and kquota use the same words.
    pub fn read_requested(text: &str, most: usize) -> Option<(&str, ResourceList)> {
        let (quota, rest) = text.split_once(", requested: ")?;
        let (requested, _) = rest.split_once(", used: ")?;
        let entry = |entry: &str| {
            let (name, amount) = entry.split_once('=')?;
            Some((name.into(), amount.parse().ok()?))
        };
        let requested = requested.split(',').take(most).map(entry);
        Some((quota, requested.collect::<Option<_>>()?))
    }
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            requested,
            used,
            limited,
            bound,
        } = self;
        write!(
            f,
            "requested: {requested}, used: {used}, limited: {limited}{bound}"
        )
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(member) = &self.cap_of {
            write!(f, "; that is the cap of member {member}")?;
        }
        if !self.kept_for_floors.is_empty() {
            write!(
                f,
                "; {} is kept for other members' floors",
                self.kept_for_floors
            )?;
        }
        if !self.kept_for_pods.is_empty() {
            write!(
                f,
                "; {} is kept for pods that are being replaced",
                self.kept_for_pods
            )?;
        }
        if !self.surge.is_empty() {
            write!(f, "; too little is left of the surge of {}", self.surge)?;
        }
        Ok(())
    }
}
