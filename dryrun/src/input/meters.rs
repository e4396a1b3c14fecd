//! Gives each ClusterQuota of a check the Meters that it names, wherever those come from.

use std::collections::HashMap;
use std::sync::Arc;

use kquota_evaluators::{FieldTerms, KubernetesVersion, Meter, QuotaKind};

use super::{Body, Manifest};

/// The Meters that a check knows.
#[derive(Default)]
pub(crate) struct KnownMeters {
    /// Those in the status of each stored quota, by its name. They outlive their Meters.
    recorded: HashMap<String, Vec<Arc<Meter>>>,
    /// The Meters themselves. Of two with one name, the later counts.
    all: Vec<Arc<Meter>>,
}

impl KnownMeters {
    pub(super) fn of(manifests: &[Manifest]) -> Self {
        Self::default().then(manifests)
    }

    /// Those of a cluster. `listed` is `None` if its Meters cannot be read, as for a tenant. The
    /// records then stand for them.
    pub(crate) fn of_cluster<'m>(
        stored: impl IntoIterator<Item = &'m Manifest>,
        listed: Option<Vec<Arc<Meter>>>,
    ) -> Self {
        let mut known = Self::default();
        for manifest in stored {
            let Some(quota) = manifest.body.quota() else {
                continue;
            };
            if !quota.recorded_meters.is_empty() {
                known.all.extend_from_slice(&quota.recorded_meters);
                let name = manifest.id.name.clone();
                known.recorded.insert(name, quota.recorded_meters.clone());
            }
        }
        known.all = listed.unwrap_or(known.all);
        known
    }

    /// With the Meters of an input that is applied afterwards.
    pub(crate) fn then(mut self, manifests: &[Manifest]) -> Self {
        let given = manifests.iter().filter_map(|it| it.body.meter());
        self.all.extend(given.cloned());
        self
    }

    pub(super) fn terms(&self) -> FieldTerms {
        let meters = self.recorded.values().flatten().chain(&self.all);
        meters.flat_map(|meter| meter.field_terms()).collect()
    }

    pub(super) fn give_to<'m>(
        &self,
        manifests: impl IntoIterator<Item = &'m mut Manifest>,
        version: KubernetesVersion,
    ) {
        for manifest in manifests {
            let Body::Quota(written) = &mut manifest.body else {
                continue;
            };
            let is_ours =
                written.quota.name().kind == QuotaKind::ClusterQuota && written.foreign.is_none();
            if is_ours && written.quota.meter_names().next().is_some() {
                let recorded = self.recorded.get(&manifest.id.name).into_iter().flatten();
                let meters: Vec<_> = recorded.chain(&self.all).cloned().collect();
                written.quota = written.quota.with_meters(&meters, version);
            }
        }
    }
}
