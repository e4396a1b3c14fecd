//! Measurements, and the table of their medians, spread and ratios.

use std::collections::BTreeMap;

/// Each series in the order in which it was measured.
#[derive(Default)]
pub(crate) struct Samples(BTreeMap<String, Vec<f64>>);

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// A bound on the figure itself, and not on the ratio.
    Within(f64),
    None,
}

struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Spread {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Self {
            least: values[0],
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            most: values[last],
        }
    }

    fn cell(&self, show: impl Fn(f64) -> String) -> String {
        format!(
            "{} ({} to {})",
            show(self.median),
            show(self.least),
            show(self.most)
        )
    }
}

fn amount(value: f64) -> String {
    format!(
        "{value:.*}",
        usize::from(value < 100.0) + usize::from(value < 1.0) * 2
    )
}

fn ratio(ratio: f64) -> String {
    if ratio < 0.25 {
        format!("1/{:.1}", 1.0 / ratio)
    } else {
        format!("{ratio:.2}x")
    }
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

impl Samples {
    pub(crate) fn add(&mut self, series: impl Into<String>, value: f64) {
        let series = series.into();
        eprintln!("  {series}: {value:.2}");
        self.0.entry(series).or_default().push(value);
    }

    fn spread(&self, series: &str) -> Spread {
        Spread::of(self.0[series].iter().copied())
    }

    /// Each measurement against the peer's of the same round.
    fn ratios(&self, own: &str, peer: &str) -> Spread {
        assert_eq!(
            self.0[own].len(),
            self.0[peer].len(),
            "{own} against {peer}"
        );
        Spread::of(
            self.0[own]
                .iter()
                .zip(&self.0[peer])
                .map(|(own, peer)| own / peer),
        )
    }

    pub(crate) fn median(&self, series: &str) -> f64 {
        self.spread(series).median
    }

    /// A row for a figure that has no peer, and must be at most `goal` in every round.
    pub(crate) fn count_row(&self, work: &str, series: &str, goal: f64) {
        let spread = self.spread(series);
        let cell = spread.cell(|count| format!("{count:.0}"));
        let verdict = verdict(spread.most <= goal);
        println!("| {work} | {cell} | | | at most {goal}: {verdict} |");
    }

    pub(crate) fn ratio_cell(&self, own: &str, peer: &str) -> String {
        self.ratios(own, peer).cell(ratio)
    }

    pub(crate) fn header(&self, first: &str, second: &str) {
        println!("\n| Work | {first} | {second} | Ratio | Target |\n|---|--:|--:|--:|---|");
    }

    pub(crate) fn target_cell(&self, own: &str, peer: &str, target: Target) -> String {
        let median = self.ratios(own, peer).median;
        match target {
            Target::AtLeast(goal) => {
                format!("at least {}: {}", ratio(goal), verdict(median >= goal))
            }
            Target::AtMost(goal) => format!("at most {}: {}", ratio(goal), verdict(median <= goal)),
            Target::Within(goal) => {
                let is_met = self.median(own) <= goal;
                format!("at most {goal}: {}", verdict(is_met))
            }
            Target::None => String::new(),
        }
    }

    pub(crate) fn row(&self, work: &str, own: &str, peer: &str, target: Target) {
        let target = self.target_cell(own, peer, target);
        let [own_cell, peer_cell] = [own, peer].map(|series| self.spread(series).cell(amount));
        println!(
            "| {work} | {own_cell} | {peer_cell} | {} | {target} |",
            self.ratio_cell(own, peer)
        );
    }
}
