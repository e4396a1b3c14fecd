//! The members of the model's quotas, with their floors and caps.

use kquota_evaluators::{Member, Quantity, ResourceName};
use serde_json::{Value, json};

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

/// Floors and caps on CPU, in the order of [`Team::ALL`].
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Shares {
    pub floors: [u64; 2],
    pub caps: [Option<u64>; 3],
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
        }
    }

    pub(crate) fn floor(self, team: Team, name: &ResourceName) -> Quantity {
        match self.floors.get(team as usize) {
            Some(floor) if name.as_str() == "cpu" => (*floor).into(),
            _ => Quantity::ZERO,
        }
    }

    pub(crate) fn cap(self, team: Team, name: &ResourceName) -> Option<Quantity> {
        let cap = self.caps[team as usize]?;
        (name.as_str() == "cpu").then_some(cap.into())
    }

    pub(crate) fn to_json(self) -> Value {
        let [red, blue, default] = self.caps.map(|cap| cap.map(|cpu| json!({"cpu": cpu})));
        json!({
            "by": TEAM_LABEL,
            "default": {"hard": default},
            "members": {
                "red": {"floor": {"cpu": self.floors[0]}, "hard": red},
                "blue": {"floor": {"cpu": self.floors[1]}, "hard": blue},
            },
        })
    }
}
