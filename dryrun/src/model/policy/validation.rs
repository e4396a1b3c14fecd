//! The API server's validation of resources, in its words. Other fields are not validated.

use kquota_evaluators::cost::{PodShape, Requirements, Role};
use kquota_evaluators::{Quantity, ResourceList, ResourceName};

use super::Rejection;
use crate::model::workload::Template;

/// A workload whose template is invalid as written is itself refused.
pub fn invalid_template(template: &Template) -> Option<Rejection> {
    pod(&template.shape, &template.field).map(Rejection::Invalid)
}

pub fn pod(pod: &PodShape, spec: &str) -> Option<String> {
    let mut errors = Vec::new();
    let (apps, inits): (Vec<_>, Vec<_>) = pod.containers.iter().partition(|container| container.role == Role::App);
    if apps.is_empty() {
        errors.push(format!("{spec}.containers: Required value"));
    }
    for (list, containers) in [("containers", &apps), ("initContainers", &inits)] {
        for (index, container) in containers.iter().enumerate() {
            requirements(
                &container.resources,
                &format!("{spec}.{list}[{index}].resources"),
                container_name,
                &mut errors,
            );
        }
    }
    if let Some(level) = &pod.pod_level {
        let (field, peak) = (format!("{spec}.resources"), pod.container_peak());
        requirements(level, &field, pod_level_name, &mut errors);
        let huge_pages = level.limits.iter().filter(|(name, _)| name.is_huge_pages());
        let totals = (level.requests.iter().map(|entry| ("requests", entry, &peak.requests)))
            .chain(huge_pages.map(|entry| ("limits", entry, &peak.limits)));
        for (side, (name, amount), peak) in totals.filter(|(_, (name, amount), peak)| peak.get(name) > Some(*amount)) {
            let rule = format!("must be greater than or equal to aggregate container {side} of {}", peak.amount(name));
            errors.push(invalid(&format!("{field}.{side}[{name}]"), amount, &rule));
        }
        for (index, container) in apps.iter().enumerate() {
            for (name, limit) in container.resources.limits.iter() {
                if let Some(most) = level.limits.get(name).filter(|most| limit > *most) {
                    let rule = format!("must be less than or equal to pod limits of {most}");
                    errors.push(invalid(&format!("{field}.containers[{index}][{name}].limits"), limit, &rule));
                }
            }
        }
    }
    Rejection::join(errors)
}

pub fn claim(requests: &ResourceList) -> Option<String> {
    let field = "spec.resources[storage]";
    match requests.get(&"storage".into()) {
        None => Some(format!("{field}: Required value")),
        Some(size) => (!size.is_positive()).then(|| invalid(field, size, "must be greater than zero")),
    }
}

fn requirements(
    resources: &Requirements,
    field: &str,
    check_name: fn(&ResourceName, &str) -> Vec<String>,
    errors: &mut Vec<String>,
) {
    for (side, list) in [("limits", &resources.limits), ("requests", &resources.requests)] {
        for (name, amount) in list.iter() {
            let entry = format!("{field}.{side}[{name}]");
            errors.extend(check_name(name, &entry));
            if amount < Quantity::ZERO {
                errors.push(invalid(&entry, amount, "must be greater than or equal to 0"));
            }
            if name.is_extended() && !amount.is_whole() {
                errors.push(invalid(&entry, amount, "must be an integer"));
            }
            let exact = name.is_extended() || name.is_huge_pages();
            let against_limit = |rule: &str, limit| {
                invalid(&format!("{field}.requests"), amount, &format!("must be {rule} {name} limit of {limit}"))
            };
            match resources.limits.get(name) {
                Some(limit) if exact && amount != limit => errors.push(against_limit("equal to", limit)),
                Some(limit) if amount > limit => errors.push(against_limit("less than or equal to", limit)),
                None if exact => errors.push(format!(
                    "{field}.limits: Required value: Limit must be set for non overcommitable resources"
                )),
                _ => {}
            }
            let page = name.as_str().strip_prefix("hugepages-").and_then(|size| size.parse::<Quantity>().ok());
            if page.is_some_and(|page| page.times(amount.holds(page)) != amount) {
                errors.push(invalid(&entry, amount, &format!("{amount} is not positive integer multiple of {name}")));
            }
        }
    }
    let names = || resources.limits.names().chain(resources.requests.names());
    if names().any(ResourceName::is_huge_pages) && !names().any(|name| matches!(name.as_str(), "cpu" | "memory")) {
        errors.push(format!("{field}: Forbidden: HugePages require cpu or memory"));
    }
}

fn container_name(name: &ResourceName, field: &str) -> Vec<String> {
    if name.is_compute() || name.is_huge_pages() || name.as_str().contains('/') {
        return Vec::new();
    }
    let unknown = name.counted_from().is_none() && name.as_str() != "storage";
    let rules = unknown.then_some("must be a standard resource type or fully qualified").into_iter();
    rules.chain(["must be a standard resource for containers"]).map(|rule| invalid(field, name, rule)).collect()
}

fn pod_level_name(name: &ResourceName, field: &str) -> Vec<String> {
    let unsupported =
        || format!(r#"{field}: Unsupported value: "{name}": supported values: "cpu", "hugepages-", "memory""#);
    Vec::from_iter((!name.is_pod_level()).then(unsupported))
}

fn invalid(field: &str, value: impl std::fmt::Display, rule: &str) -> String {
    format!("{field}: Invalid value: \"{value}\": {rule}")
}
