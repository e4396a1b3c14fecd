//! Clients that create pods as fast as they are answered.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kquota_testkit::objects::pod;
use kquota_testkit::{Client, eventually};
use serde_json::Value;
use tokio::task::JoinSet;

/// A load ends by itself at these bounds, whatever the test does.
const MOST_REQUESTS: usize = 50_000;
const LONGEST: Duration = Duration::from_secs(150);

/// How many creates got each status code, with an example of its message.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Answers(BTreeMap<u16, (usize, String)>);

impl Answers {
    pub(crate) fn count(&self, code: u16) -> usize {
        self.0.get(&code).map_or(0, |(count, _)| *count)
    }

    pub(crate) fn failures(mut self) -> Self {
        assert!(self.0.remove(&201).is_some(), "{self:?}");
        self
    }
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    sent: AtomicUsize,
    answers: Mutex<Answers>,
    stored: Mutex<VecDeque<Value>>,
}

pub(crate) struct Load {
    shared: Arc<Shared>,
    tasks: JoinSet<()>,
}

impl Load {
    /// With `keep`, one more client for every 16 deletes the oldest pods, for as long as more than
    /// that exist.
    pub(crate) fn start(
        clients: &[Client],
        namespaces: &[&str],
        creators: usize,
        keep: Option<usize>,
    ) -> Self {
        Self::bounded(clients, namespaces, creators, keep, MOST_REQUESTS)
    }

    pub(crate) fn bounded(
        clients: &[Client],
        namespaces: &[&str],
        creators: usize,
        keep: Option<usize>,
        requests: usize,
    ) -> Self {
        let mut load = Self {
            shared: Arc::default(),
            tasks: JoinSet::new(),
        };
        let began = Instant::now();
        let run = fastrand::u32(..);
        let running = move |shared: &Shared| !shared.stop.load(SeqCst) && began.elapsed() < LONGEST;
        for index in 0..creators {
            let shared = load.shared.clone();
            let client = clients[index % clients.len()].clone();
            let namespace = namespaces[index % namespaces.len()].to_owned();
            load.tasks.spawn(async move {
                while let Some(serial) = Some(shared.sent.fetch_add(1, SeqCst))
                    .filter(|serial| *serial < requests && running(&shared))
                {
                    let pod = pod(&format!("{namespace}/p{run}-{serial}"), "10m");
                    let (code, message) = client.try_create(&pod).await.map_or_else(
                        |refused| (refused.code, refused.message),
                        |_| (201, String::new()),
                    );
                    shared
                        .answers
                        .lock()
                        .unwrap()
                        .0
                        .entry(code)
                        .or_insert((0, message))
                        .0 += 1;
                    match code {
                        201 => shared.stored.lock().unwrap().push_back(pod),
                        _ => tokio::time::sleep(Duration::from_millis(20)).await,
                    }
                }
            });
        }
        for keep in keep.into_iter().cycle().take(creators.div_ceil(16)) {
            let shared = load.shared.clone();
            let client = clients[0].clone();
            load.tasks.spawn(async move {
                while running(&shared) {
                    let oldest = Some(shared.stored.lock().unwrap())
                        .filter(|stored| stored.len() > keep)
                        .and_then(|mut stored| stored.pop_front());
                    match oldest {
                        Some(pod)
                            if client
                                .delete(&pod)
                                .await
                                .is_err_and(|refused| refused.code != 404) =>
                        {
                            shared.stored.lock().unwrap().push_back(pod);
                        }
                        Some(_) => continue,
                        None => {}
                    }
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
            });
        }
        load
    }

    /// So far.
    pub(crate) fn answers(&self) -> Answers {
        self.shared.answers.lock().unwrap().clone()
    }

    pub(crate) fn created(&self) -> usize {
        self.shared.answers.lock().unwrap().count(201)
    }

    /// Waits until so many more pods have been created.
    pub(crate) async fn progress(&self, more: usize) {
        let goal = self.created() + more;
        eventually(goal, async || self.created().min(goal)).await;
    }

    pub(crate) async fn stop(self) -> Answers {
        self.shared.stop.store(true, SeqCst);
        self.finish().await
    }

    pub(crate) async fn finish(self) -> Answers {
        self.tasks.join_all().await;
        self.shared.answers.lock().unwrap().clone()
    }
}
