//! Measures one namespace of a survey.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kquota_evaluators::{
    ChargeContext, Footprint, Labels, Quantity, Quota, QuotaKind, QuotaName, QuotaSpec,
    ResourceList, ResourceName,
};
use kquota_workloads::{Outlook, WorkloadUsage};

use super::requests;
use crate::Snapshot;
use crate::simulate::{Cluster, Expansion, Owners, QuotaUsage, Release, Role};

/// One namespace. Its amounts are requests of CPU, memory, storage, huge pages and devices.
pub struct SurveyedNamespace {
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: Labels,
    /// What its stored objects use.
    pub used: ResourceList,
    /// What its workloads may need beyond that.
    pub outlook: Outlook,
    /// The most that its ResourceQuotas let it use, of each resource that they limit for all pods.
    pub allowed: ResourceList,
    /// Its ResourceQuotas.
    pub resource_quotas: Vec<SurveyedQuota>,
    /// The workloads, as `Deployment/web`, in which a container lacks these requests.
    pub without_requests: BTreeMap<String, BTreeSet<ResourceName>>,
    /// The requests that its LimitRange from an earlier suggestion gives a default.
    pub zero_requests: ResourceList,
    /// Whether ClusterQuotas only count it, and refuse nothing there.
    pub is_exempt: bool,
}

/// A ResourceQuota.
pub struct SurveyedQuota {
    /// The quota.
    pub quota: Quota,
    /// What its limits would have to be for the whole outlook of its namespace.
    pub needed: ResourceList,
}

pub(super) struct Measure<'a> {
    cluster: &'a Cluster<'a>,
    owners: Owners<'a>,
    by_namespace: HashMap<&'a str, Contents<'a>>,
}

#[derive(Default)]
struct Contents<'a> {
    /// What each stored object is charged now.
    stored: Vec<&'a Footprint>,
    /// Each with what would be made from it now.
    expansions: Vec<&'a Expansion<'a>>,
}

impl<'a> Measure<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        release: &'a Release<'a>,
        cluster: &'a Cluster<'a>,
    ) -> Self {
        let mut by_namespace = HashMap::<_, Contents>::new();
        for object in &snapshot.stored {
            let contents = by_namespace
                .entry(object.manifest.id.namespace())
                .or_default();
            contents.stored.push(&object.footprint);
        }
        for expansion in &release.bystanders {
            let contents = by_namespace.entry(expansion.namespace()).or_default();
            contents.expansions.push(expansion);
        }
        Self {
            cluster,
            owners: Owners::of(snapshot),
            by_namespace,
        }
    }

    pub(super) fn namespace(&self, name: &str, labels: &Labels) -> SurveyedNamespace {
        let empty = Contents::default();
        let contents = self.by_namespace.get(name).unwrap_or(&empty);
        let context = self.cluster.quotas.context();
        let quota = quota_on_requests(contents, context);

        let covering = self.cluster.quotas.covering(name);
        let resource_quotas: Vec<_> = covering
            .filter(|it| it.quota.name().kind == QuotaKind::ResourceQuota)
            .collect();
        // A quota with scopes leaves the other pods of its namespace unlimited.
        let unscoped = resource_quotas
            .iter()
            .filter(|it| it.quota.selects_objects_like(&quota));
        let mut allowed = ResourceList::default();
        for usage in unscoped {
            for (name, limit) in usage.quota.hard().iter() {
                allowed.lower_to(&ResourceList::from_iter([(name.canonical(), limit)]));
            }
        }
        allowed.retain(|name, _| is_request(name));

        SurveyedNamespace {
            name: name.into(),
            labels: labels.clone(),
            used: quota.charge_of_all(contents.stored.iter().copied(), context),
            outlook: self.outlook(&quota, contents),
            allowed,
            resource_quotas: resource_quotas
                .iter()
                .map(|it| self.resource_quota(it, contents))
                .collect(),
            without_requests: requests::missing(&contents.expansions, self.cluster, &self.owners),
            zero_requests: ResourceList::default(),
            is_exempt: self.cluster.quotas.only_counts(name),
        }
    }

    fn resource_quota(&self, usage: &QuotaUsage, contents: &Contents) -> SurveyedQuota {
        let context = self.cluster.quotas.context();
        let stored = contents.stored.iter().copied();
        // A status can miss pods for minutes, and the outlook takes those for counted.
        let mut used = usage.quota.charge_of_all(stored, context);
        used.raise_to(&usage.used);
        let outlook = self.outlook(usage.quota, contents).without_surge();
        SurveyedQuota {
            quota: usage.quota.clone(),
            needed: used.plus(&outlook.under_hard()),
        }
    }

    fn outlook(&self, quota: &Quota, contents: &Contents) -> Outlook {
        let context = self.cluster.quotas.context();
        let mut outlooks = Vec::new();
        // By CronJob. A run that is under way stands in for the next.
        let mut taken_by_jobs = HashMap::<_, ResourceList>::new();
        for Expansion { manifest, pods, .. } in &contents.expansions {
            let Some((pods, record)) = pods.as_ref().zip(self.cluster.record_of(&manifest.id))
            else {
                continue;
            };
            // Another workload stands for these, and has their pods.
            if record.role == Role::Part || self.owners.has_stand_in_above(manifest) {
                continue;
            }
            let usage = WorkloadUsage::new(quota, context, pods, &record.owned);
            let mut outlook = usage.outlook(pods, &record.owned);
            if !manifest.may_surge() {
                outlook = outlook.without_surge();
            }
            if let Some(cron_job) = self.owners.furthest(manifest) {
                let taken = taken_by_jobs.entry(cron_job).or_default();
                taken.add(&record.owned.charge_of(quota, context));
                taken.add(&outlook.under_hard());
            }
            outlooks.push((&manifest.id, outlook));
        }

        let mut total = Outlook::default();
        for (id, outlook) in outlooks {
            total.add(&match taken_by_jobs.get(id) {
                Some(taken) if id.kind == "CronJob" => outlook.beside_jobs(taken),
                _ => outlook,
            });
        }
        total
    }
}

/// A quota on every request that the namespace's objects make, or would make.
fn quota_on_requests(contents: &Contents, context: &ChargeContext) -> Quota {
    let to_come = contents.expansions.iter().flat_map(|it| it.objects());
    let mut names = BTreeSet::new();
    for object in contents.stored.iter().copied().chain(to_come) {
        names.extend(
            context
                .amounts(&object.cost)
                .names()
                .filter(|name| is_request(name))
                .cloned(),
        );
    }
    let name = QuotaName {
        kind: QuotaKind::ClusterQuota,
        namespace: None,
        name: "requests".into(),
    };
    let spec = QuotaSpec {
        hard: names
            .into_iter()
            .map(|name| (name, Quantity::ZERO))
            .collect(),
        ..QuotaSpec::default()
    };
    Quota::new(name, spec, context.version)
}

/// Few pods request the ephemeral storage that they use, so a sum of those requests says little.
fn is_request(name: &ResourceName) -> bool {
    name.as_str().starts_with("requests.") && name.as_str() != "requests.ephemeral-storage"
}
