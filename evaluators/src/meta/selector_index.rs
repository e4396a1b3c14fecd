//! Finds the selectors that may match some labels, without trying them all.

use std::collections::{BTreeSet, HashMap};

use smol_str::SmolStr;

use crate::meta::labels::Test;
use crate::{Labels, Selector};

/// Things by a label that their selector demands.
#[derive(Clone)]
pub struct SelectorIndex<T> {
    by_key: HashMap<SmolStr, OfKey<T>>,
    /// Those whose selector demands no label.
    others: BTreeSet<T>,
}

#[derive(Clone)]
struct OfKey<T> {
    by_value: HashMap<SmolStr, BTreeSet<T>>,
    any_value: BTreeSet<T>,
}

impl<T> Default for SelectorIndex<T> {
    fn default() -> Self {
        Self {
            by_key: HashMap::new(),
            others: BTreeSet::new(),
        }
    }
}

impl<T: Ord + Clone> SelectorIndex<T> {
    /// Files it under the requirement that it shares with the fewest others, since many selectors
    /// may have one in common, such as the name of their application.
    pub fn insert(&mut self, selector: &Selector, thing: &T) {
        let demands = selector.demands();
        let Some((key, test)) = demands.min_by_key(|(key, test)| self.filed_under(key, test))
        else {
            self.others.insert(thing.clone());
            return;
        };
        let of_key = self.by_key.entry(key.into()).or_insert_with(|| OfKey {
            by_value: HashMap::new(),
            any_value: BTreeSet::new(),
        });
        let Test::In(values) = test else {
            of_key.any_value.insert(thing.clone());
            return;
        };
        for value in values {
            let things = of_key.by_value.entry(value.into()).or_default();
            things.insert(thing.clone());
        }
    }

    /// `selector` is the one that it was inserted with.
    pub fn remove(&mut self, selector: &Selector, thing: &T) {
        self.others.remove(thing);
        for (key, test) in selector.demands() {
            let Some(of_key) = self.by_key.get_mut(key) else {
                continue;
            };
            of_key.any_value.remove(thing);
            for value in test.wanted_values() {
                let Some(things) = of_key.by_value.get_mut(value.as_str()) else {
                    continue;
                };
                things.remove(thing);
                if things.is_empty() {
                    of_key.by_value.remove(value.as_str());
                }
            }
            if of_key.by_value.is_empty() && of_key.any_value.is_empty() {
                self.by_key.remove(key);
            }
        }
    }

    /// All whose selector matches these labels, and some whose selector does not. Each comes once.
    pub fn candidates<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = &'a T> {
        let of_label = |(key, value)| {
            let of_key = self.by_key.get(key)?;
            let of_value = of_key.by_value.get(value).into_iter().flatten();
            Some(of_value.chain(&of_key.any_value))
        };
        let by_label = labels.iter().filter_map(of_label).flatten();
        by_label.chain(&self.others)
    }

    fn filed_under(&self, key: &str, test: &Test) -> usize {
        let Some(of_key) = self.by_key.get(key) else {
            return 0;
        };
        let Test::In(values) = test else {
            return of_key.any_value.len();
        };
        let of_value = |value: &String| of_key.by_value.get(value.as_str());
        values.iter().filter_map(of_value).map(BTreeSet::len).sum()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn selector(written: Value) -> Selector {
        Selector::new(&serde_json::from_value(written).unwrap()).unwrap()
    }

    #[test]
    fn every_match_is_a_candidate_once_and_nothing_is_left_after_removal() {
        let mut rng = fastrand::Rng::with_seed(1);
        let words = ["a", "b", "c"];
        let random_term = |rng: &mut fastrand::Rng| {
            let operator = rng.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"]);
            let values = [rng.choice(words), rng.choice(words)];
            let values = operator.unwrap().ends_with("In").then_some(values);
            json!({"key": rng.choice(words), "operator": operator, "values": values})
        };
        let mut selectors = Vec::new();
        let mut index = SelectorIndex::default();
        for number in 0..200 {
            let terms: Vec<_> = (0..rng.u8(0..4)).map(|_| random_term(&mut rng)).collect();
            selectors.push(selector(json!({"matchExpressions": terms})));
            index.insert(&selectors[number], &number);
        }
        for _ in 0..100 {
            let label = |_| (rng.choice(words).unwrap(), rng.choice(words).unwrap());
            let labels: Labels = (0..2).map(label).collect();
            let matches = |number: &usize| selectors[*number].matches(&labels);
            let mut found: Vec<_> = index.candidates(&labels).copied().filter(matches).collect();
            found.sort();
            assert_eq!(found, Vec::from_iter((0..200).filter(matches)));
        }
        for (number, selector) in selectors.iter().enumerate() {
            index.remove(selector, &number);
        }
        assert!(index.by_key.is_empty() && index.others.is_empty());
    }

    #[test]
    fn a_label_that_all_selectors_share_does_not_make_them_all_candidates() {
        let mut index = SelectorIndex::default();
        for number in 0..100 {
            let labels = json!({"app": "shop", "component": number.to_string()});
            index.insert(&selector(json!({"matchLabels": labels})), &number);
        }
        let labels = Labels::from_iter([("app", "shop"), ("component", "7")]);
        assert_eq!(Vec::from_iter(index.candidates(&labels)), [&0, &7]);
    }
}
