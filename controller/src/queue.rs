//! A work queue that coalesces by key, and never gives one key to two workers.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::time::Duration;

use futures::future::select_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// What follows a piece of work.
pub(crate) enum Then {
    /// If the key is added again, it waits this long first.
    Rest(Duration),
    Retry(Duration),
    /// The key is not expected again.
    Forget,
}

#[derive(Default)]
pub(crate) struct Queue<K> {
    state: Mutex<State<K>>,
    wake: Notify,
}

#[derive(Default)]
struct State<K> {
    phases: HashMap<K, Phase>,
    due: BTreeSet<(Instant, K)>,
    busy: usize,
}

enum Phase {
    Queued,
    Running { again: bool },
    Resting { until: Instant },
}

impl<K: Clone + Ord + Hash> Queue<K> {
    pub(crate) fn add(&self, key: K) {
        let mut state = self.state.lock();
        let due = match state.phases.get_mut(&key) {
            Some(Phase::Queued) => return,
            Some(Phase::Running { again }) => {
                *again = true;
                return;
            }
            Some(Phase::Resting { until }) => *until,
            None => Instant::now(),
        };
        self.schedule(&mut state, key, due);
    }

    /// How many keys wait, and how many are being worked on.
    pub(crate) fn load(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.due.len(), state.busy)
    }

    /// Runs exactly `workers` workers.
    pub(crate) async fn work<F: Future<Output = Then>>(
        &self,
        workers: NonZeroUsize,
        job: impl Fn(K) -> F,
    ) -> Infallible {
        let worker = || async {
            loop {
                let key = self.next().await;
                let then = job(key.clone()).await;
                self.finish(key, then);
                tokio::task::yield_now().await;
            }
        };
        select_all((0..workers.get()).map(|_| Box::pin(worker())))
            .await
            .0
    }

    async fn next(&self) -> K {
        loop {
            let woken = pin!(self.wake.notified());
            let first_due = {
                let mut state = self.state.lock();
                let first_due = state.due.first().map(|(due, _)| *due);
                if first_due.is_some_and(|due| due <= Instant::now())
                    && let Some((_, key)) = state.due.pop_first()
                {
                    state
                        .phases
                        .insert(key.clone(), Phase::Running { again: false });
                    state.busy += 1;
                    return key;
                }
                first_due
            };
            match first_due {
                Some(due) => _ = timeout_at(due, woken).await,
                None => woken.await,
            }
        }
    }

    fn finish(&self, key: K, then: Then) {
        let mut state = self.state.lock();
        state.busy -= 1;
        let again = matches!(
            state.phases.remove(&key),
            Some(Phase::Running { again: true })
        );
        match then {
            Then::Forget if again => self.schedule(&mut state, key, Instant::now()),
            Then::Forget => {}
            Then::Rest(pause) if !again => {
                state.phases.insert(
                    key,
                    Phase::Resting {
                        until: Instant::now() + pause,
                    },
                );
            }
            Then::Rest(pause) | Then::Retry(pause) => {
                self.schedule(&mut state, key, Instant::now() + pause);
            }
        }
    }

    fn schedule(&self, state: &mut State<K>, key: K, due: Instant) {
        state.phases.insert(key.clone(), Phase::Queued);
        state.due.insert((due, key));
        self.wake.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn promise_3_exactly_the_configured_workers_and_one_at_a_time_on_a_quota() {
        for workers in [1, 3, 8] {
            let queue = Queue::<u8>::default();
            let running = RefCell::new(BTreeSet::new());
            let most = Cell::new(0);
            let last_started = RefCell::new(HashMap::new());
            let job = async |key| {
                assert!(
                    running.borrow_mut().insert(key),
                    "two workers on quota {key}"
                );
                most.set(most.get().max(running.borrow().len()));
                last_started.borrow_mut().insert(key, Instant::now());
                sleep(Duration::from_millis(20 + u64::from(key))).await;
                running.borrow_mut().remove(&key);
                Then::Rest(Duration::ZERO)
            };
            let mut last_added = HashMap::new();
            let events = async {
                let mut rng = fastrand::Rng::with_seed(7);
                for _ in 0..2_000 {
                    let key = rng.u8(0..12);
                    queue.add(key);
                    last_added.insert(key, Instant::now());
                    sleep(Duration::from_millis(1)).await;
                }
            };
            let _ = tokio::join!(
                events,
                timeout(
                    Duration::from_secs(60),
                    queue.work(workers.try_into().unwrap(), &job)
                )
            );
            assert_eq!(most.get(), workers);
            assert!(
                last_added
                    .iter()
                    .all(|(key, added)| last_started.borrow()[key] >= *added),
                "a change was lost"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn changes_during_a_rest_share_one_run() {
        let queue = Queue::<u8>::default();
        let runs = Cell::new(0);
        let job = async |_| {
            runs.set(runs.get() + 1);
            Then::Rest(Duration::from_secs(1))
        };
        let events = async {
            for _ in 0..250 {
                queue.add(0);
                sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = tokio::join!(
            events,
            timeout(Duration::from_secs(60), queue.work(NonZeroUsize::MIN, &job))
        );
        assert_eq!(runs.get(), 4);
    }
}
