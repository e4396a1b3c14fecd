//! The Secrets in which Helm stores a release, one for each revision.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use kquota_evaluators::{Footprint, Labels};

use super::counted;
use crate::input::{Baseline, Input, Manifest, Snapshot};

/// The default of `--history-max`.
const HISTORY: u64 = 10;

pub(crate) struct HelmRelease<'a> {
    pub namespace: &'a str,
    pub secret: Arc<Footprint>,
    /// How many revisions a live cluster has. With any, it is certain that Helm applies the input.
    pub stored: u64,
}

impl<'a> HelmRelease<'a> {
    /// Those that the input belongs to, or would if Helm installed it.
    pub(super) fn all(input: &'a Input, baseline: &'a Baseline) -> Vec<Self> {
        if let Some(snapshot) = baseline.snapshot() {
            let installed = Self::installed(input, snapshot);
            if !installed.is_empty() {
                return installed;
            }
        }
        let mut namespaces = BTreeMap::new();
        let rendered = input
            .manifests
            .iter()
            .filter(|manifest| manifest.delivery.is_from_chart);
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
        let release =
            |(name, namespace): (Option<_>, _)| Self::new(namespace, name.unwrap_or_default(), 0);
        namespaces.into_iter().map(release).collect()
    }

    /// Those that Helm has marked the stored copies of the input's objects with.
    fn installed(input: &Input, snapshot: &'a Snapshot) -> Vec<Self> {
        let in_input: HashSet<_> = input
            .manifests
            .iter()
            .map(|manifest| &manifest.id)
            .collect();
        let stored = || snapshot.stored.iter().map(|stored| &stored.manifest);
        // A quota is often given beside a release, although another chart has installed it.
        let names: BTreeSet<_> = stored()
            .filter(|manifest| in_input.contains(&manifest.id) && !manifest.body.is_prerequisite())
            .filter_map(|manifest| manifest.delivery.helm_release.as_deref())
            .collect();

        let mut releases = Vec::new();
        for release in names {
            let prefix = format!("sh.helm.release.v1.{}.v", release.name);
            let revisions = stored().filter(|Manifest { id, .. }| {
                id.kind == "Secret"
                    && id.namespace() == release.namespace
                    && id.name.starts_with(&prefix)
            });
            releases.push(Self::new(
                &release.namespace,
                &release.name,
                revisions.count() as u64,
            ));
        }
        releases
    }

    fn new(namespace: &'a str, name: &str, stored: u64) -> Self {
        let labels = Labels::from_iter([("name", name), ("owner", "helm")]);
        Self {
            namespace,
            secret: counted("secrets", &labels),
            stored,
        }
    }

    /// Whether this upgrade is known to add a Secret. With a full history it replaces one.
    pub(crate) fn adds_one(&self) -> bool {
        (1..HISTORY).contains(&self.stored)
    }

    /// How many more it can have at once, after this upgrade. Helm deletes the oldest just before
    /// it stores the next, and a quota takes a moment to see that.
    pub(crate) fn still_to_come(&self) -> u64 {
        let present = self.stored + u64::from(self.adds_one());
        HISTORY.saturating_sub(present) + 1
    }
}

fn release_label(manifest: &Manifest) -> Option<&str> {
    let labels = &manifest.labels;
    labels
        .get("app.kubernetes.io/instance")
        .or(labels.get("release"))
}
