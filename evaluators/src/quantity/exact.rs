//! Products and quotients of quantities, with nothing rounded until the end.

use std::ops::AddAssign;

use ethnum::I256;
use num_bigint::BigUint;
use num_integer::Integer;

use super::value::{Notation, Quantity};

const NANOS_IN_UNIT: u64 = 1_000_000_000;
const NANOS_IN_MILLI: u64 = 1_000_000;

/// An amount that is not negative, as a fraction of any size.
///
/// The fraction is not reduced as it goes, since that would be most of the cost of a charge. So
/// equal amounts are `==` only if they were worked out alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Exact {
    nanos: BigUint,
    /// What `nanos` is divided by. It is never zero.
    divisor: BigUint,
    /// Whether a quantity with a suffix such as `Gi` went into it. It then prints with one too.
    is_binary: bool,
}

impl Exact {
    /// A negative factor is taken for zero.
    pub(crate) fn product(factors: impl Iterator<Item = Quantity>) -> Self {
        let mut product = Self {
            nanos: NANOS_IN_UNIT.into(),
            ..Self::default()
        };
        for factor in factors {
            product.nanos *= nanos_of(factor);
            product.divisor *= NANOS_IN_UNIT;
            product.is_binary |= factor.notation == Notation::Binary;
        }
        product
    }

    /// Rounded up to a thousandth, as the amounts in a quota are. Like text, it is at most 10^40.
    pub(crate) fn rounded_up(&self) -> Quantity {
        let millis = self.nanos.div_ceil(&(&self.divisor * NANOS_IN_MILLI));
        let nanos = match i128::try_from(&millis) {
            Ok(millis) => I256::new(millis) * I256::from(NANOS_IN_MILLI),
            Err(_) => at_most_largest(&(millis * NANOS_IN_MILLI)),
        };
        Quantity {
            nanos,
            notation: if self.is_binary {
                Notation::Binary
            } else {
                Notation::Decimal
            },
        }
    }

    pub(crate) fn exceeds(&self, other: &Self) -> bool {
        &self.nanos * &other.divisor > &other.nanos * &self.divisor
    }

    fn is_zero(&self) -> bool {
        self.nanos == BigUint::ZERO
    }
}

impl Default for Exact {
    fn default() -> Self {
        Self {
            nanos: BigUint::ZERO,
            divisor: 1_u8.into(),
            is_binary: false,
        }
    }
}

impl AddAssign<&Self> for Exact {
    fn add_assign(&mut self, other: &Self) {
        if other.is_zero() {
            return;
        }
        if self.is_zero() {
            return self.clone_from(other);
        }
        if self.divisor == other.divisor {
            self.nanos += &other.nanos;
        } else {
            self.nanos = &self.nanos * &other.divisor + &other.nanos * &self.divisor;
            self.divisor *= &other.divisor;
        }
        self.is_binary |= other.is_binary;
    }
}

/// Rates of the form "`amount` for each `per`", over one divisor, so that they are cheap to add up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rates {
    /// Each rate's numerator, and whether its amount has a binary suffix.
    rates: Vec<(BigUint, bool)>,
    divisor: BigUint,
}

impl Rates {
    /// From each rate's `amount` and `per`. A `per` must be positive.
    pub(crate) fn new(rates: impl Iterator<Item = (Quantity, Quantity)> + Clone) -> Self {
        let per_of = |per| nanos_of(per).max(1_u8.into());
        let mut divisor = BigUint::from(1_u8);
        for (_, per) in rates.clone() {
            divisor = divisor.lcm(&per_of(per));
        }
        let numerator = |(amount, per): (Quantity, Quantity)| {
            let numerator = nanos_of(amount) * (&divisor / per_of(per));
            (numerator, amount.notation == Notation::Binary)
        };
        Self {
            rates: rates.map(numerator).collect(),
            divisor,
        }
    }

    /// The sum of each rate times its quantity. The quantities are in the order of the rates.
    pub(crate) fn apply(&self, quantities: impl Iterator<Item = Quantity>) -> Exact {
        let mut nanos = BigUint::ZERO;
        let mut is_binary = false;
        for ((numerator, has_binary_amount), quantity) in self.rates.iter().zip(quantities) {
            if quantity.is_positive() {
                nanos += nanos_of(quantity) * numerator;
                is_binary |= has_binary_amount;
            }
        }
        Exact {
            nanos,
            divisor: self.divisor.clone(),
            is_binary,
        }
    }
}

fn nanos_of(quantity: Quantity) -> BigUint {
    let nanos = quantity.max(Quantity::ZERO).nanos();
    match u128::try_from(nanos) {
        Ok(nanos) => nanos.into(),
        Err(_) => BigUint::from_bytes_le(&nanos.to_le_bytes()),
    }
}

fn at_most_largest(nanos: &BigUint) -> I256 {
    let largest = BigUint::from_bytes_le(&Quantity::largest().to_le_bytes());
    let mut bytes = [0; 32];
    for (byte, digit) in bytes.iter_mut().zip(nanos.min(&largest).to_bytes_le()) {
        *byte = digit;
    }
    I256::from_le_bytes(bytes)
}
