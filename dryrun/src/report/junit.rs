//! For a CI system's test report: a case for each object, and one for each finding about no object.

use std::collections::HashMap;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::printable;
use crate::analysis::Analysis;
use crate::finding::{Finding, Place, Position, Severity};

pub(super) fn render(report: &Analysis) -> String {
    let mut objects = TestSuite::new("objects");
    let mut others = TestSuite::new("quotas and input");
    let mut by_object = HashMap::<Position, Vec<&Finding>>::new();
    for finding in &report.findings {
        if let Some(object) = finding.object {
            by_object.entry(object).or_default().push(finding);
        } else {
            others.add_test_case(case(&finding.message, finding.place.as_ref(), &[finding]));
        }
    }
    for object in &report.objects {
        let findings = by_object.remove(&object.position).unwrap_or_default();
        objects.add_test_case(case(
            &object.id.to_string(),
            object.place.as_ref(),
            &findings,
        ));
    }
    let mut junit = quick_junit::Report::new("kquota");
    junit.add_test_suites([objects, others]);
    junit.to_string().unwrap_or_default()
}

fn case(name: &str, place: Option<&Place>, findings: &[&Finding]) -> TestCase {
    let lines: Vec<_> = findings
        .iter()
        .map(|finding| format!("{}: {}", finding.severity, printable(&finding.message)))
        .collect();
    let mut status = TestCaseStatus::success();
    if let Some(error) = findings
        .iter()
        .find(|finding| finding.severity == Severity::Error)
    {
        status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status
            .set_type(error.reason.to_string())
            .set_message(printable(&error.message))
            .set_description(lines.join("\n"));
    }
    let mut case = TestCase::new(printable(name), status);
    case.set_classname(place.map_or("kquota".into(), |place| printable(&place.to_string())));
    if !lines.is_empty() {
        case.set_system_out(lines.join("\n"));
    }
    case
}
