//! What the quotas that are in `Warn` or `Audit` would do to each workload, if they were in `Deny`.

use super::diagnoses::diagnoses;
use super::needs::{Holder, Needs};
use super::objects::about;
use super::rollouts::{self, When};
use super::{Run, later_pods};
use crate::finding::{Finding, Reason, Severity};
use crate::simulate::QuotaUsage;

pub(super) fn list(run: &Run, needs: &Needs) -> Vec<Finding> {
    if !run.quotas().iter().any(QuotaUsage::only_reports) {
        return Vec::new();
    }
    let diagnoses = diagnoses(needs, QuotaUsage::only_reports);
    let lasting = later_pods::lasting_usage(run);

    let mut findings = Vec::new();
    for holder in needs.objects.iter().filter(|it| will_make_pods(run, it)) {
        let expansion = holder.expansion;
        let among = |usage: &QuotaUsage| usage.only_reports() && holder.concerns(usage);
        let refusal = later_pods::refusal_for_good(run, expansion, &lasting, among);
        let (reason, message) = match (refusal, diagnoses.get(&expansion.position)) {
            (Some(why), _) => (
                Reason::PodsRefused,
                format!("every pod would be refused: {why}"),
            ),
            (None, Some(diagnosis)) if holder.record.owned.running() > 0 => {
                let reason = rollouts::reason_for(diagnosis.outcome);
                (reason, rollouts::explain(diagnosis, When::Next))
            }
            (None, _) => continue,
        };
        // Such a quota stops no release. It can fail a run only when it is itself being checked.
        let severity = if holder.is_bystander() {
            run.severity_of_forecast(reason)
        } else {
            Severity::Warning
        };
        let mut finding = about(
            expansion,
            severity,
            reason,
            format!("under Deny, {message}"),
        );
        finding.brief = finding.brief.map(|brief| format!("under Deny {brief}"));
        findings.push(finding);
    }
    findings
}

fn will_make_pods(run: &Run, holder: &Holder) -> bool {
    if holder.is_bystander() {
        return later_pods::will_make_pods(run, holder.expansion);
    }
    let pods = holder.expansion.pods.as_ref();
    pods.is_some_and(|pods| pods.pod().is_ok())
}
