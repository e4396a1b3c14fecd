//! Tells kube-controller-manager's requests from everyone else's.

use kquota_api::Sender;
use serde::Deserialize;
use serde_json::value::RawValue;
use smol_str::SmolStr;

/// The user under which all controllers run without `--use-service-account-credentials`.
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
const SYSTEM_ACCOUNTS: &str = "system:serviceaccount:kube-system:";
/// The ServiceAccounts of those of its controllers that create or raise what a quota can count.
/// Anyone may install a CI runner in `kube-system`, so the namespace alone does not tell.
const CONTROLLERS: [&str; 18] = [
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "endpoint-controller",
    "endpointslice-controller",
    "endpointslicemirroring-controller",
    "ephemeral-volume-controller",
    "expand-controller",
    "generic-garbage-collector",
    "horizontal-pod-autoscaler",
    "job-controller",
    "persistent-volume-binder",
    "replicaset-controller",
    "replication-controller",
    "resource-claim-controller",
    "root-ca-cert-publisher",
    "service-account-controller",
    "statefulset-controller",
];

/// The group that passes every check of rights.
const ADMINISTRATORS: &str = "system:masters";

/// The authenticated user of a request.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct User {
    pub username: SmolStr,
    groups: Vec<SmolStr>,
}

impl User {
    /// Tells the sender by the user. An owner reference could be forged.
    pub(super) fn sender_of(&self, object: &RawValue) -> Sender {
        let account = self.username.strip_prefix(SYSTEM_ACCOUNTS);
        let is_controller = self.username == CONTROLLER_MANAGER
            || account.is_some_and(|name| CONTROLLERS.contains(&name))
            // Some small clusters run the controllers as an administrator. A field manager can be
            // forged too, but an administrator could as well delete the quota.
            || (self.groups.iter().any(|it| it == ADMINISTRATORS) && is_made_by_controllers(object));
        if is_controller {
            Sender::CONTROLLER
        } else {
            Sender::user(&self.username)
        }
    }
}

/// Whether kube-controller-manager is an object's only field manager.
fn is_made_by_controllers(object: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        managed_fields: [Entry; 1],
    }
    #[derive(Deserialize)]
    struct Entry {
        manager: SmolStr,
    }
    serde_json::from_str(object.get()).is_ok_and(|Object { metadata }| {
        let [only] = metadata.managed_fields;
        only.manager == "kube-controller-manager"
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::*;

    #[test]
    fn only_kubernetes_own_controllers_are_taken_for_controllers() {
        const MANAGER: &str = "kube-controller-manager";
        let cases = [
            ("system:kube-controller-manager", "", "", true),
            (
                "system:serviceaccount:kube-system:job-controller",
                "",
                "",
                true,
            ),
            (
                "system:serviceaccount:kube-system:tekton-controller",
                "",
                "",
                false,
            ),
            (
                "system:serviceaccount:ci:job-controller",
                "",
                MANAGER,
                false,
            ),
            ("admin", ADMINISTRATORS, MANAGER, true),
            ("admin", ADMINISTRATORS, "kubectl-create", false),
            ("", "", "", false),
        ];
        for (name, group, manager, want) in cases {
            let user = User {
                username: name.into(),
                groups: vec![group.into()],
            };
            let object = json!({"metadata": {"managedFields": [{"manager": manager}]}});
            let sender = user.sender_of(&to_raw_value(&object).unwrap());
            assert_eq!(sender.is_controller(), want, "{name} as {manager}");
        }
    }
}
