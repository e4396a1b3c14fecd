//! A model cluster, to which manifests are applied in order. Its controllers settle after each.

use std::collections::HashMap;
use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource, Quantity};
use kquota_model::Rejection;

use super::admission::Candidate;
use super::claims::NumberedClaims;
use super::{Applied, Expansion, Quotas, Record, RecordId};
use crate::input::{Body, Id};

#[derive(Clone)]
pub(crate) struct Cluster<'a> {
    pub quotas: Quotas<'a>,
    pub(super) records: Vec<Record>,
    pub(super) by_id: HashMap<Id, RecordId>,
    pub(super) claims: NumberedClaims,
    pub(super) nodes: Option<u64>,
}

impl<'a> Cluster<'a> {
    pub(super) fn new(quotas: Quotas<'a>, nodes: Option<u64>) -> Self {
        Self {
            quotas,
            records: Vec::new(),
            by_id: HashMap::new(),
            claims: NumberedClaims::default(),
            nodes,
        }
    }

    pub(crate) fn record(&self, id: RecordId) -> &Record {
        &self.records[id.0]
    }

    /// The record of the stored object of this name.
    pub(crate) fn record_of(&self, id: &Id) -> Option<&Record> {
        self.by_id.get(id).map(|id| self.record(*id))
    }

    /// Every stored object, in no order.
    pub(crate) fn records(&self) -> impl Iterator<Item = (&Id, &Record)> {
        self.by_id
            .iter()
            .map(|(id, record)| (id, self.record(*record)))
    }

    /// Frees the room that applying this will give up. Controllers retry, so in the end it reaches
    /// the workloads that are applied with it, even the earlier ones.
    pub(super) fn make_room(&mut self, expansion: &Expansion) {
        let Some(id) = self.find(expansion) else {
            return;
        };
        if expansion.manifest.delivery.hook.is_some() {
            self.delete(expansion, id);
        } else if let Some(pods) = &expansion.pods
            && let Some((_, Ok(_))) = expansion.own
        {
            self.with_record(id, |cluster, record| {
                cluster.stop_pods(expansion.namespace(), pods, record);
            });
        }
    }

    pub(super) fn delete(&mut self, expansion: &Expansion, id: RecordId) {
        self.by_id.remove(&expansion.manifest.id);
        let record = std::mem::take(&mut self.records[id.0]);
        record.delete(expansion.namespace(), &mut self.quotas);
    }

    /// The record of the object that a manifest would update.
    fn find(&self, expansion: &Expansion) -> Option<RecordId> {
        if expansion.manifest.generated_name {
            return None;
        }
        self.by_id.get(&expansion.manifest.id).copied()
    }

    pub(super) fn record_mut(&mut self, id: &Id) -> Option<&mut Record> {
        self.records.get_mut(self.by_id.get(id)?.0)
    }

    pub(super) fn insert(&mut self, id: &Id, record: Record) -> RecordId {
        if let Some(own) = &record.own {
            self.claims.note(id, own);
        }
        let record_id = RecordId(self.records.len());
        self.records.push(record);
        self.by_id.insert(id.clone(), record_id);
        record_id
    }

    /// Lends out a record, so that it and the rest of the cluster can be changed together.
    pub(super) fn with_record(
        &mut self,
        id: RecordId,
        change: impl FnOnce(&mut Self, &mut Record),
    ) {
        let mut record = std::mem::take(&mut self.records[id.0]);
        change(self, &mut record);
        self.records[id.0] = record;
    }

    pub(super) fn apply<'e>(&mut self, expansion: &'e Expansion<'e>) -> Applied<'e> {
        let mut applied = Applied::new(expansion);
        let Some((_, candidate)) = &expansion.own else {
            return applied;
        };
        let found = self.find(expansion);
        let own = match self.admit_own(expansion, candidate, found) {
            Ok(own) => own,
            Err(rejection) => {
                return Applied {
                    rejection: Some(rejection),
                    ..applied
                };
            }
        };

        let id =
            found.unwrap_or_else(|| self.insert(&expansion.manifest.id, Record::new(own.clone())));
        applied.record = Some(id);
        self.with_record(id, |cluster, record| {
            record.own = Some(own);
            if let Some(pods) = &expansion.pods {
                cluster.run_workload(pods, record, &mut applied);
            } else if found.is_none() {
                cluster.create_companions(record, &mut applied);
                cluster.create_pod_claims(1, record, &mut applied);
            }
        });
        applied
    }

    /// Creates or updates a manifest's own object, and returns it as it is then stored.
    fn admit_own(
        &mut self,
        expansion: &Expansion,
        candidate: &Candidate,
        found: Option<RecordId>,
    ) -> Candidate {
        let record = found.map(|id| self.record(id));
        let stored = record.and_then(|record| record.own.as_ref());
        let old = stored
            .or_else(|| self.claims.named(&expansion.manifest.id))
            .cloned();
        let is_live = record.is_some_and(|record| record.live);
        let new = match (&expansion.manifest.body, &old, candidate) {
            (Body::Pod(_), Some(old), Ok(new)) if is_live => old.updated_by(new).into(),
            // A running pod is not admitted again.
            (Body::Pod(_), Some(old), Err(_)) if is_live => old.clone(),
            // A claim keeps its class, and does not shrink.
            (Body::VolumeClaim(_), Some(old), Ok(new)) if storage(new) <= storage(old) => {
                old.clone()
            }
            _ => candidate.clone()?,
        };
        self.quotas
            .admit(expansion.namespace(), &new, old.as_deref())?;
        Ok(new)
    }

    /// Returns whether all were admitted.
    pub(super) fn create_companions(&mut self, record: &mut Record, applied: &mut Applied) -> bool {
        let mut all_admitted = true;
        for companion in &applied.expansion.companions {
            match self.create(companion.cost.kind(), &Ok(companion.clone()), applied) {
                // A workload's companions are its revisions.
                Some(_) if applied.expansion.pods.is_some() => record.history.add(companion, 1),
                Some(_) => record.lasting.add(companion, 1),
                None => all_admitted = false,
            }
        }
        all_admitted
    }

    /// A controller's create. `None` if it fails, which is then noted.
    pub(super) fn create(
        &mut self,
        kind: &GroupResource,
        candidate: &Candidate,
        applied: &mut Applied,
    ) -> Option<Arc<Footprint>> {
        let admitted = candidate.clone().and_then(|object| {
            self.quotas
                .admit(applied.expansion.namespace(), &object, None)
                .map_err(Rejection::from)?;
            Ok(object)
        });
        admitted
            .map_err(|rejection| applied.note_failure(kind, rejection))
            .ok()
    }
}

fn storage(claim: &Footprint) -> Quantity {
    claim.cost.amounts().amount(&"requests.storage".into())
}
