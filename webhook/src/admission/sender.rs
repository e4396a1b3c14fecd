//! Tells kube-controller-manager's requests from everyone else's.

use kquota_api::Sender;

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

/// Tells the sender by the authenticated user alone. An owner reference could be forged.
pub(super) fn sender_of(user: &str) -> Sender {
    let account = user.strip_prefix(SYSTEM_ACCOUNTS);
    if user == CONTROLLER_MANAGER || account.is_some_and(|name| CONTROLLERS.contains(&name)) {
        Sender::CONTROLLER
    } else {
        Sender::user(user)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kubernetes_own_controllers_are_taken_for_controllers() {
        let cases = [
            ("system:kube-controller-manager", true),
            ("system:serviceaccount:kube-system:job-controller", true),
            ("system:serviceaccount:kube-system:tekton-controller", false),
            ("system:serviceaccount:ci:job-controller", false),
            ("", false),
        ];
        for (user, want) in cases {
            assert_eq!(sender_of(user).is_controller(), want, "{user}");
        }
    }
}
