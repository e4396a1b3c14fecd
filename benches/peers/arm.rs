//! One way of admitting pods, on a control plane of its own.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::future::join_all;
use kquota_testkit::objects::{cluster_quota, namespace, pod, resource_quota};
use kquota_testkit::{
    Client, ControlPlane, Fleet, InTree, Process, Proxy, Replica, free_port, webhook,
};
use serde_json::{Value, json};

use crate::KQUOTA;
use crate::baseline::{self, Watch};

/// The API server may turn away more than about 350 requests at once from one account.
const PER_ACCOUNT: usize = 250;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Arm {
    InTree {
        quotas: usize,
    },
    Kquota {
        quotas: usize,
        replicas: usize,
    },
    /// It allows everything. Each replica also watches all pods, and throws them away.
    Baseline {
        replicas: usize,
    },
}

/// An arm's processes, until this is dropped. Several replicas stand behind a proxy.
pub(crate) struct Running {
    pub arm: Arm,
    processes: Vec<Process>,
    _proxy: Option<Proxy>,
    plane: ControlPlane,
    /// They send the creates.
    tenants: [Client; 2],
    quotas: Vec<Value>,
    created: AtomicUsize,
}

impl Arm {
    pub(crate) async fn start(self) -> Running {
        let plane = ControlPlane::start(InTree::On).await;
        plane.client.create([namespace("load", "load")]).await;
        let hard = json!({"pods": "100000", "requests.cpu": "10000"});
        let mut quotas = Vec::new();
        let (processes, proxy) = match self {
            Self::InTree { quotas: count } => {
                quotas.extend(
                    (0..count).map(|index| resource_quota(&format!("load/q{index}"), hard.clone())),
                );
                (vec![plane.controller_manager("resourcequota")], None)
            }
            Self::Kquota {
                quotas: count,
                replicas,
            } => {
                for index in 0..count {
                    let mut quota = cluster_quota("load", hard.clone());
                    quota["metadata"]["name"] = json!(format!("q{index}"));
                    quotas.push(quota);
                }
                kquotas(&plane, replicas).await
            }
            Self::Baseline { replicas } => baselines(&plane, replicas).await,
        };
        for quota in &quotas {
            plane.client.enforce(quota).await;
        }
        Running {
            arm: self,
            processes,
            _proxy: proxy,
            tenants: [plane.tenant("first").await, plane.tenant("second").await],
            plane,
            quotas,
            created: AtomicUsize::new(0),
        }
    }
}

async fn kquotas(plane: &ControlPlane, count: usize) -> (Vec<Process>, Option<Proxy>) {
    if count == 1 {
        return (vec![Replica::start(KQUOTA, plane, &[]).await.process], None);
    }
    let Fleet {
        replicas, proxy, ..
    } = Fleet::start(KQUOTA, plane, count).await;
    (
        replicas
            .into_iter()
            .map(|replica| replica.process)
            .collect(),
        Some(proxy),
    )
}

async fn baselines(plane: &ControlPlane, count: usize) -> (Vec<Process>, Option<Proxy>) {
    let proxy = Proxy::start(SocketAddr::from(([127, 0, 0, 1], free_port()))).await;
    let mut processes = Vec::new();
    let ports: Vec<_> = (0..count).map(|_| free_port()).collect();
    for port in &ports {
        processes.push(baseline::spawn(plane, *port, Watch::Pods));
        proxy.add(*port);
    }
    let port = if count > 1 {
        proxy.address.port()
    } else {
        ports[0]
    };
    plane
        .client
        .create([webhook::configuration("baseline", port, plane.folder())])
        .await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    (processes, Some(proxy))
}

impl Running {
    /// Returns how long the creates took. None may fail.
    pub(crate) async fn create(&self, pods: usize, clients: usize) -> Duration {
        let goal = self.created.load(Relaxed) + pods;
        let began = Instant::now();
        let one_client = async |client: usize| {
            while let Ok(name) = self
                .created
                .fetch_update(Relaxed, Relaxed, |next| (next < goal).then_some(next + 1))
            {
                self.tenants[client / PER_ACCOUNT]
                    .create([pod(&format!("load/p{name}"), "10m")])
                    .await;
            }
        };
        join_all((0..clients).map(one_client)).await;
        began.elapsed()
    }

    /// Waits until each quota's status shows every pod.
    pub(crate) async fn counted(&self) {
        for quota in &self.quotas {
            crate::wait_for_count(&self.plane.client, quota, self.created.load(Relaxed)).await;
        }
    }

    /// The API server's, and the arm's own.
    pub(crate) fn cpu_time(&self) -> [Duration; 2] {
        [
            self.plane.api_server().cpu_time(),
            self.processes.iter().map(Process::cpu_time).sum(),
        ]
    }

    /// By the API server's own count: writes to quotas of both kinds, and to ledgers.
    pub(crate) async fn quota_writes(&self) -> f64 {
        let mut writes = 0.0;
        for verb in ["POST", "PUT", "PATCH"] {
            let labels = ["quota", verb];
            writes += self
                .plane
                .client
                .metric("apiserver_request_total", &labels)
                .await;
        }
        writes
    }
}
