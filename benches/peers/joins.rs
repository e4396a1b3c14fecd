//! Creates within a floor on a slow etcd, while new namespaces join the quota and while none do.

use std::time::{Duration, Instant};

use futures::future::join_all;
use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree, eventually};
use serde_json::{Map, json};
use tokio::time::sleep;

use crate::samples::{Samples, Target};
use crate::slow_link::SlowLink;
use crate::{KQUOTA, rotated, rounds};

const ETCD_DELAY: Duration = Duration::from_millis(50);
const JOINS_A_SECOND: u32 = 50;
const SECONDS: u32 = 10;
/// They create in turn. Each is away for so long that its next create needs a ledger write.
const MEMBERS: u32 = 20;
const CREATES_A_SECOND: u32 = 4;
const VIEWS: &str = "/apis/kquota.dev/v1alpha1/appliedclusterquotas";

#[derive(Clone, Copy, Debug)]
enum Phase {
    Joining,
    /// Every tenth namespace also gets a pod at once, which needs a ledger write.
    JoiningWithPods,
    Quiet,
}

pub(crate) async fn run() {
    let mut plane = ControlPlane::start(InTree::On).await;
    let link = SlowLink::to(plane.etcd_port(), ETCD_DELAY).await;
    plane.reach_etcd_through(link.port).await;
    let _fleet = Fleet::start(KQUOTA, &plane, 3).await;
    let tenant = plane.tenant("runner").await;

    let names = || (0..MEMBERS).map(|index| format!("member-{index}"));
    let floor = json!({"floor": {"requests.cpu": 10}});
    let mut quota = cluster_quota("shared", json!({"requests.cpu": 1_000}));
    quota["spec"]["shares"] =
        json!({"members": Map::from_iter(names().map(|name| (name, floor.clone())))});
    let namespaces = names().map(|name| namespace(&name, "shared"));
    plane.client.create(namespaces).await;
    plane.client.enforce(&quota).await;
    creates(&tenant).await;

    let mut samples = Samples::default();
    let mut covered = MEMBERS as usize;
    for round in 0..rounds() {
        for phase in rotated(
            &[Phase::Joining, Phase::Quiet, Phase::JoiningWithPods],
            round,
        ) {
            let (mut times, joined) = tokio::join!(creates(&tenant), joins(&plane.client, phase));
            // Each gets a view, and the next phase must not pay for those writes.
            covered += joined;
            eventually(covered, async || count_views(&plane.client).await).await;
            times.sort_by(f64::total_cmp);
            samples.add(format!("median {phase:?}"), times[times.len() / 2]);
            samples.add(format!("slowest {phase:?}"), times[times.len() - 1]);
        }
    }
    samples.header("50 a second join", "None joins");
    for (phase, work, target) in [
        (
            Phase::Joining,
            "Milliseconds for a create within a floor",
            Target::AtMost(2.0),
        ),
        (
            Phase::JoiningWithPods,
            "While every tenth gets a pod at once",
            Target::None,
        ),
    ] {
        for figure in ["median", "slowest"] {
            let [own, peer] = [phase, Phase::Quiet].map(|it| format!("{figure} {it:?}"));
            samples.row(&format!("{work}: the {figure}"), &own, &peer, target);
        }
    }
}

async fn count_views(administrator: &Client) -> usize {
    sleep(Duration::from_secs(2)).await;
    administrator.items(VIEWS).await.len()
}

/// Starts so many calls a second, whether or not the earlier ones have ended.
async fn at_rate<T>(rate: u32, call: impl AsyncFn(u32) -> T) -> Vec<T> {
    let in_its_turn = async |number| {
        sleep(Duration::from_secs(1) * number / rate).await;
        call(number).await
    };
    join_all((0..rate * SECONDS).map(in_its_turn)).await
}

/// The milliseconds that each create took. None may fail.
async fn creates(tenant: &Client) -> Vec<f64> {
    let create = async |number| {
        let path = format!("member-{}/p{}", number % MEMBERS, fastrand::u64(..));
        let began = Instant::now();
        tenant.create([pod(&path, "10m")]).await;
        began.elapsed().as_secs_f64() * 1e3
    };
    at_rate(CREATES_A_SECOND, create).await
}

/// Returns how many namespaces it created.
async fn joins(administrator: &Client, phase: Phase) -> usize {
    let join = async |number| {
        let name = format!("new-{}", fastrand::u64(..));
        administrator.create([namespace(&name, "shared")]).await;
        if matches!(phase, Phase::JoiningWithPods) && number % 10 == 0 {
            administrator
                .create([pod(&format!("{name}/first"), "10m")])
                .await;
        }
    };
    match phase {
        Phase::Joining | Phase::JoiningWithPods => at_rate(JOINS_A_SECOND, join).await.len(),
        Phase::Quiet => 0,
    }
}
