//! The members of the model's quotas, with their floors and caps.

use kquota_evaluators::{Member, Quantity, ResourceName};
use serde_json::{Value, json};

use super::terms::METER;

pub(crate) const TEAM_LABEL: &str = "team";

/// At first, those of the namespaces `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Team {
    Red,
    Blue,
    /// The namespaces without the label. They have the default cap, and no floor.
    None,
}

impl Team {
    pub(crate) const ALL: [Self; 3] = [Self::Red, Self::Blue, Self::None];

    pub(crate) fn label(self) -> Option<&'static str> {
        match self {
            Self::Red => Some("red"),
            Self::Blue => Some("blue"),
            Self::None => None,
        }
    }

    pub(crate) fn member(self) -> Member {
        self.label()
            .map_or_else(|| Member::unlabelled().clone(), Member::from)
    }
}

/// Floors and caps on one resource, in the order of [`Team::ALL`].
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Shares {
    pub floors: [u64; 2],
    pub caps: [Option<u64>; 3],
    /// Whether they are on the Meter, and not on CPU.
    pub is_metered: bool,
}

impl Shares {
    /// Often the floors leave no surplus at all.
    pub(crate) fn random(rng: &mut fastrand::Rng, hard: u64) -> Self {
        let red = rng.u64(0..=hard);
        let blue = if rng.bool() {
            hard - red
        } else {
            rng.u64(0..=hard - red)
        };
        let mut cap = |floor: u64| rng.bool().then(|| rng.u64(floor..=hard));
        Self {
            floors: [red, blue],
            caps: [cap(red), cap(blue), cap(0)],
            is_metered: false,
        }
    }

    fn resource(self) -> &'static str {
        if self.is_metered { METER } else { "cpu" }
    }

    pub(crate) fn floor(self, team: Team, name: &ResourceName) -> Quantity {
        match self.floors.get(team as usize) {
            Some(floor) if name.as_str() == self.resource() => (*floor).into(),
            _ => Quantity::ZERO,
        }
    }

    pub(crate) fn cap(self, team: Team, name: &ResourceName) -> Option<Quantity> {
        let cap = self.caps[team as usize]?;
        (name.as_str() == self.resource()).then_some(cap.into())
    }

    pub(crate) fn to_json(self) -> Value {
        let of = |amount| json!({self.resource(): amount});
        let [red, blue, default] = self.caps.map(|cap| cap.map(of));
        json!({
            "by": TEAM_LABEL,
            "default": {"hard": default},
            "members": {
                "red": {"floor": of(self.floors[0]), "hard": red},
                "blue": {"floor": of(self.floors[1]), "hard": blue},
            },
        })
    }
}
