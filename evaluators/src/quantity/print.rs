//! Kubernetes' canonical form: a whole number with the largest suffix that loses nothing.

use std::fmt;

use ethnum::I256;

use super::value::{Notation, Quantity, UNIT};

pub(super) const DECIMAL: [(i32, &str); 10] = [
    (-9, "n"),
    (-6, "u"),
    (-3, "m"),
    (0, ""),
    (3, "k"),
    (6, "M"),
    (9, "G"),
    (12, "T"),
    (15, "P"),
    (18, "E"),
];
pub(super) const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.notation {
            _ if self.is_zero() => f.write_str("0"),
            Notation::Binary if self.is_whole() && self.nanos().saturating_abs() >= UNIT * 1024 => {
                let (number, steps) = reduce(self.nanos() / UNIT, 1024, BINARY.len() - 1);
                write!(f, "{number}{}", BINARY[steps])
            }
            Notation::Binary | Notation::Decimal => {
                let (number, steps) = reduce(self.nanos(), 1000, DECIMAL.len() - 1);
                write!(f, "{number}{}", DECIMAL[steps].1)
            }
            Notation::Exponent => match reduce(self.nanos(), 1000, usize::MAX) {
                (number, 3) => write!(f, "{number}"),
                (number, steps) => write!(f, "{number}e{}", steps as i64 * 3 - 9),
            },
        }
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Divides by `base` while that is exact, at most `limit` times.
fn reduce(mut number: I256, base: i128, limit: usize) -> (I256, usize) {
    let mut steps = 0;
    while steps < limit && number % base == 0 {
        number /= base;
        steps += 1;
    }
    (number, steps)
}
