//! Creates within a floor on a slow etcd, while new namespaces join the quota and while none do.

use std::time::{Duration, Instant};

use futures::future::join_all;
use kquota_testkit::objects::{cluster_quota, namespace, pod};
use kquota_testkit::{Client, ControlPlane, Fleet, InTree};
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

#[derive(Clone, Copy, Debug)]
enum Phase {
    Joining,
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
    for round in 0..rounds() {
        for phase in rotated(&[Phase::Joining, Phase::Quiet], round) {
            let (mut times, ()) = tokio::join!(creates(&tenant), joins(&plane.client, phase));
            times.sort_by(f64::total_cmp);
            samples.add(format!("median {phase:?}"), times[times.len() / 2]);
            samples.add(format!("slowest {phase:?}"), times[times.len() - 1]);
        }
    }
    samples.header("50 a second join", "None joins");
    for figure in ["median", "slowest"] {
        let [own, peer] = [Phase::Joining, Phase::Quiet].map(|it| format!("{figure} {it:?}"));
        let work = format!("Milliseconds for a create within a floor, the {figure}");
        samples.row(&work, &own, &peer, Target::AtMost(2.0));
    }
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

async fn joins(administrator: &Client, phase: Phase) {
    let join = async |_| {
        let name = format!("new-{}", fastrand::u64(..));
        administrator.create([namespace(&name, "shared")]).await;
    };
    match phase {
        Phase::Joining => _ = at_rate(JOINS_A_SECOND, join).await,
        Phase::Quiet => {}
    }
}
