//! The kinds that every cluster has, so that no cluster need be asked for a plural or a scope.

use std::sync::LazyLock;

use kquota_evaluators::cost::{EVALUATORS, Evaluator};
use kquota_evaluators::{GroupKind, GroupResource};

/// By group: the namespaced kinds, and the cluster-scoped ones.
const GROUPS: [(&str, &str, &str); 20] = [
    (
        "",
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate \
         ReplicationController ResourceQuota Secret Service ServiceAccount",
        "ComponentStatus Namespace Node PersistentVolume",
    ),
    (
        "apps",
        "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
        "",
    ),
    ("batch", "CronJob Job", ""),
    ("autoscaling", "HorizontalPodAutoscaler", ""),
    ("policy", "PodDisruptionBudget", ""),
    (
        "admissionregistration.k8s.io",
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
         ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
         ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "", "APIService"),
    (
        "certificates.k8s.io",
        "PodCertificateRequest",
        "CertificateSigningRequest ClusterTrustBundle",
    ),
    ("coordination.k8s.io", "Lease LeaseCandidate", ""),
    ("discovery.k8s.io", "EndpointSlice", ""),
    (
        "flowcontrol.apiserver.k8s.io",
        "",
        "FlowSchema PriorityLevelConfiguration",
    ),
    (
        "networking.k8s.io",
        "Ingress NetworkPolicy",
        "IngressClass IPAddress ServiceCIDR",
    ),
    ("node.k8s.io", "", "RuntimeClass"),
    (
        "rbac.authorization.k8s.io",
        "Role RoleBinding",
        "ClusterRole ClusterRoleBinding",
    ),
    (
        "resource.k8s.io",
        "ResourceClaim ResourceClaimTemplate",
        "DeviceClass DeviceTaintRule ResourceSlice",
    ),
    ("scheduling.k8s.io", "PodGroup Workload", "PriorityClass"),
    ("storagemigration.k8s.io", "", "StorageVersionMigration"),
    (
        "storage.k8s.io",
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
    (
        "kquota.dev",
        "AppliedClusterQuota QuotaLedger",
        "ClusterQuota Meter QuotaGrant",
    ),
];

/// Kubernetes' own groups, in which nothing bears on quota.
const OTHER_GROUPS: [&str; 4] = [
    "authentication.k8s.io",
    "authorization.k8s.io",
    "events.k8s.io",
    "internal.apiserver.k8s.io",
];

/// The kinds that have no evaluator, and of which more than the metadata is read all the same.
const READ_WHOLE: &str = "ClusterQuota ControllerRevision CronJob DaemonSet Deployment \
    HorizontalPodAutoscaler Job LimitRange PriorityClass ReplicaSet ReplicationController \
    ResourceClaimTemplate ResourceQuota RuntimeClass StatefulSet";

pub(crate) struct Builtin {
    pub kind: GroupKind,
    pub resource: GroupResource,
    pub namespaced: bool,
    version: &'static str,
    whole: bool,
}

static BUILTINS: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
    let mut builtins: Vec<_> = EVALUATORS.iter().map(Builtin::evaluated).collect();
    for (group, namespaced_resources, cluster_kinds) in GROUPS {
        for (kinds, namespaced) in [(namespaced_resources, true), (cluster_kinds, false)] {
            let listed = kinds
                .split_whitespace()
                .map(|kind| Builtin::listed(group, kind, namespaced));
            builtins.extend(listed.filter(|builtin| !builtin.resource.has_evaluator()));
        }
    }
    builtins
});

impl Builtin {
    fn evaluated(evaluator: &Evaluator) -> Self {
        Self {
            kind: evaluator.kind(),
            resource: evaluator.resource(),
            namespaced: true,
            version: evaluator.version(),
            whole: true,
        }
    }

    fn listed(group: &str, kind: &str, namespaced: bool) -> Self {
        let version = match group {
            "kquota.dev" => "v1alpha1",
            "autoscaling" => "v2",
            _ => "v1",
        };
        let whole = READ_WHOLE.split_whitespace().any(|read| read == kind);
        Self {
            kind: GroupKind::new(group, kind),
            resource: guess_resource(group, kind),
            namespaced,
            version,
            whole,
        }
    }

    pub(crate) fn api_version(&self) -> String {
        match self.kind.group() {
            "" => self.version.into(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// A ResourceClaimTemplate has the versions of the claim that is in it.
    pub(crate) fn is_read_at(&self, api_version: &str) -> bool {
        let claims = GroupResource::RESOURCE_CLAIMS;
        match api_version.split_once('/').zip(claims.evaluator()) {
            Some(((group, version), evaluator)) if group == claims.group() => {
                evaluator.reads(version)
            }
            _ => api_version == self.api_version(),
        }
    }

    pub(crate) fn is_read_whole(&self) -> bool {
        self.whole
    }
}

pub(crate) fn builtins() -> &'static [Builtin] {
    &BUILTINS
}

pub(crate) fn builtin(group: &str, kind: &str) -> Option<&'static Builtin> {
    BUILTINS
        .iter()
        .find(|builtin| builtin.kind.kind() == kind && builtin.kind.group() == group)
}

pub(crate) fn is_builtin_group(group: &str) -> bool {
    GROUPS.iter().any(|(builtin, ..)| *builtin == group) || OTHER_GROUPS.contains(&group)
}

/// In any group, and in any case.
pub(crate) fn builtin_by_kind(kind: &str) -> Option<&'static Builtin> {
    BUILTINS
        .iter()
        .find(|builtin| builtin.kind.kind().eq_ignore_ascii_case(kind))
}

/// The usual plural. It is right for every built-in kind, but only a CRD can say for a custom one.
pub(crate) fn guess_resource(group: &str, kind: &str) -> GroupResource {
    let singular = kind.to_lowercase();
    let plural = match singular.strip_suffix('y') {
        _ if kind == "Endpoints" => singular,
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if singular.ends_with(['s', 'x'])
            || singular.ends_with("ch")
            || singular.ends_with("sh") =>
        {
            singular + "es"
        }
        _ => singular + "s",
    };
    GroupResource::new(group, &plural)
}
