//! What is in force in the cluster while a release is applied.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use k8s_openapi::api::core::v1::Taint;
use kquota_evaluators::{
    ChargeContext, GroupKind, GroupResource, KubernetesVersion, Labels, NAMESPACE_NAME_LABEL,
    NodePool, Nodes, QuotaKind,
};
use kquota_workloads::{Defaults, Resizing, Scaling, Setting};

use crate::Options;
use crate::input::{
    Baseline, Body, Branch, ChangedQuotas, Definition, Id, Input, Manifest, NamespaceMarks,
    QuotaManifest, Rules, Snapshot, kinds,
};

/// How many levels of a tree of namespaces are followed.
const DEEPEST_BRANCH: usize = 32;

/// The objects that others depend on. Of two with one name, the later counts.
#[derive(Clone)]
pub(crate) struct Environment<'a> {
    pub defaults: Defaults<'a>,
    pub quotas: IndexMap<&'a Id, WrittenQuota<'a>>,
    /// Every namespace in play, with its marks if a Namespace object gave them.
    pub namespaces: BTreeMap<&'a str, Option<NamespaceMarks>>,
    /// The namespaces in which kquota refuses nothing.
    pub exempt: BTreeSet<&'a str>,
    /// How many pods a new DaemonSet gets, if that is known.
    pub nodes: Option<u64>,
    /// Those of the input, and those of a live cluster where they matter.
    pub labelled_nodes: Nodes,
    /// Whether they are taken for all that the cluster has.
    pub has_all_nodes: bool,
    /// By node, for those that have any.
    node_taints: HashMap<&'a str, &'a [Taint]>,
    pub version: KubernetesVersion,
    /// By the workload that they scale.
    pub autoscalers: HashMap<&'a Id, (&'a Manifest, Scaling)>,
    pub vertical_autoscalers: HashMap<&'a Id, (&'a Manifest, &'a Resizing)>,
    pub rules: Rules,
    /// With `--live`.
    pub snapshot: Option<&'a Snapshot>,
    /// The namespaces whose labels, annotations or LimitRanges the input changes.
    pub changed_namespaces: HashSet<&'a str>,
    /// By namespace.
    branches: HashMap<&'a str, Vec<&'a Branch>>,
    settings: HashMap<&'a Id, &'a Setting>,
    custom_kinds: HashMap<GroupKind, &'a Definition>,
    served: BTreeSet<GroupResource>,
}

/// A quota of the input or of the cluster, as opposed to one that is proposed for `-o quota`.
#[derive(Clone, Copy)]
pub(crate) struct WrittenQuota<'a> {
    pub manifest: &'a Manifest,
    pub body: &'a QuotaManifest,
    /// The baseline's quota of the same name, which may be this one.
    pub earlier: Option<&'a QuotaManifest>,
    /// Whether it is judged with all that a live cluster runs under it. That goes for each quota
    /// that the input gives, or that it brings a namespace into.
    pub checks_all_workloads: bool,
    /// Whether the input changes it in a live cluster.
    pub is_changed: bool,
    has_status: bool,
}

impl<'a> WrittenQuota<'a> {
    /// Whether kquota enforces it, and neither Kubernetes nor OpenShift.
    pub(crate) fn is_cluster_quota(&self) -> bool {
        self.body.quota.name().kind == QuotaKind::ClusterQuota && self.body.foreign.is_none()
    }

    /// The stored quota, if the usage in its status is that of the objects which this selects.
    pub(crate) fn status(&self) -> Option<&'a QuotaManifest> {
        if self.has_status { self.earlier } else { None }
    }
}

impl<'a> Environment<'a> {
    /// That of the baseline, with the input's own prerequisites.
    pub(crate) fn new(input: &'a Input, baseline: &'a Baseline, options: &'a Options) -> Self {
        let mut environment = Self::of(&baseline.manifests(), input);
        environment.nodes = options.nodes;
        let has_nodes = environment.labelled_nodes.iter().next().is_some();
        environment.has_all_nodes = has_nodes && options.nodes.is_none();
        environment.exempt.insert("kube-system");
        environment
            .exempt
            .extend(options.exempt_namespaces.iter().map(String::as_str));

        if let Some(snapshot) = baseline.snapshot() {
            environment.nodes = options.nodes.or(snapshot.nodes);
            environment
                .exempt
                .extend(snapshot.exempt.iter().map(String::as_str));
            for definition in &snapshot.served {
                environment.define(definition);
            }
            for kind in snapshot.unreadable.keys() {
                environment.defaults.could_not_read(kind.clone());
            }
            environment.note_absent_nodes(snapshot);
            environment.snapshot = Some(snapshot);
            environment.note_changes(&ChangedQuotas::of(input, snapshot));
        }
        environment
    }

    pub(crate) fn charge_context(&self) -> ChargeContext {
        self.defaults.charge_context(self.labelled_nodes.clone())
    }

    /// That in which the previous release was applied. Its pods got the defaults of its own time,
    /// where it brought any.
    pub(crate) fn of_previous(previous: &'a Input, input: &'a Input) -> Self {
        let is_shared = |manifest: &&Manifest| {
            let body = &manifest.body;
            body.is_prerequisite() || matches!(body, Body::Node { .. } | Body::DeviceClass(_))
        };
        let shared: Vec<_> = input.manifests.iter().filter(is_shared).collect();
        let mut environment = Self::of(&shared, previous);
        environment.has_all_nodes = environment.labelled_nodes.iter().next().is_some();
        environment.defaults.waive_bounds();
        environment
    }

    /// The same, before the release has brought its own LimitRanges and classes.
    pub(super) fn for_early_hooks(&self, input: &'a Input, baseline: &'a Baseline) -> Self {
        let given = input
            .manifests
            .iter()
            .filter(|own| !own.delivery.follows_early_hooks());
        let mut earlier = Self::empty(input);
        for manifest in baseline.manifests().into_iter().chain(given) {
            earlier.add(manifest);
        }
        let mut early = self.clone();
        early.defaults.take_objects_of(earlier.defaults);
        early
    }

    fn empty(input: &Input) -> Self {
        let mut defaults = Defaults::new(input.version);
        defaults.read_claims_with(&input.terms);
        Self {
            defaults,
            quotas: IndexMap::new(),
            namespaces: BTreeMap::new(),
            exempt: BTreeSet::new(),
            nodes: None,
            labelled_nodes: Nodes::default(),
            has_all_nodes: false,
            node_taints: HashMap::new(),
            version: input.version,
            autoscalers: HashMap::new(),
            vertical_autoscalers: HashMap::new(),
            rules: input.rules.clone(),
            snapshot: None,
            changed_namespaces: HashSet::new(),
            branches: HashMap::new(),
            settings: HashMap::new(),
            custom_kinds: HashMap::new(),
            served: BTreeSet::new(),
        }
    }

    fn of(first: &[&'a Manifest], input: &'a Input) -> Self {
        let then = &input.manifests;
        let mut environment = Self::empty(input);
        let namespaced = kinds::builtins().iter().filter(|kind| kind.namespaced);
        environment
            .served
            .extend(namespaced.map(|kind| kind.resource.clone()));
        for manifest in first {
            environment.add(manifest);
        }
        for written in environment.quotas.values_mut() {
            written.earlier = Some(written.body);
        }
        environment.changed_namespaces.clear();
        for manifest in then {
            environment.add(manifest);
        }
        // Only now is it known which custom kinds are namespaced.
        for Manifest { id, .. } in first.iter().copied().chain(then) {
            if let Some(resource) = environment.resource(id) {
                environment.served.insert(resource);
                environment.namespaces.entry(id.namespace()).or_default();
            }
        }
        environment
    }

    /// Where the nodes could not be read, this has a pod that the input replaces free its room in a
    /// pool only if it is pinned there.
    fn note_absent_nodes(&mut self, snapshot: &Snapshot) {
        let nodes = &mut self.labelled_nodes;
        let placements = snapshot.stored.iter().map(|it| &it.footprint.placement);
        for name in placements.filter_map(|placement| placement.scheduled_on()) {
            nodes.note_absent(name);
        }
    }

    fn note_changes(&mut self, changed_quotas: &ChangedQuotas) {
        for written in self.quotas.values_mut() {
            written.has_status = true;
        }
        for surveyed in &changed_quotas.quotas {
            if let Some(written) = self.quotas.get_mut(surveyed.id) {
                written.checks_all_workloads = true;
                written.is_changed = surveyed.is_changed;
                written.has_status = surveyed.selects_as_before;
            }
        }
    }

    fn add(&mut self, manifest: &'a Manifest) {
        let name = manifest.id.name.as_str();
        let namespace = manifest.id.namespace();
        match &manifest.body {
            Body::Quota(body) => {
                let written = WrittenQuota {
                    manifest,
                    body,
                    earlier: self
                        .quotas
                        .get(&manifest.id)
                        .and_then(|known| known.earlier),
                    checks_all_workloads: false,
                    is_changed: false,
                    has_status: false,
                };
                self.quotas.insert(&manifest.id, written);
            }
            Body::Namespace { annotations } => {
                let marks = self
                    .namespaces
                    .entry(name)
                    .or_default()
                    .get_or_insert_default();
                let before = marks.clone();
                marks.apply(&manifest.labels, annotations);
                if *marks != before {
                    self.changed_namespaces.insert(name);
                }
            }
            Body::ResourceClaimTemplate(claim) => {
                self.defaults.add_claim_template(namespace, name, claim);
            }
            Body::Autoscaler { target, bounds } => {
                self.autoscalers.insert(target, (manifest, *bounds));
            }
            Body::VerticalAutoscaler { target, resizing } => {
                self.vertical_autoscalers
                    .insert(target, (manifest, resizing));
            }
            Body::Setting(setting) => {
                let is_changed = self.settings.insert(&manifest.id, setting) != Some(setting);
                if is_changed && manifest.id.namespace.is_some() {
                    self.changed_namespaces.insert(namespace);
                }
                self.defaults.add(namespace, name, setting);
            }
            Body::DeviceClass(class) => self.defaults.add_device_class(class),
            Body::Node { taints } => {
                // Applying a Node without taints leaves those that it has.
                if !taints.is_empty() {
                    self.node_taints.insert(name, taints);
                }
                let nodes = &mut self.labelled_nodes;
                // Applying a Node adds to the labels that it has.
                let earlier = nodes.labels_of(name).into_iter().flat_map(Labels::iter);
                nodes.insert(name, earlier.chain(manifest.labels.iter()).collect());
            }
            Body::Branch(branch) => self.branches.entry(&branch.name).or_default().push(branch),
            Body::Definition(definition) => self.define(definition),
            _ => {}
        }
    }

    fn define(&mut self, definition: &'a Definition) {
        if definition.namespaced {
            self.served.insert(definition.resource.clone());
        }
        self.custom_kinds.insert(
            GroupKind::new(definition.resource.group(), &definition.kind),
            definition,
        );
    }

    /// What quota counts an object under; `None` if it is cluster-scoped.
    pub(crate) fn resource(&self, id: &Id) -> Option<GroupResource> {
        id.namespace.as_ref()?;
        if let Some(builtin) = kinds::builtin(&id.group, &id.kind) {
            return builtin.namespaced.then(|| builtin.resource.clone());
        }
        match self.custom_kinds.get(&id.group_kind()) {
            Some(definition) => definition.namespaced.then(|| definition.resource.clone()),
            None => Some(kinds::guess_resource(&id.group, &id.kind)),
        }
    }

    /// Whether a CRD or the cluster says that this custom kind is not namespaced.
    pub(crate) fn is_cluster_scoped(&self, kind: &GroupResource) -> bool {
        let mut definitions = self.custom_kinds.values();
        definitions.any(|definition| definition.resource == *kind && !definition.namespaced)
    }

    /// The namespaced kinds that the cluster has, as far as can be told.
    pub(crate) fn served(&self) -> &BTreeSet<GroupResource> {
        &self.served
    }

    /// A namespace's marks, with the labels that the API server and operators add.
    pub(crate) fn marks_of(&self, namespace: &str) -> NamespaceMarks {
        let known = self.namespaces.get(namespace).cloned();
        let mut marks = known.flatten().unwrap_or_default();
        let inherited = self.branches_above(namespace).into_iter();
        let inherited = inherited.flat_map(|branch| branch.labels.iter());
        let name = [(NAMESPACE_NAME_LABEL, namespace)];
        marks.labels = inherited.chain(marks.labels.iter()).chain(name).collect();
        marks
    }

    /// Those of the namespace, of its parent, and so on. Parents can form a circle.
    fn branches_above(&self, namespace: &str) -> Vec<&'a Branch> {
        let mut found = Vec::new();
        let mut next = Some(namespace);
        for _ in 0..DEEPEST_BRANCH {
            let Some(own) = next.and_then(|name| self.branches.get(name)) else {
                break;
            };
            found.extend(own);
            next = own.iter().rev().find_map(|branch| branch.parent.as_deref());
        }
        found
    }

    pub(crate) fn pools(&self) -> impl Iterator<Item = &'a NodePool> {
        let quotas = self.quotas.values();
        quotas.filter_map(|written| written.body.quota.node_pool())
    }

    /// Each with its labels and its taints.
    pub(super) fn each_node(&self) -> impl Iterator<Item = (&str, &Labels, &[Taint])> {
        self.labelled_nodes.iter().map(|(name, labels)| {
            let taints = self.node_taints.get(name.as_str()).copied();
            (name.as_str(), labels, taints.unwrap_or_default())
        })
    }
}
