//! Rounds an amount up to a figure that a person would write.

use kquota_evaluators::{Quantity, ResourceName};

/// A step is at most this part of the figure, which bounds what rounding adds to a large one.
const STEPS: u64 = 8;

/// CPUs go in steps of 1, 2, 5, 10 and so on. Sizes and devices go in powers of two.
pub(super) fn round_up(name: &ResourceName, amount: Quantity) -> Quantity {
    let (fine, unit, factors) = match name.as_str() {
        "requests.cpu" => ("100m", "1", [2, 5, 10].as_slice()),
        _ if name.is_size() => ("128Mi", "1Gi", [2].as_slice()),
        _ => ("1", "1", [2].as_slice()),
    };
    let [fine, unit] = [fine, unit].map(|text| text.parse().unwrap_or(Quantity::ONE));
    let step = if amount < unit {
        fine
    } else {
        unit.times(largest_step(factors, amount.holds(unit) / STEPS))
    };
    let whole = step.times(amount.holds(step));
    let rounded = if whole < amount { whole + step } else { whole };
    // An amount of more steps than can be counted stays as it is.
    amount.max(rounded)
}

/// The largest step up to `most`, in the series that repeats `factors` from 1.
fn largest_step(factors: &[u64], most: u64) -> u64 {
    let mut step = 1_u64;
    loop {
        let base = step;
        for factor in factors {
            match base.checked_mul(*factor) {
                Some(next) if next <= most => step = next,
                _ => return step,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_rounded_up_to_a_round_figure() {
        let cases = [
            ("cpu", "0", "0"),
            ("cpu", "1m", "100m"),
            ("cpu", "950m", "1"),
            ("cpu", "3", "3"),
            ("cpu", "3001m", "4"),
            ("cpu", "17", "18"),
            ("cpu", "41", "45"),
            ("cpu", "163", "180"),
            ("cpu", "1234", "1300"),
            ("cpu", "1e40", "10e39"),
            ("memory", "300M", "384Mi"),
            ("memory", "1073741824", "1Gi"),
            ("memory", "25088Mi", "26Gi"),
            ("memory", "63Gi", "64Gi"),
            ("storage", "1000Gi", "1Ti"),
            ("nvidia.com/gpu", "1200m", "2"),
            ("nvidia.com/gpu", "24", "24"),
        ];
        for (name, amount, want) in cases {
            let name = format!("requests.{name}").as_str().into();
            let rounded = round_up(&name, amount.parse().unwrap());
            assert_eq!(rounded.to_string(), want, "{name}={amount}");
        }
    }
}
