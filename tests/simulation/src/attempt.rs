//! One request from a client, and what became of it.

use kquota_evaluators::{ResourceList, Uid, Version};
use kquota_ledger::{Cause, Charge, Outcome};
use serde_json::{Value, json};

use super::model::{Time, Versions};
use super::object::{Object, set_owner};

pub(crate) struct Attempt {
    pub replica: usize,
    pub object: Object,
    pub old: Option<Object>,
    /// The name and the revision of its Deployment. Without one, a user sends it.
    pub owner: Option<(String, String)>,
    /// How long after admission the API server stores it; `None` for never.
    pub commit_delay: Option<Time>,
    pub sent: Time,
    /// How many restores there had been by then. A later one ends the request.
    pub era: u32,
    /// How far the replica's watches had got when it admitted this.
    pub watched: Versions,
    /// Whether that replica knew a change to the quotas which a restore has undone.
    pub was_misled: bool,
    /// What it last asked of the ledger.
    pub charges: Vec<Charge>,
    pub outcome: Option<(Outcome, Time)>,
    pub committed: Option<Commit>,
}

#[derive(Clone, Copy)]
pub(crate) enum Commit {
    Stored(Version),
    /// Its name was taken, the object had changed, or a ResourceQuota refused it.
    Failed,
}

impl Attempt {
    /// What it has reserved in a quota.
    pub(crate) fn charge_to(&self, quota: &Uid) -> Option<&ResourceList> {
        let charge = self.charges.iter().find(|charge| charge.quota == *quota)?;
        Some(&charge.amount)
    }

    /// Why room was withheld from it, if any was.
    pub(crate) fn cause(&self) -> Option<&Cause> {
        match &self.outcome {
            Some((Outcome::Withheld(_, _, cause), _)) => Some(cause),
            _ => None,
        }
    }

    /// What the API server sends to the webhook.
    pub(crate) fn review(&self) -> Value {
        let mut object = self.object.to_json();
        if let Some((deployment, revision)) = &self.owner {
            set_owner(&mut object, deployment, revision);
        }
        let user = match self.owner {
            Some(_) => "system:serviceaccount:kube-system:replicaset-controller",
            None => "system:serviceaccount:ci:runner",
        };
        let request = json!({
            "userInfo": {"username": user},
            "uid": "review",
            "resource": {"resource": self.object.key.resource, "version": "v1"},
            "namespace": self.object.key.namespace,
            "operation": if self.old.is_some() { "UPDATE" } else { "CREATE" },
            "object": object,
            "oldObject": self.old.as_ref().map(Object::to_json),
        });
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
    }
}
