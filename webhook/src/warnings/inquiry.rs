//! One change to a workload, with all that is known about it so far.

use std::sync::Arc;

use kquota_controller::Handle;
use kquota_evaluators::{KubernetesVersion, Nodes};
use kquota_workloads::{Controller, Pods};
use smol_str::SmolStr;

use super::change::Change;
use super::forecast::Forecast;
use super::holdings::Holdings;
use super::in_force::InForce;
use super::settings;
use super::surroundings::{Node, Surroundings};
use super::words::{self, Source};

#[derive(Clone)]
pub(super) struct Inquiry {
    pub handle: Handle,
    pub version: KubernetesVersion,
    pub change: Arc<Change>,
    pub in_force: Arc<InForce>,
    pub holdings: Arc<Holdings>,
    pub surroundings: Surroundings,
}

impl Inquiry {
    pub(super) fn warnings(&self) -> Vec<String> {
        let pods = self.pods();
        let nodes = self.nodes(&pods);
        let forecast = Forecast {
            pods: &pods,
            labels: &self.change.labels,
            holdings: &self.holdings,
            nodes: &nodes,
        };

        let workload = &self.change.owner;
        if let Some(problem) = forecast.before_quota() {
            return vec![words::of_workload(workload, &problem, None)];
        }
        let mut warnings = Vec::new();
        for budget in &self.in_force.budgets {
            let source = Source {
                budget,
                is_alone: self.in_force.budgets.len() == 1,
            };
            for problem in forecast.within(budget) {
                warnings.push(words::of_workload(workload, &problem, Some(source)));
            }
        }
        warnings
    }

    fn pods(&self) -> Pods<'_> {
        let Change {
            namespace,
            owner,
            new,
            ..
        } = &*self.change;
        let mut defaults = settings::defaults(self.version, &self.in_force.settings);
        self.surroundings.add_to(&mut defaults, namespace);

        let pod = defaults.admit_pod(namespace, new.template()).map(Arc::new);
        let mut pods = Pods::new(namespace, &owner.name, new, pod, &defaults);
        if new.controller() == Controller::DaemonSet
            && let Some(nodes) = &self.surroundings.nodes
        {
            let budgets = self.in_force.budgets.iter();
            let pools: Vec<_> = budgets.filter_map(|it| it.quota.node_pool()).collect();
            pods.place_on(nodes.iter().map(Node::parts), &pools);
        }
        pods
    }

    /// The nodes on which a charge depends. A copy keeps the cache from being locked for long.
    fn nodes(&self, pods: &Pods) -> Nodes {
        let listed = self.surroundings.nodes.as_deref();
        let mut nodes = Node::by_name(listed.unwrap_or_default());
        let of_template = pods.pod().into_iter().flat_map(|pod| pod.placement.names());
        let names: Vec<&SmolStr> = of_template.chain(&self.holdings.nodes).collect();

        let cache = self.handle.read();
        for name in names {
            if let Some(labels) = cache.nodes().labels_of(name) {
                nodes.insert(name, labels.clone());
            } else if cache.nodes().is_gone(name) {
                nodes.note_absent(name);
            }
        }
        nodes
    }
}
