//! What is wrong with a ClusterQuota that is being applied.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kquota_client::{Account, ApiServer, Collection, Served};
use kquota_controller::Handle;
use kquota_evaluators::cost::DeviceClasses;
use kquota_evaluators::lint::{self, Inventory};
use kquota_evaluators::stored::evaluate_on;
use kquota_evaluators::{GroupResource, Member, Nodes, Quota, ResourceList};
use serde_json::value::RawValue;
use smol_str::SmolStr;
use tokio::task::yield_now;
use tokio::time::{Instant, timeout_at};

use super::omissions::{Omissions, Search, demands_more};
use super::reader::{Reader, Unknown};
use super::settings::Settings;
use super::surroundings::{Node, device_classes};
use super::words;

/// What is known by then is said, although the rest has not been counted.
const COUNTING: Duration = Duration::from_millis(1_200);

type ByMember = BTreeMap<Member, ResourceList>;

pub(super) async fn warnings(
    handle: &Handle,
    reader: &Reader,
    settings: &Settings,
    quota: &Quota,
    old: Option<&Quota>,
) -> Vec<String> {
    let deadline = Instant::now() + COUNTING;
    let quota = &quota.on(handle.read().kubernetes_version());
    let census = Census {
        handle,
        reader,
        quota,
        namespaces: handle.read().namespaces_under(quota).into_iter().collect(),
    };

    let (inventory, usage, omissions) = tokio::join!(
        timeout_at(deadline, inventory(&reader.api, quota)),
        census.usage(deadline),
        census.omissions(settings, old, deadline)
    );
    let inventory = inventory.unwrap_or_default();

    let mut mistakes = lint::rights(quota, &inventory);
    mistakes.extend(lint::limits(quota, &inventory));
    let members = census.namespaces.values().cloned().collect();
    mistakes.extend(lint::selectors(quota, &members));
    mistakes.extend(lint::amounts(quota, &usage));
    let subject = words::quota_name(quota.name());
    let mistakes = mistakes.iter().map(ToString::to_string);
    let all = omissions.warning().into_iter().chain(mistakes);
    all.map(|text| words::fitted(&format!("{subject}: {text}")))
        .collect()
}

async fn inventory(api: &ApiServer, quota: &Quota) -> Inventory {
    let quotas = [quota];
    let (inventory, uncountable, forbidden) = tokio::join!(
        api.inventory(&quotas),
        api.uncountable_kinds(quota.kinds()),
        api.forbidden_kinds(Account::Own, quota.inputs())
    );
    Inventory {
        uncountable,
        forbidden: forbidden.unwrap_or_default(),
        ..inventory
    }
}

/// Counts what a quota would cover.
struct Census<'a> {
    handle: &'a Handle,
    reader: &'a Reader,
    quota: &'a Quota,
    namespaces: BTreeMap<SmolStr, Member>,
}

impl Census<'_> {
    async fn usage(&self, deadline: Instant) -> ByMember {
        let mut usage = ByMember::new();
        for kind in self.quota.kinds() {
            // Without a kind the usage is too low, so a warning can be missed but not be false.
            if let Ok(Ok(counted)) = timeout_at(deadline, self.count(&kind)).await {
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
            version: self.handle.read().kubernetes_version(),
            namespaces,
            found: Omissions::default(),
        };
        // Those that have been found by a failure or by the deadline are still worth naming.
        let _ = timeout_at(deadline, search.run(self.reader)).await;
        search.found
    }

    async fn count(&self, kind: &GroupResource) -> Result<ByMember, Unknown> {
        if let Some(usage) = self.cached(kind).await {
            return Ok(usage);
        }
        match self.reader.discover(kind).await? {
            Some(served) if served.countable => self.listed(&served).await,
            _ => Ok(ByMember::new()),
        }
    }

    /// `None` unless the kind is being watched.
    async fn cached(&self, kind: &GroupResource) -> Option<ByMember> {
        self.handle.read().progress(kind)?;
        let mut usage = ByMember::new();
        for (namespace, member) in &self.namespaces {
            let used = self
                .handle
                .read()
                .usage_under(self.quota, kind, namespace)?;
            usage.entry(member.clone()).or_default().add(&used);
            // Admission must not wait for the count of a whole cluster.
            yield_now().await;
        }
        Some(usage)
    }

    /// `None` unless the quota charges objects of this kind by their DeviceClass.
    async fn classes_for(&self, kind: &GroupResource) -> Result<Option<DeviceClasses>, Unknown> {
        let mut limits = self.quota.limits().iter();
        if !limits.any(|limit| limit.kind == *kind && limit.needs_device_classes()) {
            return Ok(None);
        }
        let mut classes = DeviceClasses::default();
        for class in device_classes(self.reader).await? {
            classes.insert(&class);
        }
        Ok(Some(classes))
    }

    async fn listed(&self, served: &Served) -> Result<ByMember, Unknown> {
        let kind = &served.kind;
        let version = self.handle.read().kubernetes_version();
        let mut nodes = match self.quota.node_pool() {
            Some(_) => Node::by_name(&Node::all(self.reader).await?),
            None => Nodes::default(),
        };
        let classes = self.classes_for(kind).await?;
        let mut usage = ByMember::new();
        let mut take = |raw: &RawValue| {
            let (meta, mut object) = evaluate_on(version, kind, raw, Timestamp::now())?;
            // The devices of a claim that was made for a pod are counted with that pod.
            if let Some(classes) = &classes
                && object.cost.owner().is_none()
            {
                object.cost = classes.charge(&object.cost, None);
            }
            if let Some(node) = object.placement.scheduled_on() {
                nodes.note_absent(node);
            }
            if let Some(member) = self.namespaces.get(&meta.namespace) {
                let used = self.quota.share_of(&object, &nodes);
                usage.entry(member.clone()).or_default().add(&used);
            }
            Ok(())
        };

        for scope in Collection::scopes_for(self.namespaces.keys().map(SmolStr::as_str)) {
            let from = served.collection(scope);
            let from = from.metadata_only(!kind.has_evaluator());
            self.reader.each(from, &mut take).await?;
        }
        Ok(usage)
    }
}
