//! Keeps the totals right when the version of Kubernetes or the DeviceClasses change. The third
//! part of the [`ChargeContext`], the nodes, is in `nodes`.

use kquota_evaluators::cost::DeviceClasses;
use kquota_evaluators::{ChargeContext, KubernetesVersion, Limit, Quota};

use super::Cache;

impl Cache {
    /// What charges depend on, beside the objects and the quotas. The nodes and the DeviceClasses are
    /// watched only while some quota needs them.
    pub fn context(&self) -> &ChargeContext {
        &self.context
    }

    /// During an upgrade, API servers of two versions answer in turn. The later version wins.
    pub(crate) fn learn_version(&mut self, version: KubernetesVersion) {
        if self.knows_version && self.context.version >= version {
            return;
        }
        tracing::info!(%version, "charging as this version of Kubernetes does");
        self.knows_version = true;
        self.context.version = version;
        let quotas = std::mem::take(&mut self.quotas);
        for stored in quotas.values() {
            self.recount(stored);
        }
        self.quotas = quotas;
        self.touch_all();
    }

    pub(crate) fn needs_device_classes(&self) -> bool {
        self.quotas().any(|quota| charges_by_class(quota))
    }

    pub(crate) fn change_device_classes(&mut self, change: impl FnOnce(&mut DeviceClasses)) {
        let before = self.context.device_classes.clone();
        change(&mut self.context.device_classes);
        if self.context.device_classes == before {
            return;
        }
        let concerned = self
            .all_tracked()
            .filter(|(_, it)| charges_by_class(it.quota()));
        for (uid, quota) in
            Vec::from_iter(concerned.map(|(uid, it)| (uid.clone(), it.quota().clone())))
        {
            for namespace in self.namespaces_of(&uid) {
                let usage = self.count(&quota, &namespace);
                if let Some(tracked) = self.tracked.get_mut(&uid) {
                    tracked.set_usage(&namespace, &usage);
                }
            }
            // Never over: usage may have risen without any reservation.
            self.start_epoch(&uid);
            self.changes.status.push(uid);
        }
    }
}

fn charges_by_class(quota: &Quota) -> bool {
    quota.limits().iter().any(Limit::needs_device_classes)
}
