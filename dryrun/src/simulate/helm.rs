//! The Secrets in which Helm stores a release, one for each revision.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use kquota_evaluators::{Footprint, Labels};

use super::counted;
use crate::input::{Baseline, Deployer, Input, Manifest, StoredObject};

/// The default of `--history-max`.
const HISTORY: u64 = 10;

pub(crate) struct HelmRelease<'a> {
    pub namespace: &'a str,
    pub secret: Arc<Footprint>,
    /// How many revisions it is known to have.
    pub stored: u64,
    /// Whether it is known that Helm applies the input, and not another tool.
    is_certain: bool,
    /// Whether the namespace has releases of which it may be one, since its own name is unknown.
    pub may_be_installed: bool,
}

impl<'a> HelmRelease<'a> {
    /// Those that the input belongs to, or would if Helm installed it.
    pub(super) fn all(input: &'a Input, baseline: &'a Baseline) -> Vec<Self> {
        if input.deployer == Some(Deployer::ArgoCd) {
            return Vec::new();
        }
        let stored = baseline
            .snapshot()
            .map_or(&[][..], |snapshot| &snapshot.stored);
        let mut names = installed(input, stored);
        if names.is_empty() {
            names = labelled(input);
        }
        let release = |(namespace, name)| {
            let mut release = Self::new(namespace, name, stored);
            if input.deployer == Some(Deployer::Helm) {
                release.is_certain = true;
                // The previous release has a Secret at least.
                release.stored += u64::from(matches!(baseline, Baseline::Previous(_)));
            }
            release
        };
        names.into_iter().map(release).collect()
    }

    fn new(namespace: &'a str, name: &str, stored: &[StoredObject]) -> Self {
        let ids = stored.iter().map(|stored| &stored.manifest.id);
        let secrets = ids.filter(|id| id.kind == "Secret" && id.namespace() == namespace);
        let mut revisions = secrets.filter_map(|id| id.name.strip_prefix("sh.helm.release.v1."));
        let prefix = format!("{name}.v");
        let own = revisions
            .clone()
            .filter(|revision| revision.starts_with(&prefix));
        let labels = Labels::from_iter([("name", name), ("owner", "helm")]);
        let stored = own.count() as u64;
        Self {
            namespace,
            secret: counted("secrets", &labels),
            stored,
            is_certain: stored > 0,
            may_be_installed: name.is_empty() && revisions.next().is_some(),
        }
    }

    /// Whether this install or upgrade is known to add a Secret. With a full history it replaces
    /// one.
    pub(crate) fn adds_one(&self) -> bool {
        self.is_certain && self.stored < HISTORY
    }

    /// How many more it can have at once, after this upgrade. Helm deletes the oldest just before
    /// it stores the next, and a quota takes a moment to see that.
    pub(crate) fn still_to_come(&self) -> u64 {
        let present = self.stored + u64::from(self.adds_one());
        HISTORY.saturating_sub(present) + 1
    }
}

/// Each release's namespace and name.
type Names<'a> = BTreeSet<(&'a str, &'a str)>;

/// The releases that Helm has marked the stored copies of the input's objects with.
fn installed<'a>(input: &Input, stored: &'a [StoredObject]) -> Names<'a> {
    if stored.is_empty() {
        return Names::new();
    }
    let in_input: HashSet<_> = input
        .manifests
        .iter()
        .map(|manifest| &manifest.id)
        .collect();
    let manifests = stored.iter().map(|stored| &stored.manifest);
    // A quota is often given beside a release, although another chart has installed it.
    manifests
        .filter(|manifest| in_input.contains(&manifest.id) && !manifest.body.is_prerequisite())
        .filter_map(|manifest| manifest.delivery.helm_release.as_deref())
        .map(|release| (release.namespace.as_str(), release.name.as_str()))
        .collect()
}

/// The releases that the input's own labels tell of.
fn labelled(input: &Input) -> Names<'_> {
    let mut namespaces = BTreeMap::new();
    // A chart need not label its objects. A quota without a label may only describe the cluster.
    let is_rendered = |manifest: &&Manifest| {
        let is_helms = input.deployer == Some(Deployer::Helm) && !manifest.body.is_prerequisite();
        manifest.delivery.is_from_chart || (is_helms && !manifest.is_made())
    };
    let rendered = input.manifests.iter().filter(is_rendered);
    for manifest in rendered.filter(|manifest| manifest.id.namespace.is_some()) {
        let namespace = manifest.id.namespace();
        let known = namespaces
            .entry(release_label(manifest))
            .or_insert(namespace);
        // A chart can put objects anywhere, and the Secret goes where `-n` says.
        if namespace == input.namespace {
            *known = namespace;
        }
    }
    // Objects without the label are taken to belong to a release that others name.
    if namespaces.len() > 1 {
        namespaces.remove(&None);
    }
    if let Some(given) = input.helm_namespace() {
        let names = namespaces
            .keys()
            .map(|name| (given, name.unwrap_or_default()));
        let names: Names = names.collect();
        return if names.is_empty() {
            [(given, "")].into()
        } else {
            names
        };
    }
    let named = namespaces.into_iter();
    named
        .map(|(name, namespace)| (namespace, name.unwrap_or_default()))
        .collect()
}

fn release_label(manifest: &Manifest) -> Option<&str> {
    let labels = &manifest.labels;
    labels
        .get("app.kubernetes.io/instance")
        .or(labels.get("release"))
}
