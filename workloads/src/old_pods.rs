//! The pods that a rollout replaces, which can be of several sizes.

use kquota_evaluators::ResourceList;

/// One quota's share of them. Those that go last come first.
#[derive(Clone, Debug, Default)]
pub(crate) struct OldPods(Vec<Run>);

/// Pods of one size that go one after the other.
#[derive(Clone, Debug)]
struct Run {
    each: ResourceList,
    /// How many pods outlast these, and what those use.
    first: u64,
    before: ResourceList,
    count: u64,
}

impl OldPods {
    /// So many of one size.
    pub(crate) fn alike(each: ResourceList, count: u64) -> Self {
        let mut pods = Self::default();
        pods.push(each, count);
        pods
    }

    /// Adds pods that go before all that it has.
    pub(crate) fn push(&mut self, each: ResourceList, count: u64) {
        if let Some(run) = self.0.last_mut().filter(|run| run.each == each) {
            run.count += count;
            return;
        }
        let first = self.count();
        let before = self.usage(first);
        self.0.push(Run {
            each,
            first,
            before,
            count,
        });
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.last().map_or(0, |run| run.first + run.count)
    }

    /// What a further one would use.
    pub(crate) fn further(&self) -> &ResourceList {
        self.0.last().map_or(ResourceList::none(), |run| &run.each)
    }

    /// What they use while so many are `left`, which may be more than there are.
    pub(crate) fn usage(&self, left: u64) -> ResourceList {
        let begun = self.0.partition_point(|run| run.first < left);
        let Some(run) = begun.checked_sub(1).and_then(|last| self.0.get(last)) else {
            return ResourceList::default();
        };
        let mut usage = run.each.times(left - run.first);
        usage.add(&run.before);
        usage
    }

    /// The numbers left at which the next to go has another size than the last.
    pub(crate) fn corners(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|run| run.first + run.count)
    }
}
