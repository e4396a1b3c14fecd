//! Whether something that is not counted could be charged to a quota. Only then does it make a run
//! incomplete.

use std::cell::LazyCell;
use std::collections::HashMap;

use kquota_evaluators::{GroupResource, Limit};

use super::Run;
use crate::input::{Body, Destination, Id, PassingObject, QuotaManifest, Reach, Unseen, kinds};
use crate::simulate::{Expansion, QuotaUsage};

/// Whether what an object leads to in its own namespace could be charged to a quota.
pub(super) fn matters(run: &Run, beside: &Expansion, reach: &Reach) -> bool {
    // A cluster-scoped object has no namespace of its own, so its operator may choose any.
    let namespace = beside.own.as_ref().map(|_| beside.namespace());
    matters_in(run, namespace, reach)
}

/// `namespace` is `None` if it could be any.
pub(super) fn matters_in(run: &Run, namespace: Option<&str>, reach: &Reach) -> bool {
    let is_live = run.baseline.snapshot().is_some();
    let is_unknown = |name| !run.environment.namespaces.contains_key(name);
    let mut quotas = quotas_that_may_cover(run, namespace).into_iter();
    match reach {
        Reach::Limits => true,
        // Such objects may be workloads, and a workload passes only if its quotas are known. A
        // cluster is read for the input's namespaces, and others may have quotas of their own.
        Reach::Anything if run.has_checked_nothing => true,
        Reach::Anything if is_live && namespace.is_none_or(is_unknown) => true,
        Reach::Names(names) => {
            let is_limited =
                |usage: &QuotaUsage| names.iter().any(|it| usage.hard().get(it).is_some());
            quotas.any(|usage| !usage.is_cluster_quota() && is_limited(usage))
        }
        Reach::Passing(objects) if let Some(namespace) = namespace => objects
            .iter()
            .any(|object| is_refused(run, namespace, object)),
        _ => quotas
            .flat_map(|usage| usage.quota.limits())
            .any(|limit| is_reached(limit, reach)),
    }
}

fn quotas_that_may_cover<'r>(run: &'r Run, namespace: Option<&str>) -> Vec<&'r QuotaUsage<'r>> {
    let quotas = run.quotas();
    let Some(name) = namespace.filter(|name| !run.may_be_misplaced(name)) else {
        return quotas.iter().collect();
    };
    if let Some(Some(_)) = run.environment.namespaces.get(name) {
        return quotas.covering(name).collect();
    }
    // Without its Namespace, any selector may match it.
    let marks = run.environment.marks_of(name);
    let may_select =
        |body: &QuotaManifest| body.covers(name, &marks) || body.needs_more_than(&marks.labels);
    let selecting = quotas
        .wholes()
        .filter(|it| it.written.is_some_and(|it| may_select(it.body)));
    selecting.chain(quotas.covering(name)).collect()
}

fn is_reached(limit: &Limit, reach: &Reach) -> bool {
    match reach {
        Reach::Resources(kinds) => kinds.contains(&limit.resource),
        Reach::PodSizes => {
            let is_count = ["pods", "count/pods"].contains(&limit.name.as_str());
            limit.resource == GroupResource::PODS && !is_count
        }
        _ => kinds::is_builtin_group(limit.resource.group()),
    }
}

/// An operator tries again, so it is enough that each object fits alone beside the release.
fn is_refused(run: &Run, namespace: &str, object: &PassingObject) -> bool {
    let quotas = run.quotas();
    match object {
        PassingObject::Other(object) => quotas.would_refuse(namespace, object),
        PassingObject::Pod(template) => {
            match run.environment.defaults.admit_pod(namespace, template) {
                Ok(pod) => quotas.would_refuse(namespace, &pod),
                Err(_) => true,
            }
        }
    }
}

/// Each custom resource's uncounted objects that could be charged to a quota.
pub(super) fn unseen<'r>(
    run: &'r Run,
    objects: impl Iterator<Item = &'r Expansion<'r>>,
) -> Vec<(&'r Expansion<'r>, &'r Unseen)> {
    let stored = LazyCell::new(|| bodies(run));
    let is_ruled_out = |(other, what): &(Id, String)| {
        let cluster_scoped = Id {
            namespace: None,
            ..other.clone()
        };
        let body = stored.get(other).or(stored.get(&cluster_scoped));
        matches!(body, Some(Body::RulesOut(all)) if all.contains(what))
    };

    let mut found = Vec::new();
    for expansion in objects {
        let Body::Unseen(all) = &expansion.manifest.body else {
            continue;
        };
        for unseen in all {
            let could_be_charged = match &unseen.destination {
                Destination::Own if expansion.manifest.id.namespace.is_some() => {
                    matters(run, expansion, &unseen.reach)
                }
                Destination::Named(name) => matters_in(run, Some(name), &unseen.reach),
                Destination::Own | Destination::Any => matters_in(run, None, &unseen.reach),
            };
            if could_be_charged && !unseen.unless.as_ref().is_some_and(is_ruled_out) {
                found.push((expansion, unseen));
            }
        }
    }
    found
}

/// Each object as it is once the input has been applied.
fn bodies<'r>(run: &'r Run) -> HashMap<&'r Id, &'r Body> {
    let all = run
        .baseline
        .manifests()
        .into_iter()
        .chain(&run.input.manifests);
    all.map(|it| (&it.id, &it.body)).collect()
}
