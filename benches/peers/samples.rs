//! Measurements, and the table of their medians, spread and ratios.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Samples(BTreeMap<String, Vec<f64>>);

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

impl Samples {
    pub fn add(&mut self, series: impl Into<String>, value: f64) {
        let series = series.into();
        eprintln!("  {series}: {value:.2}");
        let values = self.0.entry(series).or_default();
        values.push(value);
        values.sort_by(f64::total_cmp);
    }

    fn median(&self, series: &str) -> f64 {
        let values = &self.0[series];
        (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
    }

    /// The median, with the least and the most.
    pub fn cell(&self, series: &str) -> String {
        let (values, median) = (&self.0[series], self.median(series));
        let digits = usize::from(median < 100.0) + usize::from(median < 1.0) * 2;
        format!("{median:.digits$} ({:.digits$} to {:.digits$})", values[0], values[values.len() - 1])
    }

    pub fn header(&self, first: &str, second: &str) {
        println!("\n| Work | {first} | {second} | Ratio | Target |\n|---|--:|--:|--:|---|");
    }

    /// A row for two series, with the ratio of their medians.
    pub fn row(&self, work: &str, own: &str, peer: &str, target: Target) {
        let ratio = self.median(own) / self.median(peer);
        let show = |ratio: f64| if ratio < 0.25 { format!("1/{:.1}", 1.0 / ratio) } else { format!("{ratio:.2}x") };
        let verdict = |met| if met { "met" } else { "**missed**" };
        let target = match target {
            Target::AtLeast(goal) => format!("at least {}: {}", show(goal), verdict(ratio >= goal)),
            Target::AtMost(goal) => format!("at most {}: {}", show(goal), verdict(ratio <= goal)),
            Target::None => String::new(),
        };
        println!("| {work} | {} | {} | {} | {target} |", self.cell(own), self.cell(peer), show(ratio));
    }
}
