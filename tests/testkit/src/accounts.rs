//! The ServiceAccounts that kquota and its clients run under.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::objects::object;
use crate::{Client, ControlPlane, eventually};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

impl ControlPlane {
    /// Applies the shipped CRDs, and waits until they are served.
    pub fn install_crds(&self) {
        self.kubectl("apply --server-side -f manifests/crds/");
        self.kubectl("wait --for=condition=Established -f manifests/crds/");
    }

    /// Applies all of `manifests/` but the Deployment and its Service, for replicas that run
    /// outside the cluster with the shipped account and rights.
    pub async fn install(&self) {
        self.install_crds();
        self.install_without_crds().await;
    }

    /// As [`Self::install`], without the CRDs.
    pub async fn install_without_crds(&self) {
        let files = [
            "namespace",
            "rbac",
            "leads",
            "waking",
            "flow-control",
            "webhook",
        ];
        let files = files.map(|name| format!("-f manifests/{name}.yaml"));
        self.kubectl(&format!("apply --server-side {}", files.join(" ")));
    }

    /// Lets kquota count a further kind, such as `configmaps` or `widgets.example.com`.
    pub async fn allow_counting(&self, kind: &str) {
        let (resource, group) = kind.split_once('.').unwrap_or((kind, ""));
        let name = format!("count-{kind}");
        let mut role = object(RBAC, "ClusterRole", &name, Value::Null);
        role["rules"] =
            json!([{"apiGroups": [group], "resources": [resource], "verbs": ["list", "watch"]}]);
        self.client.create([role]).await;
        self.bind(&name, "kquota-system", "kquota").await;
    }

    /// The kubeconfig of kquota's shipped ServiceAccount.
    pub async fn kquota_kubeconfig(&self) -> PathBuf {
        self.kubeconfig_of("kquota-system", "kquota").await
    }

    /// A client under a new ServiceAccount with the rights of `edit` in every namespace, as a CI
    /// runner has. API Priority and Fairness limits it, as it does no administrator.
    pub async fn tenant(&self, name: &str) -> Client {
        let roles = ["system:aggregate-to-edit", "system:aggregate-to-view"];
        self.account(name, &roles).await;
        let client = Client::new(&self.kubeconfig_of("default", name).await).await;
        let may_view = async || client.text("/api/v1/namespaces/default/pods").await.is_ok();
        eventually(true, may_view).await;
        client
    }

    /// Creates a ServiceAccount in `default`, with these ClusterRoles in every namespace.
    pub async fn account(&self, name: &str, roles: &[&str]) {
        let path = format!("default/{name}");
        let account = object("v1", "ServiceAccount", &path, Value::Null);
        self.client.create([account]).await;
        for role in roles {
            self.bind(role, "default", name).await;
        }
    }

    /// Binds a ClusterRole to a ServiceAccount.
    pub async fn bind(&self, role: &str, namespace: &str, account: &str) {
        let name = format!("{role}-for-{account}");
        let mut binding = object(RBAC, "ClusterRoleBinding", &name, Value::Null);
        binding["roleRef"] = json!({"kind": "ClusterRole", "name": role});
        binding["subjects"] =
            json!([{"kind": "ServiceAccount", "namespace": namespace, "name": account}]);
        self.client.create([binding]).await;
    }
}
