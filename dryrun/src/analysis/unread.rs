//! What `--live` could not learn from the cluster.

use kquota_evaluators::{GroupResource, Limit, Member};

use super::notes::note;
use super::{Run, reach};
use crate::FailOn;
use crate::finding::{Finding, Gap, Reason, Severity};
use crate::input::{Body, InvalidObject, Manifest, Reach, Snapshot, kinds};
use crate::simulate::{QuotaUsage, WrittenQuota};

const MORE_RIGHTS: &str = "use an account that may list them";

pub(super) fn list(run: &Run) -> Vec<Finding> {
    let Some(snapshot) = run.baseline.snapshot() else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    if let Some(reason) = snapshot.staleness.clone() {
        let stale = Finding::new(Severity::Warning, Reason::StaleUsage, None, reason);
        let mut applying = run.quotas().iter().filter(|usage| run.applies(usage.id));
        findings.push(if applying.any(rests_on_kquota) {
            let gap = Gap::new("ClusterQuota", "the present usage of ClusterQuotas");
            stale.leaving_out(gap.cured_by("start kquota"))
        } else {
            stale
        });
    }
    if let Some(written) = snapshot.viewed_at {
        let message = format!(
            "ClusterQuotas are taken from AppliedClusterQuotas, the oldest written at {written}"
        );
        findings.push(note(None, message));
    }
    for (kind, reason) in &snapshot.unreadable {
        if *kind == GroupResource::CLUSTER_QUOTAS && do_views_suffice(run, snapshot) {
            continue;
        }
        let finding = note(
            None,
            format!("the cluster's {kind} are not taken into account: {reason}"),
        );
        if could_change_the_verdict(run, kind) {
            let gap = Gap::new(kind, format!("the cluster's {kind}"));
            findings.push(finding.leaving_out(gap.cured_by(MORE_RIGHTS)));
        } else if !kind.resource().ends_with("classes") {
            // Few tenants may read classes, and they would be told so on every run.
            findings.push(finding);
        }
    }
    findings.extend(unread_workloads(run, snapshot));
    findings.extend(snapshot.invalid.iter().map(|object| invalid(run, object)));
    for usage in run
        .unlimited
        .cluster
        .quotas
        .iter()
        .filter(|usage| run.applies(usage.id))
    {
        let Some(written) = usage.written else {
            continue;
        };
        findings.extend(match &usage.member {
            None => without_usage(usage, written),
            Some(member) => without_member(usage, member, written),
        });
    }
    findings
}

/// A namespace without a view may have quotas that kquota has not told it of, and one that the
/// input relabels may join others.
fn do_views_suffice(run: &Run, snapshot: &Snapshot) -> bool {
    let mut manifests = run.input.manifests.iter();
    let is_shown = |manifest: &Manifest| match (&manifest.body, &manifest.id.namespace) {
        (Body::Namespace { .. }, _) => {
            let name = manifest.id.name.as_str();
            snapshot.viewed.contains(name) && !run.environment.changed_namespaces.contains(name)
        }
        (Body::Quota(_), None) => snapshot.read_by_name.contains(&manifest.id.name),
        // A view lacks the floors of other members.
        (Body::Grant { quota, grant }, _) if !grant.floor().is_empty() => {
            snapshot.read_by_name.contains(quota)
        }
        (Body::Grant { quota, .. }, _) => {
            let mut known = run.quotas().wholes().filter(|it| it.is_cluster_quota());
            known.any(|it| it.quota.name().name == *quota)
        }
        (_, namespace) => namespace
            .as_ref()
            .is_none_or(|name| snapshot.viewed.contains(name)),
    };
    (!snapshot.viewed.is_empty() || !snapshot.read_by_name.is_empty()) && manifests.all(is_shown)
}

/// For a member that status has no room to list, and that may have namespaces beside the input's.
fn without_member(usage: &QuotaUsage, member: &Member, written: WrittenQuota) -> Option<Finding> {
    let is_whole_in_input = usage.quota.shares()?.is_by_namespace() || written.is_changed;
    let status = written.status()?;
    let lists_all = status
        .members
        .as_ref()
        .is_some_and(|members| members.are_all_listed);
    if is_whole_in_input || lists_all || usage.used_by_status().is_some() {
        return None;
    }
    let why = format!(
        "its status does not list member {member}, so only the input's namespaces count towards that"
    );
    Some(written.manifest.gap().because(&why))
}

/// Whether its usage is taken from a status that kquota writes.
fn rests_on_kquota(usage: &QuotaUsage) -> bool {
    let status = usage.written.and_then(|written| written.status());
    usage.is_cluster_quota() && status.is_some_and(|status| !status.used.is_empty())
}

/// Whether a release fits an unchanged quota follows from its status. The other workloads under it
/// matter only to a run that is about the quota, or about their rollouts.
fn needs_other_workloads(run: &Run) -> bool {
    let judges_rollouts =
        run.severity(&[FailOn::Stuck, FailOn::Slow, FailOn::Autoscaled]) == Severity::Error;
    let changes_a_quota = run.quotas().iter().any(QuotaUsage::is_changed);
    run.release.objects.is_empty()
        || changes_a_quota
        || judges_rollouts
        || run.options.size_for.is_some()
}

fn unread_workloads(run: &Run, snapshot: &Snapshot) -> Option<Finding> {
    let reason = snapshot.unread_workloads.as_ref()?;
    let gap = Gap::new("ClusterQuota", "the workloads under the input's quotas");
    let mut finding = gap
        .cured_by(MORE_RIGHTS)
        .because(&format!("they are not judged: {reason}"));
    if !needs_other_workloads(run) {
        finding.uncounted.clear();
    }
    Some(finding)
}

fn invalid(run: &Run, object: &InvalidObject) -> Finding {
    let gap = Gap::new(&object.kind, object.subject());
    let why = format!(
        "the cluster's copy cannot be read, and is left out: {}",
        object.reason
    );
    let mut finding = gap.because(&why);
    finding.severity = Severity::Warning;

    let mut own = run
        .input
        .manifests
        .iter()
        .map(|manifest| &manifest.id.namespace);
    let is_another_teams = object.namespace.is_some() && !own.any(|it| *it == object.namespace);
    if is_another_teams && !needs_other_workloads(run) {
        finding.uncounted.clear();
    }
    finding
}

/// Not knowing that an object exists only makes the check charge it again.
fn could_change_the_verdict(run: &Run, kind: &GroupResource) -> bool {
    let mut quotas = run.quotas().iter().filter(|usage| run.applies(usage.id));
    let mut templates = run
        .input
        .manifests
        .iter()
        .filter_map(|own| own.body.template());
    let name = kind.to_string();
    let ruled = run.input.rules.kinds();
    let mut ruled = ruled.iter().filter(|(_, rule)| rule.affects_others());
    let rule = ruled.find(|(ruled, _)| kinds::guess_resource(ruled.group(), ruled.kind()) == *kind);
    let would_bear_on_the_run = |reach| {
        let mut objects = run.release.objects.iter().chain(&run.release.bystanders);
        let is_pod_or_claim =
            |body: &Body| body.template().is_some() || matches!(body, Body::VolumeClaim(_));
        objects.any(|it| is_pod_or_claim(&it.manifest.body) && reach::matters(run, it, &reach))
    };
    match name.as_str() {
        "clusterquotas.kquota.dev" | "namespaces" => true,
        _ if rule.is_some_and(|(_, rule)| rule.sets_limits()) => true,
        // A LimitRange can refuse a pod that no quota would.
        "limitranges" => would_bear_on_the_run(Reach::Limits),
        "horizontalpodautoscalers.autoscaling" => would_bear_on_the_run(Reach::Anything),
        _ if rule.is_some() => would_bear_on_the_run(Reach::Anything),
        "runtimeclasses.node.k8s.io" => templates.any(|template| template.has_runtime_class()),
        // The status of any other quota says what its pool holds.
        "nodes" => quotas.any(|usage| usage.quota.node_pool().is_some() && usage.is_changed()),
        // Only what names no class depends on them, and that has findings of its own.
        "priorityclasses.scheduling.k8s.io" | "storageclasses.storage.k8s.io" => false,
        // Whether Helm adds one depends on how many it has.
        "secrets" if !run.release.helm.is_empty() => {
            quotas.any(|usage| usage.quota.resources().contains(kind))
        }
        _ => quotas.any(|usage| {
            let may_hide_bystanders =
                usage.is_changed() && ["apps", "batch"].contains(&kind.group());
            let mut limits = usage.quota.limits().iter();
            may_hide_bystanders
                || limits.any(|limit| limit.resource == *kind && lacks_usage(usage, limit))
        }),
    }
}

/// Whether the limit may refuse something, and the quota's status does not say how much is used.
fn lacks_usage(usage: &QuotaUsage, limit: &Limit) -> bool {
    let Some(status) = usage.written.and_then(|written| written.status()) else {
        return true;
    };
    // A limit that kquota has never been able to count is not in force, and `Ready` says why.
    let is_not_in_force =
        !usage.is_changed() && status.trouble.is_some() && !status.unknown.contains(&limit.name);
    status.used.get(&limit.name).is_none() && !is_not_in_force
}

/// For a quota whose status lacks the usage of something that the input asks for.
fn without_usage(usage: &QuotaUsage, written: WrittenQuota) -> Option<Finding> {
    let status = written.status()?;
    let peak = usage.peak();
    let limit = usage.quota.limits().iter().find(|limit| {
        peak.amount(&limit.name) > usage.before.amount(&limit.name) && lacks_usage(usage, limit)
    })?;
    let id = &written.manifest.id;
    let name = &limit.name;
    let cause = status
        .trouble
        .as_ref()
        .map(|trouble| format!(": {trouble}"))
        .unwrap_or_default();

    if status.unknown.contains(name) && usage.quota.fails_closed() {
        let refused = match limit.meter() {
            Some(_) => "object that it charges".into(),
            None => limit.resource.to_string(),
        };
        let message = format!(
            "{id}: the cluster cannot count {name}, and refuses to create any {refused}{cause}"
        );
        let refused = Finding::new(Severity::Error, Reason::Refused, None, message);
        return Some(refused.in_brief(format!("the cluster cannot count {name} for {id}")));
    }
    // Otherwise all that it counts has been listed.
    let spans_unread_namespaces = written.body.spans_namespaces() && !written.is_changed;
    let why = format!(
        "its status has no usage of {name}, so only the input's namespaces are counted{cause}"
    );
    spans_unread_namespaces.then(|| written.manifest.gap().because(&why))
}
