//! The quotas of the model cluster, and their usage.

use std::collections::{BTreeSet, HashMap};

use kquota_evaluators::{Demand, Footprint, Quota, QuotaKind, Refusal, ResourceList, ResourceName, demands};

use crate::model::policy::Policy;

#[derive(Clone)]
pub struct Book<'a> {
    pub quota: &'a Quota,
    pub used: ResourceList,
    /// Whether it counted anything that was applied.
    pub applied: bool,
    /// The resources that some pod left out although this quota demands them.
    pub unspecified: BTreeSet<ResourceName>,
}

#[derive(Clone)]
pub struct Books<'a> {
    pub books: Vec<Book<'a>>,
    /// In the order in which refusals are reported.
    by_namespace: HashMap<&'a str, Vec<usize>>,
    /// So many of the books, from the first, may refuse. The rest only count.
    enforced: usize,
    exempt: BTreeSet<&'a str>,
}

impl<'a> Books<'a> {
    pub fn new(quotas: impl Iterator<Item = &'a Quota>, policy: &Policy<'a>) -> Self {
        let books: Vec<_> = quotas
            .map(|quota| Book { quota, used: ResourceList::default(), applied: false, unspecified: BTreeSet::new() })
            .collect();
        let labelled: Vec<_> = policy.namespaces.keys().map(|name| (*name, policy.labels_of(name))).collect();
        let mut by_namespace = HashMap::<&str, Vec<usize>>::new();
        for (index, Book { quota, .. }) in books.iter().enumerate() {
            let covered: Vec<_> = match &quota.name().namespace {
                Some(namespace) => vec![namespace.as_str()],
                None => labelled
                    .iter()
                    .filter(|(name, labels)| quota.covers_namespace(name, labels))
                    .map(|(name, _)| *name)
                    .collect(),
            };
            covered.into_iter().for_each(|namespace| by_namespace.entry(namespace).or_default().push(index));
        }
        by_namespace.values_mut().for_each(|indices| indices.sort_by_key(|index| books[*index].quota.name()));
        Self { books, by_namespace, enforced: 0, exempt: policy.exempt.clone() }
    }

    pub fn enforce_first(&mut self, count: usize) {
        self.enforced = count;
    }

    pub fn covering(&self, namespace: &str) -> impl Iterator<Item = (usize, &Book<'a>)> {
        self.by_namespace.get(namespace).into_iter().flatten().map(|index| (*index, &self.books[*index]))
    }

    /// The quotas that are asked about a namespace's requests. Kubernetes' own quota knows no exemptions.
    pub fn asked(&self, namespace: &str) -> impl Iterator<Item = (usize, &Book<'a>)> {
        let is_exempt = self.exempt.contains(namespace);
        self.covering(namespace)
            .filter(move |(_, book)| !is_exempt || book.quota.name().kind != QuotaKind::ClusterQuota)
    }

    /// Whether a quota counts the namespace, and is never asked about it.
    pub fn only_counts(&self, namespace: &str) -> bool {
        self.asked(namespace).count() < self.covering(namespace).count()
    }

    /// Creates an object, or replaces `old` with it.
    pub fn admit(&mut self, namespace: &str, new: &Footprint, old: Option<&Footprint>) -> Result<(), Refusal> {
        let mut asked = demands(self.asked(namespace).map(|(index, book)| (index, book.quota)), new, old);
        for demand in &asked {
            if let Some(Refusal::MustSpecify { missing, .. }) = &demand.unspecified {
                self.books[demand.key].unspecified.extend(missing.iter().map(|(name, _)| name.clone()));
            }
        }
        self.note_applied(namespace, new);
        asked.retain(|demand| demand.key < self.enforced);
        if let Some((_, refusal)) = Demand::first_refusal(&asked, |index| &self.books[*index].used) {
            return Err(refusal);
        }
        old.into_iter().for_each(|old| self.release(namespace, old, 1));
        self.charge(namespace, new, 1);
        Ok(())
    }

    pub fn note_applied(&mut self, namespace: &str, object: &Footprint) {
        self.each(namespace, |book| book.applied |= book.quota.matches(&object.cost, &object.labels));
    }

    /// How many more times all of `objects` fit together.
    pub fn room_for(&self, namespace: &str, objects: &[&Footprint]) -> u64 {
        let refusing = self.asked(namespace).filter(|(index, book)| *index < self.enforced && book.quota.is_enforced());
        let room = refusing.map(|(_, Book { quota, used, .. })| {
            let mut each = ResourceList::default();
            objects.iter().for_each(|object| each.add(&quota.share(&object.cost, &object.labels)));
            quota.room(used).times(&each)
        });
        room.min().unwrap_or(u64::MAX)
    }

    pub fn charge(&mut self, namespace: &str, object: &Footprint, count: u64) {
        self.each(namespace, |book| {
            book.used.add(&book.quota.share(&object.cost, &object.labels).times(count));
            // In-tree quota keeps its total in the object's status, and messages show it as it comes back from there.
            book.used = book.used.map(|_, total| total.stored());
        });
    }

    pub fn release(&mut self, namespace: &str, object: &Footprint, count: u64) {
        self.each(namespace, |book| book.used.subtract(&book.quota.share(&object.cost, &object.labels).times(count)));
    }

    fn each(&mut self, namespace: &str, mut change: impl FnMut(&mut Book)) {
        self.by_namespace.get(namespace).into_iter().flatten().for_each(|index| change(&mut self.books[*index]));
    }
}
