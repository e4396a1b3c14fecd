//! Pod creates a second. A machine's speed drifts, so the arms that are compared take turns several
//! times a second.

use std::time::Duration;

use crate::arm::{Arm, Running};
use crate::rounds;
use crate::samples::{Samples, Target};

const CLIENTS: [usize; 3] = [1, 16, 64];
const WARM_UP: usize = 300;
const BURST: usize = 500;
const BURSTS: usize = 6;
/// After twice this, kquota holds no room, and has forgotten how much the last burst asked for.
const BEFORE_A_BURST: Duration = Duration::from_millis(2_600);

const fn in_tree(quotas: usize) -> Arm {
    Arm::InTree { quotas }
}

const fn kquota(quotas: usize, replicas: usize) -> Arm {
    Arm::Kquota { quotas, replicas }
}

const fn baseline(replicas: usize) -> Arm {
    Arm::Baseline { replicas }
}

/// Enough for some 10 s of creates by each arm; the turns of 64 clients are longer. In a run of only 2 s,
/// the API server collects garbage about four times, and a ratio varies by more than the targets allow.
fn turns(clients: usize) -> usize {
    if clients < 64 { 100 } else { 40 }
}

fn series(what: &str, arm: Arm, clients: usize) -> String {
    format!("{what}, {arm:?}, {clients} at once")
}

pub(crate) async fn run() {
    let mut samples = Samples::default();
    for _ in 0..rounds() {
        let of_one = [in_tree(1), baseline(1), kquota(1, 1)];
        race(&of_one, &CLIENTS, &mut samples).await;
        race(&[baseline(3), kquota(1, 3)], &CLIENTS, &mut samples).await;
        race(&[in_tree(3), kquota(3, 1)], &[1], &mut samples).await;
        bursts([baseline(3), kquota(1, 3)], &mut samples).await;
        for arm in [in_tree(1), kquota(1, 1)] {
            samples.add(series("writes", arm, 1), writes(&arm.start().await).await);
        }
    }
    print_against_in_tree(&samples);
    print_against_the_baseline(&samples);
    samples.header("kquota", "Baseline");
    let [own, peer] = [kquota(1, 3), baseline(3)].map(|arm| series("burst", arm, BURST));
    let work = "Milliseconds for 500 creates at once, on three replicas";
    samples.row(work, &own, &peer, Target::AtMost(1.2));
}

fn print_against_in_tree(samples: &Samples) {
    samples.header("kquota", "In-tree");
    for (clients, quotas, work, target) in [
        (1, 1, "one quota", Target::AtLeast(1.7)),
        (1, 3, "three quotas", Target::AtLeast(3.3)),
        (16, 1, "one quota", Target::None),
        (64, 1, "one quota", Target::None),
    ] {
        let work = format!("Creates/s, {clients} at once, {work}");
        let own = series("rate", kquota(quotas, 1), clients);
        let peer = series("rate", in_tree(quotas), clients);
        samples.row(&work, &own, &peer, target);
    }
    let [own, peer] = [kquota(1, 1), in_tree(1)].map(|arm| series("writes", arm, 1));
    let work = "API writes for 1,000 pods, 1 at once";
    samples.row(work, &own, &peer, Target::AtMost(0.05));
}

/// With where the time goes: the CPU microseconds for a create of the baseline, and of kquota.
fn print_against_the_baseline(samples: &Samples) {
    println!(
        "\n| Replicas | At once | Against the baseline | Target | API server's CPU | Own CPU |\n|--:|--:|--:|---|--:|--:|"
    );
    for replicas in [1, 3] {
        for clients in CLIENTS {
            let arms = [baseline(replicas), kquota(1, replicas)];
            let [plain, own] = arms.map(|arm| series("rate", arm, clients));
            let target = samples.target_cell(&own, &plain, Target::AtLeast(0.95));
            let plain = samples.ratio_cell(&own, &plain);
            let [api, own] = ["api", "own"].map(|who| {
                let cpu = |arm| format!("{:.0}", samples.median(&series(who, arm, clients)));
                arms.map(cpu).join(" / ")
            });
            println!("| {replicas} | {clients} | {plain} | {target} | {api} | {own} |");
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
        for turn in 0..turns(clients) {
            for index in (0..arms.len()).map(|place| (place + turn) % arms.len()) {
                times[index] += running[index].create(pods, clients).await;
            }
        }
        let pods = (pods * turns(clients)) as f64;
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

/// Records the mean milliseconds until the last create of a burst has its answer.
async fn bursts(arms: [Arm; 2], samples: &mut Samples) {
    let running = [arms[0].start().await, arms[1].start().await];
    let mut times = [Duration::ZERO; 2];
    // The first burst opens the clients' connections.
    for arm in &running {
        arm.create(BURST, BURST).await;
    }
    for _ in 0..BURSTS {
        for (arm, time) in running.iter().zip(&mut times) {
            // An arm rests for two of these pauses, and for the other's burst.
            tokio::time::sleep(BEFORE_A_BURST).await;
            *time += arm.create(BURST, BURST).await;
        }
    }
    for (arm, time) in running.iter().zip(times) {
        arm.counted().await;
        let mean = time.as_secs_f64() * 1e3 / BURSTS as f64;
        samples.add(series("burst", arm.arm, BURST), mean);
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
