//! LimitRange: the defaults that it gives to containers, and the bounds that it puts on them, on pods and on claims.

use k8s_openapi::api::core::v1::LimitRange;
use kquota_evaluators::cost::{PodShape, Requirements};
use kquota_evaluators::{FieldError, Quantity, ResourceList, ResourceName};

use super::Rejection;

/// One item of a LimitRange.
pub struct Bounds {
    /// `Container`, `Pod` or `PersistentVolumeClaim`.
    subject: String,
    min: ResourceList,
    max: ResourceList,
    ratio: ResourceList,
    defaults: Requirements,
}

impl Bounds {
    pub fn of(range: &LimitRange) -> Result<Vec<Self>, FieldError> {
        let items = range.spec.iter().flat_map(|spec| &spec.limits).enumerate();
        let bounds = items.map(|(index, item)| {
            let list = |list: &Option<_>, field: &str| {
                ResourceList::parse(list.as_ref(), &format!("spec.limits[{index}].{field}"))
            };
            let (min, max) = (list(&item.min, "min")?, list(&item.max, "max")?);
            let mut defaults = Requirements {
                limits: list(&item.default, "default")?,
                requests: list(&item.default_request, "defaultRequest")?,
            };
            defaults.limits.fill_from(&max);
            defaults.requests.fill_from(&defaults.limits);
            defaults.requests.fill_from(&min);
            Ok(Self {
                subject: item.type_.clone(),
                min,
                max,
                ratio: list(&item.max_limit_request_ratio, "maxLimitRequestRatio")?,
                defaults,
            })
        });
        bounds.collect()
    }

    /// With `max_needs` naming the side that a maximum demands: a limit, or for a claim its request.
    fn violations(&self, resources: &Requirements, max_needs: &str) -> Vec<String> {
        let sides =
            |name: &ResourceName| [("request", resources.requests.get(name)), ("limit", resources.limits.get(name))];
        let bound = |which: &str,
                     needs: &str,
                     name: &ResourceName,
                     bound: Quantity,
                     outside: fn(&Quantity, &Quantity) -> bool| {
            let rule = format!("{which} {name} usage per {} is {bound}", self.subject);
            let mut sides = sides(name);
            sides.sort_by_key(|(side, _)| *side != needs);
            sides.into_iter().find_map(|(side, value)| match value {
                None if side == needs => Some(format!("{rule}.  No {side} is specified")),
                Some(value) if outside(&value, &bound) => Some(format!("{rule}, but {side} is {value}")),
                _ => None,
            })
        };
        let minimums = self.min.iter().filter_map(|(name, min)| bound("minimum", "request", name, min, Quantity::lt));
        let maximums = self.max.iter().filter_map(|(name, max)| bound("maximum", max_needs, name, max, Quantity::gt));
        let ratios = self.ratio.iter().filter_map(|(name, ratio)| {
            let why = match sides(name).map(|(side, value)| value.filter(|value| !value.is_zero()).ok_or(side)) {
                [Err(side), _] | [_, Err(side)] => format!("no {side} is specified or {side} is 0"),
                [Ok(request), Ok(limit)]
                    if limit.times(1000) > request.times(ratio.times(1000).holds(Quantity::ONE)) =>
                {
                    let millionths = limit.times(10_000_000).holds(request).saturating_add(5) / 10;
                    format!("provided ratio is {}.{:06}", millionths / 1_000_000, millionths % 1_000_000)
                }
                _ => return None,
            };
            Some(format!("{name} max limit to request ratio per {} is {ratio}, but {why}", self.subject))
        });
        minimums.chain(maximums).chain(ratios).collect()
    }
}

pub fn apply_defaults(range: &[Bounds], pod: &mut PodShape) {
    for bounds in range.iter().filter(|bounds| bounds.subject == "Container") {
        for container in &mut pod.containers {
            container.resources.limits.fill_from(&bounds.defaults.limits);
            container.resources.requests.fill_from(&bounds.defaults.requests);
        }
    }
}

pub fn check_pod(range: &[Bounds], pod: &PodShape) -> Option<String> {
    let violations = range.iter().flat_map(|bounds| match bounds.subject.as_str() {
        "Container" => {
            pod.containers.iter().flat_map(|container| bounds.violations(&container.resources, "limit")).collect()
        }
        "Pod" => bounds.violations(&pod.effective(), "limit"),
        _ => Vec::new(),
    });
    Rejection::join(violations.collect())
}

pub fn check_claim(range: &[Bounds], requests: &ResourceList) -> Option<String> {
    let resources = Requirements { requests: requests.clone(), ..Requirements::default() };
    let applicable = range.iter().filter(|bounds| bounds.subject == "PersistentVolumeClaim");
    Rejection::join(applicable.flat_map(|bounds| bounds.violations(&resources, "request")).collect())
}
