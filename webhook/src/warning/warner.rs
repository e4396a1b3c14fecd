//! Takes one review to its warnings, with as few reads as will settle it.

use std::convert::Infallible;
use std::sync::Arc;

use kquota_evaluators::{KubernetesVersion, Nodes};
use kquota_model::{Controller, Defaults, Pods};
use smol_str::SmolStr;

use super::change::Change;
use super::forecast::Forecast;
use super::holdings::Holdings;
use super::in_force::InForce;
use super::new_quota;
use super::reader::{Reader, Unknown};
use super::settings::Settings;
use super::subject::Subject;
use super::surroundings::{Node, Surroundings};
use super::words::{self, Source};
use crate::Admission;

/// The API server passes on 4,096 characters for one request, and other webhooks need some.
const MOST_WARNINGS: usize = 8;

pub(crate) struct Warner {
    admission: Arc<Admission>,
    settings: Settings,
    reader: Reader,
}

/// One change to a workload while it is being looked at.
struct Inquiry<'a> {
    warner: &'a Warner,
    change: &'a Change,
    version: KubernetesVersion,
    surroundings: Surroundings,
}

impl Warner {
    pub(crate) fn new(admission: Arc<Admission>) -> Arc<Self> {
        Arc::new(Self {
            reader: Reader::new(admission.handle.api().clone()),
            settings: Settings::default(),
            admission,
        })
    }

    pub(crate) async fn follow(self: Arc<Self>) -> Infallible {
        self.settings.follow(&self.reader.api).await
    }

    pub(super) async fn warnings(&self, subject: Subject) -> Result<Vec<String>, Unknown> {
        let handle = &self.admission.handle;
        if handle.read().unready().is_some() {
            return Err(Unknown::Behind);
        }
        let mut warnings = match subject {
            Subject::Workload(change) => self.of_workload(&change).await?,
            Subject::ScaleUp(scale) => match scale.change(&self.reader).await? {
                Some(change) => self.of_workload(&change).await?,
                None => Vec::new(),
            },
            Subject::Quota(quota) => new_quota::warnings(handle, &self.reader, &quota).await,
        };
        warnings.truncate(MOST_WARNINGS);
        Ok(warnings)
    }

    async fn of_workload(&self, change: &Change) -> Result<Vec<String>, Unknown> {
        let handle = &self.admission.handle;
        let namespace = change.namespace.as_str();
        let is_known = handle.read().knows_namespace(namespace);
        if !is_known && !handle.fetch_namespace(namespace).await? {
            return Err(Unknown::Behind);
        }
        let version = handle.read().kubernetes_version();
        let mut inquiry = Inquiry {
            warner: self,
            change,
            version,
            surroundings: Surroundings::default(),
        };

        // Most applies end here, with no call to the API server.
        let watched = InForce::watched(&self.admission, &self.settings, namespace);
        if let Some(watched) = &watched
            && (change.is_at_most_a_create() || watched.budgets.is_empty())
            && (inquiry.warnings(watched, &Holdings::default()).await?).is_empty()
        {
            return Ok(Vec::new());
        }

        // Its own pods are in the usage, and must not be counted twice.
        let holdings = Holdings::read(&self.reader, change, version).await?;
        if let Some(watched) = &watched
            && inquiry.warnings(watched, &holdings).await?.is_empty()
        {
            return Ok(Vec::new());
        }

        // A warning can fail a pipeline, so none rests on a watch that may have yet to show what
        // was applied a moment ago.
        let fresh = InForce::read(&self.admission, &self.reader, namespace).await?;
        inquiry.warnings(&fresh, &holdings).await
    }
}

impl Inquiry<'_> {
    async fn warnings(
        &mut self,
        in_force: &InForce,
        holdings: &Holdings,
    ) -> Result<Vec<String>, Unknown> {
        let reader = &self.warner.reader;
        self.surroundings
            .complete(reader, self.change, in_force, self.version)
            .await?;
        let pods = self.pods(in_force);
        let nodes = self.nodes(&pods, holdings);
        let forecast = Forecast {
            pods: &pods,
            labels: &self.change.labels,
            holdings,
            nodes: &nodes,
        };

        let workload = &self.change.owner;
        if let Some(problem) = forecast.before_quota() {
            return Ok(vec![words::of_workload(workload, &problem, None)]);
        }
        let mut warnings = Vec::new();
        for budget in &in_force.budgets {
            let source = Source {
                budget,
                is_alone: in_force.budgets.len() == 1,
            };
            for problem in forecast.within(budget) {
                warnings.push(words::of_workload(workload, &problem, Some(source)));
            }
        }
        Ok(warnings)
    }

    fn pods(&self, in_force: &InForce) -> Pods<'_> {
        let Change {
            namespace,
            owner,
            new,
            ..
        } = self.change;
        let mut defaults = Defaults::on(self.version);
        for named in &in_force.settings {
            defaults.add(&named.namespace, &named.name, &named.setting);
        }
        self.surroundings.add_to(&mut defaults, namespace);

        let pod = defaults.admit_pod(namespace, new.template()).map(Arc::new);
        let mut pods = Pods::new(namespace, &owner.name, new, pod, &defaults);
        if new.controller() == Controller::DaemonSet
            && let Some(nodes) = &self.surroundings.nodes
        {
            let budgets = in_force.budgets.iter();
            let pools: Vec<_> = budgets.filter_map(|it| it.quota.node_pool()).collect();
            pods.place_on(nodes.iter().map(Node::parts), &pools);
        }
        pods
    }

    /// The nodes on which a charge depends. They are copied, so that the cache is not locked for long.
    fn nodes(&self, pods: &Pods, holdings: &Holdings) -> Nodes {
        let listed = self.surroundings.nodes.as_deref();
        let mut nodes = Node::by_name(listed.unwrap_or_default());
        let of_template = pods.pod().into_iter().flat_map(|pod| pod.placement.names());
        let names: Vec<&SmolStr> = of_template.chain(&holdings.nodes).collect();

        let cache = self.warner.admission.handle.read();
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
