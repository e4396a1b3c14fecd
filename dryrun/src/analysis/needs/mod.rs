//! What each quota would have to be, at each level, and how each rollout goes within what it is.

mod share;
mod trouble;

use std::collections::BTreeMap;

use kquota_evaluators::ResourceList;

use share::Share;
pub use trouble::Trouble;

use crate::model::cluster::{Applied, Cluster, Record};
use crate::model::plan::Plan;
use crate::report::Needed;

/// The input applied to a cluster whose quotas count and never refuse.
pub struct Needs<'a> {
    pub cluster: &'a Cluster<'a>,
    /// By record: the object's last manifest in the input, its place in the input, and the record.
    objects: BTreeMap<usize, (usize, &'a Plan<'a>, &'a Record)>,
}

impl<'a> Needs<'a> {
    pub fn new(cluster: &'a Cluster<'a>, plans: &'a [Plan<'a>], applied: &[Applied]) -> Self {
        let objects = plans.iter().zip(applied).enumerate();
        let objects = objects
            .filter_map(|(index, (plan, applied))| Some((applied.record?, (index, plan, cluster.record(applied)?))));
        Self { cluster, objects: objects.collect() }
    }

    /// Each object once, with its place in the input.
    pub fn objects(&self) -> impl Iterator<Item = (usize, &'a Plan<'a>, &'a Record)> {
        self.objects.values().copied()
    }

    /// For each quota, under every name that it limits.
    pub fn levels(&self) -> Vec<Needed> {
        let books = &self.cluster.books;
        let steady = books.books.iter().map(|book| book.quota.hard().map(|name, _| book.used.amount(name)));
        let mut needed: Vec<_> = steady.map(Needed::flat).collect();
        for (_, plan, record) in self.objects() {
            let Some(pods) = &plan.pods else { continue };
            for (index, book) in books.covering(plan.manifest.id.namespace()) {
                let extras = Share::new(book.quota, plan, pods, record).extras();
                extras.iter().for_each(|(level, extra)| needed[index].at_mut(*level).add(extra));
            }
        }
        needed
    }

    /// For each quota that `wanted` picks: what each object of the input uses of it, by its place in the input.
    pub fn consumers(&self, wanted: impl Fn(usize) -> bool) -> BTreeMap<usize, Vec<(usize, ResourceList)>> {
        let mut consumers = BTreeMap::<_, Vec<_>>::new();
        for (position, plan, record) in self.objects() {
            for (index, book) in
                self.cluster.books.covering(plan.manifest.id.namespace()).filter(|(index, _)| wanted(*index))
            {
                consumers.entry(index).or_default().push((position, record.share(book.quota)));
            }
        }
        consumers
    }
}
