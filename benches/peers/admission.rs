//! Pod creates a second. A machine's speed drifts, so the arms that are compared take turns several
//! times a second.

use std::time::Duration;

use crate::arm::{Arm, Running};
use crate::rounds;
use crate::samples::{Samples, Target};

const TURNS: usize = 20;
const WARM_UP: usize = 300;

const fn in_tree(quotas: usize) -> Arm {
    Arm::InTree { quotas }
}

const fn kquota(quotas: usize, replicas: usize) -> Arm {
    Arm::Kquota { quotas, replicas }
}

const fn floor(replicas: usize) -> Arm {
    Arm::Floor {
        replicas,
        watch: None,
    }
}

fn series(what: &str, arm: Arm, clients: usize) -> String {
    format!("{what}, {arm:?}, {clients} at once")
}

pub(crate) async fn run() {
    let mut samples = Samples::default();
    for _ in 0..rounds() {
        race(
            &[in_tree(1), floor(1), kquota(1, 1)],
            &[1, 16, 64],
            &mut samples,
        )
        .await;
        race(&[floor(3), kquota(1, 3)], &[1, 16, 64], &mut samples).await;
        race(&[in_tree(3), kquota(3, 1)], &[1], &mut samples).await;
        for arm in [in_tree(1), kquota(1, 1)] {
            samples.add(series("writes", arm, 1), writes(&arm.start().await).await);
        }
    }
    samples.header("kquota", "Peer");
    let row = |work: &str, clients, own, peer, target| {
        let work = format!("Creates/s, {clients} at once, {work}");
        samples.row(
            &work,
            &series("rate", own, clients),
            &series("rate", peer, clients),
            target,
        );
    };
    row(
        "one quota; peer in-tree",
        1,
        kquota(1, 1),
        in_tree(1),
        Target::AtLeast(1.5),
    );
    row(
        "three quotas; peer in-tree",
        1,
        kquota(3, 1),
        in_tree(3),
        Target::AtLeast(3.0),
    );
    for clients in [1, 16, 64] {
        row(
            "one replica; peer floor",
            clients,
            kquota(1, 1),
            floor(1),
            Target::AtLeast(0.95),
        );
        row(
            "three replicas; peer floor",
            clients,
            kquota(1, 3),
            floor(3),
            Target::AtLeast(0.95),
        );
    }
    for clients in [16, 64] {
        row(
            "one quota; peer in-tree",
            clients,
            kquota(1, 1),
            in_tree(1),
            Target::None,
        );
    }
    let [own, peer] = [kquota(1, 1), in_tree(1)].map(|arm| series("writes", arm, 1));
    samples.row(
        "API writes for 1,000 pods, 1 at once; peer in-tree",
        &own,
        &peer,
        Target::AtMost(0.05),
    );
}

/// Where the time goes that kquota takes beyond the floor.
pub(crate) async fn profile() {
    const CLIENTS: [usize; 2] = [1, 16];
    let arms = |replicas| {
        let watching = |media| Arm::Floor {
            replicas,
            watch: Some(media),
        };
        [
            ("floor", floor(replicas)),
            (
                "floor with the match condition",
                Arm::FloorWithCondition { replicas },
            ),
            (
                "floor with a protobuf watch",
                watching("application/vnd.kubernetes.protobuf"),
            ),
            ("floor with a JSON watch", watching("application/json")),
            ("kquota", kquota(1, replicas)),
        ]
    };
    let mut samples = Samples::default();
    for replicas in (0..rounds()).flat_map(|_| [1, 3]) {
        race(&arms(replicas).map(|(_, arm)| arm), &CLIENTS, &mut samples).await;
    }
    println!(
        "\n| Replicas | At once | Arm | Rate, against the floor | API server's CPU | Own CPU |"
    );
    println!("|--:|--:|---|--:|--:|--:|");
    for (replicas, clients) in [1, 3]
        .into_iter()
        .flat_map(|replicas| CLIENTS.map(|clients| (replicas, clients)))
    {
        for (name, arm) in arms(replicas) {
            let rate = samples.ratio_cell(
                &series("rate", arm, clients),
                &series("rate", floor(replicas), clients),
            );
            let [api, own] = ["api", "own"].map(|who| samples.median(&series(who, arm, clients)));
            println!("| {replicas} | {clients} | {name} | {rate} | {api:.0} | {own:.0} |");
        }
    }
}

/// Records each arm's rate, and the CPU microseconds for a create, at each number of clients.
async fn race(arms: &[Arm], clients: &[usize], samples: &mut Samples) {
    let mut running = Vec::new();
    for arm in arms {
        running.push(arm.start().await);
    }
    for arm in &running {
        arm.create(WARM_UP, 16).await;
    }
    for &clients in clients {
        let pods = 45 + 5 * clients;
        for arm in &running {
            arm.create(pods, clients).await;
        }
        let before: Vec<_> = running.iter().map(Running::cpu_time).collect();
        let mut times = vec![Duration::ZERO; arms.len()];
        for turn in 0..TURNS {
            for index in (0..arms.len()).map(|place| (place + turn) % arms.len()) {
                times[index] += running[index].create(pods, clients).await;
            }
        }
        let pods = (pods * TURNS) as f64;
        for ((arm, before), time) in running.iter().zip(before).zip(times) {
            samples.add(series("rate", arm.arm, clients), pods / time.as_secs_f64());
            for ((who, after), before) in ["api", "own"].into_iter().zip(arm.cpu_time()).zip(before)
            {
                samples.add(
                    series(who, arm.arm, clients),
                    after.saturating_sub(before).as_secs_f64() * 1e6 / pods,
                );
            }
        }
    }
    for arm in &running {
        arm.counted().await;
    }
}

/// From an idle start, until what was reserved ahead has been given back.
async fn writes(arm: &Running) -> f64 {
    let before = arm.quota_writes().await;
    arm.create(1_000, 1).await;
    arm.counted().await;
    tokio::time::sleep(Duration::from_secs(4)).await;
    arm.quota_writes().await - before
}
