//! Shows amounts to people in one unit, so that `24.5Gi` stands beside `64Gi`, and not `25088Mi`.

use ethnum::I256;

use super::print::{BINARY, DECIMAL};
use super::value::{Notation, Quantity, UNIT};
use crate::ResourceName;

/// The unit in which amounts of one resource are compared with their limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    nanos: I256,
    suffix: &'static str,
}

impl Unit {
    /// Cores, or objects.
    const PLAIN: Self = Self {
        nanos: UNIT,
        suffix: "",
    };

    /// The unit for the first of the amounts that is not zero. Give the limit first.
    pub fn of(name: &ResourceName, amounts: impl IntoIterator<Item = Quantity>) -> Self {
        let mut amounts = amounts.into_iter();
        match amounts.find(|amount| amount.is_positive()) {
            // A Meter or a device is a size if its limit is written as one.
            Some(limit) if name.is_size() || limit.notation == Notation::Binary => {
                Self::for_size(limit)
            }
            _ => Self::PLAIN,
        }
    }

    fn for_size(limit: Quantity) -> Self {
        let is_binary = limit.notation == Notation::Binary;

        // A sum of sizes can come back from the API server as bare bytes.
        let units = if is_binary || limit.nanos() % (UNIT * 1000) != 0 {
            Self::ladder(1024, BINARY.into_iter())
        } else {
            let whole = DECIMAL.into_iter().filter(|(power, _)| *power >= 0);
            Self::ladder(1000, whole.map(|(_, suffix)| suffix))
        };
        let mut fitting = units
            .into_iter()
            .rev()
            .filter(|it| it.nanos <= limit.nanos());
        let largest = fitting.next().unwrap_or(Self::PLAIN);
        // A limit of 1500Mi stays as it was written, where 1.47Gi would not be exact.
        match fitting.next() {
            Some(smaller) if !largest.is_exact_for(limit) && smaller.is_exact_for(limit) => smaller,
            _ => largest,
        }
    }

    /// One unit for each suffix, each `base` times the last.
    fn ladder(base: i128, suffixes: impl Iterator<Item = &'static str>) -> Vec<Self> {
        let sizes = std::iter::successors(Some(UNIT), |nanos| Some(nanos * base));
        let unit = |(suffix, nanos)| Self { nanos, suffix };
        suffixes.zip(sizes).map(unit).collect()
    }

    fn is_exact_for(self, amount: Quantity) -> bool {
        amount.nanos().saturating_mul(100.into()) % self.nanos == 0
    }

    /// The amount in this unit, rounded up, so that nothing above the limit shows as equal to it.
    pub fn show(self, amount: Quantity) -> String {
        self.rounded(amount, self.nanos - 1)
    }

    /// The same rounded down, for room that is promised to be there.
    pub fn show_at_least(self, amount: Quantity) -> String {
        self.rounded(amount, I256::ZERO)
    }

    /// `bias` is added before the division, which rounds down.
    fn rounded(self, amount: Quantity, bias: I256) -> String {
        if !amount.is_positive() {
            return amount.to_string();
        }
        // Thousandths are exact for cores, and keep small sizes apart.
        let is_fine = self == Self::PLAIN || amount.nanos() < self.nanos;
        let (scale, places) = if is_fine { (1000, 3) } else { (100, 2) };
        let scaled = amount.nanos().saturating_mul(I256::new(scale));
        if scaled < self.nanos {
            return format!("<0.001{}", self.suffix);
        }
        let parts = scaled.saturating_add(bias) / self.nanos;
        let fraction = (parts % scale).as_u32();
        let number = format!("{}.{fraction:0places$}", parts / scale);
        let number = number.trim_end_matches('0').trim_end_matches('.');
        format!("{number}{}", self.suffix)
    }
}
