//! A quantity as a list keeps it. A replica's cache holds over a million.

use std::fmt;
use std::hash::{Hash, Hasher};

use ethnum::I256;

use super::value::{Notation, Quantity};

/// It takes 16 bytes, where a [`Quantity`] takes 40. It compares as that does, by value.
#[derive(Clone)]
pub(super) enum Packed {
    /// The nanos in 96 bits, which hold every amount that fits in an `i64`.
    Small {
        high: i32,
        low: u64,
        notation: Notation,
    },
    Large(Box<Quantity>),
}

impl Packed {
    pub(super) fn get(&self) -> Quantity {
        match *self {
            Self::Small {
                high,
                low,
                notation,
            } => Quantity {
                nanos: I256::new(i128::from(high) << 64 | i128::from(low)),
                notation,
            },
            Self::Large(ref quantity) => **quantity,
        }
    }
}

impl From<Quantity> for Packed {
    fn from(quantity: Quantity) -> Self {
        let nanos = quantity.nanos();
        match i32::try_from(nanos >> 64) {
            Ok(high) => Self::Small {
                high,
                low: nanos.as_u64(),
                notation: quantity.notation,
            },
            Err(_) => Self::Large(quantity.into()),
        }
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Packed {}

impl Hash for Packed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.get().hash(state);
    }
}

impl fmt::Debug for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_comes_back_with_its_notation_on_both_sides_of_each_bound() {
        for bits in 0..255_u32 {
            for nanos in [-1_i128, 0, 1].map(|step| (I256::ONE << bits) + step) {
                for nanos in [nanos, -nanos] {
                    let notation = Notation::Binary;
                    let back = Packed::from(Quantity { nanos, notation }).get();
                    assert_eq!(back.nanos(), nanos);
                    assert!(back.notation == notation);
                }
            }
        }
        assert_eq!(size_of::<Packed>(), 16);
    }
}
