//! What is wrong with a ClusterQuota that is being applied, or would be with a Meter that is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kquota_client::{Account, ApiServer, Charged, Collection, Served};
use kquota_controller::Handle;
use kquota_evaluators::lint::{self, Inventory};
use kquota_evaluators::{GroupResource, Member, Meter, Quota, RecordedGrant, ResourceList};
use smol_str::SmolStr;
use tokio::task::yield_now;
use tokio::time::{Instant, timeout_at};

use super::omissions::{Omissions, Search, demands_more};
use super::reads::Unknown;
use super::settings::Settings;
use super::words;

/// What is known by then is said, although the rest has not been counted.
const COUNTING: Duration = Duration::from_millis(1_200);

/// How many quotas are counted anew for an edit of a Meter. `check --live` counts them all.
const MOST_QUOTAS: usize = 8;

type ByMember = BTreeMap<Member, ResourceList>;

/// For a quota that is being applied. Its `grants` are the record in its status.
pub(super) async fn warnings(
    handle: &Handle,
    api: &ApiServer,
    settings: &Settings,
    quota: &Quota,
    old: Option<&Quota>,
    grants: &[RecordedGrant],
) -> Vec<String> {
    let deadline = Instant::now() + COUNTING;
    let Ok(Some(meters)) = timeout_at(deadline, meters(api, quota)).await else {
        return of_quota(handle, api, settings, quota, old, deadline).await;
    };
    let version = handle.read().context().version;
    let quota = &quota.with_meters(&meters, version).with_record(grants);
    let names: Vec<_> = meters.iter().filter_map(|it| it.name().meter()).collect();
    let unknown = lint::meters(quota, &names).into_iter();
    let mut warnings: Vec<_> = unknown.map(|it| about(quota, &it.to_string())).collect();
    warnings.extend(of_quota(handle, api, settings, quota, old, deadline).await);
    warnings
}

/// For a Meter that is being applied: the warnings of the first few quotas that limit it.
pub(super) async fn of_meter(
    handle: &Handle,
    api: &ApiServer,
    settings: &Settings,
    meter: &Arc<Meter>,
) -> Vec<String> {
    let deadline = Instant::now() + COUNTING;
    let edits = handle.read().quotas_with(meter, MOST_QUOTAS);
    let warn = async |(old, new): &(Arc<Quota>, Quota)| {
        of_quota(handle, api, settings, new, Some(old), deadline).await
    };
    join_all(edits.iter().map(warn)).await.concat()
}

fn about(quota: &Quota, text: &str) -> String {
    words::fitted(&format!("{}: {text}", words::quota_name(quota.name())))
}

async fn of_quota(
    handle: &Handle,
    api: &ApiServer,
    settings: &Settings,
    quota: &Quota,
    old: Option<&Quota>,
    deadline: Instant,
) -> Vec<String> {
    let recount = Recount {
        handle,
        api,
        quota,
        namespaces: handle.read().namespaces_under(quota).into_iter().collect(),
    };

    let (inventory, usage, omissions) = tokio::join!(
        timeout_at(deadline, inventory(api, quota)),
        recount.usage(deadline),
        recount.omissions(settings, old, deadline)
    );
    let inventory = inventory.unwrap_or_default();

    let mut mistakes = lint::rights(quota, &inventory);
    mistakes.extend(lint::limits(quota, &inventory));
    let members = recount.namespaces.values().cloned().collect();
    mistakes.extend(lint::selectors(quota, &members));
    mistakes.extend(lint::amounts(quota, &usage));

    let mistakes = mistakes.iter().map(ToString::to_string);
    let all = omissions.warning().into_iter().chain(mistakes);
    all.map(|text| about(quota, &text)).collect()
}

/// The Meters that the quota's record has, and then the cluster's. `None` if the quota names none, or
/// they cannot be read.
async fn meters(api: &ApiServer, quota: &Quota) -> Option<Vec<Arc<Meter>>> {
    quota.meter_names().next()?;
    let stored = api.meters().await.ok()?;
    Some(quota.meters().cloned().chain(stored).collect())
}

async fn inventory(api: &ApiServer, quota: &Quota) -> Inventory {
    let quotas = [quota];
    let (inventory, uncountable, forbidden) = tokio::join!(
        api.inventory(&quotas),
        api.uncountable_resources(quota.resources()),
        api.forbidden_resources(Account::Own, quota.inputs())
    );
    Inventory {
        uncountable,
        forbidden: forbidden.unwrap_or_default(),
        ..inventory
    }
}

/// Counts what a quota would cover.
struct Recount<'a> {
    handle: &'a Handle,
    api: &'a ApiServer,
    quota: &'a Quota,
    namespaces: BTreeMap<SmolStr, Member>,
}

impl Recount<'_> {
    async fn usage(&self, deadline: Instant) -> ByMember {
        let mut usage = ByMember::new();
        for resource in self.quota.resources() {
            // Without a kind the usage is too low, so a warning can be missed but not be false.
            if let Ok(Ok(counted)) = timeout_at(deadline, self.count(&resource)).await {
                for (member, used) in counted {
                    usage.entry(member).or_default().add(&used);
                }
            }
        }
        usage
    }

    async fn omissions(
        &self,
        settings: &Settings,
        old: Option<&Quota>,
        deadline: Instant,
    ) -> Omissions {
        if !demands_more(self.quota, old) {
            return Omissions::default();
        }
        let exempt = self.handle.settings().exempt_namespaces();
        let mut namespaces = self.namespaces.clone();
        namespaces.retain(|name, _| !exempt.contains(name.as_str()));
        let mut search = Search {
            quota: self.quota,
            settings,
            version: self.handle.read().context().version,
            namespaces,
            found: Omissions::default(),
        };
        // The workloads that were found before a failure or the deadline are still worth naming.
        let _ = timeout_at(deadline, search.run(self.api)).await;
        search.found
    }

    async fn count(&self, resource: &GroupResource) -> Result<ByMember, Unknown> {
        if let Some(usage) = self.cached(resource).await {
            return Ok(usage);
        }
        match self.api.discover_counted(self.quota, resource).await? {
            Some(served) => self.listed(&served).await,
            None => Ok(ByMember::new()),
        }
    }

    /// `None` unless the kind is being watched.
    async fn cached(&self, resource: &GroupResource) -> Option<ByMember> {
        self.handle.read().progress(resource)?;
        let mut usage = ByMember::new();
        for (namespace, member) in &self.namespaces {
            let used = self
                .handle
                .read()
                .usage_under(self.quota, resource, namespace)?;
            usage.entry(member.clone()).or_default().add(&used);
            // Admission must not wait for the count of a whole cluster.
            yield_now().await;
        }
        Some(usage)
    }

    async fn listed(&self, served: &Served) -> Result<ByMember, Unknown> {
        let version = self.handle.read().context().version;
        let context = self.api.charge_context(self.quota, version).await?;
        let mut usage = ByMember::new();
        let mut take = |Charged { meta, amount }| {
            if let Some(member) = self.namespaces.get(&meta.namespace) {
                usage.entry(member.clone()).or_default().add(&amount);
            }
        };
        for scope in Collection::scopes_for(self.namespaces.keys().map(SmolStr::as_str)) {
            self.api
                .recount(self.quota, served, scope, &context, &mut take)
                .await?;
        }
        Ok(usage)
    }
}
