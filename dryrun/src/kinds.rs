//! The kinds that every cluster has, so that no cluster need be asked for a plural or a scope.

use std::sync::LazyLock;

use kquota_evaluators::GroupResource;

/// By group: the namespaced kinds, and the cluster-scoped ones.
const GROUPS: [(&str, &str, &str); 19] = [
    (
        "",
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota \
         Secret Service ServiceAccount",
        "ComponentStatus Namespace Node PersistentVolume",
    ),
    ("apps", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("batch", "CronJob Job", ""),
    ("autoscaling", "HorizontalPodAutoscaler", ""),
    ("policy", "PodDisruptionBudget", ""),
    (
        "admissionregistration.k8s.io",
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration ValidatingAdmissionPolicy \
         ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "", "APIService"),
    ("certificates.k8s.io", "", "CertificateSigningRequest ClusterTrustBundle"),
    ("coordination.k8s.io", "Lease", ""),
    ("discovery.k8s.io", "EndpointSlice", ""),
    ("flowcontrol.apiserver.k8s.io", "", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io", "Ingress NetworkPolicy", "IngressClass IPAddress ServiceCIDR"),
    ("node.k8s.io", "", "RuntimeClass"),
    ("rbac.authorization.k8s.io", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("resource.k8s.io", "ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
    ("scheduling.k8s.io", "", "PriorityClass"),
    ("storage.k8s.io", "CSIStorageCapacity", "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass"),
    ("kquota.dev", "QuotaLedger", "ClusterQuota"),
];

/// The kinds of which more than the metadata is read.
const READ_WHOLE: &str = "ClusterQuota CronJob DaemonSet Deployment HorizontalPodAutoscaler Job LimitRange \
    PersistentVolumeClaim Pod PriorityClass ReplicaSet ReplicationController ResourceClaim ResourceClaimTemplate \
    ResourceQuota RuntimeClass Service StatefulSet";

pub struct Builtin {
    pub group: &'static str,
    pub kind: &'static str,
    pub resource: GroupResource,
    pub namespaced: bool,
    whole: bool,
}

static BUILTINS: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
    let mut builtins = Vec::new();
    for (group, namespaced, cluster_scoped) in GROUPS {
        for (kinds, namespaced) in [(namespaced, true), (cluster_scoped, false)] {
            builtins.extend(kinds.split_whitespace().map(|kind| {
                let whole = READ_WHOLE.split_whitespace().any(|read| read == kind);
                Builtin { group, kind, resource: guess_resource(group, kind), namespaced, whole }
            }));
        }
    }
    builtins
});

impl Builtin {
    pub fn api_version(&self) -> String {
        match self.group {
            "" => "v1".into(),
            "kquota.dev" => "kquota.dev/v1alpha1".into(),
            "autoscaling" => "autoscaling/v2".into(),
            group => format!("{group}/v1"),
        }
    }

    pub fn is_read_whole(&self) -> bool {
        self.whole
    }
}

pub fn builtins() -> &'static [Builtin] {
    &BUILTINS
}

pub fn builtin(group: &str, kind: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.kind == kind && builtin.group == group)
}

/// In any group, and in any case.
pub fn builtin_by_kind(kind: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.kind.eq_ignore_ascii_case(kind))
}

/// The usual plural. It is right for every built-in kind, but only a CRD can say for a custom one.
pub fn guess_resource(group: &str, kind: &str) -> GroupResource {
    let singular = kind.to_lowercase();
    let plural = match singular.strip_suffix('y') {
        _ if kind == "Endpoints" => singular,
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if singular.ends_with(['s', 'x']) || singular.ends_with("ch") || singular.ends_with("sh") => singular + "es",
        _ => singular + "s",
    };
    GroupResource::new(group, &plural)
}
