//! A model cluster, to which manifests are applied in order. Its controllers settle after each.

mod baseline;
mod books;
mod claims;
mod record;
mod replicas;
mod workloads;

use std::collections::HashMap;
use std::sync::Arc;

use kquota_evaluators::{Footprint, GroupResource, Refusal};
use serde::Serialize;

pub use books::Books;
use claims::Claims;
pub use record::{Record, Replaced};

use crate::input::manifest::{Body, Id};
use crate::model::plan::{Candidate, Plan};
use crate::model::policy::Rejection;

#[derive(Clone)]
pub struct Cluster<'a> {
    pub books: Books<'a>,
    records: Vec<Record>,
    by_id: HashMap<Id, usize>,
    claims: Claims,
    nodes: Option<u64>,
}

/// What became of one manifest.
#[derive(Default)]
pub struct Applied {
    /// The API server's answer, if it refused the object itself.
    pub refusal: Option<String>,
    pub pods: Option<PodCount>,
    /// What controllers then failed to create.
    pub failures: Vec<Failure>,
    /// Which record it has. Two manifests of one object have the same.
    pub record: Option<usize>,
}

#[derive(Clone, Copy, Serialize)]
pub struct PodCount {
    pub wanted: u64,
    pub admitted: u64,
}

#[derive(Serialize)]
pub struct Failure {
    pub resource: GroupResource,
    pub message: String,
}

impl<'a> Cluster<'a> {
    pub fn new(books: Books<'a>, nodes: Option<u64>) -> Self {
        Self { books, records: Vec::new(), by_id: HashMap::new(), claims: Claims::default(), nodes }
    }

    pub fn record(&self, applied: &Applied) -> Option<&Record> {
        self.records.get(applied.record?)
    }

    pub fn apply_all(&mut self, plans: &[Plan]) -> Vec<Applied> {
        // Controllers retry, so room that a later workload gives up reaches an earlier one in the end.
        for (plan, pods) in plans.iter().filter_map(|plan| Some((plan, plan.pods.as_ref()?))) {
            if let Some(index) = self.find(plan).filter(|_| matches!(plan.own, Some((_, Ok(_))))) {
                let mut record = std::mem::take(&mut self.records[index]);
                self.stop_pods(plan, pods, &mut record);
                self.records[index] = record;
            }
        }
        plans.iter().map(|plan| self.apply(plan)).collect()
    }

    fn find(&self, plan: &Plan) -> Option<usize> {
        self.by_id.get(&plan.manifest.id).copied().filter(|_| !plan.manifest.generated_name)
    }

    fn insert(&mut self, id: &Id, record: Record) -> usize {
        record.own.iter().for_each(|own| self.claims.note(id, own));
        self.by_id.insert(id.clone(), self.records.len());
        self.records.push(record);
        self.records.len() - 1
    }

    fn apply(&mut self, plan: &Plan) -> Applied {
        let Some((resource, candidate)) = &plan.own else { return Applied::default() };
        let (id, found) = (&plan.manifest.id, self.find(plan));
        let old = found.and_then(|index| self.records[index].own.clone()).or_else(|| self.claims.named(id).cloned());
        let own = match (&plan.manifest.body, &old, candidate) {
            // A running pod keeps what it was admitted with, and a claim keeps its class and does not shrink.
            (Body::Pod(_), Some(old), _) if found.is_some_and(|index| self.records[index].live) => Ok(old.clone()),
            (Body::VolumeClaim(_), Some(old), Ok(new)) if storage(new) <= storage(old) => Ok(old.clone()),
            _ => candidate.clone(),
        };
        let admit = |own: Arc<Footprint>| match self.books.admit(id.namespace(), &own, old.as_deref()) {
            Ok(()) => Ok(own),
            Err(refusal) => Err(Rejection::Forbidden(refusal.to_string())),
        };
        let own = match own.and_then(admit) {
            Ok(own) => own,
            Err(rejection) => return Applied { refusal: Some(rejection.message(id, resource)), ..Applied::default() },
        };
        let index = found.unwrap_or_else(|| self.insert(id, Record::new(own.clone())));
        let mut record = std::mem::take(&mut self.records[index]);
        record.own = Some(own);
        let mut applied = Applied { record: Some(index), ..Applied::default() };
        match &plan.pods {
            Some(pods) => self.run_workload(plan, pods, &mut record, &mut applied),
            None if found.is_none() => {
                self.create_companions(plan, &mut record, &mut applied);
                self.create_followers(plan, 1, &mut record, &mut applied);
            }
            None => {}
        }
        self.records[index] = record;
        applied
    }

    /// Returns whether all were admitted.
    fn create_companions(&mut self, plan: &Plan, record: &mut Record, applied: &mut Applied) -> bool {
        let mut all = true;
        for companion in &plan.companions {
            match self.create(plan, companion.cost.kind(), &Ok(companion.clone()), applied) {
                Some(_) => record::add(&mut record.lasting, companion, 1),
                None => all = false,
            }
        }
        all
    }

    /// A controller's create. Only the first failure for each kind is noted.
    fn create(
        &mut self,
        plan: &Plan,
        kind: &GroupResource,
        candidate: &Candidate,
        applied: &mut Applied,
    ) -> Option<Arc<Footprint>> {
        let result = candidate.as_ref().map_err(ToString::to_string).and_then(|object| {
            self.books
                .admit(plan.manifest.id.namespace(), object, None)
                .map_err(|refusal: Refusal| refusal.to_string())?;
            Ok(object.clone())
        });
        match result {
            Ok(object) => return Some(object),
            Err(_) if applied.failures.iter().any(|failure| failure.resource == *kind) => {}
            Err(message) => applied.failures.push(Failure { resource: kind.clone(), message }),
        }
        None
    }
}

fn storage(claim: &Footprint) -> kquota_evaluators::Quantity {
    claim.cost.amounts().amount(&"requests.storage".into())
}
