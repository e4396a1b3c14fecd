//! The quotas that an input gives or changes. They bind all that runs in their namespaces, and not
//! only the input.

use std::collections::HashMap;

use kquota_evaluators::Labels;
use serde::Deserialize;
use serde_json::Value;

use super::{Body, Id, Input, Manifest, NamespaceMarks, QuotaManifest, Snapshot, Wanted};

/// The quotas that an input gives, changes a Meter of, or makes another namespace join or change
/// member in.
pub struct ChangedQuotas<'a> {
    input: &'a Input,
    pub(crate) quotas: Vec<Surveyed<'a>>,
}

pub(crate) struct Surveyed<'a> {
    pub id: &'a Id,
    quota: &'a QuotaManifest,
    /// Whether the cluster does not have it just so already.
    pub is_changed: bool,
    /// Whether the stored quota counts the same objects, so that its status holds.
    pub selects_as_before: bool,
}

impl<'a> ChangedQuotas<'a> {
    /// Compares the input with the quotas and the namespaces that have been read.
    pub fn of(input: &'a Input, snapshot: &'a Snapshot) -> Self {
        let stored = || snapshot.stored.iter().map(|stored| &stored.manifest);
        let with_quota = |manifest: &'a Manifest| Some((&manifest.id, manifest.body.quota()?));
        let before: HashMap<_, _> = stored().filter_map(with_quota).collect();
        let given: HashMap<_, _> = input.manifests.iter().filter_map(with_quota).collect();
        let mut after = before.clone();
        after.extend(&given);
        let relabelled = relabelled(stored(), input);

        let mut quotas = Vec::new();
        for (id, quota) in after {
            let old = before.get(id);
            let gains_namespace = relabelled.iter().any(|(name, before, after)| {
                let member = |marks: &NamespaceMarks| quota.quota.member_of(&marks.labels);
                let moves = member(before) != member(after);
                quota.covers(name, after) && (moves || !quota.covers(name, before))
            });
            let is_recounted = gains_namespace || old.is_some_and(|old| old.has_other_meters());
            // A view has neither the namespace selector nor other members. Nothing could be
            // recounted from it, so its figures stand, under the input's limits.
            let viewed = old.filter(|old| snapshot.is_from_views(old));
            if !is_recounted && viewed.is_some_and(|viewed| quota.may_select_like(viewed)) {
                continue;
            }
            // A lead may read the quota, and not what runs under it. Its status has each member's usage.
            let led = old.filter(|old| snapshot.is_read_by_name(old));
            if !is_recounted && led.is_some_and(|led| quota.shares_like(led)) {
                continue;
            }
            let selects_as_before = old.is_some_and(|old| old.selects_like(quota)) && !is_recounted;
            let is_changed = !selects_as_before || old.is_some_and(|old| old.quota != quota.quota);
            if is_changed || given.contains_key(id) {
                quotas.push(Surveyed {
                    id,
                    quota,
                    is_changed,
                    selects_as_before,
                });
            }
        }
        Self { input, quotas }
    }

    /// Whether [`ChangedQuotas::wanted`] needs every namespace of the cluster.
    pub fn spans_namespaces(&self) -> bool {
        self.quotas.iter().any(|it| it.quota.spans_namespaces())
    }

    /// Whether the input changes any quota. If not, the status of each says what it uses.
    pub fn has_changes(&self) -> bool {
        self.quotas.iter().any(|it| it.is_changed)
    }

    /// What must be read to measure the quotas, given the cluster's Namespace objects. `None` if
    /// there is no such quota.
    pub fn wanted(&self, namespaces: &[Value]) -> Option<Wanted> {
        if self.quotas.is_empty() {
            return None;
        }
        let mut wanted = Wanted::of(self.input);
        wanted.add_workloads();
        for surveyed in &self.quotas {
            wanted.limited.extend(surveyed.quota.quota.resources());
        }
        for namespace in namespaces {
            let metadata = &namespace["metadata"];
            let name = metadata["name"].as_str().unwrap_or_default();
            let marks = NamespaceMarks {
                labels: Labels::deserialize(&metadata["labels"]).unwrap_or_default(),
                annotations: Labels::deserialize(&metadata["annotations"]).unwrap_or_default(),
            };
            if self.quotas.iter().any(|it| it.quota.covers(name, &marks)) {
                wanted.namespaces.insert(name.into());
            }
        }
        Some(wanted)
    }
}

/// The stored namespaces that the input has too: each with its marks before, and after.
fn relabelled<'a>(
    stored: impl Iterator<Item = &'a Manifest>,
    input: &'a Input,
) -> Vec<(&'a str, NamespaceMarks, NamespaceMarks)> {
    let with_marks = |manifest: &'a Manifest| match &manifest.body {
        Body::Namespace { annotations } => Some((manifest, annotations)),
        _ => None,
    };
    let mut before = HashMap::<&str, NamespaceMarks>::new();
    for (namespace, annotations) in stored.filter_map(with_marks) {
        let marks = before.entry(&namespace.id.name).or_default();
        marks.apply(&namespace.labels, annotations);
    }
    let mut relabelled = Vec::new();
    for (namespace, annotations) in input.manifests.iter().filter_map(with_marks) {
        if let Some((name, before)) = before.get_key_value(namespace.id.name.as_str()) {
            let mut after = before.clone();
            after.apply(&namespace.labels, annotations);
            relabelled.push((*name, before.clone(), after));
        }
    }
    relabelled
}
