//! What `--warn-workloads` costs an update of a Deployment, and a replica's memory.

use std::time::{Duration, Instant};

use futures::StreamExt;
use kquota_testkit::objects::{deployment, namespace, object, object_path, resource_quota};
use kquota_testkit::{
    Client, ControlPlane, InTree, Process, Replica, eventually, free_port, webhook,
};
use serde_json::{Value, json};

use crate::samples::{Samples, Target};
use crate::{KQUOTA, baseline, rotated, rounds, wait_for_count};

const TURNS: usize = 20;
const UPDATES: usize = 10;
const LIMIT_RANGES: usize = 5_000;

/// A Deployment in a namespace of its own, whose ResourceQuota has `room` for so many pods.
struct Work {
    name: &'static str,
    pods: u32,
    room: u32,
    warnings: usize,
    target: Target,
}

const WORK: [Work; 4] = [
    Work {
        name: "10 pods, room for all the new ones",
        pods: 10,
        room: 20,
        warnings: 0,
        target: Target::None,
    },
    Work {
        name: "10 pods, room for the surge",
        pods: 10,
        room: 11,
        warnings: 0,
        target: Target::None,
    },
    Work {
        name: "10 pods, stuck",
        pods: 10,
        room: 10,
        warnings: 1,
        target: Target::None,
    },
    Work {
        name: "500 pods, room for the surge",
        pods: 500,
        room: 501,
        warnings: 0,
        target: Target::AtMost(3.0),
    },
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Arm {
    Kquota,
    Baseline,
}

struct Running {
    arm: Arm,
    _webhook: Process,
    plane: ControlPlane,
}

impl Work {
    fn namespace(&self) -> String {
        format!("n{}-{}", self.pods, self.room)
    }

    fn deployment(&self) -> Value {
        let mut web = deployment(&format!("{}/web", self.namespace()), self.pods, "10m");
        web["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
        web["spec"]["template"]["spec"]["containers"][0]["image"] =
            json!(format!("app:{}", fastrand::u64(..)));
        web
    }

    async fn set_up(&self, client: &Client) {
        let name = self.namespace();
        let quota = resource_quota(&format!("{name}/team"), json!({"pods": self.room}));
        client.create([namespace(&name, "")]).await;
        client.create([self.deployment()]).await;
        // The quota comes last, since in-tree quota can overcount pods that are created in a burst.
        let pods = format!("/api/v1/namespaces/{name}/pods");
        eventually(self.pods as usize, async || client.items(&pods).await.len()).await;
        client.enforce(&quota).await;
        wait_for_count(client, &quota, self.pods as usize).await;
    }
}

impl Arm {
    async fn start(self) -> Running {
        let plane = ControlPlane::start(InTree::On).await;
        // They stop afterwards, so that every update meets the same pods.
        let controllers = plane.controller_manager("deployment,replicaset,resourcequota");
        for work in &WORK {
            work.set_up(&plane.client).await;
        }
        drop(controllers);

        let webhook = match self {
            Self::Kquota => {
                Replica::start(KQUOTA, &plane, &["--warn-workloads"])
                    .await
                    .process
            }
            Self::Baseline => {
                let port = free_port();
                let mut configuration = webhook::configuration("baseline", port, plane.folder());
                configuration["webhooks"][0]["rules"] = json!([{
                    "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"],
                }]);
                plane.client.create([configuration]).await;
                baseline::spawn(&plane, port, baseline::Watch::Nothing)
            }
        };
        tokio::time::sleep(Duration::from_secs(2)).await;
        Running {
            arm: self,
            _webhook: webhook,
            plane,
        }
    }
}

impl Running {
    /// Returns how long the updates took. Each must get the warnings that are due.
    async fn update(&self, work: &Work) -> Duration {
        let began = Instant::now();
        for _ in 0..UPDATES {
            let web = work.deployment();
            let path = object_path(&web);
            let warnings = self.plane.client.warnings("PUT", &path, &web).await;
            let due = if self.arm == Arm::Kquota {
                work.warnings
            } else {
                0
            };
            assert_eq!(warnings.unwrap().len(), due, "{}", work.name);
        }
        began.elapsed()
    }
}

pub(crate) async fn run() {
    let mut samples = Samples::default();
    let series = |work: &Work, arm: Arm| format!("{}, {arm:?}", work.name);
    for _ in 0..rounds() {
        let arms = [Arm::Kquota.start().await, Arm::Baseline.start().await];
        for work in &WORK {
            let mut times = [Duration::ZERO; 2];
            for turn in 0..TURNS {
                for index in [turn % 2, (turn + 1) % 2] {
                    times[index] += arms[index].update(work).await;
                }
            }
            for (running, time) in arms.iter().zip(times) {
                let milliseconds = time.as_secs_f64() * 1e3 / (TURNS * UPDATES) as f64;
                samples.add(series(work, running.arm), milliseconds);
            }
        }
    }
    samples.header("kquota", "Baseline");
    for work in &WORK {
        let [own, peer] = [Arm::Kquota, Arm::Baseline].map(|arm| series(work, arm));
        let name = format!("Milliseconds for an update: {}", work.name);
        samples.row(&name, &own, &peer, work.target);
    }
    memory().await;
}

async fn memory() {
    let plane = ControlPlane::start(InTree::On).await;
    let client = &plane.client;
    let amounts = json!({"cpu": "1", "memory": "1Gi"});
    let item =
        json!({"type": "Container", "default": amounts, "defaultRequest": amounts, "max": amounts});
    let with_limit_range = async |index| {
        let path = format!("n{index}/limits");
        let range = object("v1", "LimitRange", &path, json!({"limits": [item]}));
        client
            .create([namespace(&format!("n{index}"), ""), range])
            .await;
    };
    let indices = futures::stream::iter(0..LIMIT_RANGES);
    indices.for_each_concurrent(16, with_limit_range).await;

    let mut samples = Samples::default();
    let arms: [&[&str]; 2] = [&["--warn-workloads"], &[]];
    for flags in (0..rounds()).flat_map(|round| rotated(&arms, round)) {
        let replica = Replica::start(KQUOTA, &plane, flags).await;
        // Its lists are over once it has stopped growing.
        let is_steady = async || {
            let before = replica.process.peak_memory();
            tokio::time::sleep(Duration::from_secs(3)).await;
            replica.process.peak_memory() == before
        };
        eventually(true, is_steady).await;
        let mebibytes = replica.process.peak_memory() as f64 / 1024.0;
        samples.add(format!("{flags:?}"), mebibytes);
        // The next replica installs the manifests again, which cannot be done over this one's URL.
        drop(replica);
        plane.kubectl("delete validatingwebhookconfiguration kquota kquota-fail-open");
    }
    samples.header("With the flag", "Without");
    let [own, peer] = arms.map(|flags| format!("{flags:?}"));
    let work = "Peak MiB, 5,000 namespaces with a LimitRange each";
    samples.row(work, &own, &peer, Target::None);
}
