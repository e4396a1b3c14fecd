//! The dry run from end to end.

use std::collections::HashSet;

use kquota_evaluators::ResourceList;
use rayon::prelude::*;

use crate::analysis::findings::{self, Run};
use crate::analysis::needs::Needs;
use crate::analysis::sizing;
use crate::input::manifest::{Body, Manifest};
use crate::model::cluster::{Books, Cluster};
use crate::model::plan::Plan;
use crate::model::policy::Policy;
use crate::report::Report;
use crate::{Baseline, Input, Options};

/// Applies the input to a model of the cluster, policy objects first and the rest in order.
pub fn check(input: &Input, baseline: &Baseline, options: &Options) -> Report {
    let (previous, snapshot) = match baseline {
        Baseline::Empty => (&[][..], None),
        Baseline::Previous(previous) => (&previous.manifests[..], None),
        Baseline::Live(snapshot) => (&[][..], Some(snapshot)),
    };
    let stored = || snapshot.into_iter().flat_map(|snapshot| &snapshot.stored).map(|stored| &stored.manifest);
    let mut policy = Policy::new(stored().chain(previous).chain(&input.manifests));
    if let Some(snapshot) = snapshot {
        snapshot.served.iter().for_each(|(kind, resource, namespaced)| policy.define(kind, resource, *namespaced));
        policy.unreadable.extend(snapshot.unreadable.iter().map(|(kind, _)| kind.clone()));
    }
    let reported = snapshot.into_iter().flat_map(|snapshot| &snapshot.exempt);
    policy.exempt = reported.chain(&options.exempt_namespaces).map(String::as_str).chain(["kube-system"]).collect();
    let (policy_plans, plans, generated) = plan(&input.manifests, &policy);

    let written = || policy.quotas.values().map(|source| source.quota);
    let stand_ins = options.size_for.map(|_| {
        let books = Books::new(written(), &policy);
        sizing::stand_ins(&plans, |namespace| books.covering(namespace).next().is_some())
    });
    let books = Books::new(written().chain(stand_ins.iter().flatten()), &policy);
    let mut cluster = Cluster::new(books, options.nodes.or(snapshot.and_then(|snapshot| snapshot.nodes)));
    let inhabited = stored().filter_map(|manifest| {
        if let Body::Namespace = manifest.body { Some(&*manifest.id.name) } else { manifest.id.namespace.as_deref() }
    });
    let inhabited: HashSet<_> = inhabited.collect();
    policy.namespaces.keys().filter(|name| !inhabited.contains(*name)).for_each(|name| cluster.stock(name));
    snapshot.into_iter().for_each(|snapshot| cluster.restore(&snapshot.stored));
    if !previous.is_empty() {
        // Its pods got the defaults of its own time, where it brought any.
        let mut then = Policy::new(input.manifests.iter().filter(|manifest| manifest.body.is_policy()).chain(previous));
        then.waives_bounds = true;
        let (policy_plans, plans, _) = plan(previous, &then);
        cluster.apply_all(&policy_plans);
        cluster.apply_all(&plans);
        let kept: HashSet<_> = input.manifests.iter().map(|manifest| &manifest.id).collect();
        plans.iter().filter(|plan| !kept.contains(&plan.manifest.id)).for_each(|plan| cluster.finish_if_job(plan));
    }
    let before: Vec<ResourceList> = cluster.books.books.iter().map(|book| book.used.clone()).collect();
    cluster.apply_all(&policy_plans);
    cluster.settle();

    let mut unlimited = cluster.clone();
    cluster.books.enforce_first(policy.quotas.len());
    let (applied, demanded) = rayon::join(|| cluster.apply_all(&plans), || unlimited.apply_all(&plans));
    let needs = Needs::new(&unlimited, &plans, &demanded);
    let before = (!matches!(baseline, Baseline::Empty)).then_some(&before[..]);
    findings::report(
        &Run { input, baseline, options, policy: &policy, plans: &plans, generated, cluster: &cluster, needs, before },
        applied,
    )
}

/// The policy objects, the rest, and how many were left out because a controller makes them from another manifest,
/// as in the output of `kubectl get all`.
fn plan<'a>(manifests: &'a [Manifest], policy: &Policy) -> (Vec<Plan<'a>>, Vec<Plan<'a>>, usize) {
    let owners = manifests
        .iter()
        .filter(|manifest| matches!(manifest.body, Body::Workload(_) | Body::Pod(_) | Body::Service { .. }));
    let owners: HashSet<_> = owners.map(|manifest| &manifest.id).collect();
    let is_generated = |manifest: &Manifest| {
        manifest.owner.as_ref().is_some_and(|owner| owners.contains(&manifest.id.sibling(&owner.kind, &owner.name)))
    };
    let written = manifests.par_iter().filter(|manifest| !is_generated(manifest));
    let (first, rest): (Vec<_>, Vec<_>) =
        written.map(|manifest| Plan::new(manifest, policy)).partition(|plan| plan.manifest.body.is_policy());
    let generated = manifests.len() - first.len() - rest.len();
    (first, rest, generated)
}
