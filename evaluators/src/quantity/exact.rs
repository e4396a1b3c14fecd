//! Products and quotients of quantities, with nothing rounded until the end.

use std::ops::AddAssign;

use dashu_int::UBig;
use dashu_int::ops::Gcd;
use ethnum::I256;

use super::value::{Notation, Quantity};

const NANOS_IN_UNIT: u64 = 1_000_000_000;
const NANOS_IN_MILLI: u64 = 1_000_000;

/// An amount that is not negative, as a fraction of any size.
///
/// The fraction is not reduced as it goes, since that would be most of the cost of a charge. So
/// equal amounts are `==` only if they were worked out alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Exact {
    nanos: UBig,
    /// What `nanos` is divided by. It is never zero.
    divisor: UBig,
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
        let milli = &self.divisor * NANOS_IN_MILLI;
        let millis = (&self.nanos + &milli - UBig::ONE) / milli;
        let nanos = to_nanos(&(millis * NANOS_IN_MILLI));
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

    /// How much more it is than a product of as many factors, or zero.
    pub(crate) fn excess_over(mut self, other: &Self) -> Self {
        // Such products have the same divisor.
        self.nanos -= (&self.nanos).min(&other.nanos).clone();
        self
    }

    fn is_zero(&self) -> bool {
        self.nanos == UBig::ZERO
    }
}

impl Default for Exact {
    fn default() -> Self {
        Self {
            nanos: UBig::ZERO,
            divisor: UBig::ONE,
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
    rates: Vec<(UBig, bool)>,
    divisor: UBig,
}

impl Rates {
    /// From each rate's `amount` and `per`. A `per` must be positive.
    pub(crate) fn new(rates: impl Iterator<Item = (Quantity, Quantity)>) -> Self {
        let reduced = rates.map(|(amount, per)| {
            let is_binary = amount.notation == Notation::Binary;
            let (amount, per) = (nanos_of(amount), nanos_of(per).max(UBig::ONE));
            let common = (&amount).gcd(&per);
            (amount / &common, per / common, is_binary)
        });
        let reduced: Vec<_> = reduced.collect();
        let mut divisor = UBig::ONE;
        for (_, per, _) in &reduced {
            divisor = &divisor / (&divisor).gcd(per) * per;
        }
        let over_divisor = |(amount, per, is_binary)| (amount * (&divisor / per), is_binary);
        Self {
            rates: reduced.into_iter().map(over_divisor).collect(),
            divisor,
        }
    }

    /// The sum of each rate times its quantity. The quantities are in the order of the rates.
    pub(crate) fn apply(&self, quantities: impl Iterator<Item = Quantity>) -> Exact {
        let mut nanos = UBig::ZERO;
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

fn nanos_of(quantity: Quantity) -> UBig {
    let nanos = quantity.max(Quantity::ZERO).nanos();
    match u128::try_from(nanos) {
        Ok(nanos) => nanos.into(),
        Err(_) => UBig::from_le_bytes(&nanos.to_le_bytes()),
    }
}

fn to_nanos(nanos: &UBig) -> I256 {
    if let Ok(nanos) = i128::try_from(nanos) {
        return nanos.into();
    }
    let largest = UBig::from_le_bytes(&Quantity::largest().to_le_bytes());
    let mut bytes = [0; 32];
    for (byte, digit) in bytes.iter_mut().zip(nanos.min(&largest).to_le_bytes()) {
        *byte = digit;
    }
    I256::from_le_bytes(bytes)
}
