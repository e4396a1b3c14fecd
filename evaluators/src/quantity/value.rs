//! The value of a quantity, and its arithmetic.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::{Add, Sub};

use ethnum::I256;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(super) const UNIT: I256 = I256::new(1_000_000_000);
const MILLI: I256 = I256::new(1_000_000);

/// An exact amount of a resource, compared by value: `1Gi == 1024Mi`.
///
/// **Overflow rule.** The value is a 256-bit count of billionths. Text beyond ±10^40 reads as
/// ±10^40, as Kubernetes reads binary text beyond `i64` as `i64::MAX`. That leaves room to add
/// 10^27 of the largest values, so a running total is never clamped, and subtracting what was added
/// always restores it. Past that, arithmetic saturates.
// Packed, since alignment would add a fifth to its size.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(8))]
pub struct Quantity {
    pub(super) nanos: I256,
    pub(super) notation: Notation,
}

/// The family of suffixes that a quantity prints with.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

impl Quantity {
    /// Nothing.
    pub const ZERO: Self = Self {
        nanos: I256::ZERO,
        notation: Notation::Decimal,
    };
    /// One unit: a core, a byte or an object.
    pub const ONE: Self = Self {
        nanos: UNIT,
        notation: Notation::Decimal,
    };

    /// Whether it is exactly nothing.
    pub fn is_zero(self) -> bool {
        self.nanos() == I256::ZERO
    }

    /// Whether it is above zero.
    pub fn is_positive(self) -> bool {
        self.nanos().is_positive()
    }

    /// Whether it has no fraction.
    pub fn is_whole(self) -> bool {
        self.nanos() % UNIT == I256::ZERO
    }

    /// The sum of `count` of these.
    pub fn times(self, count: u64) -> Self {
        // Nearly every product fits in 128 bits, where multiplying is far cheaper.
        let narrow = i128::try_from(self.nanos()).ok();
        let nanos = match narrow.and_then(|nanos| nanos.checked_mul(count.into())) {
            Some(product) => product.into(),
            None => self.nanos().saturating_mul(count.into()),
        };
        Self { nanos, ..self }
    }

    /// This, grown in the proportion of `to` to `from`, and rounded up. It stays as it is unless
    /// `from` is positive.
    pub fn scaled(self, from: Self, to: Self) -> Self {
        if !from.is_positive() {
            return self;
        }
        let scaled = Self {
            nanos: self.nanos().saturating_mul(to.nanos()) / from.nanos(),
            ..self
        };
        match self.notation {
            Notation::Binary => scaled.ceil_to_unit(),
            Notation::Decimal | Notation::Exponent => scaled.ceil_to_milli(),
        }
    }

    /// How many whole `part`s this holds: none if it is negative, and `u64::MAX` if `part` takes no
    /// room.
    pub fn holds(self, part: Self) -> u64 {
        if !part.is_positive() {
            return u64::MAX;
        }
        (self.nanos() / part.nanos())
            .clamp(I256::ZERO, u64::MAX.into())
            .as_u64()
    }

    /// The value as the API server returns it after storing it, which can change how it prints: a
    /// binary total that is no multiple of 1024 comes back decimal.
    pub fn stored(self) -> Self {
        let keeps_suffix = match self.notation {
            Notation::Decimal => true,
            Notation::Binary => self.nanos() % (UNIT * 1024) == I256::ZERO,
            Notation::Exponent => !self.is_whole() || self.nanos() % (UNIT * 1000) == I256::ZERO,
        };
        if keeps_suffix && !self.is_zero() {
            self
        } else {
            Self {
                notation: Notation::Decimal,
                ..self
            }
        }
    }

    /// The nearest float, for a metric. Never compare or add these.
    #[expect(clippy::float_arithmetic, reason = "Prometheus takes only floats")]
    pub fn to_gauge(self) -> f64 {
        self.nanos().as_f64() / 1e9
    }

    /// Rounded away from zero to a thousandth, as the API server stores a resource list.
    pub fn ceil_to_milli(self) -> Self {
        self.away_from_zero(MILLI)
    }

    pub(crate) fn ceil_to_unit(self) -> Self {
        self.away_from_zero(UNIT)
    }

    fn away_from_zero(self, step: I256) -> Self {
        let rest = self.nanos() % step;
        Self {
            nanos: (self.nanos() - rest).saturating_add(step * rest.signum()),
            ..self
        }
    }

    /// A packed field cannot be borrowed, so it is read through this.
    pub(super) fn nanos(self) -> I256 {
        self.nanos
    }

    /// As in Kubernetes, a result prints like its left side, unless that is zero.
    fn combined(self, other: Self, nanos: I256) -> Self {
        Self {
            nanos,
            notation: if self.is_zero() {
                other.notation
            } else {
                self.notation
            },
        }
    }
}

impl From<u64> for Quantity {
    fn from(count: u64) -> Self {
        Self::ONE.times(count)
    }
}

impl Add for Quantity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.combined(other, self.nanos().saturating_add(other.nanos()))
    }
}

impl Sub for Quantity {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.combined(other, self.nanos().saturating_sub(other.nanos()))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos() == other.nanos()
    }
}

impl Eq for Quantity {}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos().cmp(&other.nanos())
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos().hash(state);
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text =
            k8s_openapi::apimachinery::pkg::api::resource::Quantity::deserialize(deserializer)?;
        text.0.parse().map_err(serde::de::Error::custom)
    }
}
