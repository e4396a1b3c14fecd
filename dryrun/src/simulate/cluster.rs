//! A model cluster, to which manifests are applied in order. Its controllers settle after each.

use std::collections::HashMap;
use std::sync::Arc;

use kquota_evaluators::{Footprint, Quantity};
use kquota_workloads::{Candidate, Controller, Controllers, NumberedClaims, Pods, Quotas as _};

use super::{Applied, Expansion, Failure, PodCount, Quotas, Record, RecordId, Role, counted};
use crate::input::{Body, Id};

const CLAIM: &str = "PersistentVolumeClaim";

#[derive(Clone)]
pub(crate) struct Cluster<'a> {
    pub quotas: Quotas<'a>,
    pub(super) records: Vec<Record>,
    pub(super) by_id: HashMap<Id, RecordId>,
    /// By namespace.
    pub(super) claims: HashMap<String, NumberedClaims>,
    pub(super) nodes: Option<u64>,
}

impl<'a> Cluster<'a> {
    pub(super) fn new(quotas: Quotas<'a>, nodes: Option<u64>) -> Self {
        Self {
            quotas,
            records: Vec::new(),
            by_id: HashMap::new(),
            claims: HashMap::new(),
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
                let earlier = cluster.quotas.draining_usage(expansion.namespace());
                cluster.control(expansion, |controllers| {
                    controllers.stop_pods(pods, &mut record.owned);
                });
                record.freed = cluster.quotas.freed_since(&earlier);
            });
        }
    }

    pub(super) fn delete(&mut self, expansion: &Expansion, id: RecordId) {
        self.by_id.remove(&expansion.manifest.id);
        let record = std::mem::take(&mut self.records[id.0]);
        let mut quotas = self.quotas.of(expansion.namespace());
        record.owned.delete(&mut quotas);
        if let Some(own) = &record.own {
            quotas.release(own, 1);
        }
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
        if let Some(own) = &record.own
            && id.kind == CLAIM
        {
            self.claims_in(id.namespace()).note(&id.name, own);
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
                let freed = std::mem::take(&mut record.freed);
                cluster.quotas.lend(expansion.namespace(), &freed);
                cluster.run_workload(pods, record, &mut applied);
                cluster.quotas.end_lending(&freed);
            } else if found.is_none() {
                applied.failures = cluster.control(expansion, |controllers| {
                    for endpoints in &expansion.endpoints {
                        controllers.create_lasting(endpoints, &mut record.owned);
                    }
                    controllers.create_pod_claims(&expansion.pod_claims, 1, &mut record.owned);
                });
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
            .or_else(|| self.numbered_claim(&expansion.manifest.id))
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

    fn run_workload(&mut self, pods: &Pods, record: &mut Record, applied: &mut Applied) {
        let expansion = applied.expansion;
        let namespace = expansion.namespace();
        for object in pods.objects() {
            self.quotas.note_applied(namespace, object);
        }
        let made = &mut record.owned;
        applied.failures = self.control(expansion, |controllers| controllers.run(pods, made));

        let controller = pods.workload().controller();
        if controller == Controller::Job {
            record.role = Role::Job;
        }
        if controller == Controller::CronJob {
            let job = counted("jobs.batch", &expansion.manifest.labels);
            self.quotas.note_applied(namespace, &job);
            return;
        }
        applied.pods = made.wanted().map(|wanted| PodCount {
            wanted,
            admitted: made.running(),
        });
    }

    /// Has the controllers of a manifest's namespace act, and returns what they failed to create.
    pub(super) fn control(
        &mut self,
        expansion: &Expansion,
        act: impl FnOnce(&mut Controllers),
    ) -> Vec<Failure> {
        let namespace = expansion.namespace();
        let mut quotas = self.quotas.of(namespace);
        let claims = self.claims.entry(namespace.into()).or_default();
        let mut controllers = Controllers::new(&mut quotas, claims).on_nodes(self.nodes);
        act(&mut controllers);
        let failures = controllers.into_failures().into_iter();
        failures
            .map(|(resource, rejection)| Failure {
                resource,
                rejection,
            })
            .collect()
    }

    pub(super) fn claims_in(&mut self, namespace: &str) -> &mut NumberedClaims {
        self.claims.entry(namespace.into()).or_default()
    }

    /// The claim that a StatefulSet made under the name of this object.
    fn numbered_claim(&self, id: &Id) -> Option<&Arc<Footprint>> {
        if id.kind != CLAIM {
            return None;
        }
        self.claims.get(id.namespace())?.named(&id.name)
    }
}

fn storage(claim: &Footprint) -> Quantity {
    claim.cost.amounts().amount(&"requests.storage".into())
}
