//! What one team's failing Deployments cost other teams, with real controllers and in-tree quota.

use std::time::{Duration, Instant};

use kquota_testkit::objects::{cluster_quota, deployment, namespace, pod, resource_quota};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, webhook};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use crate::samples::{Samples, Target};
use crate::{KQUOTA, rounds};

/// With this pause between them, the trials outlast a reservation that is never stored.
const TRIALS: u32 = 15;
const BETWEEN_TRIALS: Duration = Duration::from_secs(3);
const GIVE_UP: Duration = Duration::from_secs(120);
const GPU_SECONDS: u32 = 600;
/// The namespaces that are timed: one that no quota covers, and one in the same quota as the
/// failing team.
const VICTIMS: [&str; 2] = ["bystander", "sibling"];

/// What goes wrong in the namespace `failing`.
#[derive(Clone, Copy)]
enum Trouble {
    FullResourceQuota,
    OversizedPreview,
    OtherWebhook,
}

impl Trouble {
    const ALL: [Self; 3] = [
        Self::FullResourceQuota,
        Self::OversizedPreview,
        Self::OtherWebhook,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::FullResourceQuota => "Six Deployments over their ResourceQuota",
            Self::OversizedPreview => "One pod too large for its ResourceQuota",
            Self::OtherWebhook => "Six Deployments that another webhook denies",
        }
    }

    /// The result keeps the other webhook running.
    async fn begin(self, plane: &ControlPlane) -> Option<JoinSet<()>> {
        let client = &plane.client;
        let six = (0..6).map(|index| deployment(&format!("failing/web-{index}"), 5, "1"));
        match self {
            Self::FullResourceQuota => {
                client.create([pod("failing/fills-the-quota", "2")]).await;
                client.create(six).await;
                None
            }
            Self::OversizedPreview => {
                client
                    .create([deployment("failing/preview", 1, "16")])
                    .await;
                None
            }
            Self::OtherWebhook => {
                let policy = webhook::deny(plane, "denied").await;
                client
                    .create(six.map(|workload| with_app(workload, "denied")))
                    .await;
                Some(policy)
            }
        }
    }
}

/// Gives a Deployment's pods this `app` label, and selects them by its name instead.
fn with_app(mut deployment: Value, app: &str) -> Value {
    let name = deployment["metadata"]["name"].clone();
    deployment["spec"]["selector"]["matchLabels"] = json!({"name": name});
    deployment["spec"]["template"]["metadata"]["labels"] = json!({"name": name, "app": app});
    deployment
}

async fn control_plane() -> ControlPlane {
    ControlPlane::start(InTree::On)
        .await
        .with_controllers("deployment,replicaset,resourcequota")
}

pub(crate) async fn run() {
    let mut samples = Samples::default();
    for _ in 0..rounds() {
        for trouble in Trouble::ALL {
            compare(trouble, &mut samples).await;
        }
    }
    samples.header("kquota", "No kquota");
    for trouble in Trouble::ALL {
        for victim in VICTIMS {
            for (statistic, target) in [("mean", Target::AtMost(2.0)), ("longest", Target::None)] {
                let [own, peer] = [0, 1].map(|arm| series(trouble, victim, statistic, arm));
                samples.row(
                    &format!("{}: {victim}, {statistic}", trouble.name()),
                    &own,
                    &peer,
                    target,
                );
            }
        }
    }
}

fn series(trouble: Trouble, victim: &str, statistic: &str, arm: usize) -> String {
    format!("{}, {victim}, {statistic}, arm {arm}", trouble.name())
}

/// Arm 0 has kquota, and arm 1 is the same cluster without it. They take turns.
async fn compare(trouble: Trouble, samples: &mut Samples) {
    let planes = [control_plane().await, control_plane().await];
    for ControlPlane { client, .. } in &planes {
        client
            .create(["failing", "sibling"].map(|name| namespace(name, "department")))
            .await;
        client.create([namespace("bystander", "")]).await;
        client
            .enforce(&resource_quota("failing/own", json!({"requests.cpu": "2"})))
            .await;
    }
    let _fleet = Fleet::start(KQUOTA, &planes[0], 2).await;
    planes[0]
        .client
        .enforce(&cluster_quota("department", json!({"requests.cpu": "16"})))
        .await;
    let _policies = tokio::join!(trouble.begin(&planes[0]), trouble.begin(&planes[1]));

    let mut times = VICTIMS.map(|_| [Vec::new(), Vec::new()]);
    for trial in 0..TRIALS {
        let order = if trial % 2 == 0 { [0, 1] } else { [1, 0] };
        for (victim, times) in VICTIMS.into_iter().zip(&mut times) {
            for arm in order {
                times[arm].push(
                    first_pod(&planes[arm].client, victim, trial)
                        .await
                        .as_secs_f64()
                        * 1e3,
                );
            }
        }
        sleep(BETWEEN_TRIALS).await;
    }
    for (victim, times) in VICTIMS.into_iter().zip(times) {
        for (arm, times) in times.into_iter().enumerate() {
            samples.add(
                series(trouble, victim, "mean", arm),
                times.iter().sum::<f64>() / f64::from(TRIALS),
            );
            samples.add(
                series(trouble, victim, "longest", arm),
                times.into_iter().fold(0.0, f64::max),
            );
        }
    }
}

/// The time from the create of a Deployment until its pod is stored, or [`GIVE_UP`].
async fn first_pod(client: &Client, namespace: &str, trial: u32) -> Duration {
    let pods = format!("/api/v1/namespaces/{namespace}/pods?labelSelector=app%3Dtrial-{trial}");
    let began = Instant::now();
    client
        .create([deployment(&format!("{namespace}/trial-{trial}"), 1, "500m")])
        .await;
    let stored = async {
        while client.items(&pods).await.is_empty() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    let elapsed = timeout(GIVE_UP, stored)
        .await
        .map_or(GIVE_UP, |()| began.elapsed());
    // The controllers' remaining writes must not fall into the other arm's turn.
    sleep(Duration::from_millis(100)).await;
    elapsed
}

/// How often a neighbour gets all 8 GPUs of a quota, beside an 8-GPU Deployment that another
/// webhook denies.
pub(crate) async fn gpu() {
    let plane = control_plane().await;
    let client = &plane.client;
    let _fleet = Fleet::start(KQUOTA, &plane, 2).await;
    let _policy = webhook::deny(&plane, "train").await;
    client
        .create(["research", "neighbour"].map(|name| namespace(name, "gpu")))
        .await;
    client
        .enforce(&cluster_quota(
            "gpu",
            json!({"requests.nvidia.com/gpu": "8"}),
        ))
        .await;

    let eight_gpus = json!({"limits": {"nvidia.com/gpu": "8"}});
    let mut train = deployment("research/train", 1, "0");
    train["spec"]["template"]["spec"]["containers"][0]["resources"] = eight_gpus.clone();
    client.create([train.clone()]).await;

    let mut seconds = interval(Duration::from_secs(1));
    seconds.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let began = seconds.tick().await;
    let mut admitted = 0;
    while began.elapsed().as_secs() < GPU_SECONDS.into() {
        let second = began.elapsed().as_secs();
        // This has the ReplicaSet controller try again, so that its own back-off does not flatter
        // the result.
        let touch = json!({"metadata": {"annotations": {"touched": second.to_string()}}});
        client.patch(&train, "", touch).await.unwrap();
        sleep(Duration::from_millis(500)).await;

        let mut job = pod(&format!("neighbour/job-{second}"), "0");
        job["spec"]["containers"][0]["resources"] = eight_gpus.clone();
        if client.try_create(&job).await.is_ok() {
            admitted += 1;
            client.delete(&job).await.unwrap();
        }
        seconds.tick().await;
    }
    let verdict = if admitted * 100 >= GPU_SECONDS * 80 {
        "met"
    } else {
        "**missed**"
    };
    println!(
        "\nThe neighbour was admitted in {admitted} of {GPU_SECONDS} seconds. At least 80%: {verdict}."
    );
}
