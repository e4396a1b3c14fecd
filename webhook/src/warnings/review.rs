//! One change to a workload, with all that is known about it so far.

use std::sync::Arc;

use kquota_client::Node;
use kquota_controller::Handle;
use kquota_evaluators::{KubernetesVersion, Nodes};
use kquota_workloads::{Controller, Defaults, Pods};
use smol_str::SmolStr;

use super::change::Change;
use super::cluster_inputs::ClusterInputs;
use super::current::CurrentObjects;
use super::forecast::Forecast;
use super::policies::NamespacePolicies;
use super::settings;
use super::words::{self, Source};

#[derive(Clone)]
pub(super) struct WorkloadReview {
    pub handle: Handle,
    pub version: KubernetesVersion,
    pub change: Arc<Change>,
    pub policies: Arc<NamespacePolicies>,
    pub current: Arc<CurrentObjects>,
    pub cluster_inputs: ClusterInputs,
}

impl WorkloadReview {
    pub(super) fn warnings(&self) -> Vec<String> {
        let mut defaults = settings::defaults(self.version, &self.policies.settings);
        defaults.read_claims_with(&self.change.terms);
        self.cluster_inputs
            .add_to(&mut defaults, &self.change.namespace);
        let pods = self.pods(&defaults);
        let context = defaults.charge_context(self.nodes(&pods));
        let forecast = Forecast {
            pods: &pods,
            labels: &self.change.labels,
            current: &self.current,
            context: &context,
        };

        let workload = &self.change.owner;
        if let Some(problem) = forecast.before_quota() {
            return vec![words::of_workload(workload, &problem, None)];
        }
        let mut warnings = Vec::new();
        for usage in &self.policies.quotas {
            let source = Source {
                usage,
                is_alone: self.policies.quotas.len() == 1,
            };
            for problem in forecast.within(usage) {
                warnings.push(words::of_workload(workload, &problem, Some(source)));
            }
        }
        warnings
    }

    fn pods(&self, defaults: &Defaults) -> Pods<'_> {
        let Change {
            namespace,
            owner,
            new,
            ..
        } = &*self.change;
        let pod = defaults.admit_pod(namespace, new.template()).map(Arc::new);
        let mut pods = Pods::new(namespace, &owner.name, new, pod, defaults);
        if new.controller() == Controller::DaemonSet
            && let Some(nodes) = &self.cluster_inputs.nodes
        {
            let quotas = self.policies.quotas.iter();
            let pools: Vec<_> = quotas.filter_map(|it| it.quota.node_pool()).collect();
            pods.place_on(nodes.iter().map(Node::parts), &pools);
        }
        pods
    }

    /// The nodes on which a charge depends. A copy keeps the cache from being locked for long.
    fn nodes(&self, pods: &Pods) -> Nodes {
        let listed = self.cluster_inputs.nodes.as_deref();
        let mut nodes = Node::by_name(listed.unwrap_or_default());
        let of_template = pods.pod().into_iter().flat_map(|pod| pod.placement.names());
        let names: Vec<&SmolStr> = of_template.chain(&self.current.nodes).collect();

        let cache = self.handle.read();
        for name in names {
            if let Some(labels) = cache.context().nodes.labels_of(name) {
                nodes.insert(name, labels.clone());
            } else if cache.context().nodes.is_gone(name) {
                nodes.note_absent(name);
            }
        }
        nodes
    }
}
