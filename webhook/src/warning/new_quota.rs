//! What is wrong with a ClusterQuota that is being applied.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kquota_client::{Collection, Served};
use kquota_controller::Handle;
use kquota_evaluators::cost::DeviceClasses;
use kquota_evaluators::stored::evaluate_on;
use kquota_evaluators::{GroupResource, Member, Nodes, Quota, ResourceList, Room};
use serde_json::value::RawValue;
use smol_str::SmolStr;
use tokio::task::yield_now;
use tokio::time::{Instant, timeout_at};

use super::reader::{Reader, Unknown};
use super::surroundings::{Node, device_classes};
use super::words;

/// What is known by then is said, although the rest has not been counted.
const COUNTING: Duration = Duration::from_millis(1_200);

type ByMember = BTreeMap<Member, ResourceList>;

pub(super) async fn warnings(handle: &Handle, reader: &Reader, quota: &Quota) -> Vec<String> {
    let deadline = Instant::now() + COUNTING;
    let quota = &quota.on(handle.read().kubernetes_version());
    let census = Census {
        handle,
        reader,
        quota,
        namespaces: handle.read().namespaces_under(quota).into_iter().collect(),
    };

    let mut uncounted: Vec<_> = quota.unknown_names().collect();
    let mut usage = ByMember::new();
    for kind in quota.kinds() {
        match timeout_at(deadline, census.count(&kind)).await {
            Ok(Ok(Some(counted))) => {
                for (member, used) in counted {
                    usage.entry(member).or_default().add(&used);
                }
            }
            Ok(Ok(None)) => {
                let names = quota.limits().iter().map(|limit| &limit.name);
                uncounted.extend(names.filter(|name| name.counted_from().as_ref() == Some(&kind)));
            }
            // Without this kind the usage is too low, so a warning can be missed but not be false.
            Ok(Err(_)) | Err(_) => {}
        }
    }

    let mut problems = Vec::new();
    for name in uncounted {
        problems.push(format!("nothing counts {name}, so it limits nothing"));
    }
    for name in quota.names_out_of_scope() {
        problems.push(format!(
            "it selects nothing that uses {name}, so that limits nothing"
        ));
    }
    problems.extend(below_usage(quota, &usage));
    let subject = words::quota_name(quota.name());
    let warning = |problem| words::fitted(&format!("{subject}: {problem}"));
    problems.into_iter().map(warning).collect()
}

fn below_usage(quota: &Quota, usage: &ByMember) -> Vec<String> {
    let mut problems = Vec::new();
    let mut compare = |field: &str, limits: &ResourceList, used: &ResourceList| {
        for (name, used) in Room::new(limits, used).overdrawn().iter() {
            let limit = limits.amount(name);
            problems.push(format!(
                "{name} is {limit} in spec.{field}, below the present usage of {used}"
            ));
        }
    };
    let mut total = ResourceList::default();
    for used in usage.values() {
        total.add(used);
    }
    compare("hard", quota.hard(), &total);

    let Some(shares) = quota.shares() else {
        return problems;
    };
    // The members that the spec does not name are not named here either.
    let mut largest_unnamed = ResourceList::default();
    let mut default_cap = ResourceList::none();
    for (member, used) in usage {
        if shares.names(member) {
            let field = format!("shares.members.{member}.hard");
            compare(&field, shares.cap(member), used);
        } else {
            largest_unnamed.raise_to(used);
            default_cap = shares.cap(member);
        }
    }
    compare("shares.default.hard", default_cap, &largest_unnamed);
    problems
}

/// Counts what a quota would cover.
struct Census<'a> {
    handle: &'a Handle,
    reader: &'a Reader,
    quota: &'a Quota,
    namespaces: BTreeMap<SmolStr, Member>,
}

impl Census<'_> {
    /// `None` if the cluster has no such objects in namespaces.
    async fn count(&self, kind: &GroupResource) -> Result<Option<ByMember>, Unknown> {
        if let Some(usage) = self.cached(kind).await {
            return Ok(Some(usage));
        }
        match self.reader.discover(kind).await? {
            Some(served) if served.countable => self.listed(&served).await.map(Some),
            _ => Ok(None),
        }
    }

    /// `None` unless some stored quota has the kind watched.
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
