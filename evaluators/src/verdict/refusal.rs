//! Kubernetes' words for a request that does not fit.

use std::fmt;

use smol_str::SmolStr;

use crate::{Member, Quantity, Quota, ResourceList, ResourceName, Room};

/// Why a quota refuses a request. It prints as the in-tree plugin words it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Containers leave out a value that the quota limits.
    MustSpecify {
        /// The quota's name.
        quota: SmolStr,
        /// Each such value, with the containers that lack it.
        missing: Vec<(ResourceName, Vec<SmolStr>)>,
    },
    /// The lists hold only the resources that would go over.
    Exceeded {
        /// The quota's name.
        quota: SmolStr,
        /// What the request adds.
        requested: ResourceList,
        /// What is counted already, with what is reserved or kept for others.
        used: ResourceList,
        /// The limit that it would pass.
        limited: ResourceList,
    },
}

impl Refusal {
    /// What the request would take past `hard`, if anything. Resources that it does not ask for
    /// play no part.
    pub fn exceeding(quota: &Quota, used: &ResourceList, amount: &ResourceList) -> Option<Self> {
        Self::past(quota, quota.hard(), used, amount)
    }

    /// The same for other `limits` of the quota, such as a member's cap.
    pub(crate) fn past(
        quota: &Quota,
        limits: &ResourceList,
        used: &ResourceList,
        amount: &ResourceList,
    ) -> Option<Self> {
        let requested = Room::new(limits, used).too_large(amount);
        (!requested.is_empty()).then(|| Self::Exceeded {
            quota: quota.name().name.clone(),
            used: requested.map(|name, _| used.amount(name)),
            limited: requested.map(|name, _| limits.amount(name)),
            requested,
        })
    }

    /// The same where only `left` of the `limits` may be taken. All the rest counts as used.
    pub(crate) fn leaving(
        quota: &Quota,
        limits: &ResourceList,
        left: &ResourceList,
        amount: &ResourceList,
    ) -> Option<Self> {
        let used = left.map(|name, left| limits.amount(name) - left.max(Quantity::ZERO));
        Self::past(quota, limits, &used, amount)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MustSpecify { quota, missing } => {
                let parts: Vec<_> = missing
                    .iter()
                    .map(|(name, who)| format!("{name} for: {}", who.join(",")))
                    .collect();
                write!(
                    f,
                    "failed quota: {quota}: must specify {}",
                    parts.join("; ")
                )
            }
            Self::Exceeded {
                quota,
                requested,
                used,
                limited,
            } => {
                write!(
                    f,
                    "exceeded quota: {quota}, requested: {requested}, used: {used}, limited: \
                     {limited}"
                )
            }
        }
    }
}

/// A [`Refusal`], with which of a quota's limits it comes from. It names no other member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    /// Boxed, so that a `Result` with this in it is small.
    refusal: Box<Refusal>,
    bound: Bound,
    /// How the request could be changed to get past it.
    advice: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    /// One that Kubernetes' own quota has too.
    Quota,
    Cap(Member),
    /// With the room that is kept for them.
    Floors(ResourceList),
}

impl Denial {
    pub(crate) fn new(refusal: Refusal, bound: Bound) -> Self {
        Self {
            refusal: Box::new(refusal),
            bound,
            advice: None,
        }
    }

    pub(crate) fn with_advice(self, advice: String) -> Self {
        Self {
            advice: Some(advice),
            ..self
        }
    }

    /// The part that is in Kubernetes' words.
    pub fn refusal(&self) -> &Refusal {
        &self.refusal
    }
}

impl From<Refusal> for Denial {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal, Bound::Quota)
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.refusal.fmt(f)?;
        match &self.bound {
            Bound::Quota => {}
            Bound::Cap(member) => write!(f, "; that is the cap of member {member}")?,
            Bound::Floors(kept) => write!(f, "; {kept} is kept for other members' floors")?,
        }
        match &self.advice {
            Some(advice) => write!(f, "; {advice}"),
            None => Ok(()),
        }
    }
}
