//! Text to quantity, by the grammar that the API server accepts.

use std::str::FromStr;

use ethnum::I256;

use super::value::{Notation, Quantity, UNIT};

/// Billionths in the largest value that text can give, 10^40, as a power of ten.
const CAP_DIGITS: u32 = 49;
/// How much of a bad value an error repeats.
const ECHO_CHARS: usize = 64;

/// Text that is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a quantity; use a form like 2G, 2Gi or 500m")]
pub struct QuantityError {
    text: String,
}

enum Suffix {
    Ten(i32, Notation),
    Kibi(usize),
}

impl Quantity {
    /// The billionths in the largest value that text can give.
    pub(super) fn largest() -> I256 {
        I256::new(10).pow(CAP_DIGITS)
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        parse(text.trim()).ok_or_else(|| QuantityError {
            text: text.chars().take(ECHO_CHARS).collect(),
        })
    }
}

fn parse(text: &str) -> Option<Quantity> {
    if text.is_empty() {
        return None;
    }
    let (whole, rest) = leading_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), leading_digits);
    let mut digits: Vec<u8> = whole
        .bytes()
        .chain(fraction.bytes())
        .map(|byte| byte - b'0')
        .collect();
    let shift = 9 - i64::try_from(fraction.len()).ok()?;
    let (magnitude, notation) = match suffix(rest)? {
        Suffix::Ten(power, notation) => (shifted(&digits, shift + i64::from(power)), notation),
        Suffix::Kibi(power) => {
            for _ in 0..power {
                multiply_by_1024(&mut digits);
            }
            (
                shifted(&digits, shift).min(UNIT * I256::from(i64::MAX)),
                Notation::Binary,
            )
        }
    };
    Some(Quantity {
        nanos: if text.starts_with('-') {
            -magnitude
        } else {
            magnitude
        },
        notation,
    })
}

fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn suffix(text: &str) -> Option<Suffix> {
    if let Some((power, _)) = super::print::DECIMAL.iter().find(|(_, name)| *name == text) {
        return Some(Suffix::Ten(*power, Notation::Decimal));
    }
    if let Some(power) = super::print::BINARY.iter().position(|name| *name == text) {
        return Some(Suffix::Kibi(power));
    }
    Some(Suffix::Ten(
        text.strip_prefix(['e', 'E'])?.parse().ok()?,
        Notation::Exponent,
    ))
}

fn multiply_by_1024(digits: &mut Vec<u8>) {
    digits.splice(0..0, [0; 4]);
    let mut carry = 0_u32;
    for digit in digits.iter_mut().rev() {
        carry += u32::from(*digit) * 1024;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
}

/// `digits * 10^shift`, rounded up to a whole number and capped.
fn shifted(digits: &[u8], shift: i64) -> I256 {
    let leading_zeros = digits.iter().take_while(|digit| **digit == 0).count();
    let (_, digits) = digits.split_at(leading_zeros);
    if digits.is_empty() {
        return I256::ZERO;
    }
    // How many digits the result has before the point. The cap keeps the arithmetic below within
    // 256 bits.
    let length = (digits.len() as i64).saturating_add(shift);
    if length > i64::from(CAP_DIGITS) {
        return I256::new(10).pow(CAP_DIGITS);
    }
    let (kept, dropped) = digits.split_at(length.clamp(0, digits.len() as i64) as usize);
    let value = kept
        .iter()
        .fold(I256::ZERO, |value, digit| value * 10 + I256::from(*digit));
    let rounds_up = dropped.iter().any(|digit| *digit != 0);
    value * I256::new(10).pow(shift.max(0) as u32) + I256::from(rounds_up)
}
