//! The model cluster's quotas, as the controllers of one namespace meet them.

use kquota_evaluators::{Footprint, Refusal};

use super::Quotas;

pub(super) struct InNamespace<'q, 'a> {
    quotas: &'q mut Quotas<'a>,
    namespace: &'q str,
}

impl<'a> Quotas<'a> {
    pub(super) fn of<'q>(&'q mut self, namespace: &'q str) -> InNamespace<'q, 'a> {
        InNamespace {
            quotas: self,
            namespace,
        }
    }
}

impl kquota_workloads::Quotas for InNamespace<'_, '_> {
    fn admit(&mut self, object: &Footprint) -> Result<(), Refusal> {
        self.quotas.admit(self.namespace, object, None)
    }

    fn room_for(&self, objects: &[&Footprint]) -> u64 {
        self.quotas.room_for(self.namespace, objects)
    }

    fn charge(&mut self, object: &Footprint, count: u64) {
        self.quotas.charge(self.namespace, object, count);
    }

    fn release(&mut self, object: &Footprint, count: u64) {
        self.quotas.release(self.namespace, object, count);
    }
}
