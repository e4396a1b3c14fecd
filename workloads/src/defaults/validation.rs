//! The API server's validation of resources, in its words. Other fields are not validated.

use kquota_evaluators::cost::{PodShape, Requirements, Role};
use kquota_evaluators::{Quantity, ResourceList, ResourceName};

use super::rejection::{Rejection, unless_any};

/// `spec` is where the pod's spec stands in its object.
pub(super) fn pod(pod: &PodShape, spec: &str) -> Result<(), Rejection> {
    let mut errors = Vec::new();
    let (apps, inits): (Vec<_>, Vec<_>) = pod
        .containers
        .iter()
        .partition(|container| container.role == Role::App);
    if apps.is_empty() {
        errors.push(format!("{spec}.containers: Required value"));
    }
    for (list, containers) in [("containers", &apps), ("initContainers", &inits)] {
        for (index, container) in containers.iter().enumerate() {
            let field = format!("{spec}.{list}[{index}].resources");
            errors.extend(requirements(&container.resources, &field, container_name));
        }
    }
    if let Some(level) = &pod.pod_level {
        let field = format!("{spec}.resources");
        errors.extend(requirements(level, &field, pod_level_name));
        errors.extend(below_its_containers(level, &pod.container_peak(), &field));
        for (index, container) in apps.iter().enumerate() {
            errors.extend(above_its_pod(
                &container.resources,
                level,
                &format!("{field}.containers[{index}]"),
            ));
        }
    }
    unless_any(errors, Rejection::Invalid)
}

pub(super) fn claim(requests: &ResourceList) -> Result<(), Rejection> {
    let field = "spec.resources[storage]";
    match requests.get(&"storage".into()) {
        None => Err(Rejection::Invalid(format!("{field}: Required value"))),
        Some(size) if size.is_positive() => Ok(()),
        Some(size) => Err(Rejection::Invalid(invalid(
            field,
            size,
            "must be greater than zero",
        ))),
    }
}

/// A pod's requests must cover those of its containers. Of its limits, only those on huge pages
/// must.
fn below_its_containers(pod: &Requirements, containers: &Requirements, field: &str) -> Vec<String> {
    let mut huge_pages = pod.limits.clone();
    huge_pages.retain(|name, _| name.is_huge_pages());
    let mut errors = Vec::new();
    for (side, own, totals) in [
        ("requests", &pod.requests, &containers.requests),
        ("limits", &huge_pages, &containers.limits),
    ] {
        for (name, amount) in own.iter() {
            let Some(total) = totals.get(name).filter(|total| *total > amount) else {
                continue;
            };
            let rule =
                format!("must be greater than or equal to aggregate container {side} of {total}");
            errors.push(invalid(&format!("{field}.{side}[{name}]"), amount, &rule));
        }
    }
    errors
}

fn above_its_pod(container: &Requirements, pod: &Requirements, field: &str) -> Vec<String> {
    let mut errors = Vec::new();
    for (name, limit) in container.limits.iter() {
        let Some(most) = pod.limits.get(name).filter(|most| limit > *most) else {
            continue;
        };
        let rule = format!("must be less than or equal to pod limits of {most}");
        errors.push(invalid(&format!("{field}[{name}].limits"), limit, &rule));
    }
    errors
}

fn requirements(
    resources: &Requirements,
    field: &str,
    check_name: fn(&ResourceName, &str) -> Vec<String>,
) -> Vec<String> {
    let mut errors = Vec::new();
    for (side, list) in [
        ("limits", &resources.limits),
        ("requests", &resources.requests),
    ] {
        for (name, amount) in list.iter() {
            let entry = format!("{field}.{side}[{name}]");
            errors.extend(check_name(name, &entry));
            if amount < Quantity::ZERO {
                errors.push(invalid(
                    &entry,
                    amount,
                    "must be greater than or equal to 0",
                ));
            }
            if name.is_extended() && !amount.is_whole() {
                errors.push(invalid(&entry, amount, "must be an integer"));
            }
            errors.extend(against_limit(
                name,
                amount,
                resources.limits.get(name),
                field,
            ));
            let page = name
                .as_str()
                .strip_prefix("hugepages-")
                .and_then(|size| size.parse::<Quantity>().ok());
            if page.is_some_and(|page| page.times(amount.holds(page)) != amount) {
                errors.push(invalid(
                    &entry,
                    amount,
                    &format!("{amount} is not positive integer multiple of {name}"),
                ));
            }
        }
    }
    let names = || resources.limits.names().chain(resources.requests.names());
    if names().any(ResourceName::is_huge_pages)
        && !names().any(|name| matches!(name.as_str(), "cpu" | "memory"))
    {
        errors.push(format!(
            "{field}: Forbidden: HugePages require cpu or memory"
        ));
    }
    errors
}

fn against_limit(
    name: &ResourceName,
    amount: Quantity,
    limit: Option<Quantity>,
    field: &str,
) -> Option<String> {
    let must_be_equal = name.is_extended() || name.is_huge_pages();
    let rule = match limit {
        Some(limit) if must_be_equal && amount != limit => {
            format!("must be equal to {name} limit of {limit}")
        }
        Some(limit) if amount > limit => {
            format!("must be less than or equal to {name} limit of {limit}")
        }
        None if must_be_equal => {
            return Some(format!(
                "{field}.limits: Required value: Limit must be set for non overcommitable resources"
            ));
        }
        _ => return None,
    };
    Some(invalid(&format!("{field}.requests"), amount, &rule))
}

fn container_name(name: &ResourceName, field: &str) -> Vec<String> {
    if name.is_compute() || name.is_huge_pages() || name.as_str().contains('/') {
        return Vec::new();
    }
    let unknown = name.counted_from().is_none() && name.as_str() != "storage";
    let rules = unknown
        .then_some("must be a standard resource type or fully qualified")
        .into_iter();
    rules
        .chain(["must be a standard resource for containers"])
        .map(|rule| invalid(field, name, rule))
        .collect()
}

fn pod_level_name(name: &ResourceName, field: &str) -> Vec<String> {
    let unsupported = || {
        format!(
            r#"{field}: Unsupported value: "{name}": supported values: "cpu", "hugepages-", "memory""#
        )
    };
    Vec::from_iter((!name.is_pod_level()).then(unsupported))
}

fn invalid(field: &str, value: impl std::fmt::Display, rule: &str) -> String {
    format!("{field}: Invalid value: \"{value}\": {rule}")
}
