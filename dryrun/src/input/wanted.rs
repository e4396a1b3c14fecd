//! What a cluster must be asked about an input.

use std::collections::BTreeSet;

use kquota_evaluators::{GroupKind, GroupResource, KubernetesVersion, Limit, Quota};
use kquota_workloads::{Controller, Workload};

use super::{Body, Deployer, Input, Manifest, Rules, kinds};

/// The kinds through which a pod can belong to a workload.
const OWNERS: [(&str, &str); 8] = [
    ("", "ReplicationController"),
    ("apps", "ControllerRevision"),
    ("apps", "DaemonSet"),
    ("apps", "Deployment"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("batch", "CronJob"),
    ("batch", "Job"),
];

/// What a cluster must be asked about an input.
#[derive(Default)]
pub struct Wanted {
    /// The namespaces that the input has objects in.
    pub namespaces: BTreeSet<String>,
    /// The kinds that the input would change, or that bear on those, by group and kind.
    pub object_kinds: BTreeSet<(String, String)>,
    /// The kinds that the input's own quotas limit, or its Meters charge.
    pub limited: BTreeSet<GroupResource>,
    /// The input's own quotas, of any kind.
    pub quotas: Vec<Quota>,
    /// The kinds that kquota must watch for the input's ClusterQuotas and Meters.
    pub watched_by_kquota: BTreeSet<GroupResource>,
    /// The ClusterQuotas that the input gives, or has grants for.
    pub cluster_quotas: BTreeSet<String>,
    has_daemon_set: bool,
    rules: Rules,
    version: KubernetesVersion,
}

impl Wanted {
    /// What this input needs, beside the quotas, defaults and pods that every check reads.
    pub fn of(input: &Input) -> Self {
        let mut wanted = Self {
            rules: input.rules.clone(),
            version: input.version,
            ..Self::default()
        };
        for manifest in &input.manifests {
            wanted.add(manifest);
        }
        // Helm keeps its releases in Secrets.
        let is_from_chart = input.manifests.iter().any(|it| it.delivery.is_from_chart);
        if is_from_chart || input.deployer == Some(Deployer::Helm) {
            wanted.add_kind("", "Secret");
        }
        wanted
            .namespaces
            .extend(input.helm_namespace().map(Into::into));
        for (kind, rule) in input.rules.kinds() {
            if rule.affects_others() {
                wanted.add_kind(kind.group(), kind.kind());
            }
        }
        wanted
    }

    /// The resource that a kind is taken to be, where the cluster will not say.
    pub fn presumed_resource(kind: &GroupKind) -> GroupResource {
        kinds::guess_resource(kind.group(), kind.kind())
    }

    /// Whether more than the metadata of this built-in kind is needed. It never is of a Secret.
    pub fn whole(group: &str, kind: &str) -> bool {
        let builtin = kinds::builtin(group, kind);
        builtin.is_some_and(|it| it.is_read_whole() || it.resource == GroupResource::DEVICE_CLASSES)
    }

    /// Whether a rule reads more than the metadata of this kind.
    pub fn by_a_rule(&self, kind: &GroupKind) -> bool {
        self.rules
            .for_kind(kind)
            .is_some_and(|rule| rule.has_effect())
    }

    /// Whether the nodes give some workload its pods.
    pub fn needs_nodes(&self) -> bool {
        self.has_daemon_set
    }

    /// Adds every kind of workload.
    pub(super) fn add_workloads(&mut self) {
        self.add_owners();
        let rules = self.rules.clone();
        for (kind, _) in rules.kinds().iter().filter(|(_, rule)| rule.makes_pods()) {
            self.add_kind(kind.group(), kind.kind());
        }
    }

    fn add(&mut self, manifest: &Manifest) {
        let id = &manifest.id;
        if let Some(namespace) = &id.namespace {
            self.namespaces.insert(namespace.clone());
            self.add_kind(&id.group, &id.kind);
        }
        let controller = manifest.body.workload().map(Workload::controller);
        self.has_daemon_set |= controller == Some(Controller::DaemonSet);
        match &manifest.body {
            Body::Namespace { .. } => _ = self.namespaces.insert(id.name.clone()),
            Body::Quota(written) => {
                self.limited.extend(written.quota.resources());
                self.quotas.push(written.quota.clone());
                if id.namespace.is_none() && written.foreign.is_none() {
                    self.watched_by_kquota.extend(written.quota.inputs());
                    self.cluster_quotas.insert(id.name.clone());
                }
            }
            Body::Meter(meter) => {
                for Limit { resource, .. } in Limit::of_meter(meter, self.version) {
                    self.limited.insert(resource.clone());
                    self.watched_by_kquota.insert(resource);
                }
            }
            Body::Grant { quota, .. } => _ = self.cluster_quotas.insert(quota.clone()),
            Body::Unseen(unseen) => {
                for (other, _) in unseen.iter().filter_map(|unseen| unseen.unless.as_ref()) {
                    self.add_kind(&other.group, &other.kind);
                }
            }
            Body::Workload(_) if manifest.is_stand_in() => self.add_owners(),
            // They hold its history, and tell which of its pods have which template.
            Body::Workload(_) => match id.kind.as_str() {
                "Deployment" => self.add_kind("apps", "ReplicaSet"),
                "DaemonSet" | "StatefulSet" => self.add_kind("apps", "ControllerRevision"),
                "CronJob" => self.add_kind("batch", "Job"),
                _ => {}
            },
            _ => {}
        }
    }

    fn add_owners(&mut self) {
        for (group, kind) in OWNERS {
            self.add_kind(group, kind);
        }
    }

    fn add_kind(&mut self, group: &str, kind: &str) {
        self.object_kinds.insert((group.into(), kind.into()));
    }
}
