//! The choices that a controller is started with.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use kquota_evaluators::{KubernetesVersion, QuotaKind};

/// How a controller runs.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a choice of its own")]
pub struct Settings {
    /// kquota's own namespace.
    pub namespace: String,
    /// Names this process in the Lease and in ledgers. No other process, past or present, may have
    /// it.
    pub replica: String,
    /// How many quotas can have their status worked out at once.
    pub workers: NonZeroUsize,
    /// Whether to count and enforce `v1/ResourceQuota` too.
    pub resource_quotas: bool,
    /// Whether a webhook enforces the quotas, so that status must wait for its rules.
    pub webhook: bool,
    /// Whether to watch pods even while no quota counts them, so that the webhook can refuse
    /// connections from their addresses.
    pub pod_addresses: bool,
    /// Whether the leader makes a refused workload's controller try again once there is room.
    pub wake_workloads: bool,
    /// Whether the metrics have a series for each namespace of each ClusterQuota.
    pub namespace_metrics: bool,
    /// Namespaces to exempt, beside `kube-system` and kquota's own.
    pub exempt: Vec<String>,
    /// The version whose charges apply, if not the cluster's own.
    pub kubernetes_version: Option<KubernetesVersion>,
}

impl Settings {
    /// Settings for one worker that counts ClusterQuotas, without a webhook.
    pub fn new(namespace: String, replica: String) -> Self {
        Self {
            namespace,
            replica,
            workers: NonZeroUsize::MIN,
            resource_quotas: false,
            webhook: false,
            pod_addresses: false,
            wake_workloads: false,
            namespace_metrics: false,
            exempt: Vec::new(),
            kubernetes_version: None,
        }
    }

    /// Counted but never intercepted, so that neither kquota nor the cluster depends on kquota to
    /// start.
    pub fn exempt_namespaces(&self) -> BTreeSet<&str> {
        let always = ["kube-system", self.namespace.as_str()];
        self.exempt
            .iter()
            .map(String::as_str)
            .chain(always)
            .collect()
    }

    /// The API types whose quotas are accounted.
    pub fn quota_kinds(&self) -> &'static [QuotaKind] {
        if self.resource_quotas {
            &[QuotaKind::ClusterQuota, QuotaKind::ResourceQuota]
        } else {
            &[QuotaKind::ClusterQuota]
        }
    }
}
